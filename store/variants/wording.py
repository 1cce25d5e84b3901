"""Work out which sources own a campaign's wording, and which variants a spam ruling blocks.

Workers use the `Wording` class for their verdicts, and the preview of a ruling uses it too. So a
preview cannot differ from what the workers will do.
"""

from collections.abc import Iterable

from smsfilter.store.messages.entries import CAMPAIGN, RULE, TRUSTED_SENDER
from smsfilter.store.variants.targets import ANY_NUMBER, Targets, is_phone_number, needs_source
from smsfilter.store.variants.variant import Source, Variant

# A variant with a new target needs urgent review once it has `_BULK` messages. If it comes from the
# account of one of the wording's owners, it is urgent from its first message.
_BULK = 50
_SETTLED = (CAMPAIGN, RULE, TRUSTED_SENDER)


class Wording:
    """Summarises one campaign's variants: which are established, ruled spam or marked as ham."""

    def __init__(self, variants: Iterable[Variant]) -> None:
        self.established: list[Variant] = []
        self.owners: set[Source] = set()
        # `customers` has the customer of each established variant.
        self.customers: set[str | None] = set()
        self.targets: set[str] = set()
        # `references` helps to tell an order or tracking number from a new number to call. Such a
        # reference looks like a phone number but differs in every message, so a variant lists it as
        # the placeholder target `ANY_NUMBER`. For each established variant with that placeholder,
        # `references` has a tuple of its numbers, such as ("(any number)", "+12025550143").
        self.references: set[Targets] = set()
        self.ruled_spam: list[Variant] = []
        # `vouched` has the variants that the operator or a subscriber marked as ham. The model may
        # have learned these as ham, and would then score a scam's copy of them as ham too.
        self.vouched: list[Variant] = []
        # `listed` has the id of every variant that is established, ruled spam or marked as ham.
        self.listed: set[str] = set()
        for variant in variants:
            self.add(variant)

    def add(self, variant: Variant) -> None:
        """Add a variant to this summary of its campaign. Each variant may be added only once."""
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
        """Return whether a `spam` ruling on the variant `ruled` also blocks the variant `other`.

        If none of the campaign's variants is established, the ruling blocks the whole campaign.
        Otherwise it blocks the variants that have the same source as `ruled`, or that share one of
        the new targets of `ruled`, unless that target is a shared host or a placeholder. In either
        case it spares a variant that is established, has its own ruling or is mostly labelled ham.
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
        """Return whether a `spam` ruling on another variant of the campaign blocks `variant`."""
        return any(self.reaches(ruled, variant) for ruled in self.ruled_spam)

    def is_urgent(self, variant: Variant) -> bool:
        """Return whether a variant has a new target that a person should review at once.

        That is so if the variant has many messages, or if it comes from the account of one of the
        wording's owners, since that account may have been taken over.
        """
        if variant.ruled or variant.reason in _SETTLED or variant.imitates:
            return False
        if variant.customer:
            is_owners = variant.customer in self.customers
        else:
            is_owners = bool(variant.name) and variant.source in self.owners
        needs_person = is_owners or variant.size >= _BULK
        return variant.awaits_answer and needs_person and not variant.is_own_name
