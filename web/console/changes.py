"""Read form fields and preview changes, for both the rules page and the policy page."""

from contextlib import suppress
from typing import Any

from smsfilter.producer.records.preview import in_words
from smsfilter.store.customers.stored import read_customers
from smsfilter.store.messages.records import read_records
from smsfilter.store.processes.probes import Ask, NoWorkerError, Preview, previewed
from smsfilter.store.server.connection import Store

_EVERYONE = ("everyone", "everybody", "all")


def customer_in(store: Store, typed: str) -> str | None:
    """Return the customer that a form names, or None for all customers.

    A word such as "everyone" means all customers, unless a customer has that name.
    """
    name = typed.strip()
    means_everyone = name.casefold() in _EVERYONE and not read_customers(store, [name])
    return None if means_everyone else name or None


def effect_of(store: Store, ask: Ask, change: Preview) -> dict[str, Any]:
    """Preview a change of the policy or rules on the newest messages, for a page to show.

    The result has the sentences to show, some example messages, and whether the change is risky.
    """
    with suppress(NoWorkerError):
        found = previewed(ask, change)
        ids = found.blocked.examples + found.delivered.examples
        examples = [pair for pair in zip(ids, read_records(store, ids), strict=True) if pair[1]]
        is_risky = bool(found.blocked.labelled_ham)
        return {"lines": in_words(change, found), "examples": examples, "is_risky": is_risky}
    lines = ["With no worker running, its effect is unknown."]
    if change.rule and change.rule.replaced:
        lines.append(f"It would replace {change.rule.replaced.describe()}.")
    return {"lines": lines, "examples": [], "is_risky": True}
