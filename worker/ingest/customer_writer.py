"""Add the messages that a worker has counted to their customers in Redis."""

import time

import structlog

from smsfilter.store.connection import Store
from smsfilter.store.customers.activity import Activity
from smsfilter.store.customers.customer import Customer
from smsfilter.store.customers.notices import Notice
from smsfilter.store.customers.stored import changed, swap_customers
from smsfilter.worker.campaigns.variants import Variants
from smsfilter.worker.customers.tally import CustomerTally

log = structlog.get_logger()

# While messages keep coming, only so many customers are written at once, and only so often.
_AT_ONCE, _PAUSE_S = 25, 0.05
_GATHER_S = 1.0  # A customer's messages are gathered for so long before they are written.
_MAX_WAITING = 200_000  # Messages. Beyond them, customers are written however long that takes.


class CustomerWriter:
    """Writes customers apart from the commits, since a crash may lose a second of their counts."""

    def __init__(self, store: Store, variants: Variants) -> None:
        self._store, self._variants = store, variants
        self.tally = CustomerTally()
        self._written_at = 0.0
        self._everyone = Activity()  # The countries of all that this worker has counted.

    def write_if_due(self, *, is_idle: bool) -> None:
        if is_idle:
            self._write(self.tally.longest_waiting(10 * _AT_ONCE, for_s=0))
        elif time.monotonic() - self._written_at >= _PAUSE_S:
            self._write(self.tally.longest_waiting(_AT_ONCE, for_s=_GATHER_S))
        while self.tally.waiting > _MAX_WAITING:
            self._write(self.tally.longest_waiting(_AT_ONCE, for_s=0))

    def write_all(self) -> None:
        while self.tally.waiting:
            self.write_if_due(is_idle=True)

    def _write(self, names: list[str]) -> None:
        """Write these customers. Any that someone else changes meanwhile wait for the next turn."""
        if not names:
            return
        new_notices: dict[str, list[Notice]] = {name: [] for name in names}

        def add_messages(customer: Customer) -> None:
            for activity, sent_at in self.tally.periods(customer, self._variants.by_id):
                self._everyone.add(Activity(countries=activity.countries))
                new_notices[customer.name] += customer.add(
                    activity, sent_at, self._everyone.countries
                )

        swaps = changed(self._store, names, add_messages)
        refused = swap_customers(self._store, swaps=swaps)
        for name in new_notices.keys() - refused:
            self.tally.remove(name)
            for kind in {notice.kind for notice in new_notices[name]}:
                log.warning("a customer needs attention", customer=name, sign=kind)
        self._written_at = time.monotonic()
