"""Preview how a new rule or a change of the policy would alter the verdicts of stored messages.

Each message is scored and decided as if it were sent again now: once with the current policy and
rules, and once with the change. The verdicts come from the same code that decides live messages.
"""

from collections.abc import Generator, Iterable

from smsfilter.store.learning.lessons import Unlabelled
from smsfilter.store.messages.entries import SHADOW, Verdict, as_graded
from smsfilter.store.messages.records import Record
from smsfilter.store.processes.probes import Moved, Preview, Previewed
from smsfilter.worker.campaigns.campaigns import Campaigns
from smsfilter.worker.policy.filter import Filter
from smsfilter.worker.policy.rulebook import Rulebook
from smsfilter.worker.policy.screening import screen_to_try

_EXAMPLES, _RULES_A_TURN = 8, 2000


def changed_rulebook(rulebook: Rulebook, change: Preview) -> Generator[None, None, Rulebook]:
    """Return a copy of the policy and rules with a previewed change applied.

    This is a generator that yields after indexing each batch of rules, so that the worker can do
    other work in between.
    """
    policy = rulebook.stored.with_values(change.values, change.customer)
    # A new region changes how the phone numbers in rules are read, so every rule is indexed again.
    is_new_region = "region" in change.values
    changed = Rulebook() if is_new_region else rulebook.overlay()
    changed.set_policy(policy)
    rules = [*rulebook.rules.values()] if is_new_region else []
    rules += [change.rule] if change.rule else []
    for start in range(0, len(rules), _RULES_A_TURN):
        changed.update({rule.id: rule for rule in rules[start : start + _RULES_A_TURN]})
        yield
    return changed


class Previewer:
    """Decides stored messages twice: with and without a change to the policy or the rules.

    The differences between the verdicts are counted in `result`.
    """

    def __init__(
        self,
        change: Preview,
        rulebooks: tuple[Rulebook, Rulebook],
        spam_filter: Filter,
        campaigns: Campaigns,
        now_ms: int,
    ) -> None:
        """Start a preview. `rulebooks` has the policy and rules before and after the change."""
        self._change, self._rulebooks, self._now_ms = change, rulebooks, now_ms
        self._filter, self._campaigns = spam_filter, campaigns
        rule = change.rule
        # A change for one customer is previewed on only that customer's messages. A
        # `reserve sender` rule is the exception, because it blocks the messages of all the other
        # customers.
        self._customer = rule.customer if rule and rule.action != "reserve" else change.customer
        threshold = spam_filter.budgets.threshold(rulebooks[1].stored.terms(self._customer))
        self.result = Previewed(0, 0, Moved(), Moved(), 0, threshold)
        self.result.replaced = rule.replaced if rule else None

    def add(self, records: Iterable[tuple[str, Record | None]]) -> None:
        """Add more stored messages, as pairs of id and record, to the preview's counts."""
        kept = {
            name: record
            for name, record in records
            if record and record.text and record.verdict
            if self._customer in (None, record.customer)
        }
        before, after = (self._verdicts(kept, rulebook) for rulebook in self._rulebooks)
        for record, old, new in zip(kept.values(), before, after, strict=True):
            self._count(record, old, new)

    def _verdicts(self, records: dict[str, Record], rulebook: Rulebook) -> list[Verdict]:
        now_ms, standings = self._now_ms, self._filter.standings
        steps = [
            Unlabelled(
                r.text, name, r.sender, recipient=r.recipient, customer=r.customer, sent_at=now_ms
            )
            for name, r in records.items()
        ]
        return self._filter.try_out(
            *screen_to_try(steps, rulebook, self._campaigns, standings, now_ms)
        )

    def _count(self, record: Record, old: Verdict, new: Verdict) -> None:
        result, in_force = self.result, self._rulebooks[0]
        mode = in_force.customers.get(record.customer or "", in_force.terms).mode
        if mode == "shadow" and "mode" not in self._change.values:
            # Shadow mode blocks nothing, so a preview would show no change. Compare the verdicts
            # that would be given without shadow mode, as the rolling figures do.
            before, after = (as_graded(one.verdict, one.reason) for one in (old, new))
            result.in_shadow_mode += 1
        else:
            before, after = old.verdict, new.verdict
            result.spared_before += old.reason == SHADOW
            result.spared_after += new.reason == SHADOW
        result.messages += 1
        result.blocked_before += before == "spam"
        if (before == "spam") == (after == "spam"):
            result.reworded += before != after
            return
        moved = result.blocked if after == "spam" else result.delivered
        moved.messages += 1
        moved.labelled_ham += record.label == "ham"
        moved.labelled_spam += record.label == "spam"
        is_a_mistake = record.label == ("ham" if after == "spam" else "spam")
        moved.examples.insert(0 if is_a_mistake else _EXAMPLES, new.id)
        del moved.examples[_EXAMPLES:]
