"""Cache the cleaned text, signature and targets of each recent template.

Bulk traffic repeats a few templates, so most messages need none of these computed again.
"""

import re
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from smsfilter.store.messages.entries import BINARY_TEXT
from smsfilter.store.variants.targets import Targets
from smsfilter.worker.campaigns.signature import HASHES, Signatures, sign_texts
from smsfilter.worker.campaigns.targets import as_targets, domains_and_hosts, numbers_in
from smsfilter.worker.model.text.folding import clean_templates, fold, may_be_folded
from smsfilter.worker.model.text.links import LINK, hosts_named, unmarked
from smsfilter.worker.model.text.triage import clean

_MOST_TEMPLATES, _MOST_CHARACTERS = 2**15, 2**22
_digit = re.compile(r"\d")


class Template(Struct, gc=False):
    """Holds what all the texts of one template share: the cleaned text, signature and links.

    The texts differ only in digits and in the codes in links' paths. `worker/model/text/folding.py`
    replaces those with fixed characters, which is called folding.
    """

    # `text` is the message's text with its digits and link codes folded to fixed characters. It is
    # the original text if the real digits matter, as in "pr1ze", where "1" stands for a letter.
    text: str
    cleaned: str
    signature: bytes
    # `is_signed` says whether the text is long enough for its near-copies to be recognised.
    is_signed: bool
    domains: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    # `targets` has only the targets that come from links. Numbers to call back are left out, since
    # they differ between the texts of one template.
    targets: Targets = ()
    # `numbers` says where to find each phone number to call back in a message with this template.
    # Each item is a pair (prefix, slice), and the number is `prefix + text[slice]`. The prefix is
    # usually "" or "+".
    numbers: tuple[tuple[str, slice], ...] = ()
    # `particulars` keeps different templates from sharing a cached decision when their exact text
    # matters. It is part of the cache's key. It is a copy of `text` if the template has a link or a
    # number to call, or is binary. Otherwise it is empty, because the text then affects the
    # decision only through the message's score and campaign.
    particulars: str = ""
    # `_hosts_named` and `_is_respelled` are caches, which are filled in when a rule first needs
    # them.
    _hosts_named: set[str] | None = None
    _is_respelled: bool | None = None

    @property
    def is_respelled(self) -> bool:
        """Whether cleaning changes the text, other than by marking links and tidying spaces."""
        if self._is_respelled is None:
            self._is_respelled = unmarked(self.cleaned) != " ".join(self.text.split())
        return self._is_respelled

    def hosts_named(self, text: str) -> set[str]:
        """Return the hosts in a message's `text` that a `block domain` rule may match.

        The message must have this template. The result is cached for the template, unless a host
        may differ between its messages, as when the host contains digits.
        """
        if self._hosts_named is None:
            self._hosts_named = hosts_named(self.text, self.cleaned)
        if text != self.text and any(map(may_be_folded, self._hosts_named)):
            return hosts_named(text, clean([text])[0])
        return self._hosts_named

    def targets_of(self, text: str, region: str | None) -> Targets:
        """Return the targets in the `text` of a message that has this template.

        The domains are the template's. The phone numbers are read from `text` itself, because they
        can differ between the template's messages.
        """
        return as_targets(
            self.domains, [start + text[rest] for start, rest in self.numbers], region
        )


class Templates:
    """Caches templates, so that each one's cleaned text, signature and links are computed once.

    Texts that differ only in digits, or in the codes in their links' paths, share one template.
    """

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        # `_by_folded` finds a template by a text whose digits and link codes have been replaced by
        # placeholders. The value is None if the real digits matter, and the template is then in
        # `_by_text`. Message texts are safe as keys: Python randomises string hashes, so a sender
        # cannot craft collisions.
        self._by_folded: dict[str, Template | None] = {}
        # `_by_text` finds a template by a message's original text. It is for texts whose digits
        # cannot be replaced by placeholders, because they may be letters in disguise ("pr1ze") or
        # part of a link's host.
        self._by_text: dict[str, Template] = {}
        self._characters = 0

    def of_each(self, texts: Sequence[str]) -> list[Template]:
        """Return each text's template."""
        is_full = len(self._by_folded) + len(self._by_text) > _MOST_TEMPLATES
        if is_full or self._characters > _MOST_CHARACTERS:
            self.clear()
        folded, known = fold(texts), self._by_folded
        if new := [*{*folded}.difference(known)]:
            pairs = zip(new, clean_templates(new), strict=True)
            known |= dict.fromkeys(new)
            known |= self._make(
                {text: one for text, one in pairs if one is not None}, is_folded=True
            )
        found = [*map(known.__getitem__, folded)]
        if all(found):
            return found  # type: ignore[return-value]
        unsafe = {text for text, one in zip(texts, found, strict=True) if not one}
        if new := [*unsafe.difference(self._by_text)]:
            self._by_text |= self._make(dict(zip(new, clean(new), strict=True)), is_folded=False)
        return [one or self._by_text[text] for text, one in zip(texts, found, strict=True)]

    def _make(self, cleaned: dict[str, str], *, is_folded: bool) -> dict[str, Template]:
        self._characters += sum(map(len, cleaned))
        forms = [*cleaned.values()]
        signatures, are_signed = sign_texts(forms)
        as_bytes = signatures.view(f"V{2 * HASHES}").ravel().tolist()
        made = [*map(Template, cleaned, forms, as_bytes, are_signed.tolist())]
        for template in made:
            if LINK in template.cleaned:
                template.domains, template.hosts = domains_and_hosts(
                    template.text, template.cleaned
                )
                template.targets = as_targets(template.domains, (), None)
            if numbers := numbers_in(template.cleaned):
                template.numbers = tuple(
                    [
                        _place_of(one, template) if is_folded else (one[0], slice(0))
                        for one in numbers
                    ]
                )
            if numbers or template.domains or template.text == BINARY_TEXT:
                template.particulars = template.text
        return dict(zip(cleaned, made, strict=True))


def signatures_of(templates: Sequence[Template]) -> tuple[Signatures, NDArray[np.bool_]]:
    """Return the templates' cached signatures and `is_signed` flags, as two arrays.

    The arrays have the same form as the result of `sign_texts`.
    """
    joined = bytearray().join([one.signature for one in templates])
    are_signed = np.array([one.is_signed for one in templates], np.bool_)
    return np.frombuffer(joined, np.uint16).reshape(-1, HASHES), are_signed


def _place_of(number: re.Match[str], template: Template) -> tuple[str, slice]:
    """Locate a call-back number, which was found in the cleaned text, in the uncleaned text.

    Return a prefix ("+" or "") and a slice of the uncleaned text, which together give the number.
    Cleaning keeps the digits in order, so the slice is found by counting digits.
    """
    plus = "+" * number[0].startswith("+")
    if template.cleaned == template.text:
        return "", slice(*number.span())
    places = [digit.start() for digit in _digit.finditer(template.text)]
    before, count = (
        len(_digit.findall(template.cleaned, 0, number.start())),
        len(_digit.findall(number[0])),
    )
    return plus, slice(places[before], places[before + count - 1] + 1)
