"""Call the Lua scripts in `lua/` as typed Python functions.

Declare a script with a function that has the script's name and no body:

    @script
    def take_over(store: Store, *, consumer: str, idle_ms: int) -> TakenOver: ...

In Lua, a Redis key is written as `K.input`, and the script is sent only the keys that its source
mentions. An argument is written as `args.consumer`, and None arrives as nil. One argument may be
bytes, and arrives as `blob`. The reply is converted to the declared return type.
"""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, update_wrapper
from importlib.resources import files
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, get_type_hints

from msgspec import msgpack
from pydantic import TypeAdapter
from redis import exceptions

from smsfilter.store.figures.totals import TOTALS
from smsfilter.store.keys import GROUP, SILENT_MS, Keys
from smsfilter.store.learning.lessons import LOG_VERSION
from smsfilter.store.server.connection import Request, Store

Arguments = ParamSpec("Arguments")
Reply = TypeVar("Reply")

_PRELUDE = f"""\
local GROUP, SILENT_MS, LOG_VERSION = '{GROUP}', {SILENT_MS}, {LOG_VERSION}
local TOTALS = {{{", ".join(map(repr, TOTALS))}}}
local args, blob = cmsgpack.unpack(ARGV[1]), ARGV[2]
local call = redis.call
"""
_key = re.compile(r"\bK\.(\w+)")
_include = re.compile(r"^-- include (\S+)$", re.MULTILINE)


class Script(Generic[Arguments, Reply]):
    """A Lua script that can be called like a Python function.

    Calling it waits for the reply. `start` only sends it, so the caller can work while Redis does.
    """

    def __init__(self, declaration: Callable[Concatenate[Store, Arguments], Reply]) -> None:
        self._declaration = declaration
        update_wrapper(self, declaration)

    def __call__(self, store: Store, *_: Arguments.args, **arguments: Arguments.kwargs) -> Reply:
        with self.start(store, *_, **arguments) as call:
            return call.reply()

    def start(
        self, store: Store, *_: Arguments.args, **arguments: Arguments.kwargs
    ) -> "Call[Reply]":
        return Call(store, self, self._words(store, arguments))

    def after(
        self,
        command: Sequence[object],
        store: Store,
        *_: Arguments.args,
        **arguments: Arguments.kwargs,
    ) -> tuple[Any, Reply]:
        """Send a command and then the script, in one round trip, and return both replies."""
        with Call(store, self, self._words(store, arguments), command) as call:
            return call.receive(), call.reply()

    @cached_property
    def source(self) -> str:
        """The full Lua source to send to Redis.

        It consists of the definitions that all scripts share (such as `K` and `args`), and the
        script's file with each `-- include` line replaced by the file that the line names.
        """
        shebang, _, body = self._with_includes.partition("\n")
        keys = ", ".join(f"{name} = KEYS[{n}]" for n, name in enumerate(self._key_names, 1))
        return f"{shebang}\nlocal K = {{{keys}}}\n{_PRELUDE}{body}"

    @cached_property
    def _with_includes(self) -> str:
        return _include.sub(lambda line: _read(line[1]), _read(f"{self._declaration.__name__}.lua"))

    @cached_property
    def _key_names(self) -> list[str]:
        """The names of the keys that the Lua source mentions as `K.name`. Only these are sent."""
        named = {*_key.findall(self._with_includes)}
        return [name for name in Keys._fields if name in named]

    def _words(self, store: Store, arguments: Mapping[str, object]) -> tuple[Any, ...]:
        blob = next((value for value in arguments.values() if isinstance(value, bytes)), b"")
        packed = msgpack.encode({n: v for n, v in arguments.items() if not isinstance(v, bytes)})
        keys = map(store.key_words.__getitem__, self._key_names)
        return (b"%d" % len(self._key_names), *keys, packed, blob)

    @cached_property
    def sha(self) -> str:
        return hashlib.sha1(self.source.encode(), usedforsecurity=False).hexdigest()

    @cached_property
    def reply_type(self) -> TypeAdapter[Reply]:
        return TypeAdapter(get_type_hints(self._declaration)["return"])


script = Script


class Call(Request, Generic[Reply]):
    """A script call that has been sent to Redis, and whose reply can be read later."""

    def __init__(
        self,
        store: Store,
        called: Script[..., Reply],
        words: tuple[Any, ...],
        first: Sequence[object] = (),
    ) -> None:
        self._script, self._words = called, words
        super().__init__(store, *[first] * bool(first), ("EVALSHA", called.sha, *words))

    def reply(self) -> Reply:
        try:
            reply = self.receive()
        except exceptions.NoScriptError:
            self.send("EVAL", self._script.source, *self._words)
            reply = self.receive()
        return self._script.reply_type.validate_python(reply)

    def wait_for_replicas(self, count: int, timeout_ms: int) -> int:
        """Wait for `count` Redis replicas to get the script's writes, and return how many did.

        WAIT is sent on the script's own connection, because it covers only that connection's
        writes.
        """
        self.send("WAIT", count, timeout_ms)
        return int(self.receive())


def _read(path: str) -> str:
    return files("smsfilter.store").joinpath("lua", path).read_text(encoding="utf-8")
