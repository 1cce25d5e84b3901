"""The Python client."""

import time
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, Self

from smsfilter.config.errors import SmsFilterError
from smsfilter.config.settings import Settings, load_settings
from smsfilter.producer.message import Message
from smsfilter.producer.sender import Sender
from smsfilter.store.connection import Store
from smsfilter.store.entries import ID_TAKEN, BadEntryError, Label, LateLabel, Verdict
from smsfilter.store.metrics import Metrics, read_metrics
from smsfilter.store.records import read_records

_FIRST_POLL_S, _MAX_POLL_S = 0.0005, 0.05
_FIELDS = Message.__struct_fields__


class NoVerdictError(SmsFilterError, TimeoutError):
    """No verdict came in time. The message is still queued."""


class Client:
    """Takes any setting by name; the rest come from SMSFILTER_* variables and the TOML file.

    One client can be shared between threads.
    """

    def __init__(
        self, redis_url: str | None = None, *, settings: Settings | None = None, **named: Any
    ) -> None:
        self._store = Store(settings or load_settings(redis_url=redis_url, **named))
        self._sender = Sender(self._store)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._store.disconnect()

    def send(
        self,
        text: str,
        *,
        id: str | None = None,
        sender: str | None = None,
        label: Label | None = None,
        audit: bool = False,
    ) -> str:
        """Queue a message and return its id. Sending the same id and text again is harmless."""
        if not text:
            raise BadEntryError("no text")
        return self.send_many([Message(text, id, sender, label, audit)])[0]

    def send_many(self, messages: Iterable[Message | Mapping[str, Any] | str]) -> list[str]:
        """Queue messages and late labels in order. If one is bad, none is sent."""
        if isinstance(messages, str):
            raise TypeError("send_many takes several messages; for one text, call send")
        entries = [_as_message(message).checked() for message in messages]
        remaining = iter(entries)
        while batch := list(islice(remaining, self._store.settings.batch_size)):
            self._sender.send(batch)
        return [entry.id for entry in entries]

    def label(self, id: str, label: LateLabel, *, audit: bool = False) -> None:
        """Say what a message really was. `audit` says that it was picked at random."""
        self.send_many([Message(id=id, label=label, audit=audit)])

    def verdict(self, id: str) -> Verdict | None:
        """The message's verdict, if it has one yet."""
        with self._store.plain_errors():
            [record] = read_records(self._store, [id])
        return record.published(id) if record else None

    def wait(self, id: str, timeout: float = 10) -> Verdict:
        """Wait up to `timeout` seconds for a message's verdict."""
        deadline, pause_s = time.monotonic() + timeout, _FIRST_POLL_S
        while not (verdict := self.verdict(id)):
            if time.monotonic() >= deadline:
                raise NoVerdictError(f"no verdict for {id} in {timeout:g} s; is a worker running?")
            time.sleep(pause_s)
            pause_s = min(1.5 * pause_s, _MAX_POLL_S)
        return verdict

    def classify(
        self, text: str, *, id: str | None = None, sender: str | None = None, timeout: float = 10
    ) -> Verdict:
        """Send a message and wait for its verdict."""
        verdict = self.wait(self.send(text, id=id, sender=sender), timeout)
        with self._store.plain_errors():
            [record] = read_records(self._store, [verdict.id])
        if record and not record.holds(text):
            raise BadEntryError(f"{verdict.id}: {ID_TAKEN}")
        return verdict

    def metrics(self) -> Metrics:
        with self._store.plain_errors():
            return read_metrics(self._store)


def _as_message(message: Message | Mapping[str, Any] | str) -> Message:
    if isinstance(message, Mapping):
        fields = {name: message[name] for name in _FIELDS if name in message}
        fields["audit"] = message.get("audit") in (1, "1", "true")
        return Message(**fields)
    return message if isinstance(message, Message) else Message(message)
