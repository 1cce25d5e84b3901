"""Write to Redis, in bulk, a worker's counts of messages by variant, campaign and customer."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from typing import TypeVar

import structlog
from msgspec.structs import replace

from smsfilter.store.customers.activity import Activity
from smsfilter.store.customers.customer import Customer
from smsfilter.store.customers.stored import changed, swap_customers
from smsfilter.store.learning.questions import MAX_DOUBTFUL, add_doubtful
from smsfilter.store.scripts import Call
from smsfilter.store.server.connection import Store
from smsfilter.store.variants import campaigns as stored
from smsfilter.store.variants import stored as stored_variants
from smsfilter.store.variants.variant import MAX_LABELS
from smsfilter.worker.campaigns.standing import Standings
from smsfilter.worker.chores import Chore
from smsfilter.worker.learning.policy_reader import PolicyReader
from smsfilter.worker.policy.judged import Judged
from smsfilter.worker.tallies.campaigns import campaign_updates, repeats_by_variant
from smsfilter.worker.tallies.customers import CustomerTally
from smsfilter.worker.tallies.doubtful import doubtful_ids

log = structlog.get_logger()

Reply = TypeVar("Reply")

# Tallies are written a page at a time, and new messages must wait while a page is written. To keep
# that wait short, a page normally has only `_FEW` tallies (of variants, campaigns or customers). It
# has `_MANY` if the worker is idle or already has a backlog. One script call writes at most
# `_IN_A_SCRIPT` tallies.
_FEW, _MANY, _IN_A_SCRIPT = 10, 2000, 200
# `_GATHER_S[is_behind]` is how many seconds a worker collects messages before it computes their
# tallies, where `is_behind` is True if the worker has a backlog.
_GATHER_S = {False: 0.25, True: 3.0}
_SHARE_OF_TIME = 0.3
# If more messages or variants than this are waiting to be written, all the tallies are written at
# once. That delays new messages, but it bounds the worker's memory.
_MAX_WAITING_MESSAGES, _MAX_WAITING_VARIANTS = 150_000, 15_000


class TallyWriter:
    """Collects messages that have their verdicts, and periodically writes their tallies to Redis.

    Tallies are not part of the commits, so a crash loses the counts that are not yet written. A
    variant that becomes established or needs urgent review is written ahead of the other tallies,
    because verdicts and alerts depend on it.
    """

    def __init__(
        self, store: Store, policies: PolicyReader, standings: Standings, settle: Callable[[], None]
    ) -> None:
        """Create a tally writer. `settle` is a function that waits for the worker's commits.

        The writer calls `settle` before it writes, because a campaign's example is copied from the
        message's record, which must be in Redis by then.
        """
        self._store, self._policies, self._standings, self._settle = (
            store,
            policies,
            standings,
            settle,
        )
        self._waiting, self._firsts = Judged(), defaultdict[str, list[str]](list)
        self._chore, self._page, self._gathering_since = Chore(), _MANY, 0.0
        self._hurried: list[str] = []
        # `_everyone` counts messages by the recipient's country, over all the customers that this
        # worker has tallied.
        self._everyone = Activity()

    @property
    def is_writing(self) -> bool:
        return self._chore.has_job

    @property
    def has_work(self) -> bool:
        return self.is_writing or bool(self._waiting or self._standings.variants.waiting_updates)

    def add(self, judged: Judged, firsts: Iterable[tuple[str, str]] = ()) -> None:
        """Queue messages that have their verdicts, to be tallied and written later.

        `firsts` pairs the id of each new campaign with the id of that campaign's first message.
        """
        if not self._waiting:
            self._gathering_since = time.monotonic()
        self._waiting.extend(judged)
        for campaign, message_id in firsts:
            self._firsts[campaign].append(message_id)

    def take_turn(self, *, is_idle: bool, is_behind: bool) -> None:
        """Do a short turn of writing between two batches.

        First write the variants that cannot wait, such as newly established ones. Then write one
        page of the other tallies, if a page is due.
        """
        hurried = [*self._standings.variants.take_hurried()]
        # If the worker has a backlog, urgent variants are written on the next call and not on this
        # one. A variant must not reach Redis before its newest messages do, and a worker with a
        # backlog commits a batch only after it has processed the next batch.
        due, self._hurried = (
            (self._hurried, hurried) if is_behind else (self._hurried + hurried, [])
        )
        if due:
            self._write_variants(due)
        if (
            len(self._waiting) > _MAX_WAITING_MESSAGES
            or len(self._standings.variants.waiting_updates) > _MAX_WAITING_VARIANTS
        ):
            self.write_all()
        elif self.has_work and (is_idle or self._chore.is_due(_SHARE_OF_TIME)):
            if not self.is_writing:
                if not is_idle and time.monotonic() - self._gathering_since < _GATHER_S[is_behind]:
                    return
                self._chore.start(self._round())
            self._page = _MANY if is_idle or is_behind else _FEW
            self._settle()
            self._chore.take_turn()

    def write_all(self) -> None:
        self._page = _MANY
        self._settle()
        self._chore.finish()
        if self.has_work:
            self._chore.start(self._round())
            self._chore.finish()

    def _round(self) -> Iterator[None]:
        """Write the tallies of all the messages queued so far, one page at a time.

        This generator yields after each full page, so that the worker can process new messages.
        """
        judged, firsts, variants = self._waiting, self._firsts, self._standings.variants
        self._waiting, self._firsts = Judged(), defaultdict(list)
        self._gathering_since = time.monotonic()
        for variant_id, repeats in repeats_by_variant(judged):
            variants.count_repeats(variant_id, repeats)
        left = [*variants.waiting_updates]
        while left:
            self._write_variants(left[: self._page])
            del left[: self._page]
            if left:
                yield
        if doubtful := doubtful_ids(judged)[-MAX_DOUBTFUL:]:
            add_doubtful(self._store, ids=doubtful, most=MAX_DOUBTFUL)
        updates = campaign_updates(judged, firsts)
        while self._write_campaigns(updates) == self._page:
            yield
        tally = CustomerTally(judged, self._policies.rulebook.rules, variants.by_id)
        names = [*tally.rows]
        while names:
            page = min(self._page, _IN_A_SCRIPT)
            names[:page] = self._write_customers(tally, names[:page])
            if names:
                yield

    def _write_variants(self, ids: list[str]) -> None:
        variants, limits = (
            self._standings.variants,
            (stored_variants.MAX_ESTABLISHED, stored_variants.MAX_OTHERS),
        )

        def calls() -> Iterator[Call[stored_variants.Written]]:
            for start in range(0, len(ids), _IN_A_SCRIPT):
                updates = variants.take_updates(ids[start : start + _IN_A_SCRIPT])
                for update in updates:
                    if update.is_established or update.variant.ruled:
                        signature = variants.signatures.get(update.variant.campaign, "")
                        update.variant = replace(update.variant, signature=signature)
                yield stored_variants.update_variants.start(
                    self._store, updates=updates, most=limits, most_labels=MAX_LABELS
                )

        for before, after in sorted(_replies(calls())):
            if before == variants.version:
                # Redis keeps a version number for the stored variants, and this write moved it from
                # `before` to `after`. The worker's copy was up to date at `before`, and already has
                # its own change. So mark it as up to date at `after`, to save reading the change
                # back.
                variants.version = after

    def _write_campaigns(self, updates: Iterator[stored.Update]) -> int:
        """Write one page of campaign updates to Redis, and return how many updates were written."""
        campaigns, standings, written = self._policies.campaigns, self._standings, 0

        def calls() -> Iterator[Call[list[str]]]:
            nonlocal written
            while some := [*islice(updates, min(_IN_A_SCRIPT, self._page - written))]:
                written += len(some)
                for update in some:
                    urgent = standings.urgent.pop(update.id, None)
                    update.urgent_at = (
                        urgent.last_seen if urgent and standings.is_urgent(urgent) else 0
                    )
                    update.is_kept = update.id in standings.variants.signatures
                signatures = campaigns.grouper.signatures_of([update.id for update in some])
                for update, signature in zip(some, signatures, strict=True):
                    update.signature = signature
                yield stored.update_campaigns.start(
                    self._store,
                    updates=some,
                    most=stored.MAX_CAMPAIGNS,
                    minute_ms=stored.MINUTE_MS,
                    recent_ms=stored.RECENT_MS,
                    lag_ms=campaigns.clock.lag_ms,
                    is_lag_sure=campaigns.clock.is_sure,
                )

        for suspicious in _replies(calls()):
            for name in suspicious:
                log.warning("a campaign looks like abuse", campaign=name)
        return written

    def _write_customers(self, tally: CustomerTally, names: list[str]) -> list[str]:
        """Add the new totals to the stored data of the customers in `names`.

        Return the names of the customers that were not written because another process changed them
        at the same time. The caller must retry those.
        """
        signs: dict[str, set[str]] = {name: set() for name in names}

        def add_messages(customer: Customer) -> None:
            for activity, sent_at in tally.periods(customer):
                self._everyone.add(Activity(countries=activity.countries))
                notices = customer.add(activity, sent_at, self._everyone.countries)
                signs[customer.name].update(notice.kind for notice in notices)

        refused = swap_customers(self._store, swaps=changed(self._store, names, add_messages))
        for name in signs.keys() - refused:
            for sign in signs[name]:
                log.warning("a customer needs attention", customer=name, sign=sign)
        return refused


def _replies(calls: Iterable[Call[Reply]]) -> list[Reply]:
    """Send all the script calls without waiting for a reply, and then return all the replies."""
    with ExitStack() as stack:
        started = [stack.enter_context(call) for call in calls]
        return [call.reply() for call in started]
