"""Find the rules that match a user's search text.

The search text is normalised first, because users seldom type a domain or a phone number in the
form in which a rule stores it.
"""

import re
from collections.abc import Sequence
from contextlib import suppress

from smsfilter.producer.records.mentions import folded
from smsfilter.store.policy.rules import Rule, new_rule
from smsfilter.store.policy.senders import SHORTEST_NUMBER, digits_of, is_number
from smsfilter.store.policy.terms import BadPolicyError

_path = re.compile(r"(?<![/:])[/?#].*")


def stored_forms(typed: str, region: str | None) -> tuple[str, str, str]:
    """Return a search text in three normalised forms: plain words, a domain and a phone number.

    The domain and the phone number are normalised as a rule's value would be. Either is "" if the
    text is not a valid value for that kind of rule.
    """
    words = folded(typed).strip().strip('",;')
    return (
        words,
        _as_stored("domain", _path.sub("", words), region),
        _as_stored("sender", words, region),
    )


def matching(rules: Sequence[Rule], typed: str, region: str | None) -> list[Rule]:
    """Return the rules that match a search text.

    A rule matches if its id or description contains the text, or if the text is a phone number or a
    host that the rule applies to.
    """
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
            # The rule's number and the searched number match if one ends with the other, because
            # either may lack its country code.
            return own.endswith(digits) or digits.endswith(own)
        return rule.value in (number, digits)

    return [*filter(matches, rules)]


def _as_stored(kind: str, typed: str, region: str | None) -> str:
    """Normalise a search term as the value of a block rule of this `kind` (domain or sender).

    Return "" if the term is not a valid value for such a rule.
    """
    with suppress(BadPolicyError):
        return new_rule("block", kind, typed, None, region).value
    return ""
