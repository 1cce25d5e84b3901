"""The Lua scripts in `lua/`, each put together with the helpers that it names."""

import hashlib
import re
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from msgspec import msgpack

from smsfilter.store.keys import GROUP, SILENT_MS, Keys

_PRELUDE = f"""\
local K = {{{", ".join(f"{name} = KEYS[{n}]" for n, name in enumerate(Keys._fields, 1))}}}
local GROUP, SILENT_MS = '{GROUP}', {SILENT_MS}
local args = cmsgpack.unpack(ARGV[1])
local call = redis.call
"""
_include = re.compile(r"^-- include (\S+)$", re.MULTILINE)


class Script(NamedTuple):
    source: str
    sha: str


class Call(NamedTuple):
    script: Script
    packed: bytes
    blob: bytes


def script_call(name: str, blob: bytes = b"", /, **args: Any) -> Call:
    return Call(_script(name), msgpack.encode(args), blob)


@cache
def _script(name: str) -> Script:
    shebang, _, body = _read(f"{name}.lua").partition("\n")
    body = _include.sub(lambda line: _read(line[1]), body)
    source = f"{shebang}\n{_PRELUDE}{body}"
    return Script(source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest())


def _read(path: str) -> str:
    return files("smsfilter.store").joinpath("lua", path).read_text(encoding="utf-8")
