"""Find where a message leads: its links' domains, and the numbers that it gives to call back."""

import re
from zlib import crc32

from smsfilter.store.policy.senders import SHORTEST_NUMBER, canonical, digits_of
from smsfilter.store.variants.targets import Targets
from smsfilter.worker.model.text.links import LINK, links_in

_MAX_TARGETS = 8
_may_have_number = re.compile(r"\d{4}")
_link = re.compile(f"{LINK}[!-~\ufdd0-\ufdd2]*")
# Cleaning has closed up most numbers that were written in groups. A short code looks like any
# one-time code, so it counts only after a word that leads to it.
_number = re.compile(
    r"\+?\d*\s?\(\d{2,5}\)[ -]?\d[\d -]{4,10}\d"
    r"|\+?(?<![\d.,*•xX])\d{9,15}(?!\d|[.,]\d)"
    r"|(?:(?<=\bto )|(?<=\bcall )|(?<=\btext )|(?<=\bdial ))\d{4,8}\b(?![.,:/-]\d)",
    re.IGNORECASE,
)


def targets_in(text: str, cleaned: str, region: str | None) -> tuple[Targets, tuple[str, ...]]:
    """Return a text's targets, and the whole hosts of its links.

    >>> from smsfilter.worker.model.triage import clean
    >>> text = "Code 482913. Not you? See https://www.mybank.com/1234567890 or call 0800 123 4567"
    >>> targets_in(text, clean([text])[0], "GB")
    (('+448001234567', 'mybank.com'), ('www.mybank.com',))
    """
    found, hosts = set[str](), tuple[str, ...]()
    if LINK in cleaned:
        links, cleaned = links_in(text, cleaned), _link.sub(" ", cleaned)
        found, hosts = {link.domain for link in links}, tuple([link.host for link in links])
    if _may_have_number.search(cleaned):
        for written in _number.findall(cleaned):
            digits = "+" * written.startswith("+") + digits_of(written)
            found.add(canonical(digits, region) if len(digits) >= SHORTEST_NUMBER else digits)
    if not found:
        return (), ()
    targets = sorted(found)
    if rest := targets[_MAX_TARGETS:]:  # They still tell this variant from any other.
        targets[_MAX_TARGETS:] = [f"({len(rest)} more, {crc32(repr(rest).encode()):x})"]
    return tuple(sorted(targets)), hosts[:_MAX_TARGETS]
