"""A table's row, whatever the format that it came from."""

from collections.abc import Iterator
from typing import NamedTuple, TextIO

MAX_LINE_LENGTH = 2**20
TOO_LONG = f"it is longer than {MAX_LINE_LENGTH:,} characters"


class Row(NamedTuple):
    """A row's cells and its line number, or the reason why it cannot be read."""

    line: int
    cells: list[str]
    problem: str | None = None

    @property
    def is_empty(self) -> bool:
        return not self.problem and not "".join(self.cells).strip()


def numbered_lines(text: TextIO) -> Iterator[tuple[int, str | None]]:
    """Each line with its newline. One that is too long is None, and is never held whole."""
    number = 0
    while line := text.readline(MAX_LINE_LENGTH):
        number += 1
        if len(line) < MAX_LINE_LENGTH or line.endswith("\n"):
            yield number, line
            continue
        while line and not line.endswith("\n"):
            line = text.readline(MAX_LINE_LENGTH)
        yield number, None
