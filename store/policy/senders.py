"""Normalise senders, recipients, reporters and phone numbers, so that they can be compared.

For example, "07700 900123" in Britain and "+447700900123" get the same canonical form.
"""

import re
from collections.abc import Collection
from functools import lru_cache
from itertools import filterfalse
from zlib import crc32

from smsfilter.store.policy.number_plans import (
    calling_code_of,
    can_start_a_mobile,
    country_code,
    has_trunk_prefix,
    trunk_prefix,
    trunk_prefix_of,
)

_number = re.compile(r"(?:tel:)?[(\s]*\+?[\d\s().\-\u2010-\u2015]+")
# A number that matches `_plain_number` is already in canonical +DIGITS form, and needs no parsing.
_plain_number = re.compile(r"\+[0-9][1-9]{3}[0-9]*")
_not_a_digit = re.compile(r"\D")
# A phone number has at least this many digits. A number with fewer is treated as a short code.
SHORTEST_NUMBER = 7
_LONGEST_NUMBER = 20
# `PARTY_KEYS` is the limit that tells two kinds of hash apart. The hash of a sender, recipient or
# reporter (`party_key`) has 32 bits, so it is always below the limit. The hash of a message's id
# (`message_key`) has 63 bits, so in practice it is always above.
PARTY_KEYS = 2**32
# A prefix with no plus and at most this many digits is read as the start of a short code.
_LONGEST_OF_A_SHORT_CODE = 4
# When a number without a plus is valid both as a national and as an international number, the
# national reading is preferred if the number has at most this many digits. In the US, 3612345678 is
# read as +13612345678, and not as Hungary's +3612345678.
_LONGEST_AT_HOME = 10
# Parsing a number with phonenumbers takes 20 to 100 µs, so the result is cached. How a number is
# parsed depends only on its start and its length, so numbers that differ only at the end share a
# cache entry. The cache key ignores up to `_SHARED_DIGITS` final digits, but always keeps the first
# `_OWN_DIGITS` characters.
_SHARED_DIGITS, _OWN_DIGITS = 6, 4


def canonical(name: str, region: str | None = None) -> str:
    """Return the canonical form of a party: +DIGITS for a phone number, or else lower case.

    >>> {canonical(n, "GB") for n in ("+447700900123", "447700900123", "07700 900123")}
    {'+447700900123'}
    >>> canonical("07700 900123"), canonical(" MyBank", "GB"), canonical("7726", "GB")
    ('07700900123', 'mybank', '7726')
    """
    if name.isascii() and name[1:].isdecimal() and name[0] in "+0123456789":
        # A +DIGITS number with no 0 just after its country code needs no normalising.
        if name[0] == "+" and "0" not in name[2:5]:
            return name
        written = name
    elif _number.fullmatch(name):
        written = "+" * ("+" in name) + digits_of(name)
    else:
        return name.strip().casefold()
    if not SHORTEST_NUMBER <= len(written.lstrip("+")) <= _LONGEST_NUMBER:
        return name.strip().casefold()
    tail = min(_SHARED_DIGITS, len(written) - _OWN_DIGITS)
    return _read_number(written[:-tail] + "5" * tail, region)[:-tail] + written[-tail:]


def each_canonical(
    names: list[str | None], regions: list[str | None] | str | None
) -> list[str | None]:
    """Return the canonical form of each sender or recipient in `names`.

    `regions` is either a list with a region for each name, or a single region for all the names.
    """
    others = [*filterfalse(_plain_number.fullmatch, filter(None, {*names}))]
    if not others:
        return names
    if isinstance(regions, list):
        return [
            name and canonical(name, region) for name, region in zip(names, regions, strict=True)
        ]
    forms: dict[str | None, str] = {name: canonical(name, regions) for name in others}
    return [*map(forms.get, names, names)]


def canonical_prefix(prefix: str, region: str | None = None) -> str:
    """Normalise the start of a phone number or name, so that it can match normalised senders.

    >>> [canonical_prefix(start, "GB") for start in ("0044 (0)70", "070", "4470", "806", "PROMO")]
    ['+4470', '+4470', '+4470', '806', 'promo']
    >>> canonical_prefix("415555", "US"), canonical_prefix("23480", "GB")
    ('+1415555', '+23480')
    """
    if not _number.fullmatch(prefix):
        return prefix.strip().casefold()
    digits = digits_of(prefix.replace("(0)", ""))
    if "+" in prefix or digits.startswith("00"):
        return _without_trunk_prefix("+" + digits.removeprefix("00"))
    if not region:
        return digits
    code = str(country_code(region))
    if digits.startswith("0"):
        return f"+{code}{digits.removeprefix(trunk_prefix(region))}"
    if len(digits) <= _LONGEST_OF_A_SHORT_CODE and not (len(code) > 1 and digits.startswith(code)):
        return digits
    has_own_code = digits.startswith(code) and len(digits) > len(code) + 1
    is_at_home = not has_own_code and can_start_a_mobile(f"+{code}{digits}")
    return f"+{code * is_at_home}{digits}"


def to_keep(name: str, region: str | None) -> str:
    """Return the form in which a rule stores a sender, a recipient or a number.

    This is normally the canonical form. But while the policy has no region, a number that may be
    national is stored as bare digits, so that it can be read correctly once a region is set.

    >>> to_keep("212-555-0188", None), to_keep("212-555-0188", "US")
    ('2125550188', '+12125550188')
    """
    digits = digits_of(name) if is_number(name) and "+" not in name and not region else ""
    may_be_national = SHORTEST_NUMBER <= len(digits) <= _LONGEST_AT_HOME + 1 and digits[:2] != "00"
    return digits if may_be_national else canonical(name, region)


def spellings(name: str, regions: Collection[str | None]) -> set[str]:
    """Return every canonical form under which a sender or recipient may have been stored.

    The form of a number depends on the policy's region, so the result covers each of `regions`, and
    also the time before any region was set.

    >>> sorted(spellings("07700 900123", ["GB"]))
    ['+447700900123', '+7700900123', '07700900123']
    """
    found = {canonical(name, region) for region in regions}
    for region in filter(None, regions):
        whole = canonical(name, region)
        rest = whole.removeprefix(f"+{country_code(region)}")
        national = (rest, trunk_prefix(region) + rest)
        found |= {canonical(one) for one in national if canonical(one, region) == whole}
    return found


def number_parts(whole: str) -> tuple[str, str, str]:
    """Split a canonical number into its country code, its trunk prefix, and the remaining digits.

    The trunk prefix is what is dialled first inside the country, such as the 0 in Britain.

    >>> number_parts("+447700900123"), number_parts("07700900123")
    (('44', '0', '7700900123'), ('', '0', '7700900123'))
    """
    if code := calling_code_of(whole):
        return code, trunk_prefix_of(code), whole[1 + len(code) :]
    digits = digits_of(whole)
    return ("", "0", digits[1:]) if digits.startswith("0") else ("", "", digits)


def party_key(name: str) -> int:
    """Return a 32-bit hash of the canonical form of a sender, a recipient or a reporter.

    >>> party_key("+447700900123") == party_key("0044 7700 900123") != party_key("+447800900123")
    True
    """
    return crc32(canonical(name).encode())


def party_keys(*names: str | None) -> tuple[int, ...]:
    return tuple({party_key(name): None for name in names if name})


def is_number(text: str) -> bool:
    return bool(_number.fullmatch(text))


def digits_of(text: str) -> str:
    digits = _not_a_digit.sub("", text)
    return digits if digits.isascii() else "".join(str(int(digit)) for digit in digits)


def _without_trunk_prefix(start: str) -> str:
    """Remove a national 0 that follows the country code in a prefix: +44070 becomes +4470.

    `canonical` does the same to whole numbers, so the prefix can match them.
    """
    code = calling_code_of(start)
    if code and start.startswith(f"+{code}0") and trunk_prefix_of(code) == "0":
        return f"+{code}{start[len(code) + 2 :]}"
    return start


@lru_cache(maxsize=2**16)
def _read_number(written: str, region: str | None) -> str:
    is_international = written.startswith(("+", "00"))
    digits = written.removeprefix("+").removeprefix("00")
    may_be_international = is_international or not digits.startswith("0")
    if (written[0] == "+" or not region) and not has_trunk_prefix(f"+{digits}"):
        # An international number with no national 0 (or other trunk prefix) after its country code
        # is already canonical, so the slow parsing is skipped.
        return "+" * may_be_international + digits
    abroad = _parse(f"+{digits}", None) if may_be_international else None
    at_home = _parse(written, region) if region and written[0] != "+" else None
    if at_home and (not abroad or len(written) <= _LONGEST_AT_HOME or _is_mobile(at_home)):
        return at_home
    return abroad or "+" * may_be_international + digits


def _parse(written: str, region: str | None) -> str | None:
    """Return a number as +DIGITS, or None if no number of its country has that length."""
    # phonenumbers is imported late so that the many commands that never use it start faster.
    import phonenumbers as numbers

    try:
        number = numbers.parse(written, region)
    except numbers.NumberParseException:
        return None
    if numbers.is_possible_number_with_reason(number) != numbers.ValidationResult.IS_POSSIBLE:
        return None
    return numbers.format_number(number, numbers.PhoneNumberFormat.E164)


def _is_mobile(whole: str) -> bool:
    import phonenumbers as numbers

    mobiles = numbers.PhoneNumberType.MOBILE, numbers.PhoneNumberType.FIXED_LINE_OR_MOBILE
    return numbers.number_type(numbers.parse(whole)) in mobiles
