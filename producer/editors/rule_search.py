"""Find rules by what an operator types, which is seldom the form that a rule stores."""

import re
from collections.abc import Sequence
from contextlib import suppress

from smsfilter.producer.records.mentions import folded
from smsfilter.store.policy.rules import Rule, new_rule
from smsfilter.store.policy.senders import SHORTEST_NUMBER, digits_of, is_number
from smsfilter.store.policy.terms import BadPolicyError

_path = re.compile(r"(?<![/:])[/?#].*")


def stored_forms(typed: str, region: str | None) -> tuple[str, str, str]:
    """Return what was typed as plain words, as a rule's domain and as a rule's number.

    The domain or the number is "" if the input is not valid as one.
    """
    words = folded(typed).strip().strip('",;')
    return (
        words,
        _as_stored("domain", _path.sub("", words), region),
        _as_stored("sender", words, region),
    )


def matching(rules: Sequence[Rule], typed: str, region: str | None) -> list[Rule]:
    """Return the rules that have these words or this id, or that cover this number or host."""
    wanted, host, number = stored_forms(typed, region)
    digits = digits_of(wanted).lstrip("0") if is_number(wanted.rstrip("*")) else ""

    def matches(rule: Rule) -> bool:
        if wanted in folded(f"{rule.id} {rule.describe(in_full=True)}"):
            return True
        if rule.kind == "domain":
            return f".{host}".endswith(f".{rule.value.lstrip('*.')}")
        if number and rule.is_prefix and number.startswith(rule.value[:-1]):
            return True
        if (
            len(digits) >= SHORTEST_NUMBER
            and len(own := rule.value.lstrip("+0")) >= SHORTEST_NUMBER
        ):
            # Either number may lack its country code.
            return own.endswith(digits) or digits.endswith(own)
        return rule.value in (number, digits)

    return [*filter(matches, rules)]


def _as_stored(kind: str, typed: str, region: str | None) -> str:
    """Return a search term in the form that a block rule on a domain or a sender is stored in.

    Return "" if the term is not a valid value for such a rule.
    """
    with suppress(BadPolicyError):
        return new_rule("block", kind, typed, None, region).value
    return ""
