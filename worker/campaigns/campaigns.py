"""A worker's view of the campaigns: which one a text is in."""

from collections.abc import Callable, Sequence

import numpy as np

from smsfilter.store.lessons import Scored, Step
from smsfilter.worker.campaigns.clock import TrafficClock
from smsfilter.worker.campaigns.grouping import PINNED, SINGLES, Grouped, Grouper, name_of
from smsfilter.worker.campaigns.signature import sign_texts
from smsfilter.worker.campaigns.tally import Tally
from smsfilter.worker.campaigns.variants import Variants

# Takes how many entries the shared list had, and some more for it. It returns whether they were
# taken; if not, the grouper has been given what it lacked.
Propose = Callable[[tuple[int, int], list[tuple[str, str]]], bool]


class Campaigns:
    """Puts messages in their campaigns. By itself it agrees with no other worker on their ids."""

    def __init__(self, propose: Propose = lambda *_: True) -> None:
        self.grouper, self.tally, self.clock = Grouper(), Tally(), TrafficClock()
        self._propose = propose
        self._ids = [""] * (2 * SINGLES)  # Of the newest messages in no campaign, by their tags.
        self._tags = 1
        self._pinned: set[str] = set()

    def assign(self, messages: Sequence[Scored], cleaned: Sequence[str]) -> None:
        """Set each new message's `campaign`. A campaign starts when a text comes a second time."""
        grouped, tags, ids = self._group(cleaned, remembers=True), self._tags, self._ids
        for at, (message, number) in enumerate(zip(messages, grouped.campaigns, strict=True)):
            if not number:
                ids[(tags + at) % len(ids)] = message.id
                continue
            message.campaign = name_of(number)
            if first := grouped.firsts[at]:
                is_kept = tags + at - first < len(ids)
                message.founded_with = ids[first % len(ids)] if is_kept else None
                self.tally.add_first(message.campaign, message.founded_with or "")
        self._tags += len(messages)

    def look_up(self, steps: Sequence[Step], cleaned: Sequence[str]) -> None:
        """Set each step's `campaign` to the known campaign that its text matches, or to None.

        Unlike `assign`, this starts no campaign and remembers no text.
        """
        for step, number in zip(
            steps, self._group(cleaned, remembers=False).campaigns, strict=True
        ):
            step.campaign = name_of(number) if number else None

    def found(self, cleaned: str) -> str | None:
        """Return the id of a text's campaign, starting a new campaign if the text has none.

        Return None if the text is too short to be compared with others.
        """
        number = self._group([cleaned] * 2, remembers=True).campaigns[1]
        return name_of(number) if number else None

    def pin(self, variants: Variants) -> None:
        """Protect the campaigns of ruled and established variants from being forgotten.

        Otherwise newer campaigns would push out a template that has not been sent for a while.
        """
        signatures = variants.signatures
        if not (new := [name for name in variants.take_newly_kept() if name in signatures]):
            return
        unsigned = [name for name in new if not signatures[name]]
        signatures |= zip(unsigned, self.grouper.signatures_of(unsigned), strict=True)
        new = [name for name in new if name not in self._pinned]
        if len(self._pinned) + len(new) > PINNED:  # Start again, with those that matter most.
            new, self._pinned = variants.campaigns_to_keep()[-PINNED * 3 // 4 :], set()
        self._pinned.update(new)
        self.grouper.pin((name, signatures.get(name, "")) for name in new)

    def _group(self, cleaned: Sequence[str], remembers: bool) -> Grouped:
        tags = np.arange(self._tags, self._tags + len(cleaned))
        signed = sign_texts(cleaned)
        while True:
            position = self.grouper.position
            grouped = self.grouper.group(*signed, tags, remembers=remembers)
            if not grouped.proposed or self._propose(position, grouped.proposed):
                return grouped
