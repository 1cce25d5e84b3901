"""Decorators that compile the model's functions with numba and cache the result on disk."""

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
# A `@subroutine` function is compiled without reference counting, because it allocates nothing. It
# also gets no Python wrapper, because only compiled code calls the compiled version.
_SUBROUTINE_OPTIONS: dict[str, Any] = _OPTIONS | {
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


class _ForgivingCache(FunctionCache):
    """numba's disk cache, changed so that a damaged file or a full disk only causes a recompile."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # numba's `load_overload` is bypassed because it first imports everything that compiling
            # needs, which costs 0.2 s and 50 MB.
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)
        # Any error counts as a cache miss, because unpickling a damaged file can raise anything.
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            FunctionCache.save_overload(self, sig, data)


def subroutine(function: Function) -> Function:
    """Make a function callable from numba-compiled code. Called from Python, it runs uncompiled."""
    return register_jitable(**_SUBROUTINE_OPTIONS)(function)


def kernel(function: Function) -> Function:
    """Compile a function with numba for Python to call, and cache the machine code on disk."""
    # A hash of the function's module and its imports is added to the function's name, so that any
    # edit invalidates numba's cache. By itself, numba does not notice edits to imported files.
    function.__qualname__ += f"_{version_of(function.__module__)}"
    compiled: Any = numba.njit(**_OPTIONS)(function)
    # numba raises RuntimeError if neither the installation nor the user's cache folder is writable.
    # The function is then compiled on every start.
    with suppress(RuntimeError):
        compiled._cache = _ForgivingCache(function)
    return cast(Function, compiled)
