"""What a rule, or other values of the policy, would have done to the kept messages."""

from collections.abc import Iterable

from msgspec.structs import replace

from smsfilter.store.entries import ESTABLISHED, UNFAMILIAR, WARM_UP, Verdict, as_graded
from smsfilter.store.lessons import Scored, Unlabelled
from smsfilter.store.message import field_values
from smsfilter.store.policy.stored import StoredPolicy
from smsfilter.store.policy.terms import Match, Policy, Terms
from smsfilter.store.probes import Moved, Preview, Previewed
from smsfilter.store.records import Record
from smsfilter.worker.model.model import Assessment
from smsfilter.worker.model.triage import clean
from smsfilter.worker.policy.budget import Budget
from smsfilter.worker.policy.rulebook import Rulebook
from smsfilter.worker.policy.verdicts import decide

_EXAMPLES = 8


class Previewer:
    """Decides records again by their scores and the rules in force, with and without a change."""

    def __init__(self, change: Preview, rulebook: Rulebook, budget: Budget, now_ms: int) -> None:
        self._rulebook, self._now_ms = rulebook, now_ms
        self._change, self._budget, old = change, budget, rulebook.stored
        live = old.live | {change.customer: old.live.get(change.customer, {}) | change.values}
        self._old, self._new = Policy(rulebook.terms, rulebook.customers), Rulebook()
        self._new.set_policy(StoredPolicy(old.configured, live))
        self._new.replace_rules([change.rule] if change.rule else [])
        threshold = budget.threshold(self._new.stored.terms(change.customer))
        self.result = Previewed(0, 0, Moved(), Moved(), 0, threshold)

    def add(self, records: Iterable[tuple[str, Record | None]]) -> None:
        whose = self._change.rule.customer if self._change.rule else self._change.customer
        found = {
            n: r for n, r in records if r and r.text and r.verdict and whose in (None, r.customer)
        }
        steps = [replace(Unlabelled(*field_values(r)), id=name) for name, r in found.items()]
        self._rulebook.make_canonical(steps)
        cleaned = clean([step.text or "" for step in steps])
        verdicts = (record.published(name) for name, record in found.items())
        ruled = {one.id: _ruling_of(one) for one in verdicts if one and one.was_ruled}
        by_rule = self._rulebook.matches(steps, cleaned, self._now_ms)
        blocked = {name: match for name, match in by_rule.items() if match.verdict == "spam"}
        before = ruled | by_rule
        after = before | self._new.matches(steps, cleaned, 0) | blocked
        old, new = (
            replace(self._old, matches=before),
            Policy(self._new.terms, self._new.customers, after),
        )
        for step in steps:
            record = found[step.id]
            self._count(step.id, record, *(self._decide(step, record, one) for one in (old, new)))

    def _decide(self, step: Scored, record: Record, policy: Policy) -> str:
        assessment = Assessment(record.score or 0, 0, record.reason != WARM_UP, None)
        found = decide(step, assessment, policy, _AsItWas(record, self._budget))
        # In shadow mode nothing is blocked, whatever the other values are. That would tell nothing.
        return (
            found.verdict
            if "mode" in self._change.values
            else as_graded(found.verdict, found.reason)
        )

    def _count(self, name: str, record: Record, before: str, after: str) -> None:
        result = self.result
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
        moved.examples = ([name, *moved.examples] if is_a_mistake else [*moved.examples, name])[
            :_EXAMPLES
        ]


def _ruling_of(verdict: Verdict) -> Match:
    is_spam = as_graded(verdict.verdict, verdict.reason) == "spam"
    return Match("spam" if is_spam else "ham", "", None)


class _AsItWas:
    """Answers `decide` from a record."""

    def __init__(self, record: Record, budget: Budget) -> None:
        self._reason, self._budget = record.reason, budget

    def threshold(self, terms: Terms) -> float:
        return self._budget.threshold(terms)

    def is_unfamiliar(self, assessment: Assessment) -> bool:
        return self._reason == UNFAMILIAR

    def is_established(self, message: Scored, assessment: Assessment) -> bool:
        return self._reason == ESTABLISHED
