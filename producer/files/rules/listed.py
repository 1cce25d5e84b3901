"""Define the results of reading a rule file: `Listed` for a line, and `RuleFile` for the file."""

from collections.abc import Iterable
from typing import NamedTuple


class Listed(NamedTuple):
    """The result of reading one line of a rule file: a rule's `fields`, or else a `problem`.

    `line` is the line number, and `problem` says why the line could not become a rule.
    """

    line: int
    fields: dict[str, str]
    problem: str | None = None


class RuleFile(NamedTuple):
    """The rules that were read from a file.

    `is_list` is True for a block list of bare values, which can be imported with its bad lines
    skipped. It is False for a file of full rules (action, kind and value), where one bad line stops
    the import.
    """

    entries: Iterable[Listed]
    is_list: bool
    ignored_columns: tuple[str, ...] = ()
