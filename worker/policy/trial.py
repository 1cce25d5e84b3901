"""Work out and explain one message's verdict, for `smsfilter check` and `/v1/explain`."""

from typing import Any

from msgspec.structs import asdict

from smsfilter.store.figures.metrics import Metrics
from smsfilter.store.learning.lessons import Unlabelled
from smsfilter.store.messages.lines import deciding_line
from smsfilter.store.messages.message import Message, field_values
from smsfilter.store.policy.terms import Terms
from smsfilter.store.processes.probes import Explained
from smsfilter.worker.campaigns.campaigns import Campaigns
from smsfilter.worker.model.explanation import explain
from smsfilter.worker.policy.filter import Filter
from smsfilter.worker.policy.rulebook import Rulebook
from smsfilter.worker.policy.screening import screen_to_try


def try_message(
    message: Message,
    spam_filter: Filter,
    rulebook: Rulebook,
    campaigns: Campaigns,
    now_ms: int,
) -> Explained:
    step = Unlabelled(*field_values(message))
    step.sent_at = now_ms
    steps, policy = screen_to_try([step], rulebook, campaigns, spam_filter.standings, now_ms)
    [verdict], terms = spam_filter.try_out(steps, policy), policy.terms_for(step.customer)
    rule, threshold = rulebook.rules.get(verdict.rule or ""), spam_filter.budgets.threshold(terms)
    found, model = explain(spam_filter.model, step.text or "", step.sender), spam_filter.model
    state: Any = status(spam_filter, terms)
    imitated = spam_filter.standings.variants.by_id.get(verdict.imitates or "")
    line, words = deciding_line(verdict, rule, imitated, (terms.unsure_threshold, threshold))
    return Explained(
        **{
            name: value
            for name, value in asdict(verdict).items()
            if name not in ("id", "shadowed", "is_reached", "odds")
        },
        line=line,
        decided_by=words,
        words=found.words(),
        **asdict(found),
        lessons=(model.spam_lessons, model.ham_lessons),
        notices=Metrics(**state).notices(),
    )


def status(spam_filter: Filter, terms: Terms) -> dict[str, float]:
    """Return the metrics fields that show the current thresholds, budget, mode and hold.

    `terms` has the policy's values, for the namespace or for one customer.
    """
    return {
        "spam_threshold": spam_filter.budgets.threshold(terms),
        "base_spam_threshold": terms.spam_threshold,
        "unsure_threshold": terms.unsure_threshold,
        "max_blocked_ham": terms.max_blocked_ham,
        "shadow": int(terms.mode == "shadow"),
        "rules_only": int(terms.mode == "rules"),
        "holding": int(spam_filter.hold.level > 0 and terms.holds == "on"),
    }
