"""Plan and write a ruling on a variant, or its undo. Commands and workers both use this module."""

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
    """Describes a ruling that is not in Redis yet, and the effects that it will have."""

    variant: Variant  # `variant` is the variant being ruled on, with the new ruling set.
    old: Ruling | None
    # `variants` has all of the campaign's variants, as they will be after the ruling.
    variants: list[Variant]
    # `reaches` has the ids of the variants whose verdicts the ruling will decide. For an undo, it
    # has the ids of the variants that the undone ruling decided.
    reaches: list[str]
    # `frees` has the ids of the variants that this change unblocks: a `spam` ruling on another
    # variant blocks them now, but will not afterwards.
    frees: list[str]
    # `labels` has the late labels that the ruling sends to the model, as pairs of a message's id
    # and a label.
    labels: list[tuple[str, str]]
    # `named` is the id of the message that the caller gave as an example of the variant, if any.
    named: str | None

    @property
    def is_outdated(self) -> bool:
        """Whether the variant already has the planned ruling, or a ruling that was sent later."""
        assert self.variant.ruling
        new = entry_order(self.variant.ruling.order)
        return self.old is not None and entry_order(self.old.order) >= new


def plan_ruling(
    store: Store, variant: Variant, label: Label | None, message_id: str | None, order: str
) -> RulingPlan:
    """Work out what a ruling on a variant would do, without changing anything in Redis.

    If `label` is None, plan the undo of the variant's ruling. `message_id` names a message of the
    variant, which normally gets the ruling's label too, so that the model learns from that message.
    `order` is a stream id, which says whether this ruling is earlier or later than other rulings
    and labels.
    """
    named, found = message_id, {one.id: one for one in variants_of(store, variant.campaign)}
    before = found.setdefault(variant.id, variant)
    old = before.ruling or Ruling("0-0")
    others = Wording([one for one in found.values() if one is not before])
    # `is_real` says whether another variant of this campaign seems to be a legitimate template. A
    # variant that is ruled or mostly labelled ham counts. Being established is not enough, because
    # a scam from phone numbers becomes established by running for hours. So an established variant
    # counts only if it has a sender name, or a low score from a model that has warmed up.
    is_ready = store.redis.hget(store.keys.metrics, "ready") == b"1"
    is_real = any(one.is_called_ham for one in others.vouched) or any(
        one.name or (is_ready and one.score < _LIKELY_SPAM) for one in others.established
    )
    if label == "spam" and (is_real or before.imitates):
        # Do not teach this spam ruling to the model, because the variant copies a legitimate
        # template. The model would learn to block the legitimate template too.
        message_id = None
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
    reaches, frees = [ruled.id] if decided.ruled else [], list[str]()
    for one in (one for one in found.values() if one is not before):
        is_its_own = decided.ruled == "spam" and wording.reaches(decided, one)
        if will_be.is_reached(one):
            # Count this variant among those that the ruling decides (`reaches`), even if it becomes
            # blocked only as a side effect. For example, the ruling may leave the campaign with no
            # established variant. An earlier spam ruling on another variant then extends to the
            # whole campaign.
            is_changed = bool(label and is_its_own) or not was.is_reached(one)
        else:
            is_changed = is_its_own
            if was.is_reached(one):
                frees.append(one.id)
        reaches += [one.id] * is_changed
    return RulingPlan(ruled, before.ruling, variants, reaches, frees, labels, named)


def _with_labels(variant: Variant, labels: list[tuple[str, str]]) -> Variant:
    """Return a copy of a variant with these late labels applied, as a worker will apply them."""
    given = (variant.labels or {}) | {f"{message_key(name):x}": label for name, label in labels}
    return replace(variant, labels={key: one for key, one in given.items() if one != "undo"})


def _teaching(new: Ruling, message_id: str | None, record: Record | None, old: Ruling) -> Ruling:
    """Note in a new ruling which message it will teach to the model, and return the ruling.

    The note has the message's id and its previous label, which an undo restores. Return `new`
    unchanged if the message's text is gone, or if the message already has the ruling's label.
    """
    if not (record and record.text):
        return new
    # Find the label that the message would have without any ruling, because an undo must restore
    # that label. If the record's label came from an earlier ruling, use the label that the message
    # had before that ruling.
    last = next((one for one in (old, *old.withdrawn) if one.message == message_id), None)
    own = last.replaced if last and not _is_relabelled(record, last) else record.label
    return new if own == new.label else replace(new, message=message_id, replaced=own)


def _is_relabelled(record: Record, ruling: Ruling) -> bool:
    """Return whether a message was labelled again after this ruling labelled it.

    If so, undoing or changing the ruling must leave the newer label alone.
    """
    return entry_order(record.labelled_by or "0-0") > entry_order(ruling.order)


def write_ruling(store: Store, plan: RulingPlan, by: str) -> Call[bool]:
    """Start the Redis script that writes a planned ruling.

    The script replies False if the variant's ruling has changed since the plan was made. The caller
    must then plan again.
    """
    variant, wording = plan.variant, Wording(plan.variants)
    is_changed = variant.ruled != (plan.old.label if plan.old else None)
    done = f"ruled {variant.ruled}" if variant.ruled else "undid the ruling"
    line = f"{done} on campaign {variant.campaign}, variant {variant.id}"
    # Choose the ruling to show for the campaign as a whole. Show `spam` if a spam ruling blocks
    # every variant, which is so when no variant is established or marked as ham. Otherwise show the
    # ruling on the campaign's largest variant.
    is_all_spam = wording.ruled_spam and not (wording.established or wording.vouched)
    return rule_on_variant.start(
        store,
        variant=variant,
        old_order=plan.old.order if plan.old else "",
        named=plan.named,
        settles=plan.reaches if variant.ruled else [],
        reopens=plan.frees if variant.ruled else [*dict.fromkeys(plan.reaches + plan.frees)],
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
    settles: list[str],
    reopens: list[str],
    labels: list[tuple[str, str]],
    campaign_ruling: Literal["spam", "ham"] | None,
    has_rulings: bool,
    by: str,
    history: list[str],
) -> bool:
    """Store a variant's ruling, and queue the late labels that teach the ruling to the model.

    Return False, and change nothing, if another ruling was stored since the caller read the
    variant. `old_order` identifies the ruling that the caller read.
    """
