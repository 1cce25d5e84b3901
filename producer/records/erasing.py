"""Erase all that is kept of one phone number."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import Struct

from smsfilter.producer.records.export import kept_lessons
from smsfilter.producer.records.search import Party
from smsfilter.producer.sender import Sender
from smsfilter.store.campaigns import read_examples
from smsfilter.store.connection import Store, decoded
from smsfilter.store.entries import Entry
from smsfilter.store.message import MAX_NAME_BYTES
from smsfilter.store.policy.senders import party_keys
from smsfilter.store.policy.stored import all_rules
from smsfilter.store.probes import Ask, NoWorkerError
from smsfilter.store.records import SCAN_PAGE, decode_record, id_for_key

LATER_COPIES = (
    "Copies in the log are gone within about a day, and those in snapshots within 8 days, while a "
    "worker runs. Redis's append-only file has them until its next rewrite, which BGREWRITEAOF "
    "forces. Your own exports and backups are yours to delete."
)
_ROLES = {"sender": "sent", "recipient": "received", "reporter": "reported"}
_PAGE = 100  # Of a stream, whose entries can be large.


class Traces(Struct):
    """How much is kept of a number."""

    sent: int = 0
    received: int = 0
    reported: int = 0
    waiting: int = 0  # Entries of the input.
    dead_letters: int = 0
    campaign_examples: int = 0
    lessons: int | None = None  # In the replay memory. Only the model can say.
    rules: int = 0  # These stay,
    alike: int = 0  # and so do the messages of numbers that only a `region` could tell from it.

    def in_words(self) -> list[str]:
        lessons = "any" if self.lessons is None else f"{self.lessons:,}"
        lines = [
            f"Messages: {self.sent:,} sent, {self.received:,} received, "
            f"{self.reported:,} reported, {self.waiting:,} in the input.",
            f"Dead letters: {self.dead_letters:,}. Campaign examples: {self.campaign_examples:,}.",
            f"Lessons in the model, with the sender's history: {lessons}.",
        ]
        lines += [f"Rules that name it, which stay: {self.rules:,}."] * bool(self.rules)
        return lines + [
            f"Messages that stay, whose number differs only by a country code: {self.alike:,}. "
            "If it is the same one, set the policy's region and erase it again."
        ] * bool(self.alike)


class Erasure:
    """Looks for a number when it is made, and changes nothing until `carry_out`."""

    def __init__(self, store: Store, number: str, ask: Ask) -> None:
        self._store, self._party = store, Party(store, number)
        self._keys = party_keys(*self._party.spellings())
        self.traces, self._ids, self._letters = Traces(), dict[str, None](), list[str]()
        # In the order in which a message moves, so that none slips through between two looks.
        self._look_in_input()
        self._look_in_records()
        self._letters = [name for name, _ in self._matches_in(store.keys.dead)]
        self.traces.dead_letters = len(self._letters)
        self._look_in_campaigns()
        self.traces.rules = sum(
            self._party.is_written(r.value, r.customer) for r in all_rules(store)
        )
        with suppress(NoWorkerError):
            self.traces.lessons = sum(1 for _ in kept_lessons(ask, self._keys))

    def carry_out(self) -> str:
        """Send the labels that erase it, and return the stream id of the last."""
        store = self._store
        names = (*self._ids, *map(id_for_key, self._keys))
        entries = [Entry(id=name, label="forget") for name in names]
        sender, written = Sender(store), list[str]()
        for start in range(0, len(entries), SCAN_PAGE):
            written = sender.send(entries[start : start + SCAN_PAGE])
        for start in range(0, len(self._letters), SCAN_PAGE):
            store.redis.xdel(store.keys.dead, *self._letters[start : start + SCAN_PAGE])
        return written[-1]

    def _look_in_input(self) -> None:
        for entry_id, fields in self._matches_in(self._store.keys.input):
            name = fields.get("id") or entry_id
            self._ids[name if len(name.encode()) <= MAX_NAME_BYTES else entry_id] = None
            self.traces.waiting += 1

    def _look_in_records(self) -> None:
        store, party, seen = self._store, self._party, set()
        for name, stored in store.redis.hscan_iter(store.keys.records, count=SCAN_PAGE):
            record = decode_record(stored)
            named = [("sender", record.sender), ("recipient", record.recipient)]
            if record.reporter or record.reports or record.early_reports:
                reporters = (
                    record.reporter,
                    *(record.reports or ()),
                    *(record.early_reports or ()),
                )
                named += [("reporter", one) for one in reporters]
            alike = [
                (role, one) for role, one in named if one and party.is_like(one, record.customer)
            ]
            if not alike or name in seen:
                continue
            seen.add(name)
            roles = [role for role, one in alike if party.is_written(one, record.customer)]
            counted = _ROLES[roles[0]] if roles else "alike"
            setattr(self.traces, counted, getattr(self.traces, counted) + 1)
            self._ids |= {name.decode(): None} if roles else {}

    def _look_in_campaigns(self) -> None:
        for example in read_examples(self._store):
            parties = example.example_sender, example.example_recipient
            is_its = any(self._party.is_written(one, None) for one in parties)
            if example.example_id and (is_its or example.example_id in self._ids):
                self._ids[example.example_id] = None
                self.traces.campaign_examples += 1

    def _matches_in(self, stream: str) -> Iterator[tuple[str, dict[str, str]]]:
        last: Any = self._store.redis.xrevrange(stream, count=1)
        after = "-"
        while last and (page := self._store.redis.xrange(stream, after, last[0][0], _PAGE)):
            for entry_id, raw in page:
                assert isinstance(entry_id, bytes)
                fields, after = decoded(raw), f"({entry_id.decode()}"
                if any(
                    self._party.is_written(fields.get(r), fields.get("customer")) for r in _ROLES
                ):
                    yield entry_id.decode(), fields
