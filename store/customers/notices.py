"""Notices: the three signs that an account has been taken over. A notice never blocks anything.

Each sign is a share of the customer's latest messages that has jumped above its usual share.
"""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple
from zlib import crc32

from msgspec import Struct

from smsfilter.store.customers.activity import Activity, Counts
from smsfilter.store.variants.targets import is_phone_number

NoticeKind = Literal["blocked", "target", "country"]

SHOWN_FOR_MS = 24 * 3_600_000  # A notice is shown for so long after its last sign.

_LEAST_ODDS_RATIO = 5  # A share has jumped if it has doubled, and its odds have grown this much.
# A lower usual share is raised to this, so that a few messages in a thousand never count as a jump.
_LEAST_USUAL_SHARE = 0.01


class _Bar(NamedTuple):
    """The thresholds that a jump in a share must reach to raise a notice."""

    messages: int  # The fewest messages that must show the sign.
    surprise: float  # A log-likelihood ratio: each 2.3 makes chance ten times less likely.
    # A customer is assumed to start with a history of this many messages, one of which showed the
    # sign.
    assumed_history: int = 1


_BLOCKED, _SPARED = _Bar(4, 12, assumed_history=5), _Bar(30, 12, assumed_history=5)
_COUNTRY = _Bar(10, 20)
_TARGET, _DOUBTED_TARGET = _Bar(20, 12), _Bar(3, 4)
# A new customer's country is rare if the customer sends it at least 50 messages, while it gets
# under 1% of the other customers' messages, of which there must be at least 200.
_TO_A_RARE_COUNTRY, _ENOUGH_OF_OTHERS = 50, 200


class Notice(Struct, gc=False):
    """One reason why a customer needs attention."""

    kind: NoticeKind
    subject: str | None  # The target or the country.
    messages: int  # How many messages showed the sign, in the ten minutes that had the most.
    out_of: int  # How many the customer sent in those minutes.
    usual_share: float | None  # None if the customer was new.
    since: int = 0  # Unix ms, by `sent_at`.
    last_seen: int = 0
    is_dismissed: bool = False
    is_repeat: bool = False  # Someone dismissed the same target or country in the last week.

    @property
    def id(self) -> str:
        return f"{crc32(repr((self.kind, self.subject, self.since)).encode()):08x}"

    def describe(self) -> str:
        """Say in a sentence what has changed."""
        counts = f"{self.messages:,} of {self.out_of:,} messages within ten minutes"
        usually = (
            "a new customer"
            if self.usual_share is None
            else f"usually {shown_share(self.usual_share)}"
        )
        if self.kind == "blocked":
            return f"Its share of spam jumped: {counts} looked like spam ({usually})."
        if self.kind == "target":
            return f"It sent a new target in bulk: {counts} led to {self.subject}."
        return f"Its volume to a country jumped: {counts} went to {self.subject} ({usually})."


def find_notices(latest: Activity, usual: Activity) -> Iterator[Notice]:
    """Yield a notice for each sign that a customer's latest messages show."""

    def has_jumped(count: float, usual_count: float, bar: _Bar) -> bool:
        expected = (usual_count + 1) / (usual.messages + bar.assumed_history)
        return count >= bar.messages and _surprise(count, latest.messages, expected) >= bar.surprise

    def notice(kind: NoticeKind, subject: str | None, count: float, usual_count: float) -> Notice:
        usual_share = usual_count / usual.messages if usual.messages else None
        return Notice(kind, subject, round(count), round(latest.messages), usual_share)

    if has_jumped(latest.blocked, usual.blocked, _BLOCKED):
        yield notice("blocked", None, latest.blocked, usual.blocked)
    elif has_jumped(latest.spared, usual.spared, _SPARED):
        yield notice("blocked", None, latest.blocked + latest.spared, usual.blocked + usual.spared)
    for country, count in new_names(latest.countries, usual.countries).items():
        if has_jumped(count, usual_count := usual.countries.get(country, 0), _COUNTRY):
            yield notice("country", country, count, usual_count)
    for target, count in new_names(latest.targets, usual.targets).items():
        # A reseller sends new targets all the time, so a customer's usual count of messages to any
        # new target is added to this target's usual count.
        usual_count = usual.targets.get(target, 0)
        usually_new = usual.to_new_numbers if is_phone_number(target) else usual.to_new_domains
        alike = usual_count + usually_new
        doubted = latest.doubted_targets.get(target, 0)
        if has_jumped(count, alike, _TARGET) or has_jumped(doubted, alike, _DOUBTED_TARGET):
            yield notice("target", target, count, usual_count)


def find_rare_countries(latest: Activity, others: Counts) -> Iterator[Notice]:
    """Yield a notice for each country that a new customer sends to in bulk, unlike all others."""
    total = sum(others.values())
    for country, count in latest.countries.items() if total >= _ENOUGH_OF_OTHERS else ():
        if count >= _TO_A_RARE_COUNTRY and others.get(country, 0) < _LEAST_USUAL_SHARE * total:
            yield Notice("country", country, round(count), round(latest.messages), None)


def new_names(latest: Counts, usual: Counts) -> Counts:
    """Return the targets or countries whose latest count is over twice that of the last week.

    A name need not be unseen, so sending to a host or a country a few times beforehand does not
    hide it.
    """
    return {name: count for name, count in latest.items() if count > 2 * usual.get(name, 0)}


def shown_share(share: float | None) -> str:
    """Return a share as a percentage, with a decimal only where that matters.

    >>> shown_share(0.25), shown_share(0.004), shown_share(0)
    ('25%', '0.4%', '0%')
    """
    if share is None:
        return "-"
    return f"{share:.1%}" if 0.0005 <= share < 0.0995 else f"{share:.0%}"


def _surprise(count: float, messages: float, usual_share: float) -> float:
    """Return the log-likelihood ratio of `count` in `messages` against the usual share.

    The higher it is, the less likely the count is by chance. A small jump gives 0.
    """
    share, usual = min(1, count / messages), max(usual_share, _LEAST_USUAL_SHARE)
    if share < 2 * usual or share * (1 - usual) < _LEAST_ODDS_RATIO * usual * (1 - share):
        return 0
    of_the_rest = (messages - count) * math.log((1 - share) / (1 - usual)) if share < 1 else 0
    return count * math.log(share / usual) + of_the_rest
