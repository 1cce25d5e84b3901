"""What a campaign's variants mean for each other: who owns the wording, and how far rulings reach.

Workers decide by this class, and the preview of a ruling uses it too, so the two cannot differ.
"""

from collections.abc import Iterable

from smsfilter.store.messages.entries import CAMPAIGN, RULE, TRUSTED_SENDER
from smsfilter.store.variants.targets import ANY_NUMBER, Targets, is_phone_number, needs_source
from smsfilter.store.variants.variant import Source, Variant

# A variant with a new target and this many messages needs review at once, whoever sends it.
_BULK = 50
_SETTLED = (CAMPAIGN, RULE, TRUSTED_SENDER)


class Wording:
    """A campaign's variants, as they stand at one moment."""

    def __init__(self, variants: Iterable[Variant]) -> None:
        self.established: list[Variant] = []
        self.owners: set[Source] = set()
        self.customers: set[str | None] = set()  # The customers of the established variants.
        self.targets: set[str] = set()
        # The call-back numbers of each established variant that has a number which varies between
        # messages.
        self.references: set[Targets] = set()
        self.ruled_spam: list[Variant] = []
        # The variants that were called or reported ham. The model has learned them as ham, so it
        # will score their copies as ham too.
        self.vouched: list[Variant] = []
        # The ids of the variants in `established`, `ruled_spam` or `vouched`.
        self.listed: set[str] = set()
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
        """Return whether a `spam` ruling on one variant also blocks another.

        If no variant is established, the ruling blocks the whole campaign. Otherwise it blocks the
        variants with the same source, or with one of the ruled variant's new targets. It never
        blocks a variant that is established, has its own ruling or has been called ham.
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
