"""The hold on unfamiliar traffic.

A model that has never seen a legitimate business message takes it for spam. No single message shows
that, but the traffic does: far too many of the messages that the model would block are less
familiar to it than its spam lessons were.

Each such would-be block is ranked against those lessons (see `campaigns/likeness.py`). For each of
several rank levels, Page's CUSUM test checks whether too many ranks lie below that level. A message
is held if it ranks below the highest level that raises an alarm, or not far above it.

Businesses and scams both look unfamiliar to such a model, but their senders and links differ. A
message for which `has_strangers_links` is true is never held, and is no evidence for a hold.
"""

import math
from collections.abc import Collection, Sequence

from smsfilter.store.variants.variant import is_personal
from smsfilter.worker.campaigns.imitation import (
    UNBROKEN,
    WORDS,
    can_name_domains,
    letters_outside_links,
)
from smsfilter.worker.campaigns.near_copies import NearCopies
from smsfilter.worker.campaigns.signature import Signatures, from_text, to_text

# Each test is a rank level and a share. The test detects that this share of the would-be blocks is
# unfamiliar traffic that ranks below the level.
_TESTS = sorted(
    [(level, 0.5) for level in (0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)]
    + [(0.03, 0.15), (0.1, 0.2), (0.2, 0.25)]
)
# For each test: its level, the evidence that a rank below the level adds, and the evidence that a
# rank above it adds. Evidence is in log-odds.
_WEIGHTS = [(at, math.log(1 + share * (1 - at) / at), math.log(1 - share)) for at, share in _TESTS]
# With these limits on the evidence, two wholly unfamiliar messages begin a hold, and some dozens of
# familiar ones end it.
_ALARM, _MOST = 7.0, 14.0
# The hold reaches this multiple of a test's level, since some unfamiliar messages rank above the
# level.
_MARGIN = 1.5
_REMEMBERED = 100

_ABBREVIATION = 4  # A domain's name of up to this length is a shortener's, or a brand's initials.


class Hold:
    """Decides which ranks to hold, by observing the messages that would be blocked.

    Workers share their observations through Redis.
    """

    def __init__(self, observed: int = 0, observations: Sequence[str] = ()) -> None:
        """`observed` is the total so far, and `observations` has the latest ones, newest first."""
        self.observed = observed - len(observations)
        self.level = 0.0  # Ranks up to this one are held.
        self._evidence = [0.0] * len(_TESTS)
        self._seen = NearCopies.empty(_REMEMBERED)
        self._seen.move_to(self.observed)
        for rank, signature in map(str.split, reversed(observations)):
            self._seen.add(from_text(signature))
            self._weigh(float(rank))

    def observe(self, rank: float, signature: Signatures) -> str | None:
        """Take note of a would-be block, and return the observation to share.

        Near-copies count once, or one flood of new spam would begin a hold.
        """
        if self._seen.add(signature, if_new=True) < 0:
            return None
        self._weigh(rank)
        return f"{rank!r} {to_text(signature)}"

    def _weigh(self, rank: float) -> None:
        self.observed += 1
        self.level, evidence = 0.0, self._evidence
        for index, (level, below, above) in enumerate(_WEIGHTS):
            if rank <= level:
                evidence[index] = min(_MOST, evidence[index] + below)
            elif evidence[index]:
                evidence[index] = max(0.0, evidence[index] + above)
            if evidence[index] >= _ALARM:
                self.level = _MARGIN * level


def has_strangers_links(
    sender: str | None,
    customer: str | None,
    text: str,
    domains: Collection[str],
    *,
    is_suspect: bool = False,
) -> bool:
    """Return whether a phone number or mail address sent only links unrelated to any named owner.

    A business sends under a name or a short code, or else links to a domain that it is named for.
    If the message `is_suspect`, named senders are checked too, since no established variant has the
    message's links. `sender` is canonical, and `domains` are the registrable domains of the text's
    links.

    >>> text = "Acme Post: your parcel waits at https://{}/p1"
    >>> has_strangers_links("+12025550143", None, text.format("redeliver.top"), ["redeliver.top"])
    True
    >>> has_strangers_links("+12025550143", None, text.format("acmepost.com"), ["acmepost.com"])
    False
    """
    if not (domains and sender and (is_suspect or is_personal(sender))):
        return False
    text = text.casefold()
    if not can_name_domains(text):
        return False
    letters = letters_outside_links(text)
    owner = WORDS.findall(f"{customer or ''} {'' if is_personal(sender) else sender}".casefold())
    return not any(
        _may_be_named(domain, letters, owner) or _is_only_mentioned(domain, text)
        for domain in domains
    )


def _may_be_named(domain: str, letters: str, customer_words: list[str]) -> bool:
    """Return whether a domain's name is in the text or the customer, or is too short to judge."""
    if domain[-1:].isdigit() or ":" in domain:
        return False  # It is an IP address.
    name = domain.partition(".")[0].replace("-", "")
    return (
        len(name) <= _ABBREVIATION
        or name in letters
        or name in "".join(customer_words)
        or any(len(word) > 2 and word[:_ABBREVIATION] in name for word in customer_words)
    )


def _is_only_mentioned(domain: str, text: str) -> bool:
    """Return whether a domain has neither scheme nor path, like the shop in a bank's card alert."""
    runs = [run for run in UNBROKEN.findall(text) if domain in run]
    return bool(runs) and not any("/" in run.rstrip("/") for run in runs)
