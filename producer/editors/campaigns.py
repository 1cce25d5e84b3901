"""List campaigns and make rulings on their variants, for the CLI, HTTP, console and clients."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Literal

from msgspec import Struct, json
from msgspec.structs import astuple, replace

from smsfilter.producer.editors.policy import Editor
from smsfilter.producer.sending.input_writer import InputWriter
from smsfilter.store.messages.entries import entry_order
from smsfilter.store.messages.message import Label
from smsfilter.store.messages.records import read_records
from smsfilter.store.policy.stored import now_ms
from smsfilter.store.policy.terms import BadPolicyError
from smsfilter.store.processes.probes import Ask, FindVariant
from smsfilter.store.variants.campaigns import RECENT_MS, Campaign, read_campaigns, traffic_now_ms
from smsfilter.store.variants.rulings import plan_ruling, write_ruling
from smsfilter.store.variants.stored import variants_of
from smsfilter.store.variants.variant import Variant, campaign_of
from smsfilter.store.variants.wording import Wording

# When two rulings conflict, the one with the later stream id ("MILLISECONDS-SEQUENCE") wins. A
# ruling from `CampaignEditor` does not pass through the input stream, so it gets a made-up id: the
# current time, with this constant as the SEQUENCE. The constant is large, so that the ruling counts
# as later than every real entry of the same millisecond.
_LAST_IN_ITS_MILLISECOND = 2**32
_LISTED_IN_AN_ERROR = 10


class ShownVariant(Struct):
    """Describes a variant: the messages of a campaign that have the same source and targets."""

    id: str
    customer: str | None
    # `sender` is a sender name or a short code. It is None if the messages come from ordinary phone
    # numbers or have no sender.
    sender: str | None
    targets: list[str]
    first_seen: int  # `first_seen` and `last_seen` are in Unix ms.
    last_seen: int
    size: int
    recent: float  # `recent` is roughly the number of messages in the last hour.
    # `standing` is the variant's status. "reached" means that a spam ruling on another variant also
    # blocks this variant. "new" means that none of the other values applies.
    standing: Literal["established", "reached", "imitation", "new target", "new"]
    ruling: Label | None
    # `imitates` is the id of the variant that this variant appears to be a fraudulent copy of.
    imitates: str | None
    example_id: str | None
    description: str


class CampaignDetails(Campaign):
    """Describes a campaign and its variants, the largest variant first.

    In the result of a ruling, `reaches` has the ids of the variants that the ruling (or its undo)
    affects, and `spares` has the ids of the other variants.
    """

    variants: list[ShownVariant] = []  # noqa: RUF012 - msgspec copies it
    ruled: str | None = None  # `ruled` is the id of the variant that the ruling was made on.
    reaches: list[str] = []  # noqa: RUF012 - The variants that it decides, or an undo releases.
    spares: list[str] = []  # noqa: RUF012 - The others.
    # `is_whole` is true if the ruling also covers the campaign's future variants, from any source.
    is_whole: bool = False


class NoSuchCampaignError(BadPolicyError, LookupError):
    """No campaign or variant has this id."""

    def __init__(self) -> None:
        super().__init__(
            "no campaign or variant has this id; `smsfilter campaigns list` and `show` give the ids"
        )


class AmbiguousRulingError(BadPolicyError):
    """A ruling was given a campaign's id, and it is unclear which of its variants is meant."""

    def __init__(self, variants: list[ShownVariant]) -> None:
        listed = "; ".join(
            f"{one.id} {one.description} ({one.standing})" for one in variants[:_LISTED_IN_AN_ERROR]
        )
        if (more := len(variants) - _LISTED_IN_AN_ERROR) > 0:
            listed += f"; and {more:,} more, which `smsfilter campaigns show` lists"
        super().__init__(
            f"this campaign has several variants, so name the one to rule on: {listed}"
        )
        self.variants = variants


class CampaignEditor(Editor):
    """Lists campaigns and makes rulings on them. A ruling is in force once the call returns."""

    def list(self) -> Sequence[Campaign]:
        """Return all campaigns: the suspicious ones first, and then the busiest."""
        with self._store.plain_errors():
            return read_campaigns(self._store)

    def show(self, id: str) -> CampaignDetails:
        """Return a campaign with its variants, given its id or the id of one of its variants."""
        with self._store.plain_errors():
            return self._details(campaign_of(id), self._variants(id))

    def label(
        self,
        id: str,
        label: Label | Literal["undo"],
        *,
        by: str | None = None,
        dry_run: bool = False,
    ) -> CampaignDetails:
        """Make a ruling on a variant, and teach the model the variant's example message.

        The label `undo` withdraws the ruling, and makes the model unlearn the example. With
        `dry_run`, nothing changes, and the result shows what would happen.

        `id` is a variant's id or a campaign's id. Given a campaign's id, the ruling is made on the
        variant that contains the campaign's example message, and `undo` applies to the variant that
        has a ruling. If it is unclear which variant is meant, AmbiguousRulingError is raised.
        """
        if label not in ("spam", "ham", "undo"):
            raise BadPolicyError("a ruling must be spam, ham or undo")
        with self._store.plain_errors():
            variant = self._meant(id, label)
            return self._rule(variant, label, variant.example_id, self._change(by).by, dry_run)

    def preview_for(
        self, message_id: str, label: Label | Literal["undo"], ask: Ask
    ) -> CampaignDetails | None:
        """Return what a ruling on this message's variant would do, without making the ruling.

        Return None if the message is not in a campaign yet.
        """
        variant = json.decode(ask(FindVariant(message_id)), type=Variant | None)
        return self._rule(variant, label, message_id, "", dry_run=True) if variant else None

    def _rule(
        self,
        variant: Variant,
        label: Label | Literal["undo"],
        message_id: str | None,
        by: str,
        dry_run: bool,
    ) -> CampaignDetails:
        store, order = self._store, (now_ms(self._store), _LAST_IN_ITS_MILLISECOND)
        while True:
            ruled = None if label == "undo" else label
            plan = plan_ruling(store, variant, ruled, message_id, "{}-{}".format(*order))
            # Of two rulings on a variant, the one with the later stream id wins. But an operator's
            # new ruling must always win. So if the stored ruling has the later id, retry with an id
            # (`order`) that comes just after the stored one.
            if plan.old and plan.is_outdated:
                milliseconds, sequence = entry_order(plan.old.order)
                order = milliseconds, sequence + 1
            elif dry_run or InputWriter(store).confirmed(
                partial(write_ruling, store, plan, by), self._timeout_s
            ):
                break
        details = self._details(variant.campaign, plan.variants)
        details.ruled, details.reaches, reached = variant.id, plan.reaches, {*plan.reaches}
        details.spares = [one.id for one in plan.variants if one.id not in reached]
        details.is_whole = label == "spam" and not Wording(plan.variants).established
        return details

    def _variants(self, id: str) -> Sequence[Variant]:
        found = variants_of(self._store, campaign_of(id)) if id.isascii() else []
        if not id.isascii() or (id != campaign_of(id) and id not in {one.id for one in found}):
            raise NoSuchCampaignError
        return found

    def _meant(self, id: str, label: str) -> Variant:
        """Return the variant that a ruling on `id` applies to. `id` names a variant or a campaign.

        Raise AmbiguousRulingError if a campaign's id could mean more than one variant.
        """
        variants = self._variants(id)
        by_id, details = {one.id: one for one in variants}, self._details(campaign_of(id), variants)
        if id in by_id:
            return by_id[id]
        if not variants:
            raise BadPolicyError("this campaign has no variant to rule on until its next message")
        [record] = read_records(self._store, [details.example_id or ""])
        examples = variants[0]
        if record and record.text and record.variant in by_id:
            examples = replace(by_id[record.variant], example_id=details.example_id)
        ruled = [one for one in variants if one.ruled]
        if label == "undo":
            if len(ruled) <= 1:
                return ruled[0] if ruled else examples
        elif examples.ruled == label or len(variants) == 1 or not Wording(variants).established:
            return examples
        raise AmbiguousRulingError(details.variants)

    def _details(self, campaign_id: str, variants: Sequence[Variant]) -> CampaignDetails:
        """Return a campaign's details, including the given variants.

        Redis may have dropped the campaign's counts while it still has the variants. The result
        then has the variants, and empty counts.
        """
        found = read_campaigns(self._store, [campaign_id])
        if not (found or variants):
            raise NoSuchCampaignError
        details = CampaignDetails(*astuple(found[0] if found else Campaign(campaign_id)))
        wording, now = Wording(variants), traffic_now_ms(self._store)
        details.variants = [_shown(one, wording, now) for one in variants]
        return details


def _shown(one: Variant, wording: Wording, now: int) -> ShownVariant:
    standing: Literal["established", "reached", "imitation", "new target", "new"] = "new"
    if one.is_established:
        standing = "established"
    elif one.ruled:
        pass
    elif wording.is_reached(one):
        standing = "reached"
    elif one.imitates:
        standing = "imitation"
    elif one.awaits_answer:
        standing = "new target"
    return ShownVariant(
        one.id,
        one.customer,
        one.name,
        [*one.targets],
        one.first_seen,
        one.last_seen,
        one.size,
        round(one.recent * math.exp(min(0, one.last_seen - now) / RECENT_MS), 1),
        standing,
        one.ruled,
        None if one.is_established else one.imitates,
        one.example_id,
        one.describe(),
    )
