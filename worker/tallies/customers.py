"""Compute each customer's totals from messages that have their verdicts."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain, compress

import numpy as np

from smsfilter.store.customers.activity import Activity
from smsfilter.store.customers.countries import START_LENGTH, country_of
from smsfilter.store.customers.customer import (
    FIRST_MESSAGES,
    NAMES_A_PERIOD,
    NO_CUSTOMER,
    PERIOD_MS,
    Customer,
)
from smsfilter.store.messages.entries import ESTABLISHED, SHADOW, UNFAMILIAR
from smsfilter.store.policy.rules import Rule
from smsfilter.store.variants.targets import is_domain, is_phone_number
from smsfilter.store.variants.variant import Variant
from smsfilter.worker.campaigns.imitation import is_named_after
from smsfilter.worker.policy.judged import Judged
from smsfilter.worker.tallies.groups import Groups

_LONGEST_NAME = 80


class CustomerTally:
    """Groups messages by customer, and computes each customer's totals for every five minutes.

    A labelled message with no customer is left out, since it is training data and not traffic.
    """

    def __init__(
        self, judged: Judged, rules: Mapping[str, Rule], variants: Mapping[str, Variant]
    ) -> None:
        self._judged, distinct = judged, {*judged.decisions}
        by_time = np.argsort(judged.times, kind="stable").tolist()
        pairs = zip(judged.customers, judged.are_labelled, strict=True)
        names = [name or (None if is_labelled else NO_CUSTOMER) for name, is_labelled in pairs]
        groups = Groups([*map(names.__getitem__, by_time)])
        self.rows = dict(zip(groups.keys, groups.lists(by_time), strict=True))
        matched = filter(None, map(rules.get, {one.rule for one in distinct if one.rule}))
        self._suspensions = {rule.id for rule in matched if rule.kind == "customer"}
        # `_repeated` has the targets of the variants that have more than one message. A phone
        # number in a text is counted in its customer's totals only if it is in `_repeated`. A
        # number that appears just once is probably a reference number or a private person's phone.
        known = filter(None, map(variants.get, {one.variant for one in distinct if one.variant}))
        self._repeated = {target for one in known if one.size > 1 for target in one.targets}

    def periods(self, customer: Customer) -> Iterator[tuple[Activity, int]]:
        """Yield a customer's totals for each five-minute period, with its last message's time.

        A new customer's first `FIRST_MESSAGES` messages are yielded separately, because they become
        the baseline with which the customer's later traffic is compared.
        """
        rows, start = self.rows[customer.name], 0
        times = [*map(self._judged.times.__getitem__, rows)]
        first = 0 if customer.usual.messages else FIRST_MESSAGES
        while start < len(rows):
            end = bisect_left(times, (times[start] // PERIOD_MS + 1) * PERIOD_MS, start)
            end = min(end, first) if start < first else end
            yield self._added_up(customer.name, rows[start:end]), times[end - 1]
            start = end

    def _added_up(self, customer: str, rows: list[int]) -> Activity:
        judged, size = self._judged, len(rows)
        if self._suspensions:
            rows = [row for row in rows if judged.decisions[row].rule not in self._suspensions]
        activity = Activity(len(rows), suspended=size - len(rows))
        decisions = [*map(judged.decisions.__getitem__, rows)]
        verdicts, reasons = [one.verdict for one in decisions], [one.reason for one in decisions]
        activity.blocked = verdicts.count("spam") + reasons.count(SHADOW)
        activity.spared = reasons.count(ESTABLISHED) + reasons.count(UNFAMILIAR)
        names = filter(None, map(judged.sender_names.__getitem__, rows))
        activity.senders = {name[:_LONGEST_NAME]: count for name, count in Counter(names).items()}
        recipients = filter(None, map(judged.recipients.__getitem__, rows))
        for start, count in Counter([one[:START_LENGTH] for one in recipients]).items():
            if country := country_of(start):
                activity.countries[country] = activity.countries.get(country, 0) + count

        targets = [*map(judged.targets.__getitem__, rows)]
        doubted = Counter(chain.from_iterable(compress(targets, map("ham".__ne__, verdicts))))
        for target, count in Counter(chain.from_iterable(targets)).items():
            if target in self._repeated if is_phone_number(target) else is_domain(target):
                activity.targets[target[-_LONGEST_NAME:]] = count
        activity.keep_commonest(NAMES_A_PERIOD)
        sources = [(customer, name) for name in (None, *activity.senders)]
        for target in doubted.keys() & activity.targets.keys():
            if is_phone_number(target) or not any(is_named_after(target, one) for one in sources):
                activity.doubted_targets[target] = doubted[target]
        return activity
