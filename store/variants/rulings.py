"""Make a ruling, or undo one. Commands and workers both do so here."""

from typing import Literal, NamedTuple

from msgspec.structs import replace

from smsfilter.store.messages.entries import entry_order
from smsfilter.store.messages.message import Label
from smsfilter.store.messages.records import Record, message_key, read_records
from smsfilter.store.scripts import Call, script
from smsfilter.store.server.connection import Store
from smsfilter.store.variants.stored import variants_of
from smsfilter.store.variants.variant import Ruling, Variant
from smsfilter.store.variants.wording import Wording

_LIKELY_SPAM = 0.5
_MOST_WITHDRAWN = 8


class RulingPlan(NamedTuple):
    """A ruling that has yet to be written, and what it will do."""

    variant: Variant  # The variant, with the new ruling set.
    old: Ruling | None
    variants: list[Variant]  # All of the campaign's variants, as they will be after the ruling.
    # The ids of the variants that the ruling decides. For an undo, those that the undone ruling
    # decided.
    reaches: list[str]
    labels: list[tuple[str, str]]  # Late labels for the model: each a message's id and a label.
    named: str | None  # The id of the message that the ruling names.

    @property
    def is_outdated(self) -> bool:
        """Whether this very ruling, or a later one, is in force already."""
        assert self.variant.ruling
        new = entry_order(self.variant.ruling.order)
        return self.old is not None and entry_order(self.old.order) >= new


def plan_ruling(
    store: Store, variant: Variant, label: Label | None, message_id: str | None, order: str
) -> RulingPlan:
    """Work out a ruling on a variant, or with no label its undo. This changes nothing.

    The ruling labels the message with this id, so that the model learns it. `order` is the
    ruling's place among rulings and labels.
    """
    named, found = message_id, {one.id: one for one in variants_of(store, variant.campaign)}
    before = found.setdefault(variant.id, variant)
    old = before.ruling or Ruling("0-0")
    others = Wording([one for one in found.values() if one is not before])
    # Until the model is ready, its scores mean nothing.
    is_ready = store.redis.hget(store.keys.metrics, "ready") == b"1"
    is_real = any(one.is_called_ham for one in others.vouched) or any(
        one.name or (is_ready and one.score < _LIKELY_SPAM) for one in others.established
    )
    if label == "spam" and (is_real or before.imitates):
        message_id = None  # That lesson would teach the model that the real template is spam.
    taught, record = read_records(store, [old.message or "", message_id or ""])
    if taught and _is_relabelled(taught, old):
        old = replace(old, message=None, replaced=None)

    new, labels = replace(old, order=order, label=label), list[tuple[str, str]]()
    if label != old.label:
        if old.label and old.message and taught:
            labels.append((old.message, old.replaced or "undo"))
        if label:
            new = _teaching(replace(new, message=None, replaced=None), message_id, record, old)
            labels = [one for one in labels if one[0] != new.message]
            labels += [(new.message, label)] if new.message else []
        if old.message and old.message != new.message:
            gone = Ruling(order, None, old.message, old.replaced)
            new = replace(new, withdrawn=(gone, *old.withdrawn)[:_MOST_WITHDRAWN])

    ruled = replace(before, ruling=new)
    decided = ruled if label else before
    wording = Wording([*(found | {ruled.id: decided}).values()])
    variants = [*(found | {ruled.id: _with_labels(ruled, labels)}).values()]
    was, will_be = Wording(found.values()), Wording(variants)
    reaches = [ruled.id] if decided.ruled else []
    for one in (one for one in found.values() if one is not before):
        is_its_own = decided.ruled == "spam" and wording.reaches(decided, one)
        if will_be.is_reached(one):
            # If this variant ceases to be established, the rulings on others may reach further.
            is_changed = bool(label and is_its_own) or not was.is_reached(one)
        else:
            is_changed = is_its_own
        reaches += [one.id] * is_changed
    return RulingPlan(ruled, before.ruling, variants, reaches, labels, named)


def _with_labels(variant: Variant, labels: list[tuple[str, str]]) -> Variant:
    """Return a variant as it will be once a worker has taken these late labels."""
    given = (variant.labels or {}) | {f"{message_key(name):x}": label for name, label in labels}
    return replace(variant, labels={key: one for key, one in given.items() if one != "undo"})


def _teaching(new: Ruling, message_id: str | None, record: Record | None, old: Ruling) -> Ruling:
    """Record in a ruling which message it will label, unless that message has the label already."""
    if not (record and record.text):
        return new
    # The record may still show an earlier ruling's label, which is not the message's own.
    last = next((one for one in (old, *old.withdrawn) if one.message == message_id), None)
    own = last.replaced if last and not _is_relabelled(record, last) else record.label
    return new if own == new.label else replace(new, message=message_id, replaced=own)


def _is_relabelled(record: Record, ruling: Ruling) -> bool:
    """Return whether someone has labelled a message since this ruling did. Their label stands."""
    return entry_order(record.labelled_by or "0-0") > entry_order(ruling.order)


def write_ruling(store: Store, plan: RulingPlan, by: str) -> Call[bool]:
    """Start the script that writes a plan. It replies False if the plan must be made again."""
    variant, wording = plan.variant, Wording(plan.variants)
    is_changed = variant.ruled != (plan.old.label if plan.old else None)
    done = f"ruled {variant.ruled}" if variant.ruled else "undid the ruling"
    line = f"{done} on campaign {variant.campaign}, variant {variant.id}"
    # A campaign shows a ruling if that holds for all of it, or for its largest variant.
    is_all_spam = wording.ruled_spam and not (wording.established or wording.vouched)
    return rule_on_variant.start(
        store,
        variant=variant,
        old_order=plan.old.order if plan.old else "",
        named=plan.named,
        reaches=plan.reaches,
        labels=plan.labels,
        campaign_ruling="spam" if is_all_spam else plan.variants[0].ruled,
        has_rulings=any(one.ruled for one in plan.variants),
        by=by,
        history=[line] * is_changed,
    )


@script
def rule_on_variant(
    store: Store,
    *,
    variant: Variant,
    old_order: str,
    named: str | None,
    reaches: list[str],
    labels: list[tuple[str, str]],
    campaign_ruling: Literal["spam", "ham"] | None,
    has_rulings: bool,
    by: str,
    history: list[str],
) -> bool:
    """Store a variant's ruling and queue its labels, unless its ruling has changed meanwhile."""
