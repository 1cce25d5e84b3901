"""Probes: texts that a worker scores and explains for someone, and neither keeps nor counts."""

import time

from smsfilter.store.connection import Store

_POLL_S = 0.02


def ask(store: Store, text: str, timeout_s: float) -> bytes | None:
    """Return a worker's answer, which is JSON; or None if there was none in time."""
    probe = store.run("probe", stream="probes", put=["text", text]).decode()
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        time.sleep(_POLL_S)
        if answer := store.run("probe", stream="answers", probe=probe):
            return bytes(answer[1][3])
    store.redis.xdel(store.keys.probes, probe)
    return None


def take(store: Store) -> tuple[str, str] | None:
    """Return a waiting probe's id and text."""
    probe = store.run("probe", stream="probes")
    return (probe[0].decode(), probe[1][1].decode()) if probe else None


def answer(store: Store, probe: str, document: bytes) -> None:
    store.run("probe", stream="answers", put=["probe", probe, "json", document.decode()])
