"""Find where a message leads: its links' domains, and the numbers that it gives to call back."""

import re
from collections.abc import Iterable
from zlib import crc32

from smsfilter.store.policy.senders import SHORTEST_NUMBER, canonical, digits_of
from smsfilter.store.variants.targets import Targets
from smsfilter.worker.model.text.links import LINK, links_in

_MAX_TARGETS = 8
_may_have_number = re.compile(r"\d(?:\d{8}|\d\)|\d{3}(?<=[oltOLT] \d{4}))")
_link = re.compile(f"{LINK}[!-~\ufdd0-\ufdd2]*")
# `_number` matches a phone number in a cleaned text. Cleaning has already joined the digit groups
# of most phone numbers. A short code could be mistaken for a one-time code, so a short code matches
# only after "to", "call", "text" or "dial": "text WIN to 80123" has a match, but "Your code is
# 80123" has none. The lookahead at the start is only for speed.
_number = re.compile(
    r"(?=[\d\s+(])(?:\+?\d*\s?\(\d{2,5}\)[ -]?\d[\d -]{4,10}\d"
    r"|\+?(?<![\d.,*•xX])\d{9,15}(?!\d|[.,]\d)"
    r"|(?:(?<=\bto )|(?<=\bcall )|(?<=\btext )|(?<=\bdial ))\d{4,8}\b(?![.,:/-]\d))",
    re.IGNORECASE,
)


def targets_in(text: str, cleaned: str, region: str | None) -> tuple[Targets, tuple[str, ...]]:
    """Return a text's targets, and the full host names of its links.

    >>> from smsfilter.worker.model.text.triage import clean
    >>> text = "Code 482913. Not you? See https://www.mybank.com/1234567890 or call 0800 123 4567"
    >>> targets_in(text, clean([text])[0], "GB")
    (('+448001234567', 'mybank.com'), ('www.mybank.com',))
    """
    domains, hosts = domains_and_hosts(text, cleaned)
    numbers = [number[0] for number in numbers_in(cleaned)]
    return as_targets(domains, numbers, region), hosts


def domains_and_hosts(text: str, cleaned: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the registrable domains of a text's links, and the hosts of its first few links."""
    links = links_in(text, cleaned)
    return tuple([one.domain for one in links]), tuple([one.host for one in links[:_MAX_TARGETS]])


def numbers_in(cleaned: str) -> list[re.Match[str]]:
    """Return a regex match for each phone number in a cleaned text, except inside its links."""
    if not _may_have_number.search(cleaned):
        return []
    if LINK in cleaned:
        cleaned = _link.sub(lambda link: " " * len(link[0]), cleaned)
    return [*_number.finditer(cleaned)]


def as_targets(domains: Iterable[str], numbers: Iterable[str], region: str | None) -> Targets:
    """Combine a message's link domains and call-back numbers into its sorted tuple of targets.

    The numbers are given as the text writes them, and are normalised for `region`.
    """
    found = {*domains}
    for written in numbers:
        digits = (
            written
            if written.isdecimal() and written.isascii()
            else "+" * written.startswith("+") + digits_of(written)
        )
        found.add(canonical(digits, region) if len(digits) >= SHORTEST_NUMBER else digits)
    targets = sorted(found)
    # Keep the first `_MAX_TARGETS` targets, and replace the rest with one item that holds their
    # count and their hash. Because of the hash, two messages that differ only in the replaced
    # targets still belong to different variants.
    if rest := targets[_MAX_TARGETS:]:
        targets[_MAX_TARGETS:] = [f"({len(rest)} more, {crc32(repr(rest).encode()):x})"]
        targets.sort()
    return tuple(targets)
