"""Raise notices, which warn that a customer's account may have been taken over.

A notice is raised when one of three shares of the customer's newest messages jumps: the share that
is blocked, the share that leads to a new target, or the share that goes to one country. A notice
never blocks anything.
"""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple
from zlib import crc32

from msgspec import Struct

from smsfilter.store.customers.activity import Activity, Counts
from smsfilter.store.variants.targets import is_phone_number

NoticeKind = Literal["blocked", "target", "country"]

# A notice is shown for this many ms (a day) after the last message that gave cause for it.
SHOWN_FOR_MS = 24 * 3_600_000

# A notice needs a jump in some share of a customer's messages, such as the share that is blocked.
# To count as a jump, the share p must at least double, and its odds p / (1 - p) must grow at least
# `_LEAST_ODDS_RATIO` times. For example, a usual share of 10% must rise to about 36%.
_LEAST_ODDS_RATIO = 5
# A customer's usual share of some kind of message is taken to be at least 1%, so that a rise to a
# few messages in a thousand never raises a notice.
_LEAST_USUAL_SHARE = 0.01


class _Bar(NamedTuple):
    """Holds the thresholds that a rise in suspicious messages must reach to raise a notice."""

    # `messages` is the fewest messages of the suspicious kind that can raise a notice.
    messages: int
    # `surprise` says how improbable a rise in suspicious messages must be to raise a notice. It is
    # a log-likelihood ratio, as `_surprise` returns: adding 2.3 to it demands a rise that is ten
    # times less likely to happen by chance.
    surprise: float
    # A customer's usual share of suspicious messages is erratic while it has sent few messages. To
    # steady that share, it is computed as if the customer had sent `assumed_history` more messages,
    # one of them suspicious.
    assumed_history: int = 1


_BLOCKED, _SPARED = _Bar(4, 12, assumed_history=5), _Bar(30, 12, assumed_history=5)
_COUNTRY = _Bar(10, 20)
_TARGET, _DOUBTED_TARGET = _Bar(20, 12), _Bar(3, 4)
# A new customer gets a notice if it sends at least 50 messages to a country that receives under 1%
# of the other customers' messages. This check is skipped until the other customers have sent 200
# messages.
_TO_A_RARE_COUNTRY, _ENOUGH_OF_OTHERS = 50, 200


class Notice(Struct, gc=False):
    """A notice warns that a customer's traffic has changed as if its account were taken over."""

    kind: NoticeKind
    # `subject` is the target or country that the notice is about. It is None for a rise in spam.
    subject: str | None
    # `messages` counts the suspicious messages that the notice is about. It covers only ten
    # minutes: those in which the customer sent the largest number of them.
    messages: int
    # `out_of` counts all of the customer's messages, suspicious or not, in the ten minutes that the
    # notice reports.
    out_of: int
    # `usual_share` is the share of the customer's usual traffic that is of the kind that the notice
    # is about, such as messages to one country. It is None if the customer was too new to have one.
    usual_share: float | None
    # `since` is when the notice was raised, in Unix ms, taken from the messages' `sent_at`.
    since: int = 0
    last_seen: int = 0
    is_dismissed: bool = False
    # `is_repeat` is True if a notice about the same target or country was seen in the last week,
    # and an operator dismissed that notice.
    is_repeat: bool = False

    @property
    def id(self) -> str:
        return f"{crc32(repr((self.kind, self.subject, self.since)).encode()):08x}"

    def describe(self) -> str:
        """Return a sentence that tells an operator what has changed in the customer's traffic."""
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
    """Compare a customer's newest messages with its usual traffic, and yield any notices.

    A notice is raised for a jump in the share of messages that look like spam, that go to one
    country, or that lead to a new target.
    """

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
        # Compare the messages to this new target with how many messages the customer usually sends
        # to any new target. A reseller's messages have new targets all the time, so comparing with
        # this one target's past alone would keep raising notices.
        usual_count = usual.targets.get(target, 0)
        usually_new = usual.to_new_numbers if is_phone_number(target) else usual.to_new_domains
        alike = usual_count + usually_new
        doubted = latest.doubted_targets.get(target, 0)
        if has_jumped(count, alike, _TARGET) or has_jumped(doubted, alike, _DOUBTED_TARGET):
            yield notice("target", target, count, usual_count)


def find_rare_countries(latest: Activity, others: Counts) -> Iterator[Notice]:
    """Yield a notice for each country that a new customer sends to in bulk, and others rarely do.

    `others` has the number of messages that all other customers sent to each country.
    """
    total = sum(others.values())
    for country, count in latest.countries.items() if total >= _ENOUGH_OF_OTHERS else ():
        if count >= _TO_A_RARE_COUNTRY and others.get(country, 0) < _LEAST_USUAL_SHARE * total:
            yield Notice("country", country, round(count), round(latest.messages), None)


def new_names(latest: Counts, usual: Counts) -> Counts:
    """Return the targets or countries that are new for a customer, with their `latest` counts.

    A target or country is new if its count in the newest messages is over twice its count in the
    usual traffic, which covers about a week. It need not be absent from the usual traffic, or an
    attacker could avoid a notice by using the domain or the country a few times beforehand.
    """
    return {name: count for name, count in latest.items() if count > 2 * usual.get(name, 0)}


def shown_share(share: float | None) -> str:
    """Format a share as a percentage, with one decimal place for shares from 0.1% to 9.9%.

    >>> shown_share(0.25), shown_share(0.004), shown_share(0)
    ('25%', '0.4%', '0%')
    """
    if share is None:
        return "-"
    return f"{share:.1%}" if 0.0005 <= share < 0.0995 else f"{share:.0%}"


def _surprise(count: float, messages: float, usual_share: float) -> float:
    """Measure how surprising it is that `count` of a customer's `messages` are suspicious.

    `usual_share` is the share that is usually suspicious. The result is a log-likelihood ratio: the
    higher it is, the less likely the count is to be chance. It is 0 if the share has not risen far
    enough above `usual_share` to matter.
    """
    share, usual = min(1, count / messages), max(usual_share, _LEAST_USUAL_SHARE)
    if share < 2 * usual or share * (1 - usual) < _LEAST_ODDS_RATIO * usual * (1 - share):
        return 0
    of_the_rest = (messages - count) * math.log((1 - share) / (1 - usual)) if share < 1 else 0
    return count * math.log(share / usual) + of_the_rest
