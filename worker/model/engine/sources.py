"""Hash the source files that a compiled function depends on, so numba's cache is never stale."""

import hashlib
import re
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parents[3]
# Imports are found by a regex, because parsing the files would slow every start. Only absolute
# imports need to match: `make lint` forbids relative ones.
_IMPORT = re.compile(
    r"^ *(?:from (smsfilter[\w.]*) import (\([^)]*\)|.*)|import (smsfilter[\w.]*))", re.MULTILINE
)


@cache
def version_of(module: str) -> str:
    """Return a hash that changes with any edit to `module`, or to a smsfilter module it imports."""
    sources = (_source_of(name) or "" for name in sorted(modules_behind(module)))
    return hashlib.sha256("\0".join(sources).encode()).hexdigest()[:12]


def modules_behind(module: str) -> set[str]:
    """Return the names of `module` and of every smsfilter module it imports, directly or not."""
    found, waiting = {module}, [module]
    while waiting:
        new = _imports_of(waiting.pop()) - found
        found |= new
        waiting += new
    return found


@cache
def _imports_of(module: str) -> frozenset[str]:
    candidates = set()
    for parent, names, whole in _IMPORT.findall(_source_of(module) or ""):
        candidates.add(parent or whole)
        # In `from package import name`, the name may itself be a module, so it is checked too.
        if parent and _path_of(parent).is_dir():
            candidates |= {f"{parent}.{name}" for name in re.findall(r"\w+", names)}
    return frozenset(name for name in candidates if _source_of(name) is not None)


@cache
def _source_of(module: str) -> str | None:
    """Return a module's code, or None if there is no such module."""
    path = _path_of(module)
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return file.read_text(encoding="utf-8") if file.is_file() else None


def _path_of(module: str) -> Path:
    return _PACKAGE.joinpath(*module.split(".")[1:])
