"""Erase everything that is stored about one phone number, and list what could not be erased."""

import secrets
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, structs

from smsfilter.producer.editors.policy import Editor
from smsfilter.producer.records.export import kept_lessons
from smsfilter.producer.records.mentions import Mentions, plainly
from smsfilter.producer.records.search import Party
from smsfilter.producer.sending.input_writer import InputWriter
from smsfilter.store.customers.stored import all_customers, changed, swap_customers
from smsfilter.store.messages.entries import Entry
from smsfilter.store.messages.message import FIELDS, MAX_NAME_BYTES
from smsfilter.store.messages.records import (
    SCAN_PAGE,
    Record,
    decode_record,
    id_for_key,
    is_made_up,
    message_key,
)
from smsfilter.store.policy.senders import is_number, party_keys
from smsfilter.store.policy.stored import all_rules
from smsfilter.store.policy.terms import BadPolicyError
from smsfilter.store.processes.probes import Ask, KeptLesson, NoWorkerError
from smsfilter.store.server.connection import Store, decoded
from smsfilter.store.variants.campaigns import Example, read_campaigns, read_examples
from smsfilter.store.variants.stored import drop_variants, written_since
from smsfilter.store.variants.targets import is_phone_number
from smsfilter.store.variants.variant import Variant

LATER_COPIES = (
    "Copies in the log are gone within about a day, and those in snapshots within 8 days, while a "
    "worker runs. Redis's append-only file has them until its next rewrite, which BGREWRITEAOF "
    "forces. Your own exports and backups are yours to delete."
)
_ROLES = {"sender": "sent", "recipient": "received", "reporter": "reported"}
# When a phone number is erased, stream entries are searched for it. The fields in `_NO_TEXTS` are
# not searched as message text. Every other field is, because a malformed entry may have its text
# under any name.
_NO_TEXTS = {*FIELDS, "entry", "reason", "truncated", "file_row"} - {"text"}
_PAGE = 100  # Streams are read only `_PAGE` entries at a time, because an entry can be large.


class Traces(Struct):
    """Counts of the messages, lessons and other stored items that involve one phone number.

    `rules`, `rulings`, `alike`, `doubtful` and `old_lessons` count items that an erasure leaves in
    place. The other fields count items that it removes.
    """

    sent: int = 0
    received: int = 0
    reported: int = 0
    # `mentioned` counts the messages that have the phone number being erased only in their text.
    mentioned: int = 0
    # `waiting` counts the entries in the input stream that involve the phone number being erased.
    waiting: int = 0
    dead_letters: int = 0
    campaign_examples: int = 0
    # `lessons` counts the labelled messages in the model's replay memory that involve the phone
    # number being erased. It is None if no worker answered the request to list those messages.
    lessons: int | None = None
    rules: int = 0
    # `rulings` counts the rulings on variants that have the phone number being erased as a target,
    # or as the short code that sends them.
    rulings: int = 0
    # `alike` counts the messages from or to a number that differs only by a country code from the
    # number being erased, such as 07700900123 and +447700900123. Unless the policy sets a `region`,
    # it is unknown whether the two are the same number.
    alike: int = 0
    # `doubtful` counts the texts that contain the digits of the phone number being erased, but
    # perhaps by coincidence, as in a one-time code.
    doubtful: int = 0
    # `old_lessons` counts the lessons that an earlier release stored without a sender. Any of them
    # may be from the phone number being erased.
    old_lessons: int = 0

    def found(self) -> list[str]:
        """Return lines for the operator that count what the erasure removes."""
        lessons = "any" if self.lessons is None else f"{self.lessons:,}"
        return [
            f"Messages: {self.sent:,} sent, {self.received:,} received, "
            f"{self.reported:,} reported, {self.mentioned:,} with the number in their text, "
            f"{self.waiting:,} in the input.",
            f"Dead letters: {self.dead_letters:,}. Campaign examples: {self.campaign_examples:,}.",
            f"Lessons in the model, with the sender's history: {lessons}.",
        ]

    def left(self) -> list[str]:
        """Return a line for each kind of data that is not erased, with a command to remove it."""
        lines = {
            f"Rules that name the number: {self.rules:,}. `smsfilter rules list` shows them, "
            "and `smsfilter rules remove ID` removes one.": self.rules,
            f"Rulings on variants that name the number: {self.rulings:,}. "
            "`smsfilter campaigns label ID undo` takes one back; then erase again.": self.rulings,
            f"Messages whose number differs only by a country code: {self.alike:,}. If it is the "
            "same one, run `smsfilter policy set region COUNTRY` and erase it again.": self.alike,
            f"Texts that may contain the number only by chance: {self.doubtful:,}. "
            "`smsfilter erase NUMBER --doubtful` erases them too.": self.doubtful,
            f"Lessons that an earlier release kept without a sender: {self.old_lessons:,}. Some "
            "may be this number's. `smsfilter erase NUMBER --old-lessons` erases them all, and "
            "the model unlearns them.": self.old_lessons,
            "No worker answered, so the texts of the model's lessons were not searched. "
            "`smsfilter erase NUMBER` searches them without one.": self.lessons is None,
        }
        return [line for line, is_so in lines.items() if is_so]

    def outcome(self, is_done: bool) -> list[str]:
        """Return lines that say whether the erasure is done or queued, and what data it leaves."""
        done = "Erased" if is_done else "Queued, to be erased as soon as a worker gets to it"
        return [f"{done}, apart from these:", *left] if (left := self.left()) else [f"{done}."]

    def as_shown(self, is_done: bool) -> dict[str, Any]:
        """Return the counts and the outcome of the erasure as a dict, for JSON output."""
        ending = {"done": is_done, "left": self.left(), "later_copies": LATER_COPIES}
        return structs.asdict(self) | ending


class Erasure(Editor):
    """Erases what is stored about one phone number.

    The constructor only searches, and `carry_out` erases. With `doubtful`, the erasure includes
    texts whose match with the number may be a coincidence. With `old_lessons`, it includes every
    lesson that an earlier release stored without a sender, since any of them may be from this
    number.
    """

    def __init__(
        self,
        store: Store,
        number: str,
        ask: Ask,
        by: str | None = None,
        *,
        doubtful: bool = False,
        old_lessons: bool = False,
    ) -> None:
        super().__init__(store, by)
        number = plainly(number) if is_number(plainly(number)) else number
        self._party = Party(store, number)
        self._mentions = Mentions(number, self._party.regions())
        self._keys = party_keys(*self._party.spellings())
        self._takes_doubtful, self._takes_old_lessons = doubtful, old_lessons
        self.traces, self._ids, self._letters = Traces(), dict[str, None](), list[str]()
        # `_doubtful` holds the hashed ids of the messages whose text matches the phone number, but
        # perhaps by coincidence. It is a set, so a message found in several places counts once.
        self._doubtful = set[int]()
        # `_recorded` holds the hashed ids of the messages that the model has learned and that still
        # have records. Their senders are compared with the phone number when the records are
        # searched, so the later search of the model's lessons need not compare them again.
        self._recorded = set[int]()
        # Search the input stream first, then the records and the dead letters. Messages move in
        # that direction, so a message that a worker processes during the search is not missed.
        self._look_in_input()
        self._look_in_records()
        self._letters = [name for name, _ in self._matches_in(store.keys.dead)]
        self.traces.dead_letters = len(self._letters)
        self._look_in_campaigns()
        named = [one for one in written_since(store, 0) if self._is_named_by(one)]
        self._variants = [one.id for one in named if not one.ruled]
        self.traces.rulings = len(named) - len(self._variants)
        self._look_in_customers()
        self._look_in_model(ask)
        self.traces.doubtful = len(self._doubtful - {*map(message_key, self._ids)})
        self.traces.rules = sum(
            self._party.is_written(rule.value, rule.customer)
            or "certain" in map(self._mentions.find, (rule.value, rule.note))
            for rule in all_rules(store)
        )
        is_known = self._ids or self._letters or self._variants or self.traces.lessons
        may_be_meant = doubtful or old_lessons or self.traces.old_lessons or self.traces.rules
        if not (is_number(number) or "@" in number or is_known or may_be_meant):
            raise BadPolicyError("that is not a phone number, and no message is from or to it")

    def carry_out(self) -> str:
        """Delete what was found about the phone number, and add a line to `policy history`.

        Part of the erasure is left to the workers: this method adds `forget` entries to the input
        stream for them. Return the stream id of the last `forget` entry.
        """
        store = self._store
        entries = [Entry(id=name, label="forget") for name in self._ids]
        entries += [Entry(label="forget", erases=key) for key in self._keys]
        sender, written = InputWriter(store), list[str]()
        for start in range(0, len(entries), SCAN_PAGE):
            written = sender.send(entries[start : start + SCAN_PAGE])
        for start in range(0, len(self._letters), SCAN_PAGE):
            store.redis.xdel(store.keys.dead, *self._letters[start : start + SCAN_PAGE])
        for start in range(0, len(self._variants), SCAN_PAGE):
            drop_variants(store, ids=self._variants[start : start + SCAN_PAGE])
        self._erase_from_customers()
        self._note_in_history()
        return written[-1]

    def _note_in_history(self) -> None:
        change, left = self._change(None), [f"Left: {line}" for line in self.traces.left()]
        counts = [*self.traces.found(), *(line.partition(". ")[0] + "." for line in left)]
        change.history, change.event = [f"erased a number. {' '.join(counts)}"], secrets.token_hex()
        self._write(change)

    def _is_in_text(self, text: str | None, message_id: str) -> bool:
        """Return whether a message must be erased because its text has the phone number to erase.

        A match that may be a coincidence is only counted, in `Traces.doubtful`. With the option
        `--doubtful`, such a message is erased too.
        """
        mention = self._mentions.find(text)
        if mention == "doubtful" and not self._takes_doubtful:
            self._doubtful.add(message_key(message_id))
            return False
        return mention is not None

    def _look_in_input(self) -> None:
        for entry_id, fields in self._matches_in(self._store.keys.input):
            name = fields.get("id") or entry_id
            self._ids[name if len(name.encode()) <= MAX_NAME_BYTES else entry_id] = None
            self.traces.waiting += 1

    def _look_in_records(self) -> None:
        store, seen = self._store, set()
        for stored_id, stored in store.redis.hscan_iter(store.keys.records, count=SCAN_PAGE):
            name, record = stored_id.decode(), decode_record(stored)
            if record.taught_at and not is_made_up(name):
                self._recorded.add(message_key(name))
            if name not in seen and (counted := self._count_for(name, record)):
                seen.add(name)
                setattr(self.traces, counted, getattr(self.traces, counted) + 1)
                self._ids |= {name: None} if counted != "alike" else {}

    def _count_for(self, message_id: str, record: Record) -> str | None:
        """Return the role that the phone number being erased has in a record, or None for no role.

        The result names a counter of `Traces`. The number may have "sent", "received" or "reported"
        the message, or be "mentioned" in its text. "alike" means that one of the message's numbers
        differs from the erased number only by a country code.
        """
        party, named = self._party, [("sender", record.sender), ("recipient", record.recipient)]
        if record.reporter or record.reports or record.early_reports:
            reporters = record.reporter, *(record.reports or ()), *(record.early_reports or ())
            named += [("reporter", one) for one in reporters]
        alike = [(role, one) for role, one in named if one and party.is_like(one, record.customer)]
        for role, one in alike:
            if party.is_written(one, record.customer):
                return _ROLES[role]
        if self._is_in_text(record.text, message_id):
            return "mentioned"
        return "alike" if alike else None

    def _look_in_campaigns(self) -> None:
        whose = {example.example_id: example for example in read_examples(self._store)}
        for campaign in read_campaigns(self._store):
            name, example = campaign.example_id, whose.get(campaign.example_id, Example())
            parties = example.example_sender, example.example_recipient
            if name and (
                name in self._ids
                or any(self._party.is_written(one, None) for one in parties)
                or self._is_in_text(campaign.example, name)
            ):
                self._ids[name] = None
                self.traces.campaign_examples += 1

    def _look_in_customers(self) -> None:
        """Find the customers whose counts list the phone number to erase as a sender or target."""
        self._names_by_customer = {
            customer.name: names
            for customer in all_customers(self._store)
            if (
                names := {
                    n
                    for n in customer.names()
                    if is_phone_number(n) and self._party.is_written(n, customer.name)
                }
            )
        }

    def _erase_from_customers(self) -> None:
        store, by_customer = self._store, self._names_by_customer
        left = [*by_customer]
        while left:
            swaps = changed(store, left, lambda one: one.forget(by_customer[one.name]))
            left = swap_customers(store, swaps=swaps)

    def _is_named_by(self, variant: Variant) -> bool:
        names = variant.name, *filter(is_phone_number, variant.targets)
        return any(self._party.is_written(name, variant.customer) for name in names)

    def _look_in_model(self, ask: Ask) -> None:
        try:
            of_the_party = {lesson.key for lesson in kept_lessons(ask, self._keys)}
            lessons = [*kept_lessons(ask)]
        except NoWorkerError:
            return
        found, count = of_the_party | {*map(message_key, self._ids)}, 0
        for lesson in lessons:
            if lesson.key in found:
                count += 1
            elif self._takes_lesson(lesson):
                self._ids[id_for_key(lesson.key)] = None
                count += 1
        self.traces.lessons = count

    def _takes_lesson(self, lesson: KeptLesson) -> bool:
        """Return whether erasing a phone number should also erase this text that the model learned.

        The caller has already found the lessons that match by message id or by phone number, and
        passes only the others. Such a lesson is erased if its text contains the number. With
        `--old-lessons`, it is also erased if an earlier release stored it without a sender.

        A lesson that stays, but may involve the number, is counted in `Traces` for the operator.
        """
        if self._is_in_text(lesson.text, id_for_key(lesson.key)):
            return True
        if lesson.key in self._recorded:
            return False
        self.traces.alike += self._party.is_like(lesson.sender, None)
        is_old = lesson.may_lack_sender
        self.traces.old_lessons += is_old and not self._takes_old_lessons
        return is_old and self._takes_old_lessons

    def _matches_in(self, stream: str) -> Iterator[tuple[str, dict[str, str]]]:
        last: Any = self._store.redis.xrevrange(stream, count=1)
        after = "-"
        while last and (page := self._store.redis.xrange(stream, after, last[0][0], _PAGE)):
            for entry_id, raw in page:
                assert isinstance(entry_id, bytes)
                fields, after = decoded(raw), f"({entry_id.decode()}"
                named = [(fields.get(role), fields.get("customer")) for role in _ROLES]
                texts = " | ".join(fields[name] for name in fields.keys() - _NO_TEXTS)
                is_a_party = any(self._party.is_written(*one) for one in named)
                if is_a_party or self._is_in_text(texts, fields.get("id") or entry_id.decode()):
                    yield entry_id.decode(), fields
                else:
                    self.traces.alike += any(self._party.is_like(*one) for one in named)
