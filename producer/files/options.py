"""The options with which a user says how to read a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class ReadOptions:
    """The options of every command that reads a file."""

    # `columns` maps a message field, such as "text", to the column that the user chose for it. The
    # column is given as a heading, or as a number that counts from 1.
    columns: Mapping[str, str] = field(default_factory=dict)
    spam_labels: tuple[str, ...] = ()
    ham_labels: tuple[str, ...] = ()
    encoding: str | None = None
    sheet: str | None = None
    plain: bool = False
    no_labels: bool = False
    label: str | None = None  # `label`, if set, is the label that every row of the file gets.


def column_option(name: str) -> str:
    """Return the command-line option that names a field's column."""
    return f"--{name.replace('_', '-')}-column"
