"""What a user can say about a file, where the file itself leaves it open."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    # A column is given by its name, or by its number from 1.
    text_column: str | None = None
    label_column: str | None = None
    id_column: str | None = None
    sender_column: str | None = None
    spam_labels: tuple[str, ...] = ()
    ham_labels: tuple[str, ...] = ()
    encoding: str | None = None
    sheet: str | None = None
    plain: bool = False
    no_labels: bool = False
