"""How much a target that no established variant has adds to a message's odds of being spam.

The model reads only the text. But businesses keep sending the same few links, and scams keep
bringing new ones, mostly from sources that have sent scams before.
"""

from smsfilter.store.lessons import Scored
from smsfilter.store.variants.targets import is_domain, is_phone_number, needs_source
from smsfilter.store.variants.variant import Source, Variant
from smsfilter.worker.campaigns.imitation import is_named_after, is_named_in
from smsfilter.worker.campaigns.variants import Variants

_FEWEST_KNOWN_TARGETS = 10  # With fewer established, that a target is unknown says little.
_LINK_ODDS, _NUMBER_ODDS = 16, 4  # So a score of 0.36, or of 0.69, counts as 0.9.
_MOST_FOR_LINKS, _MOST_FOR_NUMBERS = 300, 27  # So a score below 0.03, or 0.25, never blocks.
# A source's history counts only against bulk, and never against a friend's text. Bulk has had this
# many earlier messages in its variant, or repeats a wording that is too long to repeat by chance.
_BULK, _LONG = 2, 50


def unknown_targets(message: Scored, source: Source, variants: Variants) -> list[str]:
    """Return the targets that no established variant has, and that are not the source's own."""

    def is_known(target: str) -> bool:
        users = variants.sources_by_target.get(target, ())
        # Many senders share a source of phone numbers, so a shared host says nothing of any.
        return bool(source[1] and source in users) if needs_source(target) else bool(users)

    return [
        target
        for target in message.targets
        if not is_known(target) and (is_phone_number(target) or not is_named_after(target, source))
    ]


def odds_against(
    message: Scored, source: Source, unknown: list[str], variant: Variant | None, variants: Variants
) -> float:
    """Return the factor by which some unknown targets multiply a message's odds of being spam."""
    if not unknown or len(variants.sources_by_target) < _FEWEST_KNOWN_TARGETS:
        return 1
    if variant and variant.is_called_ham:
        return 1
    links = [*filter(is_domain, unknown)]
    odds: float = _NUMBER_ODDS if variant and not links else 1
    if any(not is_named_in(link, message.text or "") for link in links):
        odds = _LINK_ODDS
    if variant and (variant.size >= _BULK or len(message.text or "") >= _LONG):
        ham, spam = variants.judged_targets(source)
        odds *= max(1, (spam + 1) / (ham + 1)) ** 2
    return min(odds, _MOST_FOR_LINKS if links else _MOST_FOR_NUMBERS)
