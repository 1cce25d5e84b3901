"""Probes: texts that a worker scores and explains for someone, and neither keeps nor counts."""

from typing import Literal

from smsfilter.store.backoff import Backoff
from smsfilter.store.connection import Store
from smsfilter.store.entries import entry_fields, parse_entry
from smsfilter.store.message import Message
from smsfilter.store.scripts import script

_POLL_S = 0.02
_Stream = Literal["probes", "answers"]


def ask(store: Store, message: Message, timeout_s: float) -> str | None:
    """Return a worker's answer, which is JSON; or None if there was none in time."""
    probe = put_probe(store, stream="probes", fields=entry_fields(message))
    polls = Backoff(_POLL_S, _POLL_S, timeout_s)
    while polls.wait():
        if found := take_probe(store, stream="answers", probe=probe):
            return found[1][-1]
    store.redis.xdel(store.keys.probes, probe)
    return None


def take(store: Store) -> tuple[str, Message] | None:
    """Return a waiting probe's id and message."""
    found = take_probe(store, stream="probes", probe=None)
    return found and (found[0], parse_entry(found[0], [*map(str.encode, found[1])]))


def answer(store: Store, probe: str, document: str) -> None:
    put_probe(store, stream="answers", fields=["probe", probe, "json", document])


@script
def put_probe(store: Store, *, stream: _Stream, fields: list[str]) -> str:
    """Add a probe or an answer, and return its id."""


@script
def take_probe(store: Store, *, stream: _Stream, probe: str | None) -> tuple[str, list[str]] | None:
    """Remove and return the oldest entry or, with `probe`, the answer to that one."""
