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

# These constants say when a source's link or number counts as different in every message, so that
# the messages share one variant. It normally takes `_ONE_OFFS` messages in one campaign, each with
# a value seen only once, such as three different domains. For domains sent from phone numbers, it
# takes `_ONE_OFFS_IN_A_POOL` messages. That is because all of a customer's phone numbers count as
# one source, so a few different domains may just come from a few different businesses.
_ONE_OFFS, _ONE_OFFS_IN_A_POOL = 3, 16
# Suppose a bank's established template always links to bank.com, and then messages with other
# domains appear. That is probably an account takeover, so each new domain gets its own variant, and
# labelling one as ham does not approve the rest. The domains are merged into one variant only after
# the operator has labelled `_APPROVED_ONE_OFFS` of them as ham. The same goes for phone numbers.
_APPROVED_ONE_OFFS = 16
# To see whether a link or number keeps changing, a message is compared with other variants that
# have its wording and its source. Only the newest `_COMPARED` of those are looked at.
_COMPARED = 24
# A variant that accepts any domain (or any number) may in fact get one domain very often. These
# constants detect such a domain, so that it can have its own variant. One domain at a time is the
# candidate, and has a counter. The counter gains `_GAIN` when a message has that domain, and loses
# 1 when a message has another, so it climbs only if the domain is in over a quarter of the
# messages. The new variant is made when the counter reaches `_STEADY_LEAD`.
_GAIN, _STEADY_LEAD = 3, 24


class SourceVariants:
    """Holds the variants that one source has in one campaign.

    It notices when the link or number differs in every message, as in a bank's payment alerts that
    each name a different shop's domain. Such messages are then kept in one variant.
    """

    __slots__ = ("_lead", "_leader", "_varying", "by_targets", "established")

    def __init__(self) -> None:
        self.by_targets: dict[Targets, Variant] = {}
        # `established` holds this source's established variants in the campaign, by variant id.
        self.established: dict[str, Variant] = {}
        self._varying: tuple[Variant, ...] = ()
        # When the link or number differs from message to message, `_leader` is the value that seems
        # to recur most, such as one merchant's domain.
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
        """Find the targets, if any, that seem to differ in every message from this source.

        For example, two variants have one message each, with links to a.com and b.com. A new
        message then links to c.com. The result is the pattern "(any domain)" and those two
        variants.

        `targets` are the new message's targets. The returned pattern is `targets` with "(any
        domain)" or "(any number)" in place of each target that differs. If too few one-message
        variants fit a pattern, return `targets` unchanged, and an empty list.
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
        """Return whether an established variant has a fixed target where `pattern` allows any.

        For example, `pattern` is "(any domain)", and a bank's established variant has several
        messages that all link to bank.com.
        """
        return any(
            one.size > 1 and pattern_of(one.targets, pattern) == pattern
            for one in islice(self.established.values(), _COMPARED)
        )

    def note_varying(self, varying: Variant, targets: Targets) -> Targets | None:
        """Count a message's actual domain or number, when its variant accepts any such target.

        If one domain or number has recurred often enough to get its own variant, return the targets
        of that new variant. Otherwise return None. If the variant accepts both any domain and any
        number, only the domain is counted.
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
