"""Hold customers' messages until they are added up, so that Redis is not written for each."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby, islice
from typing import NamedTuple

from smsfilter.store.customers.activity import PERSONAL_SENDERS, Activity
from smsfilter.store.customers.countries import START_LENGTH, country_of
from smsfilter.store.customers.customer import FIRST_MESSAGES, NO_CUSTOMER, PERIOD_MS, Customer
from smsfilter.store.entries import ESTABLISHED, UNFAMILIAR, Verdict, VerdictName, as_graded
from smsfilter.store.lessons import Step
from smsfilter.store.policy.rules import Rule
from smsfilter.store.variants.targets import Targets, is_domain, is_phone_number
from smsfilter.store.variants.variant import Variant, is_personal
from smsfilter.worker.campaigns.imitation import is_named_after

_LONGEST_NAME = 80


class _Row(NamedTuple):
    sent_at: int
    sender: str | None
    recipient: str | None
    targets: Targets
    variant: str | None
    verdict: VerdictName  # As it would have been but for the mode.
    is_spared: bool
    is_suspended: bool


class CustomerTally:
    """The messages that have yet to be added to their customers. It holds no texts."""

    def __init__(self) -> None:
        self._rows: defaultdict[str, list[_Row]] = defaultdict(list)
        self._waiting_since: dict[str, float] = {}  # By `time.monotonic`, the oldest first.
        self.waiting = 0

    def add(self, judged: Iterable[tuple[Step, Verdict]], rules: Mapping[str, Rule]) -> None:
        """Count messages. A labelled one that names no customer is a lesson, and no traffic."""
        now = time.monotonic()
        for m, v in judged:
            if m.sent_at and (m.customer or not m.label):
                rule = rules.get(v.rule) if v.rule else None
                verdict = as_graded(v.verdict, v.reason)
                is_suspended = rule is not None and rule.kind == "customer"
                row = _Row(
                    m.sent_at,
                    m.sender,
                    m.recipient,
                    m.targets,
                    v.variant,
                    verdict,
                    v.reason in (ESTABLISHED, UNFAMILIAR),
                    is_suspended,
                )
                self._rows[m.customer or NO_CUSTOMER].append(row)
                self._waiting_since.setdefault(m.customer or NO_CUSTOMER, now)
                self.waiting += 1

    def longest_waiting(self, count: int, for_s: float) -> list[str]:
        """Return up to `count` customers whose first message has waited for so many seconds."""
        oldest, due_at = islice(self._waiting_since.items(), count), time.monotonic() - for_s
        return [name for name, since in oldest if since <= due_at]

    def periods(
        self, customer: Customer, variants: Mapping[str, Variant]
    ) -> Iterator[tuple[Activity, int]]:
        """Yield a customer's messages added up by period, each with the time of its last one.

        A new customer's first messages come apart, so that the rest can be compared with them.
        """
        rows = sorted(self._rows[customer.name], key=lambda row: row.sent_at)
        first = 0 if customer.usual.messages else FIRST_MESSAGES
        for part in (rows[:first], rows[first:]):
            for _, found in groupby(part, lambda row: row.sent_at // PERIOD_MS):
                period = [*found]
                yield _added_up(customer.name, period, variants), period[-1].sent_at

    def remove(self, customer: str) -> None:
        """Drop a customer's messages, once they are stored."""
        self.waiting -= len(self._rows.pop(customer))
        del self._waiting_since[customer]


def _added_up(customer: str, rows: list[_Row], variants: Mapping[str, Variant]) -> Activity:
    counted = [row for row in rows if not row.is_suspended]
    activity = Activity(len(counted), suspended=len(rows) - len(counted))
    if not counted:
        return activity
    _, senders, recipients, targets, variant_ids, verdicts, are_spared, _ = zip(
        *counted, strict=True
    )
    activity.blocked, activity.spared = verdicts.count("spam"), sum(are_spared)
    for sender, count in Counter(filter(None, senders)).items():
        name = PERSONAL_SENDERS if is_personal(sender) else sender[:_LONGEST_NAME]
        activity.senders[name] = activity.senders.get(name, 0) + count
    for start, count in Counter([one[:START_LENGTH] for one in recipients if one]).items():
        if country := country_of(start):
            activity.countries[country] = activity.countries.get(country, 0) + count
    # A number that a wording does not repeat is a reference, or a private person's.
    known = filter(None, map(variants.get, filter(None, {*variant_ids})))
    repeated = {target for variant in known if variant.size > 1 for target in variant.targets}
    doubted = Counter(chain.from_iterable([row.targets for row in counted if row.verdict != "ham"]))
    for target, count in Counter(chain.from_iterable(targets)).items():
        if is_domain(target) or (is_phone_number(target) and target in repeated):
            activity.targets[target[-_LONGEST_NAME:]] = count
            sources = ((customer, name) for name in (None, *activity.senders))
            if doubted[target] and not any(is_named_after(target, one) for one in sources):
                activity.doubted_targets[target[-_LONGEST_NAME:]] = doubted[target]
    return activity
