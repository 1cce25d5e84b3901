"""How far a ruling reaches, in the words that the commands and the console both show."""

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

RulingLabel = Literal["spam", "ham", "undo"]


class Reach(NamedTuple):
    """What a ruling decides, and what it leaves alone."""

    label: RulingLabel
    ruled: ShownVariant
    reached: list[ShownVariant]  # The ruled variant comes first.
    spared: list[ShownVariant]  # The established variants come first.
    is_whole: bool
    cuts_off: bool = False  # It would block an established variant.

    def summary(self) -> str:
        """Say how many variants the ruling reaches and spares, and if it covers future ones."""
        reached = _variants(len(self.reached))
        spared = f"{len(self.spared):,}" if self.spared else "none"
        if self.label == "undo":
            return f"Withdrawing the ruling changes {reached}, and spares {spared}."
        words = f"A {self.label} ruling reaches {reached}, and spares {spared}. "
        if self.is_whole:
            words += "It holds for the whole campaign, with later variants from any source."
        elif self.label == "spam":
            words += "It does not hold for the whole campaign: of later variants, it reaches only "
            words += "those from this source or with its new targets."
        else:
            words += "It does not hold for the whole campaign, so it covers no copy."
        return words + " It blocks an established template." * self.cuts_off

    def groups(self) -> list[tuple[str, list[ShownVariant]]]:
        """Return the variants that it reaches and those that it spares, each under a heading."""
        heading = "Changes" if self.label == "undo" else "Reaches"
        return [(heading, self.reached)] + [("Spares", self.spared)] * bool(self.spared)


def reach_of(store: Store, details: CampaignDetails, label: RulingLabel) -> Reach:
    """Return the reach of a ruling, from what that ruling or its dry run has returned."""
    by_id = {one.id: one for one in details.variants}
    ruled = by_id[details.ruled or ""]
    spared = [by_id[name] for name in details.spares]
    spared.sort(key=lambda one: one.standing != "established")
    # `details` shows the variants as they are after the ruling, and Redis as they are now.
    cuts_off = label == "spam" and any(v.is_established for v in read_variants(store, [ruled.id]))
    reached = [by_id[name] for name in details.reaches]
    return Reach(label, ruled, reached, spared, details.is_whole, cuts_off)


def preview_on_message(
    store: Store, message_id: str, variant_id: str | None, label: RulingLabel, ask: Ask
) -> CampaignDetails | None:
    """Say what a ruling that names a message would do, or None if it is in no campaign yet.

    The model is asked only if Redis does not have the variant that the message's record names.
    """
    editor = CampaignEditor(store)
    if variant_id:
        with suppress(NoSuchCampaignError):
            return editor.label(variant_id, label, dry_run=True)
    return editor.preview_for(message_id, label, ask)


def _variants(count: int) -> str:
    return f"{count:,} variant{'s' * (count != 1)}"
