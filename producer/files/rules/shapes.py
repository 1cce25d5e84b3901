"""Guess from its appearance what a cell or row of a rule file holds, such as a domain or a comment.

This module does not check that a value makes a valid rule. That is done later, on import.
"""

import re
from collections import Counter
from collections.abc import Iterable

from smsfilter.producer.files.table import Row
from smsfilter.store.policy.rules import KINDS
from smsfilter.store.policy.senders import SHORTEST_NUMBER, digits_of, is_number

ALL_KINDS = {kind for kinds in KINDS.values() for kind in kinds}
IPV4 = r"\d{1,3}(?:\.\d{1,3}){3}"
DATE = re.compile(r"(?:19|20)\d\d([-.])\d\d?\1\d\d?|\d\d?([-.])\d\d?\2(?:19|20)\d\d")
# `HOSTS_LINE` matches the start of a line in a hosts file, such as "0.0.0.0 bad.example".
# `ADBLOCK_LINE` matches syntax that only Adblock lists use, such as "||bad.example^".
HOSTS_LINE = re.compile(rf"({IPV4}|[\da-fA-F]*:[\da-fA-F]*:[\w:.%]*|0(?=\s))[\s,;]+(?=[^\s#,;])")
ADBLOCK_LINE = re.compile(r"\||@@|\[(?i:adblock|adguard|ublock)|[^\s/#]*#@?[$?%]{0,2}#[^\s#]")
_address = re.compile(IPV4)
_link = re.compile(
    r"\w+\[?:\]?//\S.*|(?:\*?\.)?(?:[\w-]+(?:\.|\[\.\]))+[^\W\d_][\w-]+\.?(?::\d+)?(?:[/?]\S*)?"
)
_rounded_number = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)
_full_rule = re.compile(rf"(?:{'|'.join(KINDS)})\s+(?:{'|'.join(ALL_KINDS)})\s", re.IGNORECASE)


def shape_of(cell: str) -> str | None:
    """Return what a cell looks like: "domain", "address", "number", or None for anything else.

    "domain" includes links, "address" is an IPv4 address, and "number" is a phone number.

    >>> [*map(shape_of, ["a.example/x", "203.0.113.9", "201.555.0123", "2025-10-01", "Spam"])]
    ['domain', 'address', 'number', None, None]
    """
    value = unwrapped(cell.partition(" #")[0])
    if _address.fullmatch(value):
        return "address"
    if _link.fullmatch(value):
        return "domain"
    is_phone = is_number(value) and len(digits_of(value)) >= SHORTEST_NUMBER
    is_rounded = _rounded_number.fullmatch(value)
    return "number" if (is_phone and not DATE.fullmatch(value)) or is_rounded else None


def column_shapes(rows: list[Row]) -> dict[int, str]:
    """Return what each column mostly holds ("domain", "address" or "number"), by column index.

    A column is left out unless at least half of the rows have that sort of value in it.
    """
    seen = Counter((at, shape_of(cell)) for row in rows for at, cell in enumerate(row.cells))
    return {
        at: shape
        for (at, shape), n in sorted(seen.items(), key=lambda one: one[0][0])
        if shape and 2 * n >= len(rows)
    }


def unwrapped(cell: str) -> str:
    """Return a cell's value without the quotes that spreadsheets use to keep a number as text.

    >>> unwrapped('="+12015550123"'), unwrapped(" '0800123456")
    ('+12015550123', '0800123456')
    """
    value = cell.strip()
    if value[-1:] == '"' and value.startswith(('"', '="')):
        return value.removeprefix("=")[1:-1].strip()
    return value[1:] if value[:1] == "'" and is_number(value[1:]) else value


def is_comment(row: Row) -> bool:
    """Return whether a row is a comment, Excel's `sep=` line, or a Markdown code fence."""
    return bool(row.cells) and row.cells[0].lstrip().startswith(("#", "sep=", "```"))


def has_action_cell(row: Row) -> bool:
    return len(row.cells) > 1 and row.cells[0].strip().lower() in KINDS


def is_full_rule(row: Row) -> bool:
    """Return whether a row looks like a whole rule, such as "block domain bad.example".

    Two forms count. One is a row of several cells whose first cell is an action, such as "block".
    The other is a row whose text starts with an action and a kind, such as "block domain".
    """
    return has_action_cell(row) or bool(_full_rule.match(" ".join(row.cells).lstrip()))


def is_filter_list(rows: Iterable[Row]) -> bool:
    """Return whether a file's first rows show that it is a hosts file or an Adblock list."""
    lines = [" ".join(row.cells).strip() for row in rows]
    hosts = (line[found.end() :] for line in lines if (found := HOSTS_LINE.match(line)))
    names = (rest.split()[0] for rest in hosts)
    return is_adblock_list(lines) or any(
        name == "localhost" or shape_of(name) == "domain" for name in names
    )


def is_adblock_list(lines: Iterable[str]) -> bool:
    return any(line.lower().startswith(("||", "@@|", "[adblock", "! title:")) for line in lines)
