"""Detect and refuse files in unsupported formats: SQL, ARFF and YAML.

If such a file were read as plain text or CSV, the model would learn its syntax as messages.
"""

import re
from itertools import islice

from smsfilter.config.errors import SmsFilterError

_LINES = 200
# A file counts as an SQL dump if more than `_MOST_SQL` of its first lines start an SQL statement,
# even if its very first line does not look like SQL.
_MOST_SQL = 2
_comment = re.compile(r"\s*(?:$|#|%|--(?!-)|/\*)")
_sql = re.compile(
    r"\s*(?:CREATE\s+TABLE\s+(?:IF NOT EXISTS\s+)?\S+\s*\(|DROP\s+TABLE\s+(?:IF EXISTS\s+)?\S+;"
    r"|INSERT\s+(?:(?:IGNORE\s+)?INTO\s+|(?=\[))\S+\s*(?:\(|VALUES\b)"
    r"|COPY\s+\S+\s+\(.*\)\s+FROM\s+stdin;)",
    re.IGNORECASE,
)
# `_sql_setting` matches the set-up statements at the top of an SQL dump, such as `SET NAMES utf8;`.
# SQL Server and Oracle write some of them, such as `GO`, with no semicolon.
_sql_setting = re.compile(
    r"\s*(?:(?:SET|USE|PRAGMA|SELECT|BEGIN|START|CREATE|ALTER|LOCK)\b.*;"
    r"|GO|USE \[.*\]|SET .* (?:ON|OFF)|REM .*)\s*$"
)
_arff = re.compile(r"\s*@relation\s", re.IGNORECASE)
_yaml_key = re.compile(r"(\s*(?:- +)?)[\w-]+:(?: |$)")
# `_yaml_rest` matches the YAML lines that have no key: a document's start (`---`), a list item, or
# the indented continuation of a value.
_yaml_rest = re.compile(r"---|\s+\S|- ")


def refuse_other_formats(start: str) -> None:
    """Raise an error that names the format, if a file's start is plainly SQL, ARFF or YAML."""
    lines = [*islice((line for line in start.split("\n") if not _comment.match(line)), _LINES)]
    if not lines:
        return
    first_statement = next((line for line in lines if not _sql_setting.match(line)), "")
    if _sql.match(first_statement) or sum(bool(_sql.match(line)) for line in lines) > _MOST_SQL:
        name = "an SQL dump; export the table"
    elif _arff.match(lines[0]):
        name = "in Weka's ARFF format; save it"
    elif _is_yaml(lines):
        name = "YAML; save it"
    else:
        return
    raise SmsFilterError(
        f"it is {name} as CSV or JSON, or read each line as a message with --plain"
    )


def _is_yaml(lines: list[str]) -> bool:
    """Return whether a file's first lines look like YAML that has indented keys or a list.

    Flat "key: value" lines are not enough, because a message such as "MyBank: your code" has that
    form too.
    """
    keys = [*map(_yaml_key.match, lines)]
    is_nested = any(key and key[1] for key in keys) or (
        lines[0].rstrip().endswith((":", "---"))
        and any(line.lstrip().startswith("- ") for line in lines)
    )
    return is_nested and all(
        key or _yaml_rest.match(line) for key, line in zip(keys[:-1], lines, strict=False)
    )
