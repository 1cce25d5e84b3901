"""Add up campaigns' messages, so that Redis is written once a second and not once a message."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from smsfilter.store.campaigns import MINUTE_MS, RECENT_MS, Contacts, Owners, Update
from smsfilter.store.entries import ESTABLISHED, SHADOW, Entry, Verdict
from smsfilter.store.lessons import Step
from smsfilter.store.policy.senders import SHORTEST_NUMBER
from smsfilter.store.records import Record
from smsfilter.worker.model.text.links import hosts_in

MAX_WAITING = 50_000  # Messages. Beyond them, campaigns are written however many that takes.
_MAX_HOSTS, _SAMPLES, _LISTED, _LONGEST_NAME = 20_000, 5, 20, 64

# The time, sender, recipient, customer, verdict, reason, score, contacts and id of a message.
_Row = tuple[int, str | None, str | None, str | None, str, str | None, float, Contacts, str]


class Tally:
    """The messages that have yet to be written, by campaign. It holds no texts."""

    def __init__(self) -> None:
        self._rows: defaultdict[str, list[_Row]] = defaultdict(list)
        self._firsts: defaultdict[str, list[str]] = defaultdict(list)
        self._hosts: dict[int, list[str]] = {0: []}  # By their hash.
        self.waiting = 0

    def add(
        self,
        judged: Iterable[tuple[Step, Verdict]],
        contacts: Mapping[str, Contacts],
        cleaned: Mapping[str, str],
    ) -> None:
        rows, hosts = self._rows, self._hosts
        for step, v in judged:
            if v.campaign:
                of = contacts[v.id]
                parties = step.sent_at or 0, step.sender, step.recipient, step.customer
                rows[v.campaign].append((*parties, v.verdict, v.reason, v.score, of, v.id))
                if of[0] not in hosts:
                    hosts[of[0]] = hosts_in(cleaned[step.text or ""])[:_SAMPLES]
        self.waiting += len(contacts)

    def add_first(self, campaign: str, message_id: str) -> None:
        """Count a message that came before its campaign was founded."""
        if len(self._firsts) > MAX_WAITING:  # Nobody takes them, as in `evaluate`.
            self._firsts.clear()
        self._firsts[campaign].append(message_id)

    def add_alone(self, campaign: str, message_id: str, record: Record, contacts: Contacts) -> None:
        """Count a message that a ruling has put in a campaign after its verdict."""
        sent_at = Entry(sent_at=record.sent_at, entry_id=record.entry).time_ms
        verdict = record.verdict or "unsure", record.reason, record.score or 0.0
        self._rows[campaign].append(
            (sent_at, None, None, record.customer, *verdict, contacts, message_id)
        )
        self.waiting += 1

    def take(self, count: int, owners: Mapping[str, Owners]) -> list[Update]:
        """Remove some campaigns' messages: half of them the largest, and half the oldest."""
        rows = self._rows
        largest = heapq.nlargest(count // 2, rows, key=lambda name: len(rows[name]))
        names = [*dict.fromkeys([*largest, *rows])][:count]
        updates = [self._sum_up(name, rows.pop(name), owners.get(name, {})) for name in names]
        self.waiting = self.waiting - sum(update.size for update in updates) if rows else 0
        if len(self._hosts) > _MAX_HOSTS:
            self._hosts = {0: []}
        return updates

    def _sum_up(self, name: str, rows: list[_Row], owners: Owners) -> Update:
        times, senders, recipients, customers, verdicts, reasons, scores, contacts, ids = zip(
            *rows, strict=True
        )
        last, hosts = max(times), Counter[str]()
        for hashed, count in Counter([of[0] for of in contacts]).most_common(_LISTED):
            hosts.update(dict.fromkeys(self._hosts.get(hashed, ()), count))
        by_sender, by_customer = Counter(filter(None, senders)), Counter(filter(None, customers))
        return Update(
            name,
            len(rows),
            min(times),
            last,
            _faded(times, last, MINUTE_MS),
            _faded(times, last, RECENT_MS),
            sum(scores) / len(scores),
            (verdicts.count("spam") + reasons.count(SHADOW)) / len(rows),
            [*by_sender],
            sum(
                n
                for one, n in by_sender.items()
                if len(one) >= SHORTEST_NUMBER and one[1:].isdecimal()
            ),
            [*{*recipients} - {None}],
            dict(hosts),
            {one[:_LONGEST_NAME]: n for one, n in by_customer.most_common(_LISTED)},
            {verdict: verdicts.count(verdict) for verdict in {*verdicts}},
            reasons.count(ESTABLISHED),
            [*zip(ids[:_SAMPLES], contacts, strict=False)],
            self._firsts.pop(name, []),
            {str(key): owner for key, owner in owners.items()},
        )


def _faded(times: tuple[int, ...], now: int, span_ms: int) -> float:
    """Count messages, each the less the longer ago it was sent."""
    if now - min(times) < span_ms / 20:
        return len(times)
    return sum(math.exp((time - now) / span_ms) for time in times)
