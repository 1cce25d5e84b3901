"""Work out how much a message's source and targets raise its odds of being spam.

The model's score is mostly about the text. But businesses keep sending the same few links, while
scams keep bringing new links, in bursts, and mostly from sources that have sent scams before.
"""

from smsfilter.store.learning.lessons import Step
from smsfilter.store.variants.targets import is_domain, is_phone_number, needs_source
from smsfilter.store.variants.variant import Source, Variant
from smsfilter.worker.campaigns.imitation import can_name_domains, is_named_after, is_named_in
from smsfilter.worker.campaigns.variants import Variants

# An unknown target raises a message's odds of spam only once the established variants have
# `FEWEST_KNOWN_TARGETS` different targets between them.
FEWEST_KNOWN_TARGETS = 10
# An unknown link multiplies a message's odds of spam by `_LINK_ODDS`, which raises a score of 0.36
# to 0.9. An unknown phone number multiplies them by `_NUMBER_ODDS`, which raises 0.69 to 0.9.
_LINK_ODDS, _NUMBER_ODDS = 16, 4
# A message's odds of spam are multiplied by at most `_MOST_WITH_LINK` if it has an unknown link,
# and otherwise by at most `_MOST_WITHOUT`. So to be raised to the default spam threshold of 0.9, a
# message needs a score of about 0.03 if it has an unknown link, and of 0.2 if it has none.
_MOST_WITH_LINK, _MOST_WITHOUT = 300, 36
# A repeated text of at least `_LONG` characters counts as mass-sent, because different people do
# not write the same long text by chance.
_LONG = 50
BURST_MESSAGES, BURST_MS = 3, 3_600_000


def unknown_targets(message: Step, source: Source, variants: Variants) -> list[str]:
    """Return a message's targets that no established variant has.

    A domain that is named after the message's own sender or customer is left out.
    """

    def is_known(target: str) -> bool:
        users = variants.sources_by_target.get(target, ())
        # Anyone can put a link on a shared host such as bit.ly. So such a host counts as known only
        # if this message's own source has an established variant that links to it. The source must
        # also have a sender name, because all of a customer's senders that are phone numbers count
        # as one source.
        return bool(source[1] and source in users) if needs_source(target) else bool(users)

    return [
        target
        for target in message.targets
        if not is_known(target) and (is_phone_number(target) or not is_named_after(target, source))
    ]


def odds_against(
    message: Step, unknown: list[str], variant: Variant | None, history: float, variants: Variants
) -> float:
    """Return the factor by which a message's source and targets multiply its odds of being spam.

    Call this only for a message whose variant is not established. `unknown` lists the message's
    targets that no established variant uses. `history` is (spam + 1) / (ham + 1), counting the
    source's variants that the operator has called spam and those that the operator has called ham.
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
    """Return whether a message looks mass-sent, going by its length and how often it has come.

    Only if the message looks mass-sent does earlier spam from its source raise its odds of spam.
    """
    is_long = len(message.text or "") >= _LONG
    if has_unknown_target:
        return is_long or variant.size >= BURST_MESSAGES - 1
    is_young = (message.sent_at or 0) - variant.first_seen < BURST_MS
    return is_long and is_young and variant.size >= BURST_MESSAGES and not variant.targets
