"""Decide when to hold unfamiliar messages, which means to deliver them as `unsure`, not block them.

A model that has never seen a legitimate business message takes such messages for spam. No single
message reveals this mistake, but the traffic as a whole does: far too many of the messages that
would be blocked have a lower familiarity than the model's spam lessons had. A text's familiarity is
the share of its features that the model has seen in spam.

Each message that would be blocked gets a rank from 0 to 1: the share of recent spam lessons that
were less familiar than the message (see `campaigns/likeness.py`). For known kinds of spam, all
ranks are equally likely, so about 10% of ranks are below 0.1. For each of several such levels, a
CUSUM (cumulative sum) test raises an alarm if too many ranks are below the level. A message is held
if its rank is at most 1.5 times the highest level with an alarm. A message with one of the very
lowest ranks can be held even with no alarm.

Businesses and scams both look unfamiliar to such a model, but their senders and links differ. A
message whose sender and links look like a scam's (see `has_strangers_links`) is never held, and
does not count towards starting a hold.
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

# `_TESTS` lists the CUSUM (cumulative sum) tests that can start a hold, as pairs (level, share).
# Each watches the messages that would be blocked. For example, (0.1, 0.2) is tuned to detect that a
# fifth of them are a new kind of traffic, which is less familiar than all but 10% of recent spam.
_TESTS = sorted(
    [(level, 0.5) for level in (0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)]
    + [(0.03, 0.15), (0.1, 0.2), (0.2, 0.25)]
)
# Each test for unfamiliar traffic keeps a running sum of evidence, in log-odds. `_WEIGHTS` has
# three numbers for each test: its level, a gain and a (negative) loss. A message adds the gain to
# the sum if its familiarity rank is at most the level, and otherwise adds the loss.
_WEIGHTS = [(at, math.log(1 + share * (1 - at) / at), math.log(1 - share)) for at, share in _TESTS]
# A CUSUM test starts a hold when its evidence reaches `_ALARM`, and the evidence is capped at
# `_MOST`. With these values, two wholly unfamiliar messages start a hold, and a few dozen familiar
# messages end it.
_ALARM, _MOST = 7.0, 14.0
# Each test for unfamiliar traffic watches for familiarity ranks below its own level, such as 0.1.
# While a test's alarm is raised, messages are held up to `_MARGIN` times that level (here 0.15),
# because some of the unfamiliar messages rank a little above the level.
_MARGIN = 1.5
_REMEMBERED = 100
# A message whose familiarity rank is at most `_ALWAYS_HELD` is held even if the traffic as a whole
# looks normal. Hardly any spam ranks so low. New kinds of ham often do, and they may be too small a
# part of the traffic to start a hold. A message that scores `_CERTAIN` or more is exempt, so that
# obvious spam is still blocked when it is padded with nonsense.
_ALWAYS_HELD, _CERTAIN = 0.01, 0.99

# A link's domain whose first part has at most `_ABBREVIATION` characters, such as bit.ly, may be a
# link shortener or a brand's initials. So the rest of the text is not expected to mention it.
_ABBREVIATION = 4


class Hold:
    """Detects unfamiliar traffic among the messages that would be blocked, and says which to hold.

    Workers share the familiarity ranks that they observe through Redis.
    """

    def __init__(self, observed: int = 0, observations: Sequence[str] = ()) -> None:
        """Rebuild the hold's state from the observations that workers have shared through Redis.

        `observed` is how many messages have been observed in all. `observations` has the latest
        strings that `observe` returned, newest first.
        """
        self.observed = observed - len(observations)
        # A message that would be blocked is held if its familiarity rank is at most `level`.
        # `level` is 0 while no unfamiliar traffic is detected.
        self.level = 0.0
        self._evidence = [0.0] * len(_TESTS)
        self._seen = NearCopies.empty(_REMEMBERED)
        self._seen.move_to(self.observed)
        for rank, signature in map(str.split, reversed(observations)):
            self._seen.add(from_text(signature))
            self._weigh(float(rank))

    def observe(self, rank: float, signature: Signatures) -> str | None:
        """Count the familiarity rank of a message that would be blocked.

        This may start or end a hold. Return the rank and signature as a string to share with other
        workers. A near-copy of a recently counted message is ignored and returns None, so that one
        flood of new spam cannot start a hold.
        """
        if self._seen.add(signature, if_new=True) < 0:
            return None
        self._weigh(rank)
        return f"{rank!r} {to_text(signature)}"

    def covers(self, rank: float, score: float, spam_threshold: float) -> bool:
        """Return whether a message is so unlike known spam that it is delivered and not blocked.

        While unfamiliar traffic is detected, every message whose familiarity `rank` is at most
        `self.level` is held. At other times, a message is held only if its rank is extremely low
        and its `score` is from `spam_threshold` up to `_CERTAIN`. Lower scores are excluded because
        such a message is blocked for its source or targets, and its text always looks unlike spam.
        """
        return rank <= self.level or (rank <= _ALWAYS_HELD and spam_threshold <= score < _CERTAIN)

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
    """Return whether a message has links, and all seem unrelated to its text and its source.

    Such a message is probably a scam, so it is never held. A link is related if, for example, the
    name in its domain also appears in the text, or resembles the customer or the sender.

    Links are checked only if the sender is a phone number or a mail address, or if `is_suspect`
    says that the source or targets have already raised the message's odds of spam. Any other sender
    is a name or a short code, which suggests a business, and the result is False.

    `sender` must be normalised by `canonical`. `domains` are the links' registrable domains.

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
    """Return whether a domain's name appears in the text, or resembles the customer or the sender.

    A name that is too short to judge, such as "bit" in bit.ly, also returns True.
    """
    if domain[-1:].isdigit() or ":" in domain:
        return False  # The domain is an IP address, which has no name to look for.
    name = domain.partition(".")[0].replace("-", "")
    return (
        len(name) <= _ABBREVIATION
        or name in letters
        or name in "".join(customer_words)
        or any(len(word) > 2 and word[:_ABBREVIATION] in name for word in customer_words)
    )


def _is_only_mentioned(domain: str, text: str) -> bool:
    """Return whether a text writes a domain without a scheme or a path, and so only mentions it.

    An example is the shop in a bank's card alert: "You spent $20 at shop.com".
    """
    runs = [run for run in UNBROKEN.findall(text) if domain in run]
    return bool(runs) and not any("/" in run.rstrip("/") for run in runs)
