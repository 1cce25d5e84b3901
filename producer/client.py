"""The Python client."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, Self

from smsfilter.config.errors import SmsFilterError
from smsfilter.config.settings import Settings, load_settings
from smsfilter.producer.campaigns import CampaignEditor
from smsfilter.producer.policy import PolicyEditor, RuleEditor
from smsfilter.producer.sender import Sender
from smsfilter.store.backoff import Backoff
from smsfilter.store.connection import Store
from smsfilter.store.counts import Count, read_counts
from smsfilter.store.entries import (
    ID_TAKEN,
    NO_VERDICT_FOR_A_REPORT,
    BadEntryError,
    Verdict,
    new_entry,
)
from smsfilter.store.message import FIELDS, LateLabel, Message
from smsfilter.store.metrics import Metrics, read_metrics
from smsfilter.store.records import read_records

_FIRST_POLL_S, _MAX_POLL_S = 0.0005, 0.05


class NoVerdictError(SmsFilterError, TimeoutError):
    """No verdict came in time. The message is still queued."""


class Client:
    """Sends messages and labels to the filter, and reads its verdicts and metrics.

    It takes any setting by name; the rest come from SMSFILTER_* variables and the TOML file. One
    client can be shared between threads.
    """

    def __init__(
        self, redis_url: str | None = None, *, settings: Settings | None = None, **named: Any
    ) -> None:
        self._store = Store(settings or load_settings(redis_url=redis_url, **named))
        self._sender = Sender(self._store)
        self.policy, self.rules = PolicyEditor(self._store), RuleEditor(self._store)
        self.campaigns = CampaignEditor(self._store)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._store.disconnect()

    def send(self, text: str, **fields: Any) -> str:
        """Queue a message and return its id. Sending the same id and text again is harmless.

        `fields` are those of `Message`, such as `id`, `sender` and `label`.
        """
        if not text:
            raise BadEntryError("no text")
        return self.send_many([Message(text, **fields)])[0]

    def send_many(self, messages: Iterable[Message | Mapping[str, Any] | str]) -> list[str]:
        """Queue messages and late labels in order. If one is bad, none is sent."""
        if isinstance(messages, str):
            raise TypeError("send_many takes several messages; for one text, call send")
        entries = [new_entry(_as_message(message)) for message in messages]
        remaining = iter(entries)
        while batch := list(islice(remaining, self._store.settings.batch_size)):
            self._sender.send(batch)
        return [entry.id for entry in entries]

    def label(self, id: str, label: LateLabel, **fields: Any) -> None:
        """Say what a message really was.

        `audit=True` says that it was picked at random, `reporter` that this is a subscriber's word,
        and `scope="campaign"` that it holds for the message's whole campaign.
        """
        self.send_many([Message(id=id, label=label, **fields)])

    def verdict(self, id: str) -> Verdict | None:
        """The message's verdict, if it has one yet."""
        with self._store.plain_errors():
            [record] = read_records(self._store, [id])
        return record.published(id) if record else None

    def wait(self, id: str, timeout: float = 10) -> Verdict:
        """Wait up to `timeout` seconds for a message's verdict."""
        polls = Backoff(_FIRST_POLL_S, _MAX_POLL_S, timeout, factor=1.5)
        while not (verdict := self.verdict(id)):
            if not polls.wait():
                raise NoVerdictError(f"no verdict for {id} in {timeout:g} s; is a worker running?")
        return verdict

    def classify(self, text: str, *, timeout: float = 10, **fields: Any) -> Verdict:
        """Send a message, as `send` does, and wait for its verdict."""
        if fields.get("reporter") and fields.get("label"):
            raise BadEntryError(f"{NO_VERDICT_FOR_A_REPORT}; call send")
        verdict = self.wait(self.send(text, **fields), timeout)
        with self._store.plain_errors():
            [record] = read_records(self._store, [verdict.id])
        if record and not record.holds(text):
            raise BadEntryError(f"{verdict.id}: {ID_TAKEN}")
        return verdict

    def metrics(self) -> Metrics:
        with self._store.plain_errors():
            return read_metrics(self._store)

    def counts(self, hours: int = 24, customer: str | None = None) -> list[Count]:
        """Return the counts of verdicts for each of the last hours, oldest first."""
        with self._store.plain_errors():
            return read_counts(self._store, hours, customer)


def _as_message(message: Message | Mapping[str, Any] | str) -> Message:
    if isinstance(message, Mapping):
        return Message(**{name: message[name] for name in FIELDS if name in message})
    return message if isinstance(message, Message) else Message(message)
