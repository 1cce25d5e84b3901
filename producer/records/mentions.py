"""Find a phone number in texts, and tell it from digits that are the same only by chance."""

import re
import unicodedata
from collections.abc import Collection
from typing import Literal

from smsfilter.store.policy.number_plans import country_code
from smsfilter.store.policy.senders import (
    SHORTEST_NUMBER,
    canonical,
    digits_of,
    is_number,
    number_parts,
)

# A `Mention` says how surely a text contains a given phone number or sender name. It is `doubtful`
# if the matching digits or word could also be a one-time code or a reference.
Mention = Literal["certain", "doubtful"]

# If at least `_LONG_ENOUGH` digits of a phone number match, the match is not taken for a
# coincidence.
_LONG_ENOUGH = 10
_JOINS = r"./*_\-\u2010-\u2015\u2212"
# `_GAP` matches the spaces and punctuation that may come between two digits of a phone number.
_GAP = rf"[\s(){_JOINS}]{{0,3}}"
# `_NEARBY` characters on each side of the matching digits are examined, to see whether the digits
# are part of a longer number.
_NEARBY = 12
_QUOTATION_MARKS = str.maketrans("\u2018\u2019\u02bc\u201c\u201d\u201e\xab\xbb", "'''" + '"' * 5)
_other_digit = re.compile(r"[^\D0-9]")
_invisible = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\u20e3\ufe0f\ufeff]")
_plus_before = re.compile(r"\+[ (]?$")
_country_before = re.compile(rf"(?:\+|(?<!\d)00) ?[1-9]\d{{0,2}}{_GAP}$")
_digits_before = re.compile(rf"\d(?:[{_JOINS},:]|\)?( )\(?)$")
_digits_after = re.compile(rf"(?:[{_JOINS},:]|( ))\d")


def folded(text: str) -> str:
    """Normalise a text for searching: lower case, with ordinary spaces, digits and quotes."""
    return text.lower() if text.isascii() else plainly(text).casefold().translate(_QUOTATION_MARKS)


def plainly(text: str) -> str:
    """Normalise a text's Unicode, such as full-width letters, and convert its digits to 0-9.

    Invisible characters are removed, such as the direction marks that come with a pasted number.
    """
    text = _invisible.sub("", unicodedata.normalize("NFKC", text))
    return _other_digit.sub(lambda found: str(int(found[0])), text)


class Mentions:
    """Searches message texts for one phone number, short code or sender name.

    A match is "certain", or "doubtful" if it may be a coincidence. A match of a short code or a
    name is always "doubtful".

    >>> find = Mentions("+447700900123", ["GB"]).find
    >>> find("Call +44 (0)7700 900-123"), find("Card 4000 7700 9001 23"), find("+337700900123")
    ('certain', 'doubtful', None)
    """

    def __init__(self, name: str, regions: Collection[str | None]) -> None:
        # The phone number being searched for can be written in several ways. `_international` holds
        # the digits of each form with a country code. `_national` maps the digits of each form
        # without a country code to how sure a match would be: "certain" or "doubtful".
        self._international, self._national = set[str](), dict[str, Mention]()
        self._knows_country = any(regions) or "+" in name or name.startswith("00")
        digits = digits_of(name) if is_number(name) else ""
        if len(digits) < SHORTEST_NUMBER:
            word = re.escape(folded(name.strip()))
            self._ending = self._whole = re.compile(rf"(?<!\w){word}(?!\w)")
            return
        at_home = {str(country_code(region)) for region in regions if region}
        for whole in {canonical(name, region) for region in regions}:
            self._add_spellings(whole, at_home)
        self._national.setdefault(digits, "certain")
        spellings = sorted({*self._international, *self._national}, key=len, reverse=True)
        endings = {_GAP.join(one[-SHORTEST_NUMBER:]) for one in spellings}
        self._ending = re.compile("|".join(endings))
        any_country = "" if self._knows_country else r"(?:(?:00)?[1-9]\d{0,2})??"
        written = "|".join(map(_GAP.join, spellings))
        self._whole = re.compile(rf"(?<!\d){any_country}(?:{written})(?!\d)")

    def find(self, text: str | None) -> Mention | None:
        """Return whether a text mentions the phone number or sender name being searched for.

        Return "certain" for a match, "doubtful" for a match that may be a coincidence, or None.
        """
        text = folded(text or "")
        # Search for just the number's last digits first. That rules out most texts cheaply, and
        # there may be a million texts.
        if not self._ending.search(text):
            return None
        found = {self._judge(match) for match in self._whole.finditer(text)}
        return "certain" if "certain" in found else "doubtful" if "doubtful" in found else None

    def _add_spellings(self, whole: str, at_home: set[str]) -> None:
        code, trunk, rest = number_parts(whole)
        if code:
            self._international |= {
                f"{exit_code}{code}{prefix}{rest}"
                for exit_code in ("", "00", "011")
                for prefix in ("", trunk)
            }
        for national in (trunk + rest, rest):
            if code in at_home or len(national) >= _LONG_ENOUGH:
                self._national[national] = "certain"
            elif len(national) >= SHORTEST_NUMBER:
                self._national.setdefault(national, "doubtful")

    def _judge(self, match: re.Match[str]) -> Mention | None:
        """Decide from the text around a match whether it really is the phone number searched for.

        Return "certain", "doubtful", or None if the digits belong to another country's number.
        """
        if not self._national:
            return "doubtful"
        digits, (start, end) = digits_of(match[0]), match.span()
        before, after = match.string[max(0, start - _NEARBY) : start], match.string[end:][:_NEARBY]
        is_international = digits in self._international
        if is_international and _plus_before.search(before):
            return "certain"
        # If the matching digits follow a `+` or a country code, they may be another country's
        # number, so the match is at best doubtful.
        if _plus_before.search(before) or _country_before.search(before):
            may_be_whole = is_international or digits.startswith("0")
            return "doubtful" if may_be_whole or not self._knows_country else None
        neighbours = [*filter(None, (_digits_before.search(before), _digits_after.match(after)))]
        if len(digits) < _LONG_ENOUGH:
            is_apart = not (neighbours or before[-1:].isalpha() or after[:1].isalpha())
        else:
            # Digits that match a full phone number may be only a part of something longer, such as
            # a card number. So if other digits are next to them, the match is certain only when a
            # space separates the two, and the matching digits are in at most two groups. For
            # example, 07700900123 is certain in "07700 900123 24 hours", but doubtful in "4000 0770
            # 0900 123".
            is_compact = len(re.findall(r"\d+", match[0])) <= 2
            is_apart = all(is_compact and space[1] for space in neighbours)
        if not is_apart:
            return "doubtful"
        return "certain" if is_international else self._national.get(digits, "doubtful")
