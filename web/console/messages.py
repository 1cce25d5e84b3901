"""Serve the console pages that find messages, explain their verdicts, and label them."""

import re
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response

from smsfilter.producer.editors.campaigns import CampaignEditor, NoSuchCampaignError
from smsfilter.producer.editors.customers import warning_if_unknown
from smsfilter.producer.records import search
from smsfilter.producer.records.story import explained, story_of
from smsfilter.producer.review.labelling import check_labels
from smsfilter.store.messages.entries import (
    BINARY_TEXT,
    CAMPAIGN,
    BadEntryError,
    entry_order,
    new_entry,
)
from smsfilter.store.messages.message import Message
from smsfilter.store.messages.records import Record, read_records
from smsfilter.store.policy.rules import new_rule
from smsfilter.store.policy.stored import read_policy, read_rules
from smsfilter.store.policy.terms import BadPolicyError
from smsfilter.store.processes.probes import Ask, NoWorkerError
from smsfilter.store.server.connection import Store
from smsfilter.web.api import TheAsk, TheStore
from smsfilter.web.console.pages import STREAM_ID, WAITS, Form, Note, go_to, render, send_and_wait
from smsfilter.web.console.templating import link
from smsfilter.web.operator_api import SEARCH_PATIENCE_S

router = APIRouter()

PAGE = 50


@router.get("/messages")
def find(
    request: Request, store: TheStore, before: Annotated[int | None, Query(ge=0, lt=2**53)] = None
) -> Response:
    given = {
        name: request.query_params.get(name, "").strip() for name in search.Query.__struct_fields__
    }
    try:
        found, after = search.find_page(
            store, search.Query(**given), PAGE, before, SEARCH_PATIENCE_S
        )
        problem = None
    except BadPolicyError as error:
        found, after, problem = [], None, str(error)
    shown: Any = {"given": given, "found": found, "before": before, "after": after}
    shown["warning"] = None if found or problem else warning_if_unknown(store, given["customer"])
    return render(request, "messages", 422 if problem else 200, problem=problem, **shown)


@router.get("/message")
def show(request: Request, id: str, store: TheStore, ask: TheAsk) -> Response:
    [record], why = read_records(store, [id]), None
    if record is None or record.early:
        raise HTTPException(404, "no worker has seen this id, or its record has expired")
    with suppress(NoWorkerError):
        why = explained(ask, record) if record.text else None
    ids, region = [], read_policy(store).terms(record.customer).region
    for action in ("block", "allow"):
        with suppress(BadPolicyError):
            # The page shows the rules for this message's sender, and builds such rules only to get
            # their ids. If no rule can name this sender, `new_rule` raises, and none are shown.
            if not (
                rule := new_rule(action, "sender", record.sender or "", None, region)
            ).is_prefix:
                ids.append(rule.id)
    return render(
        request,
        "message",
        id=id,
        record=record,
        story=story_of(store, id, record),
        why=why,
        is_binary=record.text == BINARY_TEXT,
        may_have_rules=bool(ids),
        rules=[*filter(None, read_rules(store, ids))],
        **_its_variant(store, id, record, ask if why else None),
    )


def _its_variant(store: Store, message_id: str, record: Record, ask: Ask | None) -> dict[str, Any]:
    """Return a message's campaign, its variant, and the variant that the message imitates.

    Each is None if it is not stored. The record of a campaign's first message names no variant, so
    in that case a worker is asked to find the variant.
    """
    editor, name, campaign = CampaignEditor(store), record.variant, None
    with suppress(NoSuchCampaignError):
        campaign = editor.show(name) if name else None
    with suppress(NoSuchCampaignError, NoWorkerError):
        if not campaign and ask and (found := editor.preview_for(message_id, "undo", ask)):
            name = found.ruled
            campaign = editor.show(name or "")
    by_id = {one.id: one for one in campaign.variants} if campaign else {}
    variant, imitated = by_id.get(name or ""), by_id.get(record.imitates or "")
    return {"campaign": campaign, "variant": variant, "imitated": imitated}


@router.post("/label")
def label(request: Request, form: Form, store: TheStore) -> Response:
    given: Any = form["label"]
    entry = new_entry(Message(id=form["id"], label=given))
    [(_, record, refusal)] = check_labels(store, [entry])
    if refusal or not record:
        raise HTTPException(404, refusal or "this message has expired")
    back = link("message", id=entry.id)
    seen = form["seen"] if re.match(STREAM_ID, form["seen"]) else "0-0"
    if entry_order(record.labelled_by or "0-0") > entry_order(seen):
        theirs = f"labelled it {record.label}" if record.label else "withdrawn its label"
        return go_to(request, back, Note(f"Not changed: someone else has {theirs}.", None, True))
    sent = send_and_wait(store, [entry])
    words = "Its label is withdrawn." if entry.label == "undo" else f"Labelled {entry.label}."
    if entry.label == "ham" and record.verdict == "spam" and not record.is_released:
        words += " It is released, so that a gateway which kept it can deliver it."
    undo = "label", {"id": entry.id, "label": record.label or "undo", "seen": sent.last_id}
    note = Note(words + WAITS * (not sent.is_done), undo, not sent.is_done)
    if winner := _what_still_wins(store, record, entry.label):
        note.words, note.link, note.is_warning = f"{note.words} {winner[0]}", winner[1], True
    return go_to(request, back, note)


def _what_still_wins(
    store: Store, record: Record, label: str | None
) -> tuple[str, tuple[str, str]] | None:
    """Return a warning if a rule or ruling gave a message the opposite verdict to its new label.

    For example, a rule blocked the message, and the user now labels it ham. The rule still wins, so
    similar messages will be blocked too. The warning comes with a link to the rule or ruling.
    """
    was_spam = record.counts_as_blocked
    if label != ("ham" if was_spam else "spam"):
        return None
    fate = {"spam": "is blocked", "unsure": "would be blocked"}.get(record.verdict or "")
    outcome = f"so the next such message {fate if was_spam else 'is delivered'} too"
    if rule := read_rules(store, [record.rule or ""])[0]:
        words = f"But the rule to {rule.describe()} still wins over any label, {outcome}."
        return words, (link("rules", search=rule.id), "Open the rule")
    if CAMPAIGN in (record.reason, record.shadowed):
        words = f"But a ruling decided this message. While it stands it wins, {outcome}."
        return words, (link("campaign", id=record.variant or record.campaign), "Open the ruling")
    return None


@router.get("/try")
def try_form(request: Request) -> Response:
    form = dict.fromkeys(("text", "sender", "customer"), "")
    return render(request, "try", form=form, why=None, problem=None)


@router.post("/try")
def try_text(request: Request, form: Form, ask: TheAsk) -> Response:
    """Show a text's verdict and its explanation.

    The form uses POST, so that the text stays out of the browser's history.
    """
    text = form["text"].replace("\r\n", "\n")
    try:
        message = new_entry(Message(text, sender=form["sender"], customer=form["customer"]))
        return render(request, "try", form=form, why=explained(ask, message), problem=None)
    except (BadEntryError, NoWorkerError) as error:
        status = 422 if isinstance(error, BadEntryError) else 503
        return render(request, "try", status, form=form, why=None, problem=str(error))
