"""Add up campaigns' messages, so that Redis is written once a second and not once a message."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from operator import attrgetter, itemgetter
from typing import Any

from msgspec import Struct

from smsfilter.store.campaigns import MINUTE_MS, RECENT_MS, Contacts, Owners, Update
from smsfilter.store.entries import ESTABLISHED, SHADOW, Verdict
from smsfilter.store.lessons import Step
from smsfilter.store.policy.senders import SHORTEST_NUMBER
from smsfilter.worker.model.text.links import hosts_in

MAX_WAITING = 80_000  # Messages. Beyond them, campaigns are written however many that takes.
_MAX_HOSTS, _SAMPLES, _LISTED, _LONGEST_NAME = 20_000, 5, 20, 64


class _Row(Struct, gc=False):
    sent_at: int
    sender: str | None
    recipient: str | None
    customer: str | None
    verdict: str
    reason: str | None
    score: float
    contacts: Contacts
    id: str


_values = attrgetter(*_Row.__struct_fields__)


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
        rows, hosts, added = self._rows, self._hosts, 0
        for m, v in judged:
            if v.campaign:
                of, added = contacts[v.id], added + 1
                rows[v.campaign].append(
                    _Row(
                        m.sent_at or 0,
                        m.sender,
                        m.recipient,
                        m.customer,
                        v.verdict,
                        v.reason,
                        v.score,
                        of,
                        v.id,
                    )
                )
                if of[0] not in hosts:
                    hosts[of[0]] = hosts_in(cleaned[m.text or ""])[:_SAMPLES]
        self.waiting += added

    def add_first(self, campaign: str, message_id: str) -> None:
        """Count a message that came before its campaign was founded."""
        if len(self._firsts) > MAX_WAITING:  # Nobody takes them, as in `evaluate`.
            self._firsts.clear()
        self._firsts[campaign].append(message_id)

    def take(self, count: int, owners: Mapping[str, Owners]) -> list[Update]:
        """Remove some campaigns' messages: the largest and, unless it is full, the oldest."""
        rows, oldest = self._rows, 0 if self.waiting > MAX_WAITING else count // 2
        largest = sorted(
            zip(map(len, rows.values()), rows, strict=True), key=itemgetter(0), reverse=True
        )
        names = [
            *islice(
                dict.fromkeys(chain(islice(rows, oldest), map(itemgetter(1), largest[:count]))),
                count,
            )
        ]
        updates = [self._sum_up(name, rows.pop(name), owners.get(name, {})) for name in names]
        self.waiting -= sum(update.size for update in updates)
        if len(self._hosts) > _MAX_HOSTS:
            self._hosts = {0: []}
        return updates

    def _sum_up(self, name: str, rows: list[_Row], owners: Owners) -> Update:
        columns = zip(*map(_values, rows), strict=True)
        times, senders, recipients, customers, verdicts, reasons, scores, contacts, ids = columns
        last, hosts = max(times), dict[str, int]()
        for hashed, count in _commonest([of[0] for of in contacts]):
            hosts |= {host: hosts.get(host, 0) + count for host in self._hosts.get(hashed, ())}
        named = [*filter(None, senders)]
        return Update(
            name,
            len(rows),
            min(times),
            last,
            _faded(times, last, MINUTE_MS),
            _faded(times, last, RECENT_MS),
            sum(scores) / len(rows),
            (verdicts.count("spam") + reasons.count(SHADOW)) / len(rows),
            [*{*named}],
            sum(map(_is_a_persons, named)),
            [*{*filter(None, recipients)}],
            hosts,
            {one[:_LONGEST_NAME]: count for one, count in _commonest(customers)},
            {verdict: verdicts.count(verdict) for verdict in {*verdicts}},
            reasons.count(ESTABLISHED),
            [*zip(ids[:_SAMPLES], contacts, strict=False)],
            self._firsts.pop(name, []),
            {str(key): owner for key, owner in owners.items()},
        )


def _is_a_persons(sender: str) -> bool:
    """Anyone can have many phone numbers or mail addresses. A name is usually registered."""
    return (len(sender) >= SHORTEST_NUMBER and sender[1:].isdecimal()) or "@" in sender


def _commonest(values: Sequence[Any]) -> list[tuple[Any, int]]:
    return Counter(filter(None, values)).most_common(_LISTED) if any(values) else []


def _faded(times: tuple[int, ...], now: int, span_ms: int) -> float:
    """Count messages, each the less the longer ago it was sent."""
    oldest = now - min(times)
    if oldest < span_ms / 2:  # Then their mean age is near enough.
        return len(times) * math.exp((sum(times) / len(times) - now) / span_ms)
    return sum(math.exp((time - now) / span_ms) for time in times)
