"""Does a message with a new target claim to come from the owner of its wording?"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from ada_url import idna_to_unicode

from smsfilter.store.lessons import Scored
from smsfilter.store.variants.targets import is_domain, needs_source
from smsfilter.store.variants.variant import ESTABLISHED_MS, Source, Variant, is_personal
from smsfilter.store.variants.wording import Wording
from smsfilter.worker.model.triage import clean

_SHORTEST_PART = 4  # A shorter name, such as UPS, is inside too many other words.
_LONGEST_SENDER = 11  # Networks cut a longer name.
_HOUR_MS = 3_600_000
_LOOKALIKES = str.maketrans("0134578i$@", "oleastblsa")
_words, _inner_dot = re.compile(r"[^\W_]+"), re.compile(r"\w\.\w")


class NamedWording(Wording):
    """A wording whose established variants can be found by name, since there may be thousands."""

    def __init__(self, variants: Iterable[Variant]) -> None:
        self.by_sender: dict[str, Variant] = {}  # By its skeleton, like the next.
        self._by_name: dict[str, list[Variant]] = {}
        self._lengths: set[int] = set()
        super().__init__(variants)

    def named_in(self, places: Iterable[str], words: Iterable[str]) -> Iterator[Variant]:
        """Yield the established variants with a name that is one of the words, or in a place."""
        names = {*words}
        for place in places:
            whole = skeleton(place)
            names.update(map(skeleton, _words.findall(place)))
            names.update(
                whole[at : at + length]
                for length in self._lengths
                for at in range(len(whole) - length + 1)
            )
        for name in sorted(names & self._by_name.keys()):
            yield from self._by_name[name]

    def _add_established(self, variant: Variant) -> None:
        super()._add_established(variant)
        self.by_sender.setdefault(skeleton(variant.name or ""), variant)
        for name in map(skeleton, _names_of(variant)):
            self._by_name.setdefault(name, []).append(variant)
            self._lengths.add(len(name))


def imitated(message: Scored, variant: Variant, wording: NamedWording) -> Variant | None:
    """Return the established variant of another source that a message passes itself off as."""
    if variant.source in wording.owners:
        return None
    name = skeleton(variant.name or "")
    if name and name in wording.by_sender:
        return wording.by_sender[name]
    is_from_a_number = bool(message.sender and is_personal(message.sender))
    is_only_owner = len(wording.owners) == 1
    # A business that links to its own domain may use another's name as an ordinary word.
    is_itself = any(
        is_named_after(one, variant.source) for one in filter(is_domain, variant.targets)
    )
    may_claim = (is_only_owner or is_from_a_number) and not is_itself
    words = {*map(skeleton, _words.findall(message.text or ""))} if may_claim else ()
    places = (variant.name or "", *message.hosts)
    for owner in wording.established if is_only_owner else wording.named_in(places, words):
        if _began_together(message, variant, owner):
            continue
        if owner.name and is_only_owner and is_from_a_number:
            return owner
        for theirs in _names_of(owner):
            if any(has_name(place, theirs) for place in places):
                return owner
            if skeleton(theirs) in words:
                return owner
    return None


def has_name(place: str, name: str) -> bool:
    """Return whether a host or a sender has a name, or a look-alike of it, in it.

    >>> [has_name(host, "MyBank") for host in ("my-bank.top", "myb4nk-login.net", "other.com")]
    [True, True, False]
    >>> has_name("ups-track.top", "UPS"), has_name("groups.com", "UPS")
    (True, False)
    """
    if len(skeleton(name)) < _SHORTEST_PART or name[-1].isdigit():
        return skeleton(name) in map(skeleton, _words.findall(place))
    return skeleton(name) in skeleton(place)


def is_named_after(domain: str, source: Source) -> bool:
    """Return whether a domain is plainly its source's own: it has no other name in it.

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
    """Return whether a text names the owner of a domain, outside its links.

    >>> [is_named_in(one, f"Acme Post: see {one}") for one in ("acmepost.com", "acme-fee.top")]
    [True, False]
    """
    label = domain.partition(".")[0].replace("-", "")
    prose = "".join(word for word in text.casefold().split() if not _inner_dot.search(word))
    return len(label) >= _SHORTEST_PART and label in "".join(_words.findall(prose))


@lru_cache(maxsize=2**16)
def skeleton(name: str) -> str:
    """Return one form for a name and its look-alikes.

    >>> {skeleton(name) for name in ("NovaBank", "N0va Bank.", "NоvаBank")}
    {'novabank'}
    """
    if "xn--" in name:
        name = idna_to_unicode(name)
    plain = name if name.isascii() else clean([name])[0]
    return "".join(_words.findall(plain.casefold().translate(_LOOKALIKES))).replace("rn", "m")


def _names_of(owner: Variant) -> list[str]:
    """Return an owner's sender name, and the names in its own domains."""
    domains = [one for one in owner.targets if is_domain(one) and not needs_source(one)]
    names = [owner.name or "", *(domain.partition(".")[0] for domain in domains)]
    return [name for name in names if any(map(str.isalpha, name))]


def _began_together(message: Scored, variant: Variant, owner: Variant) -> bool:
    """Return whether a variant has run beside the owner's since before that was established.

    Two businesses that share a wording are not established at the same moment.
    """
    began_at = variant.first_delivered
    has_lasted = (message.sent_at or 0) - began_at > _HOUR_MS
    return bool(began_at) and has_lasted and began_at < owner.first_seen + ESTABLISHED_MS
