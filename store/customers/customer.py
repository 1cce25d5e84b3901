"""Keep each customer's recent traffic, usual traffic and notices up to date.

The recent traffic is the last hour, counted in periods of five minutes.
"""

import math

from msgspec import Struct, field

from smsfilter.store.customers.activity import Activity, Counts, total_of
from smsfilter.store.customers.notices import (
    SHOWN_FOR_MS,
    Notice,
    find_notices,
    find_rare_countries,
    new_names,
)
from smsfilter.store.variants.targets import is_phone_number

# Unlabelled messages that have no `customer` field are counted under this customer name.
NO_CUSTOMER = "(no customer)"
PERIOD_MS, HOUR_MS = 300_000, 3_600_000

# Traffic is counted in five-minute periods. The newest 2 periods are compared with the customer's
# usual traffic, and the newest 12 (an hour) are kept.
_LATEST_PERIODS, _KEPT_PERIODS = 2, 12
# The weight of a message in a customer's usual traffic decays exponentially. It falls to 37% (1/e)
# in `_USUAL_MS`, which is a week.
_USUAL_MS = 7 * 24 * HOUR_MS
NAMES_A_PERIOD, _USUAL_NAMES, _MAX_NOTICES = 10, 50, 10
# A new customer has no history to compare with, so its first `FIRST_MESSAGES` messages are taken as
# its usual traffic.
FIRST_MESSAGES = 20
_REGROWTH = 10


class Customer(Struct, omit_defaults=True, gc=False):
    """Holds one customer's recent traffic, usual traffic and notices.

    All times are in Unix ms, and come from the messages' `sent_at` rather than from the clock.
    """

    name: str
    first_seen: int = 0
    last_seen: int = 0
    # `periods` has the counts for each five-minute period of the last hour. The key is the number
    # of such periods since 1970.
    periods: dict[int, Activity] = {}
    # `usual` is the customer's usual traffic: the counts of all that it sent before its two newest
    # five-minute periods, with older messages weighted less.
    usual: Activity = field(default_factory=Activity)
    # `usual_periods` is how many five-minute periods the counts in `usual` cover, leaving out the
    # periods with no message. It decays over time, at the same rate as those counts.
    usual_periods: float = 0
    notices: list[Notice] = []

    def add(self, activity: Activity, last_sent_at: int, all_countries: Counts) -> list[Notice]:
        """Add the counts of some messages to this customer, and return any new notices they raise.

        The messages must all be from one five-minute period. `all_countries` has the number of
        messages to each country from all customers, including the messages being added.
        """
        period = last_sent_at // PERIOD_MS
        self._move_on_to(last_sent_at)
        age = self.last_seen // PERIOD_MS - period
        if age < _KEPT_PERIODS:
            self.periods.setdefault(period, Activity()).add(activity)
            self.periods[period].keep_commonest(NAMES_A_PERIOD)
        # Messages from before the customer's two newest five-minute periods are too old to raise a
        # notice, so they are added straight to the usual traffic.
        if age >= _LATEST_PERIODS:
            self._make_usual(activity, is_suspicious=False)
            return []
        latest = total_of(self.periods[number] for number in self._latest_periods())
        found = [*find_notices(latest, self.usual)] if activity.messages else []
        if activity.messages and self.last_seen - self.first_seen < HOUR_MS:
            own = total_of(self.periods.values()).countries
            others = {
                name: max(0, count - own.get(name, 0)) for name, count in all_countries.items()
            }
            found += find_rare_countries(latest, others)
        if not (found or self.usual.messages) and latest.messages >= FIRST_MESSAGES:
            first = latest.scaled(FIRST_MESSAGES / latest.messages)
            # A new customer's first messages become its usual traffic. Any spam among them is
            # counted as ordinary messages, or later spam would look usual and raise no notice.
            first.blocked = first.spared = 0
            self._make_usual(first, is_suspicious=False)
        return [notice for notice in found if self._keep(notice, last_sent_at)]

    def periods_of_last_hour(self, now_ms: int) -> list[Activity]:
        """Return the customer's counts for each five-minute period of the last hour."""
        first = now_ms // PERIOD_MS - _KEPT_PERIODS + 1
        return [activity for number, activity in self.periods.items() if number >= first]

    def usual_hour(self) -> Activity:
        """Return the counts of what the customer sends in an average hour.

        The counts are all 0 until the customer has been sending for ten minutes.
        """
        if self.last_seen - self.first_seen < _LATEST_PERIODS * PERIOD_MS:
            return Activity()
        age_ms = max(HOUR_MS, self.last_seen - self.first_seen)
        return self.usual.scaled(HOUR_MS / (_USUAL_MS * -math.expm1(-age_ms / _USUAL_MS)))

    def recent_notices(self, now_ms: int) -> list[Notice]:
        """Return the notices of the last day, the newest first and the dismissed ones last."""
        recent = [one for one in self.notices if one.last_seen > now_ms - SHOWN_FOR_MS]
        return sorted(recent, key=lambda one: (one.is_dismissed, -one.last_seen, -one.messages))

    def open_notices(self, now_ms: int) -> list[Notice]:
        """Return the notices of the last day that nobody has dismissed."""
        return [one for one in self.recent_notices(now_ms) if not one.is_dismissed]

    def forget(self, names: set[str]) -> None:
        """Remove the senders and targets in `names` from this customer's counts and notices."""
        for activity in (self.usual, *self.periods.values()):
            for name in names:
                activity.senders.pop(name, None)
                activity.targets.pop(name, None)
                activity.doubted_targets.pop(name, None)
        self.notices = [one for one in self.notices if one.subject not in names]

    def names(self) -> set[str]:
        """Return the senders and targets in this customer's counts, and any that a notice names."""
        total = total_of([self.usual, *self.periods.values()])
        return {
            *total.senders,
            *total.targets,
            *(one.subject for one in self.notices if one.subject),
        }

    def _latest_periods(self) -> list[int]:
        first = self.last_seen // PERIOD_MS - _LATEST_PERIODS + 1
        return sorted(number for number in self.periods if number >= first)

    def _move_on_to(self, time_ms: int) -> None:
        """Advance the customer's `last_seen` time to `time_ms`, and age its counts accordingly.

        A five-minute period that stops being one of the newest two is added to the usual traffic.
        Periods that are over an hour old are dropped.
        """
        self.first_seen = min(self.first_seen or time_ms, time_ms)
        period = time_ms // PERIOD_MS
        passed = period - self.last_seen // PERIOD_MS
        if passed > 0:
            fading = math.exp(-passed * PERIOD_MS / _USUAL_MS)
            self.usual, self.usual_periods = self.usual.scaled(fading), fading * self.usual_periods
            noticed_at = max(
                (one.last_seen for one in self.notices if not one.is_repeat), default=0
            )
            for number in self._latest_periods():
                if number <= period - _LATEST_PERIODS:
                    is_suspicious = number <= noticed_at // PERIOD_MS
                    self._make_usual(self.periods[number], is_suspicious=is_suspicious)
            self.periods = {n: one for n, one in self.periods.items() if n > period - _KEPT_PERIODS}
        self.last_seen = max(self.last_seen, time_ms)

    def _make_usual(self, activity: Activity, *, is_suspicious: bool) -> None:
        """Add the counts of one five-minute period to the customer's usual traffic.

        A period that raised a notice (`is_suspicious`) is scaled down to at most the size of an
        average period. So a short flood hardly changes the usual traffic, but a lasting change
        gradually becomes usual.

        A period counts in full if its notice only repeats one that an operator has dismissed. So a
        daily mailing becomes usual once its first notice has been dismissed.
        """
        new = new_names(activity.targets, self.usual.targets) if self.usual.messages else {}
        activity.to_new_numbers = sum(count for name, count in new.items() if is_phone_number(name))
        activity.to_new_domains = sum(new.values()) - activity.to_new_numbers
        average = (self.usual.messages + 1) / (self.usual_periods + 1)
        self.usual.add(activity, min(1, average / (activity.messages or 1)) if is_suspicious else 1)
        # `doubted_targets` counts, for each target, the messages whose verdict was not `ham`.
        # Notices need it only for the newest messages, so the usual traffic does not keep it.
        self.usual.doubted_targets = {}
        self.usual.keep_commonest(_USUAL_NAMES)
        self.usual_periods += 1

    def _keep(self, notice: Notice, time_ms: int) -> bool:
        """Add a notice to the customer and return True, unless the notice is a duplicate.

        The new notice is a duplicate if an earlier notice with the same kind and subject was seen
        in the last hour. The earlier notice is then updated, and False is returned. As an
        exception, the new notice is added if the earlier one was dismissed and the new one counts
        at least ten times as many messages.
        """
        self.notices = [one for one in self.notices if time_ms - one.last_seen < _USUAL_MS]
        self.notices.sort(
            key=lambda one: (
                time_ms - one.last_seen > SHOWN_FOR_MS,
                one.is_dismissed,
                -one.last_seen,
            )
        )
        for old in self.notices:
            has_outgrown = old.is_dismissed and notice.messages >= _REGROWTH * old.messages
            if (old.kind, old.subject) != (notice.kind, notice.subject) or has_outgrown:
                continue
            if time_ms - old.last_seen < HOUR_MS:
                old.last_seen = max(old.last_seen, time_ms)
                if notice.messages > old.messages and not old.is_dismissed:
                    old.messages, old.out_of = notice.messages, notice.out_of
                return False
            notice.is_repeat |= old.is_dismissed and notice.kind != "blocked"
        notice.since = notice.last_seen = time_ms
        self.notices = [notice, *self.notices[: _MAX_NOTICES - 1]]
        return True
