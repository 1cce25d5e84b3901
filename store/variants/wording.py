"""What a campaign's variants mean for each other: who owns the wording, and how far rulings reach.

Workers decide by this class, and the preview of a ruling uses it too, so the two cannot differ.
"""

from collections.abc import Collection

from smsfilter.store.variants.targets import needs_source
from smsfilter.store.variants.variant import Variant


class Wording:
    """A campaign's variants, as they stand at one moment."""

    __slots__ = ("established", "owners", "ruled_spam", "targets", "vouched")

    def __init__(self, variants: Collection[Variant]) -> None:
        self.established = [one for one in variants if one.is_established]
        self.owners = {one.source for one in self.established}
        self.targets = {target for one in self.established for target in one.targets}
        self.ruled_spam = [one for one in variants if one.ruled == "spam"]
        # The model has learned these as ham, and so will score their copies as ham too.
        self.vouched = [one for one in variants if one.is_called_ham or one.is_reported_ham]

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
