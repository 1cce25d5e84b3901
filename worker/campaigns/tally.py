"""Add up campaigns' messages, so that Redis is written once a second and not once a message."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from heapq import nlargest
from itertools import chain, islice
from operator import attrgetter
from typing import Any

from msgspec import Struct

from smsfilter.store.campaigns import MINUTE_MS, RECENT_MS, Update
from smsfilter.store.entries import Verdict
from smsfilter.store.lessons import Step
from smsfilter.store.variants.variant import is_personal

MAX_WAITING = 80_000  # Messages. Beyond them, campaigns are written however many that takes.
_SAMPLES, _LISTED, _LONGEST_NAME = 5, 20, 64
_LARGE = 10  # Messages.


class _Row(Struct, gc=False):
    sent_at: int
    sender: str | None
    recipient: str | None
    customer: str | None
    verdict: str
    score: float
    hosts: tuple[str, ...]
    id: str


_values = attrgetter(*_Row.__struct_fields__)


class Tally:
    """The messages that have yet to be written, by campaign. It holds no texts."""

    def __init__(self) -> None:
        self._rows: defaultdict[str, list[_Row]] = defaultdict(list)
        self._firsts: defaultdict[str, list[str]] = defaultdict(list)
        self._large: dict[str, None] = {}  # Only these are ranked: the small ones may be many.
        self.waiting = 0

    def add(self, judged: Iterable[tuple[Step, Verdict]]) -> None:
        for m, v in judged:
            if v.campaign:
                parties = m.sender, m.recipient, m.customer
                row = _Row(m.sent_at or 0, *parties, v.verdict, v.score, m.hosts, v.id)
                (rows := self._rows[v.campaign]).append(row)
                if len(rows) == _LARGE:
                    self._large[v.campaign] = None
                self.waiting += 1

    def add_first(self, campaign: str, message_id: str) -> None:
        """Count a message that came before its campaign was founded."""
        if len(self._firsts) > MAX_WAITING:  # Nobody takes them, as in `evaluate`.
            self._firsts.clear()
        self._firsts[campaign].append(message_id)

    def take(self, count: int, first: Sequence[str] = ()) -> list[Update]:
        """Remove some campaigns' messages: those named `first`, the oldest and the largest."""
        rows, oldest = self._rows, 0 if self.waiting > MAX_WAITING else count // 2
        largest = nlargest(count, self._large, key=lambda name: len(rows[name]))
        wanted = chain(first, islice(rows, oldest), largest, islice(rows, count))
        names = [name for name in dict.fromkeys(wanted) if name in rows][:count]
        updates = [self._sum_up(name, rows.pop(name)) for name in names]
        for name in names:
            self._large.pop(name, None)
        self.waiting -= sum(update.size for update in updates)
        return updates

    def _sum_up(self, name: str, rows: list[_Row]) -> Update:
        columns = zip(*map(_values, rows), strict=True)
        times, senders, recipients, customers, verdicts, scores, links, ids = columns
        last, named = max(times), [*filter(None, senders)]
        hosts = dict(_commonest([host.removeprefix("www.") for one in links for host in one]))
        return Update(
            name,
            len(rows),
            min(times),
            last,
            _faded(times, last, MINUTE_MS),
            _faded(times, last, RECENT_MS),
            sum(scores) / len(rows),
            [*{*named}],
            sum(map(is_personal, named)),
            [*{*filter(None, recipients)}],
            hosts,
            {one[:_LONGEST_NAME]: count for one, count in _commonest(customers)},
            {verdict: verdicts.count(verdict) for verdict in {*verdicts}},
            [*ids[:_SAMPLES]],
            self._firsts.pop(name, []),
        )


def _commonest(values: Sequence[Any]) -> list[tuple[Any, int]]:
    return Counter(filter(None, values)).most_common(_LISTED) if any(values) else []


def _faded(times: tuple[int, ...], now: int, span_ms: int) -> float:
    """Count messages, each the less the longer ago it was sent."""
    oldest = now - min(times)
    if oldest < span_ms / 2:  # Then their mean age is near enough.
        return len(times) * math.exp((sum(times) / len(times) - now) / span_ms)
    return sum(math.exp((time - now) / span_ms) for time in times)
