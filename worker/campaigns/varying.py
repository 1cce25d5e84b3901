"""Tell a target that differs in every message from one that stays the same.

Some real templates name another merchant's domain each time, or have a reference that looks like a
phone number. Each of their messages would be a variant of its own, and never become established.
"""

from itertools import islice

from smsfilter.store.variants.targets import (
    ANY_DOMAIN,
    Targets,
    is_phone_number,
    pattern_of,
    varies,
)
from smsfilter.store.variants.variant import Variant

# Targets are taken to vary after this many messages whose targets never came again. The higher
# limit applies to domains sent from phone numbers, since many businesses can share that source.
_ONE_OFFS, _ONE_OFFS_IN_A_POOL = 3, 16
_COMPARED = 24  # Only this many of the newest variants are searched for such one-off messages.
# The leading value of a varying target gains `_GAIN` each time it appears, and loses 1 each time
# another value does. At `_STEADY_LEAD` it counts as steady. A value reaches that lead only if it is
# in over a quarter of the messages.
_GAIN, _STEADY_LEAD = 3, 24


class SourceVariants:
    """The variants that one source has in one campaign."""

    __slots__ = ("_lead", "_leader", "_varying", "by_targets")

    def __init__(self) -> None:
        self.by_targets: dict[Targets, Variant] = {}
        self._varying: tuple[Variant, ...] = ()
        self._leader: Targets = ()  # The commonest of the values that vary.
        self._lead = 0

    def add(self, variant: Variant) -> None:
        self.by_targets[variant.targets] = variant
        if varies(variant.targets):
            found = [variant, *self._varying][:_COMPARED]
            # A message belongs to the variant that names the most of its targets.
            self._varying = tuple(sorted(found, key=lambda one: one.targets.count(ANY_DOMAIN)))

    def remove(self, variant: Variant) -> bool:
        """Take a variant out, and return whether any is left."""
        del self.by_targets[variant.targets]
        self._varying = tuple([one for one in self._varying if one is not variant])
        return bool(self.by_targets)

    def find(self, targets: Targets) -> Variant | None:
        """Return the variant with exactly these targets, or else one whose pattern they fit."""
        if found := self.by_targets.get(targets):
            return found
        for varying in self._varying:
            if pattern_of(targets, varying.targets) == varying.targets:
                return varying
        return None

    def common_pattern(self, targets: Targets) -> tuple[Targets, list[Variant]]:
        """Return the varying targets that a new message shares with enough one-off variants.

        Those variants are returned too. If there are too few, return the message's own targets.
        """
        groups: dict[Targets, list[Variant]] = {}
        for other in islice(reversed(self.by_targets.values()), _COMPARED):
            if other.size == 1 and not varies(other.targets):
                pattern = pattern_of(targets, other.targets)
                if pattern == pattern_of(other.targets, targets):
                    groups.setdefault(pattern, []).append(other)
        for pattern, one_offs in groups.items():
            is_pool = ANY_DOMAIN in pattern and not one_offs[0].name
            if len(one_offs) + 1 >= (_ONE_OFFS_IN_A_POOL if is_pool else _ONE_OFFS):
                return pattern, one_offs
        return targets, []

    def note_varying(self, varying: Variant, targets: Targets) -> Targets | None:
        """Count a message's varying targets, and return a new variant's targets if they recur.

        Where a domain and a number both vary, only the domain is watched.
        """
        values = [one for one in targets if one not in varying.targets]
        watched = tuple([one for one in values if not is_phone_number(one)] or values)
        if watched == self._leader or not self._lead:
            self._leader, self._lead = watched, self._lead + _GAIN
        else:
            self._lead -= 1
        if self._lead < _STEADY_LEAD:
            return None
        self._lead = 0
        return pattern_of(targets, (*varying.targets, *watched))
