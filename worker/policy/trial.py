"""Try one message for `check` and `/v1/explain`: its verdict, and the reason in words."""

from typing import Any

from msgspec.structs import asdict

from smsfilter.store.lessons import Unlabelled
from smsfilter.store.message import Message, field_values
from smsfilter.store.policy.terms import Terms
from smsfilter.worker.campaigns.campaigns import Campaigns
from smsfilter.worker.model.explanation import Explanation, explain
from smsfilter.worker.policy.filter import Filter
from smsfilter.worker.policy.rulebook import Rulebook
from smsfilter.worker.policy.screening import screen
from smsfilter.worker.policy.verdicts import deciding_line


def try_message(
    message: Message,
    spam_filter: Filter,
    rulebook: Rulebook,
    campaigns: Campaigns,
    now_ms: int,
) -> tuple[dict[str, Any], Explanation]:
    """Return the verdict's fields, with the `line` that decided and `decided_by` in words."""
    step = Unlabelled(*field_values(message))
    policy = screen([step], rulebook, campaigns, now_ms, [step.id]).policy
    [verdict], terms = spam_filter.try_out([step], policy), policy.terms_for(step.customer)
    rule, threshold = rulebook.rules.get(verdict.rule or ""), spam_filter.budget.threshold(terms)
    line, words = deciding_line(verdict, rule, bool(policy.matches), terms, threshold)
    fields = {name: value for name, value in asdict(verdict).items() if name != "id"}
    explanation = explain(spam_filter.model, step.text or "", step.sender)
    return fields | {"line": line, "decided_by": words}, explanation


def status(spam_filter: Filter, terms: Terms) -> dict[str, float]:
    """Return the fields of the metrics that say how these terms apply now."""
    return {
        "spam_threshold": spam_filter.budget.threshold(terms),
        "base_spam_threshold": terms.spam_threshold,
        "unsure_threshold": terms.unsure_threshold,
        "max_blocked_ham": terms.max_blocked_ham,
        "shadow": int(terms.mode == "shadow"),
        "holding": int(spam_filter.hold.level > 0 and terms.holds == "on"),
    }
