"""Probes: texts that a worker scores and explains for someone, and neither keeps nor counts."""

from typing import Literal

from smsfilter.store.backoff import Backoff
from smsfilter.store.connection import Store
from smsfilter.store.scripts import script

_POLL_S = 0.02
_Stream = Literal["probes", "answers"]


def ask(store: Store, text: str, timeout_s: float) -> str | None:
    """Return a worker's answer, which is JSON; or None if there was none in time."""
    probe = put_probe(store, stream="probes", fields=["text", text])
    polls = Backoff(_POLL_S, _POLL_S, timeout_s)
    while polls.wait():
        if found := take_probe(store, stream="answers", probe=probe):
            return found[1][-1]
    store.redis.xdel(store.keys.probes, probe)
    return None


def take(store: Store) -> tuple[str, str] | None:
    """Return a waiting probe's id and text."""
    found = take_probe(store, stream="probes", probe=None)
    return (found[0], found[1][-1]) if found else None


def answer(store: Store, probe: str, document: str) -> None:
    put_probe(store, stream="answers", fields=["probe", probe, "json", document])


@script
def put_probe(store: Store, *, stream: _Stream, fields: list[str]) -> str:
    """Add a probe or an answer, and return its id."""


@script
def take_probe(store: Store, *, stream: _Stream, probe: str | None) -> tuple[str, list[str]] | None:
    """Remove and return the oldest entry or, with `probe`, the answer to that one."""
