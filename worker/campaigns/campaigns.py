"""Find which campaign each message belongs to, from the campaigns that this worker knows."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from smsfilter.worker.campaigns.clock import TrafficClock
from smsfilter.worker.campaigns.grouping import PINNED, SINGLES, Grouped, Grouper, name_of
from smsfilter.worker.campaigns.templates import Template, signatures_of
from smsfilter.worker.campaigns.variants import Variants
from smsfilter.worker.policy.steps import Steps


class Campaigns:
    """Assigns messages to campaigns, in this worker's memory.

    The caller is responsible for sharing new campaigns with the other workers through Redis.
    """

    def __init__(self) -> None:
        self.grouper, self.clock = Grouper(), TrafficClock()
        # `_ids` is a ring buffer that maps a recent message's sequence number (its tag) to its id.
        # When two similar messages start a campaign, the grouper names the earlier one only by its
        # tag, and its id is looked up here.
        self._ids = np.full(2 * SINGLES, None, object)
        self._tags = 1
        self._pinned: set[str] = set()

    def group(self, templates: Sequence[Template], *, remembers: bool = True) -> Grouped:
        """Find the campaigns of new messages. A campaign starts when a text comes a second time.

        All workers share one list of campaigns' signatures, in Redis. The caller must add the
        signatures in the result's `proposed` field to that list before it passes the result to
        `assign`.
        """
        tags = np.arange(self._tags, self._tags + len(templates))
        return self.grouper.group(*signatures_of(templates), tags, remembers=remembers)

    def assign(self, steps: Steps, rows: Sequence[int], grouped: Grouped) -> list[tuple[str, str]]:
        """Copy each message's campaign from the result of `group` into the batch `steps`.

        `rows` has the messages' positions in the batch. For each campaign that has just started,
        return its id and the id of its first message.
        """
        tags, ids, firsts = self._tags, self._ids, []
        ids[np.arange(tags, tags + len(rows)) % len(ids)] = [*map(steps.ids.__getitem__, rows)]
        self._tags += len(rows)
        _name_rows(steps, rows, grouped)
        for at in compress(range(len(rows)), grouped.firsts):
            row, first = rows[at], grouped.firsts[at]
            first_id = ids[first % len(ids)] if self._tags - first < len(ids) else None
            steps.founded_with[steps.ids[row]] = first_id
            firsts.append((name_of(grouped.campaigns[at]), first_id or ""))
        return firsts

    def look_up(self, steps: Steps, rows: Sequence[int]) -> None:
        """Record in the batch `steps` which existing campaign, if any, each message belongs to.

        `rows` has the messages' positions in the batch. Unlike `group`, this does not remember the
        texts, so they cannot start a campaign.
        """
        if rows:
            _name_rows(
                steps, rows, self.group([steps.templates[row] for row in rows], remembers=False)
            )

    def pin(self, variants: Variants) -> None:
        """Make this worker keep recognising the campaigns that have a ruled or established variant.

        The table of campaigns' signatures has a fixed size. Without this, newer campaigns would
        push out the signature of a template that has not been sent for a while.
        """
        signatures = variants.signatures
        if not (new := [name for name in variants.take_newly_kept() if name in signatures]):
            return
        unsigned = [name for name in new if not signatures[name]]
        signatures |= zip(unsigned, self.grouper.signatures_of(unsigned), strict=True)
        new = [name for name in new if name not in self._pinned]
        # The table of campaigns that are protected from eviction holds only `PINNED` of them. If it
        # would overflow, start again with only the most important campaigns (ruled ones first, then
        # recent and large ones), up to three quarters of `PINNED`.
        if len(self._pinned) + len(new) > PINNED:
            new, self._pinned = variants.campaigns_to_keep()[-PINNED * 3 // 4 :], set()
        self._pinned.update(new)
        self.grouper.pin((name, signatures.get(name, "")) for name in new)


def _name_rows(steps: Steps, rows: Sequence[int], grouped: Grouped) -> None:
    names = [name_of(number) if number else None for number in grouped.campaigns]
    if len(rows) == len(steps):
        steps.campaigns = names
    else:
        for row, name in zip(rows, names, strict=True):
            steps.campaigns[row] = name
