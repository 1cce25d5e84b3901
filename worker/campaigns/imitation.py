"""Detect imitations: messages that copy a business's wording and claim to be that business.

An imitation has a new target, and does not come from one of the wording's owners. An owner is a
source that has an established variant in the campaign.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache

from ada_url import idna_to_unicode

from smsfilter.store.learning.lessons import Step
from smsfilter.store.variants.targets import is_domain, needs_source
from smsfilter.store.variants.variant import ESTABLISHED_MS, Source, Variant, is_personal
from smsfilter.store.variants.wording import Wording
from smsfilter.worker.model.text.triage import clean

# A name needs `_SHORTEST_PART` characters to be matched inside a longer word. A shorter name, such
# as UPS, occurs by chance in too many words ("groups").
_SHORTEST_PART = 4
_LONGEST_SENDER = 11  # Mobile networks cut a sender name off after `_LONGEST_SENDER` characters.
# A short business name can be part of another name by chance, as Chase is part of Purchase. Such a
# match may be excused as chance if the short name has at most `_LONGEST_BY_CHANCE` letters, and at
# least `_LETTERS_BEFORE` letters come before it. "Mychase" has only two letters before "chase", so
# it is taken as a claim to be Chase.
_LONGEST_BY_CHANCE, _LETTERS_BEFORE = 5, 3
# `_LURES` are words that scams often put before a business's name. A name such as "Securechase" is
# therefore taken as a claim to be Chase, and never as a coincidence.
_LURES = ("account", "get", "help", "login", "online", "pay", "secure", "team", "the", "verify")
_HOUR_MS = 3_600_000
# Two phone numbers are compared by their last `_SAME_NUMBER_DIGITS` digits, so that a missing
# country code makes no difference.
_SAME_NUMBER_DIGITS = 9
# Many businesses use these sender names, so none of them identifies a business.
_GENERIC_SENDERS = frozenset(
    """
    alert alerts authmsg code delivery info infosms message noreply notice notify otp reminder
    service sms support update verify
    """.split()  # noqa: SIM905 - a list would take 18 lines
)
_LOOKALIKES = str.maketrans("01234578i$@|øı", "olzeastblsalol")
_accent = re.compile("(?<=[A-Za-z])[\u0300-\u036f]+")
_inner_dot = re.compile(r"\w[.\u3002%]\w")
WORDS = re.compile(r"[^\W_]+")
# `UNBROKEN` matches a stretch of printable ASCII characters or Chinese full stops, with no space. A
# link always lies within one such stretch, even in a text that has no spaces around the link.
UNBROKEN = re.compile(r"[!-~\u3002]+")


class NamedWording(Wording):
    """Summarises a campaign's variants, and indexes the established ones by their business's name.

    The names are sender names and the names in domains. The index is needed because thousands of
    businesses may share one wording.
    """

    def __init__(self, variants: Iterable[Variant]) -> None:
        # The keys of `by_sender` and `_by_name` are names normalised by `skeleton`, so that a name
        # and its look-alikes have the same key.
        self.by_sender: dict[str, Variant] = {}
        self._by_name: dict[str, list[Variant]] = {}
        self._lengths: set[int] = set()
        super().__init__(variants)

    def named_in(self, places: Iterable[str], words: Iterable[str]) -> Iterator[Variant]:
        """Yield the established variants whose business's name appears in a message.

        The name must be one of the message's `words`, or be contained in one of `places`, which are
        the message's sender name and the hosts of its links.
        """
        names = {*words}
        for place in places:
            whole = skeleton(place)
            names.update(map(skeleton, WORDS.findall(place)))
            names.update(
                whole[at : at + length]
                for length in self._lengths
                for at in range(len(whole) - length + 1)
            )
        for name in sorted(names & self._by_name.keys()):
            yield from self._by_name[name]

    def _add_established(self, variant: Variant) -> None:
        super()._add_established(variant)
        if _is_a_name(variant.name or ""):
            self.by_sender.setdefault(skeleton(variant.name or ""), variant)
        for name in map(skeleton, _names_of(variant)):
            self._by_name.setdefault(name, []).append(variant)
            self._lengths.add(len(name))


def imitated(message: Step, variant: Variant, wording: NamedWording) -> Variant | None:
    """Return the established variant that a message imitates, or None if it imitates none.

    A message imitates a variant if the message comes from a different source, but claims to be from
    that variant's business.
    """
    if variant.source in wording.owners:
        return None
    namesake = wording.by_sender.get(skeleton(variant.name or ""))
    if namesake and not _is_same_business(variant, namesake):
        return namesake
    is_from_a_number = bool(message.sender and is_personal(message.sender))
    is_only_owner = len(wording.owners) == 1
    # Words in lower case do not count as naming a business, because they may be ordinary words. For
    # example, "next day" does not name the shop Next.
    words = {skeleton(word) for word in WORDS.findall(message.text or "") if not word.islower()}
    places = (variant.name or "", *(host.rpartition(".")[0] for host in message.hosts))
    # A message that links to a domain named after its own sender or customer probably comes from a
    # real business, and a real business may mention another. So another business's name in the text
    # is not enough to make such a message an imitation.
    is_itself = any(
        is_named_after(one, variant.source) for one in filter(is_domain, variant.targets)
    )
    for owner in wording.established if is_only_owner else wording.named_in(places, words):
        if _began_together(message, variant, owner) or _is_same_business(variant, owner):
            continue
        names = _names_of(owner)
        is_named = any(skeleton(name) in words for name in names)
        if is_itself and not is_named:
            names = [name for name in names if not _is_there_by_chance(name, message, variant)]
        if (
            any(has_name(place, name) for place in places for name in names)
            or (is_named and (is_only_owner or is_from_a_number) and not is_itself)
            or (
                owner.name
                and is_only_owner
                and is_from_a_number
                and (is_named or not _speaks_for_itself(message, variant))
            )
        ):
            return owner
    return None


def has_name(place: str, name: str) -> bool:
    """Return whether `place`, which is a host or a sender, contains `name` or a look-alike of it.

    >>> [has_name(host, "MyBank") for host in ("my-bank.top", "myb4nk-login.net", "other.com")]
    [True, True, False]
    >>> has_name("ups-track.top", "UPS"), has_name("groups.com", "UPS")
    (True, False)
    """
    if len(skeleton(name)) < _SHORTEST_PART or name[-1].isdigit():
        return skeleton(name) in map(skeleton, WORDS.findall(place))
    return skeleton(name) in skeleton(place)


def is_named_after(domain: str, source: Source) -> bool:
    """Return whether a domain is named after the source's sender or customer, with no word added.

    >>> [is_named_after(one, (None, "acme post")) for one in ("acme.com", "acmepost-fee.top")]
    [True, False]
    """
    label = skeleton(domain.partition(".")[0])
    return any(
        label == name
        or (len(label) >= _SHORTEST_PART and label in name)
        or (len(name) >= _LONGEST_SENDER and label.startswith(name))
        for name in map(skeleton, filter(None, source))
    )


def is_named_in(domain: str, text: str) -> bool:
    """Return whether a domain's name ("acme" for acme.com) appears in a text outside its links.

    >>> [is_named_in(one, f"Acme Post: see {one}") for one in ("acmepost.com", "acme-fee.top")]
    [True, False]
    """
    label = domain.partition(".")[0].replace("-", "")
    return len(label) >= _SHORTEST_PART and label in letters_outside_links(text)


def can_name_domains(text: str) -> bool:
    """Return whether at least half of a text's letters, outside its links, are ASCII.

    Domains are spelt in ASCII, so a text in another script, such as Chinese, would not contain
    "acme" even if it came from Acme. Such a text is therefore less suspicious for linking to
    acme.com without naming Acme.

    >>> can_name_domains("Café: see a.com"), can_name_domains("您的快递已到 a.com/parcel")
    (True, False)
    """
    if text.isascii():
        return True
    letters = letters_outside_links(text)
    return 2 * len(letters.encode("ascii", "ignore")) >= len(letters)


def letters_outside_links(text: str) -> str:
    """Return a text's letters and digits in lower case, leaving out those of its links."""
    prose = UNBROKEN.sub(lambda run: " " if _inner_dot.search(run[0]) else run[0], text.casefold())
    return "".join(WORDS.findall(prose))


@lru_cache(maxsize=2**16)
def skeleton(name: str) -> str:
    """Normalise a name, so that the name and its look-alikes give the same string.

    >>> {skeleton(name) for name in ("NovaBank", "N0va Bank.", "NоvаBank", "NóvaBänk")}
    {'novabank'}
    """
    if "xn--" in name:
        # Ignore a decoding error, because a sender name can contain "xn--" without being valid
        # punycode.
        with suppress(UnicodeError):
            name = idna_to_unicode(name)
    plain = name if name.isascii() else _without_accents(clean([name])[0])
    return "".join(WORDS.findall(plain.casefold().translate(_LOOKALIKES))).replace("rn", "m")


def _without_accents(name: str) -> str:
    return unicodedata.normalize("NFC", _accent.sub("", unicodedata.normalize("NFD", name)))


def _names_of(owner: Variant) -> list[str]:
    """Return the names that an established variant's business goes by.

    These are its sender name, unless that is generic, and the names of its own domains ("mybank"
    for mybank.com).
    """
    domains = [one for one in owner.targets if is_domain(one) and not needs_source(one)]
    names = [owner.name or "", *(domain.partition(".")[0] for domain in domains)]
    return [name for name in names if _is_a_name(name) and any(map(str.isalpha, name))]


def _is_a_name(name: str) -> bool:
    return bool(name) and name.casefold() not in _GENERIC_SENDERS


def _is_same_business(variant: Variant, owner: Variant) -> bool:
    """Return whether a new variant is from the same business as the established variant `owner`.

    That is so if both have the same customer, and each domain of the new variant is either a target
    of `owner` or is named after the new variant's sender or customer. Such a business has only
    changed its sender, or renamed itself.
    """
    return bool(variant.customer and variant.customer == owner.customer) and all(
        one in owner.targets or is_named_after(one, variant.source)
        for one in filter(is_domain, variant.targets)
    )


def _is_there_by_chance(name: str, message: Step, variant: Variant) -> bool:
    """Return whether a business's short `name` is in a message's sender or links only by chance.

    For example, "Trainline" and trainline.com contain the name Line, but do not claim to be Line. A
    match is by chance if it lies inside one plain word, after at least three other letters. The
    following do count as claims to be Line:

    - "Myline" and "Linebank", which have too few letters before the name.
    - "Secureline", because scams often put words such as "secure" before a name.
    - "TrainLine" and line.trainline.com, which set the name apart.
    """
    short = skeleton(name)
    words = WORDS.findall(message.text or "")
    with_inner_capitals = {skeleton(word) for word in words if word[1:] != word[1:].lower()}

    def is_part_of_a_word(place: str) -> bool:
        whole = skeleton(place := place.removeprefix("www."))
        before = whole.partition(short)[0]
        is_plain = place.isalpha() and whole not in with_inner_capitals
        return is_plain and len(before) >= _LETTERS_BEFORE and before not in map(skeleton, _LURES)

    places = (variant.name or "", *(host.rpartition(".")[0] for host in message.hosts))
    return len(short) <= _LONGEST_BY_CHANCE and all(
        is_part_of_a_word(place) for place in places if has_name(place, name)
    )


def _speaks_for_itself(message: Step, variant: Variant) -> bool:
    """Return whether a message presents itself as from the customer whose account sent it.

    That is so if its text names the customer, or if its only target is the number that sent it.
    """
    customer = (variant.customer or "").casefold()
    if _is_a_name(customer) and is_named_in(customer, message.text or ""):
        return True
    last_digits = (message.sender or "")[-_SAME_NUMBER_DIGITS:]
    return bool(customer) and all(target.endswith(last_digits) for target in variant.targets)


def _began_together(message: Step, variant: Variant, owner: Variant) -> bool:
    """Return whether a variant started at about the same time as the established variant `owner`.

    When two businesses start to use a wording together, one is established first, but that does not
    make the other an imitation. They count as starting together if `variant` was first delivered
    before `owner` was three hours old, and more than an hour before this message.
    """
    began_at = variant.first_delivered
    has_lasted = (message.sent_at or 0) - began_at > _HOUR_MS
    return bool(began_at) and has_lasted and began_at < owner.first_seen + ESTABLISHED_MS
