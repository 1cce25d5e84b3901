"""What a change of the policy or a new rule would have done to the newest messages."""

from collections.abc import Mapping
from typing import Any

from msgspec import json
from msgspec.structs import replace

from smsfilter.producer.policy import checked_rule, refuse_crossed_thresholds
from smsfilter.store.connection import Store
from smsfilter.store.metrics import shown_threshold
from smsfilter.store.policy.rules import Rule, check_words
from smsfilter.store.policy.stored import now_ms, read_policy
from smsfilter.store.policy.terms import check_key, check_value
from smsfilter.store.probes import Ask, Moved, Preview, Previewed


def of_a_value(store: Store, key: str, value: object, customer: str | None) -> Preview:
    """Check a value as `policy set` does."""
    key, customer = check_key(key), None if customer is None else check_words("customer", customer)
    values = {key: check_value(key, value)}
    refuse_crossed_thresholds(replace(read_policy(store).terms(customer), **values), customer)
    return Preview(None, values, customer)


def of_a_rule(store: Store, fields: Mapping[str, Any]) -> tuple[Preview, Rule]:
    """Check a rule as `rules add` does."""
    policy = read_policy(store)
    regions = {name: policy.terms(name).region for name in (None, *policy.live)}
    rule = checked_rule(fields, regions, now_ms(store))
    return Preview(rule), rule


def previewed(ask: Ask, change: Preview) -> Previewed:
    return json.decode(ask(change), type=Previewed)


def in_words(change: Preview, found: Previewed) -> list[str]:
    lines = [
        f"Of the newest {found.messages:,} messages, {found.blocked_before:,} are blocked now."
    ]
    for moved, way in (
        (found.blocked, "more would be blocked"),
        (found.delivered, "of those would be delivered"),
    ):
        lines += [f"{moved.messages:,} {way}{_labels(moved)}."] * bool(moved.messages)
    if not (found.blocked.messages or found.delivered.messages):
        lines.append("The same ones would be blocked.")
    lines += [f"{found.reworded:,} would move between ham and unsure."] * bool(found.reworded)
    if found.spam_threshold > change.values.get("spam_threshold", 1):
        in_force = shown_threshold(found.spam_threshold)
        lines.append(f"The budget for blocked ham would keep the threshold in force at {in_force}.")
    return lines


def _labels(moved: Moved) -> str:
    if not (moved.labelled_ham or moved.labelled_spam):
        return ", none of them labelled"
    return f": {moved.labelled_ham:,} labelled ham, and {moved.labelled_spam:,} spam"
