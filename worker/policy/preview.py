"""What a rule, or other values of the policy, would have done to the kept messages."""

from collections.abc import Iterable

from msgspec.structs import replace

from smsfilter.store.entries import UNFAMILIAR, WARM_UP, as_graded
from smsfilter.store.lessons import Scored, Unlabelled
from smsfilter.store.message import field_values
from smsfilter.store.policy.stored import StoredPolicy
from smsfilter.store.policy.terms import Policy, Terms
from smsfilter.store.probes import Moved, Preview, Previewed
from smsfilter.store.records import Record
from smsfilter.store.variants.variant import campaign_of
from smsfilter.worker.campaigns.standing import Standing
from smsfilter.worker.campaigns.targets import targets_in
from smsfilter.worker.model.model import Assessment
from smsfilter.worker.model.triage import clean
from smsfilter.worker.policy.filter import Filter
from smsfilter.worker.policy.rulebook import Rulebook
from smsfilter.worker.policy.verdicts import decide

_EXAMPLES = 8


class Previewer:
    """Decides records again by their scores, rules and variants, with and without a change."""

    def __init__(
        self, change: Preview, rulebook: Rulebook, spam_filter: Filter, now_ms: int
    ) -> None:
        self._rulebook, self._filter, self._now_ms = rulebook, spam_filter, now_ms
        self._change, old = change, rulebook.stored
        live = old.live | {change.customer: old.live.get(change.customer, {}) | change.values}
        self._old, self._new = Policy(rulebook.terms, rulebook.customers), Rulebook()
        self._new.set_policy(StoredPolicy(old.configured, live))
        self._new.replace_rules([change.rule] if change.rule else [])
        threshold = spam_filter.budget.threshold(self._new.stored.terms(change.customer))
        self.result = Previewed(0, 0, Moved(), Moved(), 0, threshold)

    def add(self, records: Iterable[tuple[str, Record | None]]) -> None:
        whose = self._change.rule.customer if self._change.rule else self._change.customer
        found = {
            n: r for n, r in records if r and r.text and r.verdict and whose in (None, r.customer)
        }
        steps = [replace(Unlabelled(*field_values(r)), id=name) for name, r in found.items()]
        self._rulebook.make_canonical(steps)
        cleaned = clean([step.text or "" for step in steps])
        before = self._rulebook.matches(steps, cleaned, self._now_ms)
        blocked = {name: match for name, match in before.items() if match.verdict == "spam"}
        after = before | self._new.matches(steps, cleaned, 0) | blocked
        old, new = (
            replace(self._old, matches=before),
            Policy(self._new.terms, self._new.customers, after),
        )
        for step, read in zip(steps, cleaned, strict=True):
            record, region = found[step.id], self._rulebook.region_of(step.customer)
            step.targets, step.hosts = targets_in(step.text or "", read, region)
            step.campaign = record.campaign and campaign_of(record.campaign)
            step.sent_at = record.time_ms
            standing = self._filter.standings.of(step, will_count=False)
            self._count(
                step.id, record, *(self._decide(step, record, one, standing) for one in (old, new))
            )

    def _decide(self, step: Scored, record: Record, policy: Policy, standing: Standing) -> str:
        assessment = Assessment(record.score or 0, 0, record.reason != WARM_UP, None)
        found = decide(step, assessment, policy, standing, _AsItWas(record, self._filter))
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


class _AsItWas:
    """Answers `decide` from a record."""

    def __init__(self, record: Record, spam_filter: Filter) -> None:
        self._reason, self._filter = record.reason, spam_filter

    def threshold(self, terms: Terms) -> float:
        return self._filter.budget.threshold(terms)

    def raised_threshold(self, terms: Terms) -> float:
        return self._filter.raised_threshold(terms)

    def is_unfamiliar(
        self, message: Scored, assessment: Assessment, terms: Terms, *, is_suspect: bool = False
    ) -> bool:
        return self._reason == UNFAMILIAR
