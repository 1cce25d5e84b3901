"""Serve the console pages that show campaigns and variants, and that make rulings on them."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Request, Response

from smsfilter.producer.editors.campaigns import CampaignEditor, NoSuchCampaignError
from smsfilter.producer.editors.reach import RulingLabel, reach_of
from smsfilter.producer.editors.variant_list import listed, standings
from smsfilter.producer.records.mentions import folded
from smsfilter.store.messages.records import read_records
from smsfilter.store.variants.campaigns import Campaign
from smsfilter.store.variants.variant import campaign_of
from smsfilter.web.api import TheStore
from smsfilter.web.console.pages import (
    Form,
    Note,
    Offset,
    author_of,
    go_to,
    own_address,
    paged,
    render,
)
from smsfilter.web.console.templating import link

router = APIRouter()

_ORDERS: dict[str, Callable[[Campaign], float]] = {
    # The sort order "busiest" gives every campaign the same key, so the list stays as it came:
    # suspicious campaigns first, then the busiest.
    "busiest": lambda _: 0,
    "largest": lambda one: -one.size,
    "newest": lambda one: -one.first_seen,
    "most blocked": lambda one: -one.verdicts.get("spam", 0) - one.shadowed,
    "most senders": lambda one: -one.senders,
}


@router.get("/campaigns")
def campaigns(
    request: Request,
    store: TheStore,
    show: str = "",
    search: str = "",
    sort: str = "busiest",
    offset: Offset = 0,
) -> Response:
    words = folded(search).replace('"', " ").split()
    found = [
        one
        for one in CampaignEditor(store).list()
        if (not show or (one.ruling or "open") == show) and _has_words(one, words)
    ]
    found.sort(key=_ORDERS.get(sort, _ORDERS["busiest"]))
    shown: Any = {"show": show, "search": search, "sort": sort, "orders": [*_ORDERS]}
    return render(request, "campaigns", **shown, **paged(found, offset))


def _has_words(campaign: Campaign, words: list[str]) -> bool:
    """Return whether a campaign matches a search.

    Every search word must be in the campaign's id, example text, link hosts or customers.
    """
    if not words:
        return True
    known = folded(
        " ".join([campaign.id, campaign.example or "", *campaign.hosts, *campaign.customers])
    )
    return all(
        word.removeprefix("www.") in known or campaign_of(word) == campaign.id for word in words
    )


@router.get("/campaign")
def campaign(
    request: Request, id: str, store: TheStore, standing: str = "", offset: Offset = 0
) -> Response:
    """Show a campaign and its variants. If `id` names a variant, that variant comes first."""
    details = CampaignEditor(store).show(id)
    return render(
        request,
        "campaign",
        id=id,
        campaign=details,
        by_id={one.id: one for one in details.variants},
        standing=standing,
        standings=standings(details.variants),
        **paged(listed(details.variants, id, standing), offset),
    )


@router.get("/ruling")
def preview_ruling(
    request: Request, id: str, label: RulingLabel, store: TheStore, back: str = ""
) -> Response:
    """Show which variants a ruling would and would not affect, with a button to apply it."""
    editor = CampaignEditor(store)
    details = editor.label(id, label, dry_run=True)
    reach, back = reach_of(store, details, label), back or link("campaign", id=details.id)
    [example] = read_records(store, [reach.ruled.example_id or ""])
    shown: Any = {"reach": reach, "was": _ruling_on(editor, reach.ruled.id), "back": back}
    shown |= {"cancel": own_address(back), "example": example and example.text}
    return render(request, "ruling", campaign=details, **shown)


@router.post("/rule-on")
def rule_on(request: Request, form: Form, store: TheStore) -> Response:
    editor, name = CampaignEditor(store, author_of(request), timeout_s=0), form["id"]
    given: Any = form["label"]
    before = _ruling_on(editor, name)
    if form["was"] != (before or ""):
        words = f"Not changed: someone else has just made its ruling {before or 'none'}."
        return go_to(request, form["back"], Note(words, is_warning=True))
    reach = reach_of(store, editor.label(name, given), given)
    after = reach.ruled.ruling
    words = f"Variant {name} " + (f"is ruled {after}." if after else "has no ruling.")
    undo = {"id": name, "label": before or "undo", "was": after or "", "back": form["back"]}
    return go_to(request, form["back"], Note(f"{words} {reach.summary()}", ("rule-on", undo)))


def _ruling_on(editor: CampaignEditor, variant_id: str) -> str | None:
    for one in editor.show(variant_id).variants:
        if one.id == variant_id:
            return one.ruling
    raise NoSuchCampaignError
