"""What a file of rules gives, line by line."""

from collections.abc import Iterable
from typing import NamedTuple


class Listed(NamedTuple):
    """A rule's fields and the line that gave them, or the reason why that line gives no rule."""

    line: int
    fields: dict[str, str]
    problem: str | None = None


class RuleFile(NamedTuple):
    """A file's rules. A list can be imported without its bad lines; a file of full rules cannot."""

    entries: Iterable[Listed]
    is_list: bool
    ignored_columns: tuple[str, ...] = ()
