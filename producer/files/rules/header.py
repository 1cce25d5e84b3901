"""Find the header of a table of rules or of a list, and the column that holds a list's values."""

from smsfilter.producer.files.headings import NAMES, heading
from smsfilter.producer.files.rules.shapes import is_comment, is_full_rule, shape_of
from smsfilter.producer.files.table import Row

TOP_ROWS = 30  # The header is looked for in this many first rows, not counting comments.
_OTHER_HEADINGS = {
    "type": "kind",
    "for": "expires_in",
    "expires": "expires_in",
    "comment": "note",
    "reason": "note",
}
_PHONES = ["phone number", "phone", "number", "telephone", "msisdn", "caller", "caller id"]
# These head the values of each kind. Where a table has several of them, the earliest wins.
# A link comes before its domain, since only the link shows which page of a shared host is meant.
_VALUE_HEADINGS = {
    "domain": ["url", "link", "uri", "domain", "domain name", "host", "hostname", "website"],
    "number": _PHONES,
    "sender": [*NAMES["sender"], *_PHONES],
    "recipient": [*NAMES["recipient"], *_PHONES],
    "phrase": ["phrase", "keyword", "word"],
}
# These headings are tried if no heading for the kind is found. A heading that was mistaken for a
# phrase would block ordinary messages.
_ANY_VALUES = {
    *(name for names in _VALUE_HEADINGS.values() for name in names),
    *NAMES["text"],
    *NAMES["other party"],
    "name",
    "indicator",
}
_LAST_WORDS = {"url", "domain", "number", "phone"}  # As in "Phishing URL".


def field_of(cell: str) -> str:
    """Return the field of a rule that a heading would name.

    >>> field_of("Expires in"), field_of("Type")
    ('expires_in', 'kind')
    """
    name = heading(cell).replace(" ", "_")
    return _OTHER_HEADINGS.get(name, name)


def value_columns(names: list[str], kind: str | None) -> list[int]:
    """Return the columns whose headings best fit values of this kind, or of any kind."""
    forms = [{heading(name), heading(name).removesuffix("s")} for name in names]
    last_words = [{form.rpartition(" ")[2] for form in both} for both in forms]
    own = _VALUE_HEADINGS.get(kind or "", [])
    searches = [({name}, forms) for name in ("value", *own)]
    if kind != "phrase":
        searches.append((_LAST_WORDS & {*own} if kind else _LAST_WORDS, last_words))
    for wanted, among in [*searches, (_ANY_VALUES, forms)]:
        if found := [at for at, given in enumerate(among) if given & wanted]:
            return found
    return []


def find_header(top: list[Row], kind: str | None) -> Row | None:
    """Return the header among a file's first rows. Some publishers write it as a comment."""
    rows = [row for row in top if not is_comment(row)]
    if not rows:
        return None
    above: list[Row] = []  # The rows before the first one that holds a rule or a value.
    for row in rows:
        if is_full_rule(row) or (_width(row) > 1 and shape_of(row.cells[0])):
            break
        if _width(row) > 1 and _is_header(row, kind):
            return row
        above.append(row)
    for row in top[: top.index(rows[0])][-1:]:
        is_as_wide = 1 < _width(rows[0]) <= _width(row) <= len(rows[0].cells)
        if is_as_wide and not is_full_rule(rows[0]) and _is_header(row, kind):
            return row
    # A one-cell heading below the first row could be a value, unless the values are domains or
    # numbers.
    for row in above if kind in (None, "domain", "number") else above[:1]:
        if any(map(shape_of, row.cells)):
            break
        if _is_header(row, kind):
            return row
    return None


def _is_header(row: Row, kind: str | None) -> bool:
    has_action = bool({"block", "allow"} & {*map(heading, row.cells)})
    return not (has_action or any(map(shape_of, row.cells))) and bool(
        value_columns(row.cells, kind)
    )


def _width(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)
