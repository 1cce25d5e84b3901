"""Find the header row of a rule file or block list, and the column that holds the values."""

from smsfilter.producer.files.headings import NAMES, heading
from smsfilter.producer.files.rules.shapes import is_comment, is_full_rule, shape_of
from smsfilter.producer.files.table import Row

# The header is looked for in a file's first `TOP_ROWS` rows, not counting comments.
TOP_ROWS = 60
_OTHER_HEADINGS = {
    "type": "kind",
    "for": "expires_in",
    "expires": "expires_in",
    "comment": "note",
    "reason": "note",
}
_PHONES = ["phone number", "phone", "number", "telephone", "msisdn", "caller", "caller id"]
# `_VALUE_HEADINGS` lists, for each kind of rule, the possible headings of the column that holds the
# values to block, in order of preference. "url" comes before "domain" because on a shared host such
# as bit.ly, only the full link says which page to block.
_VALUE_HEADINGS = {
    "domain": ["url", "link", "uri", "domain", "domain name", "host", "hostname", "website"],
    "number": _PHONES,
    "sender": [*NAMES["sender"], *_PHONES],
    "recipient": [*NAMES["recipient"], *_PHONES],
    "phrase": ["phrase", "keyword", "word"],
}
# `_ANY_VALUES` holds more headings for the column of values to block. They are tried if the file
# has no heading that is specific to the kind of rule. The set is broad on purpose, because an
# unrecognised header row would be imported as a rule. For example, a list of phrases headed
# "message" would then block every text that contains the word "message".
_ANY_VALUES = {
    *(name for names in _VALUE_HEADINGS.values() for name in names),
    *NAMES["text"],
    *NAMES["other party"],
    "name",
    "indicator",
}
# A heading that ends in one of `_LAST_WORDS`, such as "Phishing URL", also marks a column of
# values.
_LAST_WORDS = {"url", "domain", "number", "phone"}


def field_of(cell: str) -> str:
    """Return the name of the rule field that a column heading stands for.

    >>> field_of("Expires in"), field_of("Type")
    ('expires_in', 'kind')
    """
    name = heading(cell).replace(" ", "_")
    return _OTHER_HEADINGS.get(name, name)


def value_columns(names: list[str], kind: str | None) -> list[int]:
    """Return the indexes of the columns whose headings best match the rule kind `kind`.

    For example, "URL" matches the kind "domain". If `kind` is None, a heading for any kind matches.
    """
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
    """Return the header row among a file's first rows, or None if the file has no header.

    The header may be a comment line, because some block lists are published that way.
    """
    rows = [row for row in top if not is_comment(row)]
    if not rows:
        return None
    # `above` collects the rows that come before the first row of data (a rule or a value).
    above: list[Row] = []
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
    # Finally, look for a header that has only one cell, such as "domain". In a list of domains, of
    # numbers or of unknown kind, the header may come after title rows. In other lists, such as
    # senders or phrases, only the first row is tried, because a word like "name" further down could
    # be a real value to block.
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
