"""Cache each recent template's cleaned text, signature and targets. Bulk traffic repeats them."""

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
    """What all the texts that fold to one form have in common: see `model/folding.py`."""

    text: str  # The folded text, or the original text if that cannot be folded safely.
    cleaned: str
    signature: bytes
    is_signed: bool  # Whether the text is long enough to recognise its near-copies.
    domains: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    targets: Targets = ()  # The targets other than numbers to call back.
    # For each number to call back: a fixed prefix, and the slice of a message's text that holds the
    # rest of the number.
    numbers: tuple[tuple[str, slice], ...] = ()
    # A copy of `text` if the template has a link or a number, or is binary. Otherwise empty, since
    # only the score and the campaign of such a text affect its verdict.
    particulars: str = ""
    # This field and the next are computed only when a rule needs them.
    _hosts_named: set[str] | None = None
    _is_respelled: bool | None = None

    @property
    def is_respelled(self) -> bool:
        """Whether cleaning does more to the template than to mark its links and tidy its blanks."""
        if self._is_respelled is None:
            self._is_respelled = unmarked(self.cleaned) != " ".join(self.text.split())
        return self._is_respelled

    def hosts_named(self, text: str) -> set[str]:
        """Return the hosts that a rule on a domain may match in one of the template's texts."""
        if self._hosts_named is None:
            self._hosts_named = hosts_named(self.text, self.cleaned)
        if text != self.text and any(map(may_be_folded, self._hosts_named)):
            return hosts_named(text, clean([text])[0])
        return self._hosts_named

    def targets_of(self, text: str, region: str | None) -> Targets:
        """Return the targets of a text with this template, including that text's own numbers."""
        return as_targets(
            self.domains, [start + text[rest] for start, rest in self.numbers], region
        )


class Templates:
    """Cleans, signs and finds the links of a template once, however its digits and paths vary."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        # Python keys the hash of a string at random, so nobody can craft a collision.
        self._by_folded: dict[str, Template | None] = {}  # None if folding is not safe.
        # The templates of texts that cannot be folded safely.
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
    """Return what `sign_texts` gave for these templates."""
    joined = bytearray().join([one.signature for one in templates])
    are_signed = np.array([one.is_signed for one in templates], np.bool_)
    return np.frombuffer(joined, np.uint16).reshape(-1, HASHES), are_signed


def _place_of(number: re.Match[str], template: Template) -> tuple[str, slice]:
    """Return a number's leading "+", if any, and the slice of the text that holds its digits.

    The digits are located by counting, since cleaning keeps their order.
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
