"""Serve the console's policy page and change history page.

A change of the policy is previewed first, and can be undone afterwards.
"""

from itertools import islice
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Query, Request, Response
from msgspec import json

from smsfilter.producer.editors.customers import warning_if_unknown
from smsfilter.producer.editors.policy import PolicyEditor
from smsfilter.producer.editors.rule_search import stored_forms
from smsfilter.producer.records.mentions import folded
from smsfilter.store.figures.metrics import read_metrics, some_customers
from smsfilter.store.policy.stored import HistoryEntry, StoredPolicy, history_back, read_policy
from smsfilter.store.policy.terms import MODES, BadPolicyError, check_key, shown_value
from smsfilter.store.processes.probes import Preview
from smsfilter.web.api import TheAsk, TheStore
from smsfilter.web.console.changes import customer_in, effect_of
from smsfilter.web.console.pages import (
    ROWS_A_PAGE,
    STREAM_ID,
    Form,
    Note,
    author_of,
    from_json,
    go_to,
    render,
)
from smsfilter.web.console.templating import TITLES, link, titled

router = APIRouter()

_LATEST = 8


class Edit(NamedTuple):
    """Describes a change of one policy key. A value of None means unset, and so inherited."""

    customer: str | None
    key: str
    # `seen` is the policy key's stored value when the user loaded the page. If someone has changed
    # the value since then, this edit is refused.
    seen: str | float | None
    value: str | float | None


@router.get("/policy")
def policy(
    request: Request,
    store: TheStore,
    ask: TheAsk,
    customer: str = "",
    key: str = "",
    value: str = "",
) -> Response:
    """Show the policy page. If `key` is given, also preview setting that key to `value`.

    An empty `value` previews unsetting the key.
    """
    stored, whose = read_policy(store), customer_in(store, customer)
    shown: dict[str, Any] = {"problem": None, "effect": None, "key": key, "value": value}
    if key:
        try:
            change = _proposed(PolicyEditor(store), key, value.strip(), whose)
            shown |= {"effect": effect_of(store, ask, change), **_ways_to_apply(stored, change)}
        except BadPolicyError as error:
            shown["problem"] = titled(str(error))
    blocking_more = stored.blocking_more()
    return render(
        request,
        "policy",
        customer=whose or "",
        warning=None if whose in stored.live else warning_if_unknown(store, whose),
        terms=stored.terms(whose),
        own=stored.live.get(whose, {}),
        customers={name: values for name, values in stored.live.items() if name},
        blocking_more=blocking_more,
        including=_as_json(_resets(stored, blocking_more)),
        m=read_metrics(store),
        history=[entry for _, entry in islice(history_back(store), _LATEST)],
        **shown,
    )


@router.post("/set-policy")
def set_policy(request: Request, form: Form, store: TheStore) -> Response:
    """Apply the form's policy edits, unless someone else has since changed any of those values."""
    editor = PolicyEditor(store, author_of(request), timeout_s=0)
    edits, before = from_json(form["edits"], list[Edit]), read_policy(store)
    back = link("policy", customer=form["customer"])
    for edit in edits:
        if before.live.get(edit.customer, {}).get(check_key(edit.key)) != edit.seen:
            words = f"Not changed: someone else has just changed it. {_state(before, edit)}"
            return go_to(request, back, Note(words, is_warning=True))
    for customer, key, _, value in edits:
        if value is None:
            editor.unset(key, customer=customer)
        else:
            editor.set(key, value, customer=customer)
    after = read_policy(store)
    words = " ".join(_state(after, edit) for edit in edits[:1])
    if others := [edit.customer or "" for edit in edits[1:]]:
        words += f" This also changed {some_customers(others)}."
    back_again = [edit._replace(seen=edit.value, value=edit.seen) for edit in edits]
    undo = "set-policy", {"edits": _as_json(back_again), "customer": form["customer"]}
    return go_to(request, back, Note(words, undo))


@router.get("/history")
def history(
    request: Request,
    store: TheStore,
    search: str = "",
    before: Annotated[str | None, Query(pattern=STREAM_ID)] = None,
) -> Response:
    words, *values = stored_forms(search, read_policy(store).terms().region)

    def matches(entry: HistoryEntry) -> bool:
        line = folded(f"{entry.by} {entry.change} {titled(entry.change)}")
        has_words = all(word in line for word in words.split())
        return has_words or any(value in line for value in values if value)

    matching = (pair for pair in history_back(store, before) if matches(pair[1]))
    found = [*islice(matching, ROWS_A_PAGE + 1)]
    older = found[ROWS_A_PAGE - 1][0] if len(found) > ROWS_A_PAGE else None
    entries = [entry for _, entry in found[:ROWS_A_PAGE]]
    return render(request, "history", entries=entries, search=search, before=before, older=older)


def _proposed(editor: PolicyEditor, key: str, value: str, customer: str | None) -> Preview:
    if not value:
        return editor.proposed_unset(key, customer)
    # The page shows `max_blocked_ham` as a percentage, so a typed "0.5" is read as "0.5%".
    is_percent = check_key(key) == "max_blocked_ham" and "%" not in value
    return editor.proposed(key, value + "%" * is_percent, customer)


def _ways_to_apply(stored: StoredPolicy, change: Preview) -> dict[str, Any]:
    """Return the template values for the form that asks the user to confirm a policy change.

    `change` is the title, and `edits` makes the change. A customer's own mode overrides the
    namespace's, so switching the namespace from `block` to `shadow`, say, can leave some customers
    still blocking. `left_out` lists such customers. `edits_for_all` is the user's other choice: it
    makes the change and also unsets those customers' own modes.
    """
    [(key, value)], customer = change.values.items(), change.customer
    edit = Edit(customer, key, stored.live.get(customer, {}).get(key), value)
    after = stored.with_values(change.values, customer)
    is_milder = MODES.index(after.terms().mode) < MODES.index(stored.terms().mode)
    left_out = after.blocking_more() if is_milder else []
    new = shown_value(key, getattr(after.terms(customer), key))
    return {
        "change": f"{TITLES[key]} {'back to ' * (value is None)}{new}",
        "edits": _as_json([edit]),
        "left_out": left_out,
        "edits_for_all": _as_json([edit, *_resets(stored, left_out)]),
    }


def _resets(stored: StoredPolicy, customers: list[str]) -> list[Edit]:
    """Return edits that unset these customers' own modes, so that they use the namespace's."""
    return [Edit(name, "mode", stored.live[name]["mode"], None) for name in customers]


def _state(stored: StoredPolicy, edit: Edit) -> str:
    """Return a sentence that gives the current value of the policy key that `edit` is about."""
    key = check_key(edit.key)
    whose = f" for customer {edit.customer}" if edit.customer else ""
    value = getattr(stored.terms(edit.customer), key)
    return f"{TITLES[key]} is now {shown_value(key, value)}{whose}."


def _as_json(edits: list[Edit]) -> str:
    return json.encode(edits).decode()
