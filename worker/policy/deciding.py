"""Give each scored message of a batch its decision, in order. Similar messages share a decision."""

from collections.abc import Hashable
from itertools import repeat
from typing import TYPE_CHECKING

import numpy as np

from smsfilter.store.learning.lessons import Step
from smsfilter.store.messages.entries import BINARY_TEXT, Decision, as_graded
from smsfilter.store.policy.terms import Policy
from smsfilter.store.variants.targets import is_domain
from smsfilter.worker.campaigns.likeness import Findings
from smsfilter.worker.campaigns.standing import Standing
from smsfilter.worker.campaigns.variants import Sighting
from smsfilter.worker.model.model import Assessments
from smsfilter.worker.policy.hold import has_strangers_links
from smsfilter.worker.policy.judged import Judged
from smsfilter.worker.policy.steps import Steps
from smsfilter.worker.policy.verdicts import decide

if TYPE_CHECKING:
    from smsfilter.worker.policy.filter import Filter

# A cached decision's key includes the message's score, with two exceptions that let messages with
# different scores share a decision. `_LOW` replaces the score of a message that has no target and
# scores below `unsure_threshold`. `_NOT_READY` replaces every score during warm-up.
_LOW, _NOT_READY = -1.0, -2.0
# `BUDGET_AND_HOLD` is a tag on the cached decisions that may depend on the budget for blocked ham
# or on the hold. When either changes, all the decisions with this tag are dropped. Every cached
# decision has the tag, except those for low-scoring messages with no target (see `_LOW`).
BUDGET_AND_HOLD = "the budget and the hold"
_OF_A_LATE_LABEL = Decision("ham", campaign="")


class Deciding:
    """Gives each scored message of a batch its decision, and counts the message in its variant."""

    def __init__(
        self,
        spam_filter: "Filter",
        steps: Steps,
        policy: Policy,
        assessed: Assessments,
        found: Findings,
        *,
        observes: bool,
    ) -> None:
        """Prepare to decide one batch of steps that the model has scored.

        If `observes` is False, an existing hold still applies to the batch's messages, but they do
        not count as evidence for starting or ending a hold.
        """
        self._observes = observes
        self._filter, self._steps, self._policy = spam_filter, steps, policy
        self._assessed, self._found = assessed, found
        self._standings, self._decided = spam_filter.standings, spam_filter.decided
        # `_keys` has the decision cache's key for each step of the batch. Messages with equal keys
        # share a decision, and a message whose key is None is decided on its own.
        self._keys: list[Hashable] = [None] * len(steps)
        # `note_singles` goes through the batch to remember the messages that are in no campaign.
        # `_singles_from` is the index of the step at which its next call resumes.
        self._singles_from = 0
        self._counts = False
        self.decisions: list[Decision] = []
        self.are_repeats = [True] * len(steps)
        # `observations` collects the evidence of unfamiliar traffic that this batch gave the hold,
        # so that the evidence can be shared with other workers.
        self.observations: list[str] = []
        self.begins_hold = False

    def reuse_decisions(self) -> None:
        """Turn on the sharing of decisions for this batch, by computing each message's cache key.

        This also turns on the counting of the batch's messages in their variants.
        """
        self._counts, steps, policy = True, self._steps, self._policy
        self._drop_what_has_changed()
        scores = np.array(self._assessed.scores)
        customers = steps.customers if policy.customers else [None]
        is_low = scores < [policy.terms_for(name).unsure_threshold for name in customers]
        is_low &= [not one for one in steps.targets]
        scores = np.where(self._assessed.ready, np.where(is_low, _LOW, scores), _NOT_READY)
        self._keys = [
            *zip(
                scores.tolist(),
                steps.campaigns,
                steps.customers,
                steps.senders if self._standings.variants.has_placeholders else steps.sender_names,
                steps.targets,
                [one.particulars for one in steps.templates],
                map(policy.matches.get, steps.ids) if policy.matches else repeat(None),
                strict=False,
            )
        ]
        for row, step in steps.objects.items():
            if step.is_uncounted or step.label:
                self._keys[row] = None

    def decide_through(self, row: int, step: Step) -> Decision:
        """Decide every message up to and including `step`, and return the decision for `step`.

        `row` is the index of `step` in the batch. A late label is not a message, so it gets a
        placeholder decision, which `finish` leaves out.
        """
        if step.late or step.label:
            if len(self.decisions) < row:
                self._decide_up_to(row)
            self.decisions.append(_OF_A_LATE_LABEL if step.late else self._decide(row))
        else:
            self._decide_up_to(row + 1)
        return self.decisions[row]

    def _decide_up_to(self, end: int) -> None:
        """Decide the undecided steps before index `end`, reusing cached decisions where possible.

        All of those steps must be messages, and not late labels.
        """
        start, known, times = len(self.decisions), self._decided.by_key.get, self._steps.times
        self.decisions += (
            found[0] if (found := known(key)) and found[1] <= time < found[2] else self._decide(row)
            for row, key, time in zip(
                range(start, end), self._keys[start:end], times[start:end], strict=True
            )
        )

    def finish(self) -> Judged:
        """Decide the batch's remaining messages, and return every message with its decision."""
        steps, assessed = self._steps, self._assessed
        self._decide_up_to(len(steps))
        self.note_singles(len(steps))
        are_labelled, scores = [False] * len(steps), assessed.scores
        for row, step in steps.objects.items():
            are_labelled[row] = bool(step.label)
        if BINARY_TEXT in steps.texts:
            scores = [
                0.0 if t == BINARY_TEXT else s for t, s in zip(steps.texts, scores, strict=True)
            ]
        parties = steps.senders, steps.sender_names, steps.recipients, steps.customers
        judged = Judged(
            steps.ids,
            *parties,
            steps.times,
            steps.targets,
            steps.hosts,
            self.decisions,
            scores,
            assessed.lessons,
            are_labelled,
            self.are_repeats,
        )
        rows = steps.rows_of_messages()
        return judged if len(rows) == len(steps) else judged.select(rows)

    def note_singles(self, end: int) -> None:
        """Remember each message before index `end` that is in no campaign.

        If a near-copy later starts a campaign, the remembered message is counted in that campaign.
        """
        steps, scores, decisions = self._steps, self._assessed.scores, self.decisions
        for row in range(self._singles_from, end if self._counts else 0):
            if decisions[row].campaign is not None:
                continue
            if not (row in steps.objects and steps.objects[row].is_uncounted):
                self._standings.add_single(
                    Sighting(
                        steps.ids[row],
                        steps.customers[row],
                        steps.senders[row],
                        steps.targets[row],
                        steps.times[row],
                        scores[row],
                        as_graded(*decisions[row][:2]) == "spam",
                    )
                )
        self._singles_from = end

    def after_a_label(self) -> None:
        """Drop the cached decisions that a new label may have made out of date.

        A label can change the budget for blocked ham, and how its message's variant is treated.
        """
        self._decided.drop([BUDGET_AND_HOLD])
        self._drop_what_has_changed()

    def show_to_hold(self, row: int, message: Step, *, is_suspect: bool = False) -> bool:
        """Return whether a message that would be blocked is held, and so delivered as `unsure`.

        The message also counts as evidence for starting or ending a hold, but only if the model's
        own score reaches the spam threshold. A lower-scoring message, which is blocked for its
        source or targets, does not count. Its text always looks unlike the spam that the model has
        learned, so its low familiarity says nothing about the traffic.
        """
        at, hold = self._assessed.operations[row], self._filter.hold
        if at is None or (rank := self._found.ranks.item(at)) < 0:
            return False
        terms = self._policy.terms if message.late else self._policy.terms_for(message.customer)
        score = self._assessed.scores[row]
        is_evidence = self._observes and score >= terms.spam_threshold
        if not is_evidence and not hold.covers(rank, score, terms.spam_threshold):
            # This message cannot affect the hold, and is too familiar to be held. So return before
            # the check of its links, which could not change the result.
            return False
        domains = [one for one in message.targets if is_domain(one)]
        if has_strangers_links(
            message.sender, message.customer, message.text or "", domains, is_suspect=is_suspect
        ):
            return False
        before = hold.level
        if is_evidence and (observation := hold.observe(rank, self._found.signatures[at])):
            self.observations.append(observation)
            self.begins_hold |= bool(hold.level) and not before
            if hold.level != before:
                self._drop_what_has_changed()
        return hold.covers(rank, score, terms.spam_threshold)

    def _decide(self, row: int) -> Decision:
        """Decide the message at index `row` without using the cache, and count it in its variant.

        The decision is then cached, if similar messages can safely reuse it.
        """
        message, standings, assessed = self._steps.step(row), self._standings, self._assessed
        counts = self._counts and not message.is_uncounted
        if message.founded_with:
            self.note_singles(row)
        standing = standings.of(message, will_count=counts)
        score = assessed.scores[row] if assessed.ready[row] else None
        arguments = message, score, self._policy, standing, self._filter.budgets
        decision, holdable = decide(*arguments)
        if holdable and self.show_to_hold(row, message, is_suspect=holdable == "suspect"):
            decision = decide(*arguments, is_held=True)[0]
        self.are_repeats[row] = False
        if counts:
            if key := self._keys[row]:
                self._keep(key, message, standing, decision)
            if standing.variant:
                standings.count(message, standing, decision, assessed.scores[row])
            if standings.variants.changed:
                self._drop_what_has_changed()
        return decision

    def _keep(self, key: Hashable, message: Step, standing: Standing, decision: Decision) -> None:
        is_low = key[0] == _LOW  # type: ignore[index]
        if is_low and standing.may_have_odds:
            # Do not cache this decision, because the message's source or target may be suspicious.
            # Suspicion raises a score, so one low score may then block while another does not. The
            # cache cannot tell the two apart, because all low scores share one key (`_LOW`).
            return
        is_blocked = as_graded(decision.verdict, decision.reason) == "spam"
        if span := self._standings.lasts(message, standing, is_blocked=is_blocked):
            rests_on = self._standings.rests_on(message)
            self._decided.keep(
                key, (decision, *span), rests_on if is_low else (*rests_on, BUDGET_AND_HOLD)
            )

    def _drop_what_has_changed(self) -> None:
        policy, variants = self._policy, self._standings.variants
        self._decided.drop(variants.take_changed())
        if self._counts:
            self._decided.enter((policy.terms, policy.customers, self._standings.suspects_targets))
        if self._filter.hold.level != self._decided.hold_level:
            self._decided.hold_level = self._filter.hold.level
            self._decided.drop([BUDGET_AND_HOLD])
