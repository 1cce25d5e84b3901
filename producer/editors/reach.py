"""Describe which variants a ruling affects, in wording that the CLI and the console share."""

from contextlib import suppress
from typing import Literal, NamedTuple

from smsfilter.producer.editors.campaigns import (
    CampaignDetails,
    CampaignEditor,
    NoSuchCampaignError,
    ShownVariant,
)
from smsfilter.store.processes.probes import Ask
from smsfilter.store.server.connection import Store
from smsfilter.store.variants.stored import read_variants
from smsfilter.store.variants.targets import varies

RulingLabel = Literal["spam", "ham", "undo"]


class Reach(NamedTuple):
    """Lists the variants that a ruling applies to (`reached`) and those it does not (`spared`)."""

    label: RulingLabel
    ruled: ShownVariant
    # `reached` has the variants that the ruling applies to, starting with the one it was made on.
    reached: list[ShownVariant]
    # `spared` has the variants that the ruling does not apply to, with established variants first.
    spared: list[ShownVariant]
    is_whole: bool
    # `cuts_off` is true if the ruling would block an established (trusted) variant.
    cuts_off: bool = False

    def summary(self) -> str:
        """Return a few sentences that tell an operator which variants a ruling applies to.

        They say how many variants the ruling affects, how many it leaves alone, and whether it will
        also apply to variants that appear later.
        """
        reached = _variants(len(self.reached))
        spared = f"{len(self.spared):,}" if self.spared else "none"
        if self.label == "undo":
            return f"Withdrawing the ruling changes {reached}, and spares {spared}."
        words = f"A {self.label} ruling reaches {reached}, and spares {spared}. "
        if self.is_whole:
            words += "It holds for the whole campaign, with later variants from any source."
        elif self.label == "spam":
            words += "It does not hold for the whole campaign: of later variants, it reaches only "
            words += "those from this source, or with one of its targets that nothing trusted uses."
        elif varies(tuple(self.ruled.targets)):
            words += "It covers every link or number that this source sends in place of (any ...)."
        else:
            words += "It does not hold for the whole campaign, so it covers no copy."
        return words + " It blocks an established template." * self.cuts_off

    def groups(self) -> list[tuple[str, list[ShownVariant]]]:
        """Return (heading, variants) pairs: the variants that the ruling affects, then the rest."""
        heading = "Changes" if self.label == "undo" else "Reaches"
        return [(heading, self.reached)] + [("Spares", self.spared)] * bool(self.spared)


def reach_of(store: Store, details: CampaignDetails, label: RulingLabel) -> Reach:
    """Return which of a campaign's variants a ruling affects, and which it leaves alone.

    `details` is what `CampaignEditor` returned when it made or previewed the ruling.
    """
    by_id = {one.id: one for one in details.variants}
    ruled = by_id[details.ruled or ""]
    spared = [by_id[name] for name in details.spares]
    spared.sort(key=lambda one: one.standing != "established")
    # To warn that a spam ruling would block an established variant, read the variant's current
    # state from Redis. `details` cannot tell us, because it shows the state after the ruling, and a
    # variant that is ruled spam is no longer established.
    cuts_off = label == "spam" and any(v.is_established for v in read_variants(store, [ruled.id]))
    reached = [by_id[name] for name in details.reaches]
    return Reach(label, ruled, reached, spared, details.is_whole, cuts_off)


def preview_on_message(
    store: Store, message_id: str, variant_id: str | None, label: RulingLabel, ask: Ask
) -> CampaignDetails | None:
    """Return what a ruling on a message's variant would do, without making the ruling.

    Return None if the message is not in a campaign yet. If `variant_id` names a variant that is
    stored in Redis, that variant is used. Otherwise a worker is asked to find the variant.
    """
    editor = CampaignEditor(store)
    if variant_id:
        with suppress(NoSuchCampaignError):
            return editor.label(variant_id, label, dry_run=True)
    return editor.preview_for(message_id, label, ask)


def _variants(count: int) -> str:
    return f"{count:,} variant{'s' * (count != 1)}"
