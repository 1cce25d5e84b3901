"""What a campaign's variants mean for each other: who owns the wording, and how far rulings reach.

Workers decide by this class, and the preview of a ruling uses it too, so the two cannot differ.
"""

from collections.abc import Iterable

from smsfilter.store.messages.entries import CAMPAIGN, RULE, TRUSTED_SENDER
from smsfilter.store.variants.targets import ANY_NUMBER, Targets, is_phone_number, needs_source
from smsfilter.store.variants.variant import Source, Variant

_BULK = 50  # So many messages with a new target need a person at once, whoever sends them.
_SETTLED = (CAMPAIGN, RULE, TRUSTED_SENDER)


class Wording:
    """A campaign's variants, as they stand at one moment."""

    def __init__(self, variants: Iterable[Variant]) -> None:
        self.established: list[Variant] = []
        self.owners: set[Source] = set()
        self.customers: set[str | None] = set()  # The owners'.
        self.targets: set[str] = set()
        self.references: set[Targets] = set()  # Established variants' numbers, where some vary.
        self.ruled_spam: list[Variant] = []
        # The model has learned these as ham, and so will score their copies as ham too.
        self.vouched: list[Variant] = []
        self.listed: set[str] = set()  # The ids of the variants in any of those lists.
        for variant in variants:
            self.add(variant)

    def add(self, variant: Variant) -> None:
        """Take in a variant that is not `listed` yet."""
        if variant.is_established:
            self._add_established(variant)
        if variant.ruled == "spam":
            self.ruled_spam.append(variant)
            self.listed.add(variant.id)
        if variant.is_called_ham or variant.is_reported_ham:
            self.vouched.append(variant)
            self.listed.add(variant.id)

    def _add_established(self, variant: Variant) -> None:
        self.established.append(variant)
        self.listed.add(variant.id)
        self.owners.add(variant.source)
        self.customers.add(variant.customer)
        self.targets.update(variant.targets)
        if ANY_NUMBER in variant.targets:
            self.references.add(tuple(filter(is_phone_number, variant.targets)))

    def reaches(self, ruled: Variant, other: Variant) -> bool:
        """Return whether a `spam` ruling on one variant blocks another.

        With no established variant, it reaches the whole campaign. Otherwise it reaches its own
        source and its new targets. It never reaches what is established or has been called ham.
        """
        if other.ruled or other.is_established or other.is_called_ham:
            return False
        if not self.established or other.source == ruled.source:
            return True
        return any(
            target in other.targets
            and not (target in self.targets or target in ruled.familiar or needs_source(target))
            for target in ruled.targets
        )

    def is_reached(self, variant: Variant) -> bool:
        """Return whether any `spam` ruling on another variant blocks this one."""
        return any(self.reaches(ruled, variant) for ruled in self.ruled_spam)

    def is_urgent(self, variant: Variant) -> bool:
        """Return whether a new target needs a person now: an account may have been taken over."""
        if variant.ruled or variant.reason in _SETTLED or variant.imitates:
            return False
        if variant.customer:
            is_owners = variant.customer in self.customers
        else:
            is_owners = bool(variant.name) and variant.source in self.owners
        needs_person = is_owners or variant.size >= _BULK
        return variant.awaits_answer and needs_person and not variant.is_own_name
