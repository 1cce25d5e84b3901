"""How much a message's source and targets add to its odds of being spam.

The model reads only the text. But businesses keep sending the same few links, while scams keep
bringing new ones, in bursts, and mostly from sources that have sent scams before.
"""

from smsfilter.store.learning.lessons import Step
from smsfilter.store.variants.targets import is_domain, is_phone_number, needs_source
from smsfilter.store.variants.variant import Source, Variant
from smsfilter.worker.campaigns.imitation import can_name_domains, is_named_after, is_named_in
from smsfilter.worker.campaigns.variants import Variants

# No target is suspect until established variants have this many different targets.
FEWEST_KNOWN_TARGETS = 10
# These factors raise a score of 0.36 with a link, or of 0.69 with a number, to 0.9.
_LINK_ODDS, _NUMBER_ODDS = 16, 4
# These caps on the factor mean that a score below 0.03 with an unknown link, or below 0.2 without
# one, never blocks.
_MOST_WITH_LINK, _MOST_WITHOUT = 300, 36
_LONG = 50  # People do not send the same text of this many characters by chance.
BURST_MESSAGES, BURST_MS = 3, 3_600_000


def unknown_targets(message: Step, source: Source, variants: Variants) -> list[str]:
    """Return the targets that no established variant has, and that are not the source's own."""

    def is_known(target: str) -> bool:
        users = variants.sources_by_target.get(target, ())
        # All phone numbers share one source, so a shared host is known only for a named sender that
        # has used it.
        return bool(source[1] and source in users) if needs_source(target) else bool(users)

    return [
        target
        for target in message.targets
        if not is_known(target) and (is_phone_number(target) or not is_named_after(target, source))
    ]


def odds_against(
    message: Step, unknown: list[str], variant: Variant | None, history: float, variants: Variants
) -> float:
    """Return the factor by which to multiply the odds of a message that is not established.

    `history` is the ratio of spam to ham among its source's variants that the operator has judged.
    """
    is_called_ham = variant and variant.is_called_ham
    if is_called_ham or len(variants.sources_by_target) < FEWEST_KNOWN_TARGETS:
        return 1
    links = [*filter(is_domain, unknown)]
    odds: float = _NUMBER_ODDS if variant and unknown and not links else 1
    if any(not is_named_in(link, message.text or "") for link in links):
        odds = _LINK_ODDS if can_name_domains(message.text or "") else _NUMBER_ODDS
    if variant and _is_bulk(message, variant, has_unknown_target=bool(unknown)):
        odds *= max(1, history) ** 2
    return min(odds, _MOST_WITH_LINK if links else _MOST_WITHOUT)


def _is_bulk(message: Step, variant: Variant, *, has_unknown_target: bool) -> bool:
    """Return whether a message looks mass-sent. Only then does its source's past spam count."""
    is_long = len(message.text or "") >= _LONG
    if has_unknown_target:
        return is_long or variant.size >= BURST_MESSAGES - 1
    is_young = (message.sent_at or 0) - variant.first_seen < BURST_MS
    return is_long and is_young and variant.size >= BURST_MESSAGES and not variant.targets
