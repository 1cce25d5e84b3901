"""The pages that change verdicts: the rules and the policy."""

from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Request, Response
from msgspec.structs import replace

from smsfilter.producer.editors.customers import warning_if_unknown
from smsfilter.producer.editors.policy import PolicyEditor, RuleEditor
from smsfilter.producer.records.preview import in_words
from smsfilter.store.figures.metrics import read_metrics
from smsfilter.store.messages.records import read_records
from smsfilter.store.policy.rules import KINDS, Rule
from smsfilter.store.policy.stored import read_policy
from smsfilter.store.policy.terms import BadPolicyError, check_key, shown_value
from smsfilter.store.processes.probes import Ask, NoWorkerError, Preview, previewed
from smsfilter.store.server.connection import Store
from smsfilter.web.api import TheAsk, TheStore
from smsfilter.web.console.pages import Form, Note, Offset, author_of, go_to, paged, render
from smsfilter.web.console.templating import link

router = APIRouter()

_HISTORY = 20
_RULE_FIELDS = ("kind", "value", "customer", "expires_in", "note", "back")


@router.get("/rules")
def rules(
    request: Request, store: TheStore, ask: TheAsk, search: str = "", offset: Offset = 0
) -> Response:
    """Show the rules. With a `value` in the query, first show a preview of that rule."""
    given = {name: request.query_params.get(name, "") for name in _RULE_FIELDS}
    shown: dict[str, Any] = {"problem": None, "rule": None, "effect": None}
    if given["value"]:
        try:
            change = RuleEditor(store).proposed(_rule_fields(given))
            shown |= {"rule": change.rule, "effect": _effect(store, ask, change)}
            shown["problem"] = warning_if_unknown(
                store, change.rule.named_customer if change.rule else None
            )
        except BadPolicyError as error:
            shown["problem"] = str(error)
    wanted = search.strip().casefold()
    found = [
        r
        for r in RuleEditor(store).list()[::-1]
        if not wanted or wanted in r.describe(in_full=True).casefold()
    ]
    kinds = [f"{action} {kind}" for action in KINDS for kind in KINDS[action]]
    return render(
        request, "rules", given=given, kinds=kinds, search=search, **shown, **paged(found, offset)
    )


@router.post("/add-rule")
def add_rule(request: Request, form: Form, store: TheStore) -> Response:
    fields = _rule_fields(form) | {"expires_at": form["expires_at"] or None}
    [rule] = RuleEditor(store, author_of(request), timeout_s=0).add_many([fields])
    back = form["back"] or "rules"
    words = f"Added the rule: {rule.describe(in_full=True)}."
    undo = "remove-rule", {"id": rule.id, "back": back}
    if old := rule.replaced:
        words += f" It replaces {old.describe()}."
        undo = _to_add(replace(rule, note=old.note, expires_at=old.expires_at), back)
    return go_to(request, back, Note(words, undo))


@router.post("/remove-rule")
def remove_rule(request: Request, form: Form, store: TheStore) -> Response:
    rule, back = RuleEditor(store, author_of(request), timeout_s=0).remove(form["id"]), form["back"]
    return go_to(request, back, Note(f"Removed the rule: {rule.describe()}.", _to_add(rule, back)))


@router.get("/policy")
def policy(
    request: Request,
    store: TheStore,
    ask: TheAsk,
    customer: str = "",
    key: str = "",
    value: str = "",
) -> Response:
    """Show the policy. With a `key` in the query, first show a preview of its new value."""
    editor, whose = PolicyEditor(store), customer.strip() or None
    shown: dict[str, Any] = {"problem": None, "effect": None, "key": key, "value": value}
    if key:
        try:
            shown["effect"] = _effect(store, ask, editor.proposed(key, value, whose))
        except BadPolicyError as error:
            shown["problem"] = str(error)
    stored = read_policy(store)
    return render(
        request,
        "policy",
        customer=whose or "",
        terms=stored.terms(whose),
        own=stored.live.get(whose, {}),
        customers={name: values for name, values in stored.live.items() if name},
        m=read_metrics(store),
        history=editor.history(_HISTORY)[::-1],
        **shown,
    )


@router.post("/set-policy")
def set_policy(request: Request, form: Form, store: TheStore) -> Response:
    """Set a key of the policy, or unset it if the form has no value."""
    editor, whose = PolicyEditor(store, author_of(request), timeout_s=0), form["customer"] or None
    key = check_key(form["key"])
    before = read_policy(store).live.get(whose, {}).get(key, "")
    value = form["value"]
    terms = editor.set(key, value, customer=whose) if value else editor.unset(key, customer=whose)
    words = f"{key} is now {shown_value(key, getattr(terms, key))}" + f" for {whose}" * bool(whose)
    undo = "set-policy", {"key": key, "value": str(before), "customer": form["customer"]}
    return go_to(request, link("policy", customer=whose), Note(f"{words}.", undo))


def _rule_fields(given: dict[str, str]) -> dict[str, Any]:
    action, _, kind = given["kind"].partition(" ")
    optional = {name: given[name].strip() or None for name in ("customer", "expires_in", "note")}
    return {"action": action, "kind": kind, "value": given["value"], **optional}


def _to_add(rule: Rule, back: str) -> tuple[str, dict[str, str]]:
    kept = {
        name: str(getattr(rule, name) or "") for name in ("value", "customer", "note", "expires_at")
    }
    return "add-rule", {"kind": f"{rule.action} {rule.kind}", "back": back, **kept}


def _effect(store: Store, ask: Ask, change: Preview) -> dict[str, Any]:
    with suppress(NoWorkerError):
        found = previewed(ask, change)
        ids = found.blocked.examples + found.delivered.examples
        examples = [pair for pair in zip(ids, read_records(store, ids), strict=True) if pair[1]]
        is_risky = bool(found.blocked.labelled_ham)
        return {
            "lines": in_words(change, found),
            "examples": examples,
            "is_risky": is_risky,
        }
    lines = ["With no worker running, its effect is unknown."]
    if change.rule and change.rule.replaced:
        lines.append(f"It would replace {change.rule.replaced.describe()}.")
    return {"lines": lines, "examples": [], "is_risky": True}
