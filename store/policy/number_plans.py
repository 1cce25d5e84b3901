"""Look up countries' calling codes, trunk prefixes and ranges of phone numbers.

The phonenumbers library is imported inside each function, because most commands never need it.
"""

import re
from functools import cache

_MOBILE = ("mobile",)
_EVERY_KIND = (
    *_MOBILE,
    *("fixed_line", "toll_free", "premium_rate", "shared_cost", "personal_number"),
    *("voip", "pager", "uan", "voicemail"),
)


def country_code(region: str) -> int:
    """Return a region's calling code, such as 44 for "GB", or 0 if there is no such region."""
    import phonenumbers

    return phonenumbers.country_code_for_region(region)


def trunk_prefix(region: str) -> str:
    """Return the digits dialled before a number from inside its region, such as "0" for "GB"."""
    import phonenumbers

    return phonenumbers.ndd_prefix_for_region(region, True) or ""


def calling_code_of(start: str) -> str:
    """Return the country calling code at the start of a number like +43664, or "" if it has none.

    >>> [*map(calling_code_of, ["+43664", "+1", "+4", "+999", "43664"])]
    ['43', '1', '', '', '']
    """
    codes = (start[1:end] for end in (2, 3, 4) if start.startswith("+"))
    return next((code for code in codes if code in _regions_by_code()), "")


def trunk_prefix_of(code: str) -> str:
    """Return the prefix for dialling inside the country with this calling code: "0" for "44".

    If several countries share the calling code, the main country's prefix is returned.
    """
    return trunk_prefix(_regions_by_code()[code][0])


def has_trunk_prefix(number: str) -> bool:
    """Return whether a +DIGITS number seems to have a trunk prefix after its calling code.

    A trunk prefix is dialled only inside the country, like the 0 in +44 07700 900123.

    >>> has_trunk_prefix("+4407700900123"), has_trunk_prefix("+447700900123")
    (True, False)
    """
    code = calling_code_of(number)
    prefix = _prefix_at_home(code) if code else None
    return bool(prefix and prefix.match(number, 1 + len(code)))


@cache
def _prefix_at_home(code: str) -> re.Pattern[str] | None:
    from phonenumbers import PhoneMetadata

    plan = PhoneMetadata.metadata_for_region_or_calling_code(int(code), _regions_by_code()[code][0])
    return (
        re.compile(plan.national_prefix_for_parsing)
        if plan and plan.national_prefix_for_parsing
        else None
    )


def can_start_a_number(start: str) -> bool:
    """Return whether any country's numbering plan has numbers that begin with `start` (+DIGITS).

    >>> can_start_a_number("+1900555"), can_start_a_number("+900555")
    (True, False)
    """
    return _can_start(start, _EVERY_KIND)


def can_start_a_mobile(start: str) -> bool:
    """Return whether any country has mobile numbers that begin with `start` (+DIGITS)."""
    return _can_start(start, _MOBILE)


def _can_start(start: str, kinds: tuple[str, ...]) -> bool:
    import regex
    from phonenumbers import PhoneMetadata

    code = calling_code_of(start)
    plans = (
        PhoneMetadata.metadata_for_region_or_calling_code(int(code), region)
        for region in _regions_by_code().get(code, ())
    )
    ranges = filter(None, (getattr(plan, kind) for plan in plans for kind in kinds))
    patterns = filter(None, (one.national_number_pattern for one in ranges))
    return any(regex.fullmatch(one, start[1 + len(code) :], partial=True) for one in patterns)


@cache
def _regions_by_code() -> dict[str, tuple[str, ...]]:
    from phonenumbers import COUNTRY_CODE_TO_REGION_CODE

    return {str(code): regions for code, regions in COUNTRY_CODE_TO_REGION_CODE.items()}
