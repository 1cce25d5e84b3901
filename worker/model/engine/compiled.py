"""Compiling with numba."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys
from numba.extending import register_jitable

from smsfilter.worker.model.engine.sources import version_of

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
# A subroutine allocates nothing, so it needs no reference counts; and Python never calls it.
_SUBROUTINE_OPTIONS: dict[str, Any] = _OPTIONS | {
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


class _ForgivingCache(FunctionCache):
    """numba's cache, in which a damaged file or a full disk costs only the time to compile."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # numba's `load_overload` is bypassed because it first imports everything that compiling
            # needs, which costs 0.2 s and 50 MB.
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)
        except Exception:  # Unpickling can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            FunctionCache.save_overload(self, sig, data)


def subroutine(function: Function) -> Function:
    """Make a function callable from kernels. Called from Python, it runs uncompiled."""
    return register_jitable(**_SUBROUTINE_OPTIONS)(function)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk."""
    # numba's cache notices edits to the kernel's own file, but not to the files that it imports. A
    # hash of all those files in the name makes any edit invalidate the cache.
    function.__qualname__ += f"_{version_of(function.__module__)}"
    compiled: Any = numba.njit(**_OPTIONS)(function)
    with suppress(
        RuntimeError
    ):  # Neither the installation nor the user's cache folder is writable.
        compiled._cache = _ForgivingCache(function)
    return cast(Function, compiled)
