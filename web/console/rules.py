"""Serve the console's rules page. Each change is previewed first, and can be undone afterwards."""

from typing import Any

from fastapi import APIRouter, Request, Response
from msgspec import json
from msgspec.structs import replace

from smsfilter.producer.editors.customers import warning_if_unknown
from smsfilter.producer.editors.policy import RuleEditor
from smsfilter.producer.editors.rule_search import matching
from smsfilter.store.policy.rules import KINDS, Rule
from smsfilter.store.policy.stored import read_policy, read_rules
from smsfilter.store.policy.terms import BadPolicyError
from smsfilter.store.processes.probes import Preview
from smsfilter.store.server.connection import Store
from smsfilter.web.api import TheAsk, TheStore
from smsfilter.web.console.changes import customer_in, effect_of
from smsfilter.web.console.pages import (
    Form,
    Note,
    Offset,
    author_of,
    from_json,
    go_to,
    own_address,
    paged,
    render,
)

router = APIRouter()

_FIELDS = ("kind", "value", "customer", "expires_in", "note", "back")
_NO_EXPIRY = ("", "ever", "forever", "for ever", "never", "always")


@router.get("/rules")
def rules(
    request: Request,
    store: TheStore,
    ask: TheAsk,
    search: str = "",
    remove: str = "",
    offset: Offset = 0,
) -> Response:
    """Show the rules page, with a preview if the query string adds or removes a rule."""
    editor, policy = RuleEditor(store), read_policy(store)
    given = {name: request.query_params.get(name, "") for name in _FIELDS}
    shown: dict[str, Any] = dict.fromkeys(("problem", "warning", "rule", "effect"))
    try:
        if remove:
            rule = editor.show(remove)
            as_expired = Preview(replace(rule, expires_at=1))
            shown |= {"rule": rule, "effect": effect_of(store, ask, as_expired)}
        elif given["value"]:
            change = editor.proposed(_rule_fields(store, given))
            named = change.rule.named_customer if change.rule else None
            shown |= {"rule": change.rule, "effect": effect_of(store, ask, change)}
            shown["warning"] = warning_if_unknown(store, named)
    except BadPolicyError as error:
        shown["problem"] = str(error)
    found = [*editor.list()][::-1]
    found = matching(found, search, policy.terms().region) if search.strip() else found
    shown |= {"kinds": [f"{action} {kind}" for action in KINDS for kind in KINDS[action]]}
    shown |= {"given": given, "search": search, "is_removal": bool(remove), "policy": policy}
    cancel = own_address(given["back"] or "rules")
    return render(request, "rules", cancel=cancel, **shown, **paged(found, offset))


@router.post("/add-rule")
def add_rule(request: Request, form: Form, store: TheStore) -> Response:
    editor, back = _editor(request, store), form["back"] or "rules"
    [rule] = editor.add_many([_rule_fields(store, form)])
    words = f"Added the rule: {rule.describe(in_full=True)}."
    undo = "remove-rule", {"id": rule.id, "seen": str(rule.added_at), "back": back}
    if old := rule.replaced:
        words += f" It replaces {old.describe()}."
        before = replace(rule, note=old.note, expires_at=old.expires_at, replaced=None)
        before = replace(before, added_at=old.added_at, added_by=old.added_by)
        undo = _to_restore(before, back, seen=str(rule.added_at))
    return go_to(request, back, Note(words, undo))


@router.post("/remove-rule")
def remove_rule(request: Request, form: Form, store: TheStore) -> Response:
    back = form["back"] or "rules"
    if conflict := _changed_by_another(store, form["id"], form["seen"]):
        return go_to(request, back, conflict)
    rule = _editor(request, store).remove(form["id"])
    undo = _to_restore(rule, back, seen="")
    return go_to(request, back, Note(f"Removed the rule: {rule.describe()}.", undo))


@router.post("/restore-rule")
def restore_rule(request: Request, form: Form, store: TheStore) -> Response:
    """Restore a rule that was removed, or that was replaced by adding the same rule again."""
    old = from_json(form["rule"], Rule)
    if conflict := _changed_by_another(store, old.id, form["seen"]):
        return go_to(request, form["back"], conflict)
    rule = _editor(request, store).restore(old)
    return go_to(request, form["back"], Note(f"Restored the rule: {rule.describe(in_full=True)}."))


def _editor(request: Request, store: Store) -> RuleEditor:
    return RuleEditor(store, author_of(request), timeout_s=0)


def _changed_by_another(store: Store, rule_id: str, seen: str) -> Note | None:
    """Return a warning if a rule has changed since the form was shown.

    `seen` is the rule's `added_at` at that time, or "" if the rule did not exist.
    """
    [rule] = read_rules(store, [rule_id])
    if seen == (str(rule.added_at) if rule else ""):
        return None
    words = "someone else has removed that rule, or it has expired"
    if rule:
        words = f"{rule.added_by} has since added the rule {rule.describe(in_full=True)}"
    return Note(f"Not changed: {words}.", is_warning=True)


def _rule_fields(store: Store, given: dict[str, str]) -> dict[str, Any]:
    action, _, kind = given["kind"].partition(" ")
    lasts = given["expires_in"].strip()
    return {
        "action": action,
        "kind": kind,
        "value": given["value"],
        "customer": customer_in(store, given["customer"]),
        "expires_in": None if lasts.casefold() in _NO_EXPIRY else lasts,
        "note": given["note"].strip() or None,
    }


def _to_restore(rule: Rule, back: str, seen: str) -> tuple[str, dict[str, str]]:
    return "restore-rule", {"rule": json.encode(rule).decode(), "seen": seen, "back": back}
