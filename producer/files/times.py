"""Parse the dates and times in a file's column. A time with no time zone is taken as UTC."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, tzinfo
from functools import partial

_day_and_month = re.compile(r"(?<![\d:./-])(\d\d?)[./-](\d\d?)[./-]\d\d(?:\d\d)?(?!\d)")
# `_is_a_short_date` matches an ambiguous date such as 24/01/13. That may be 24 January 2013, or it
# may be 13 January 2024, because modems write the year first.
_is_a_short_date = re.compile(r"\s*[12]\d[./-]\d\d[./-][0-3]\d(?!\d)").match
_number = re.compile(r"\d+(?:[.,]\d+)?")
_SPREADSHEET_DAYS, _DAYS_TO_1970, _DAY_S = range(30_000, 80_000), 25_569, 86_400
# A Unix time has 10 digits in seconds, 13 in milliseconds, 16 in microseconds and 19 in
# nanoseconds.
_UNIX_DIGITS = (10, 13, 16, 19)
_NO_DATE = datetime(1, 1, 1)
_LOOKED_AT = 50

ReadTime = Callable[[str], int | None]


class UnclearTimeError(ValueError):
    """Raised when a column's dates do not show whether 01/02 means January 2 or February 1."""


def time_reader(values: Sequence[str]) -> ReadTime | None:
    """Return a function that converts a cell of this column to a Unix time in milliseconds.

    Return None if most of the column's `values` are not times.

    >>> time_reader(["13/01/2030 09:00", "02/01/2030"])("02/01/2030 09:00")
    1893574800000
    """
    filled = [value for value in values if value.strip()]
    dates = [(int(m[1]), int(m[2])) for value in filled if (m := _day_and_month.search(value))]
    day_first, month_first = (any(date[side] > 12 for date in dates) for side in (0, 1))
    may_start_with_a_year = all(map(_is_a_short_date, filled)) and len({d[0] for d in dates}) == 1
    if dates and (day_first == month_first or may_start_with_a_year):
        raise UnclearTimeError
    read = partial(_unix_ms, day_first=day_first if dates else None)
    known = [read(value) is not None for value in filled[:_LOOKED_AT]]
    return read if 2 * sum(known) >= len(known) else None


def _unix_ms(cell: str, day_first: bool | None) -> int | None:
    cell = cell.strip()
    if _number.fullmatch(cell) and (unix_ms := _from_number(cell.replace(",", "."))):
        return unix_ms
    try:
        moment = datetime.fromisoformat(cell)
    except ValueError:
        moment = _parse(cell, day_first) or _NO_DATE
    if moment.year < 1970:
        return None
    return round(1000 * moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())


def _from_number(cell: str) -> int | None:
    digits, value = len(cell.partition(".")[0]), float(cell)
    if digits in _UNIX_DIGITS:
        unix_ms = round(value * 10.0 ** (13 - digits))
        # Reject a number that would be a Unix time after January 2038, because it is more likely to
        # be in another format, such as YYMMDDhhmm.
        return unix_ms if unix_ms < 1000 * 2**31 else None
    is_a_date = _SPREADSHEET_DAYS.start <= value < _SPREADSHEET_DAYS.stop
    return 1000 * round((value - _DAYS_TO_1970) * _DAY_S) if is_a_date else None


def _parse(cell: str, day_first: bool | None) -> datetime | None:
    from dateutil import parser, tz

    def zone(name: str | None, offset: int | None) -> tzinfo | None:
        # Reject a time zone that has a name but no offset, because names are ambiguous: IST is used
        # in India, Ireland and Israel.
        if name and offset is None:
            raise ValueError
        return tz.tzoffset(name, offset) if offset else None

    # Turn "GMT+2" or "UTC+2" into "+2", because dateutil would read those forms as an offset of -2.
    cell = re.sub(r"(?:GMT|UTC)(?=[+-]\d)", "", cell)
    has_both = bool(_day_and_month.search(cell))
    if len(cell) > 60 or (has_both and day_first is None):
        return None
    try:
        moment: datetime = parser.parse(
            cell, default=_NO_DATE, dayfirst=has_both and day_first, tzinfos=zone
        )
    except (ValueError, OverflowError):
        return None
    return moment
