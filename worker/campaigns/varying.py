"""Detect a target that differs in every message of a template, so that one variant covers them all.

Some legitimate templates name another merchant's domain each time, or have a reference that looks
like a phone number. Without this module, each of their messages would be a separate variant, and
none would ever become established.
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

# A target is treated as varying once `_ONE_OFFS` messages from one source in one campaign have each
# had a different value for it, such as three domains that were each seen once. If the target is a
# domain and the senders are phone numbers, it takes `_ONE_OFFS_IN_A_POOL` messages. All of a
# customer's phone numbers count as one source, so a few different domains may just come from a few
# different businesses.
_ONE_OFFS, _ONE_OFFS_IN_A_POOL = 3, 16
# If the source's template is established with one fixed link or number, other values are more
# likely a takeover than a target that varies. They are kept apart, so that approving one does not
# approve all. Only `_APPROVED_ONE_OFFS` values that the operator called ham show that it varies.
_APPROVED_ONE_OFFS = 16
# To see whether a link or number keeps changing, a message is compared with other variants that
# have its wording and its source. Only the newest `_COMPARED` of those are looked at.
_COMPARED = 24
# These constants detect a value, such as one domain, that keeps recurring in a target that
# otherwise varies. One value at a time is the candidate, and has a counter. The counter gains
# `_GAIN` when a message has that value, and loses 1 when a message has another, so it climbs only
# if the value is in over a quarter of the messages. When the counter reaches `_STEADY_LEAD`, the
# value gets its own variant.
_GAIN, _STEADY_LEAD = 3, 24


class SourceVariants:
    """Holds the variants that one source has in one campaign.

    It notices when each message has another link or number, as a card alert names another shop each
    time. Such messages are then kept in one variant.
    """

    __slots__ = ("_lead", "_leader", "_varying", "by_targets", "established")

    def __init__(self) -> None:
        self.by_targets: dict[Targets, Variant] = {}
        # `established` has those of the variants that are established, by id.
        self.established: dict[str, Variant] = {}
        self._varying: tuple[Variant, ...] = ()
        # `_leader` is the value of a varying target that seems to recur most, such as one
        # merchant's domain.
        self._leader: Targets = ()
        self._lead = 0

    def add(self, variant: Variant) -> None:
        self.by_targets[variant.targets] = variant
        if varies(variant.targets):
            found = [variant, *self._varying][:_COMPARED]
            # Put the variants with the fewest "(any domain)" placeholders first, so that `find`
            # gives a message the most specific variant that fits its targets.
            self._varying = tuple(sorted(found, key=lambda one: one.targets.count(ANY_DOMAIN)))

    def remove(self, variant: Variant) -> bool:
        """Remove a variant, and return whether the source has any left in this campaign."""
        del self.by_targets[variant.targets]
        self._varying = tuple([one for one in self._varying if one is not variant])
        return bool(self.by_targets)

    def find(self, targets: Targets) -> Variant | None:
        """Return the variant with exactly these targets, or else one whose placeholders fit.

        For example, a variant with the target "(any domain)" fits a message that links to shop.com.
        """
        if found := self.by_targets.get(targets):
            return found
        for varying in self._varying:
            if pattern_of(targets, varying.targets) == varying.targets:
                return varying
        return None

    def common_pattern(self, targets: Targets) -> tuple[Targets, list[Variant]]:
        """Check whether one of a source's targets seems to differ in every message.

        `targets` are those of a new message, and are compared with the variants that have only one
        message. If enough of those variants differ from `targets` in the same way, return a pattern
        and a list of those variants. The pattern is `targets` with "(any domain)" or "(any number)"
        in place of each target that differs. For example, a message with c.com after variants with
        a.com and b.com gives "(any domain)". If there is no such pattern, return `targets`
        unchanged, and an empty list.
        """
        groups: dict[Targets, list[Variant]] = {}
        for other in islice(reversed(self.by_targets.values()), _COMPARED):
            if other.size == 1 and not varies(other.targets):
                pattern = pattern_of(targets, other.targets)
                if pattern == pattern_of(other.targets, targets):
                    groups.setdefault(pattern, []).append(other)
        for pattern, one_offs in groups.items():
            is_pool = ANY_DOMAIN in pattern and not one_offs[0].name
            if len(one_offs) + 1 < (_ONE_OFFS_IN_A_POOL if is_pool else _ONE_OFFS):
                continue
            approved = sum(one.is_called_ham for one in one_offs)
            if approved >= _APPROVED_ONE_OFFS or not self._has_fixed_value(pattern):
                return pattern, one_offs
        return targets, []

    def _has_fixed_value(self, pattern: Targets) -> bool:
        """Return whether an established variant repeats one value where `pattern` has "(any ...)".

        For example, a bank that always links to bank.com has a fixed value for "(any domain)".
        """
        return any(
            one.size > 1 and pattern_of(one.targets, pattern) == pattern
            for one in islice(self.established.values(), _COMPARED)
        )

    def note_varying(self, varying: Variant, targets: Targets) -> Targets | None:
        """Count the value that a message has in place of its variant's "(any ...)" placeholder.

        If that value has recurred often enough, return the targets of a new variant for it.
        Otherwise return None. If a domain and a number both vary, only the domain is counted.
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
