"""Try one message for `check` and `/v1/explain`: its verdict, and the reason in words."""

from typing import Any

from msgspec.structs import asdict

from smsfilter.store.lessons import Unlabelled
from smsfilter.store.message import Message, field_values
from smsfilter.store.policy.terms import Terms
from smsfilter.worker.policy.filter import Filter
from smsfilter.worker.policy.rulebook import Rulebook
from smsfilter.worker.policy.verdicts import deciding_line


def try_message(
    message: Message, spam_filter: Filter, rulebook: Rulebook, now_ms: int
) -> dict[str, Any]:
    """Return the verdict's fields, with the `line` that decided and `decided_by` in words."""
    step = Unlabelled(*field_values(message))
    policy, _ = rulebook.policy_for([step], now_ms)
    [verdict], terms = spam_filter.try_out([step], policy), policy.terms_for(step.customer)
    rule = rulebook.rules.get(verdict.rule or "")
    line, words = deciding_line(verdict, rule, terms, spam_filter.budget.threshold(terms))
    fields = {name: value for name, value in asdict(verdict).items() if name != "id"}
    return fields | {"line": line, "decided_by": words}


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
