"""Write a copy of a message file's rows, with each message's score, verdict and status added."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.reader import MessageFile
from smsfilter.producer.files.writer import RESULT_COLUMNS, row_writer
from smsfilter.producer.sending.receipts import Receipt


@contextmanager
def result_writer(path: Path, file: MessageFile) -> Iterator[Callable[[Receipt], None]]:
    """Open a results file at `path`, and yield a function that writes one row to it.

    Each row has the input file's columns, the message's id (for labelling the message later), its
    score and verdict, and the status of sending it, such as "new" or "duplicate".
    """
    refuse_overwriting(path, file)
    names = _own_names(file)
    stale = RESULT_COLUMNS if file.has_our_results else []
    kept = [index for index, name in enumerate(names) if name not in stale]
    id_column = file.columns.by_field["id"]
    # If a column of the input file has the name of a result column, rename it to avoid a clash. For
    # example, "status" becomes "status in file".
    ours = {*RESULT_COLUMNS, "id"}
    own = [
        f"{names[i]} in file" if names[i].lower() in ours and i != id_column else names[i]
        for i in kept
    ]

    with row_writer(
        path, [*own, *(["id"] if id_column is None else []), *RESULT_COLUMNS]
    ) as write_row:

        def write(receipt: Receipt) -> None:
            (entry, cells, _), status, verdict = receipt
            cells = cells + [""] * (len(names) - len(cells))
            values = [entry.id if index == id_column else cells[index] for index in kept]
            results = (verdict.score, verdict.verdict) if verdict else (None, None)
            write_row([*values, *([entry.id] if id_column is None else []), *results, status])

        yield write


def refuse_overwriting(path: Path, *files: MessageFile) -> None:
    for source in (Path(file.source.name) for file in files):
        if path.exists() and source.exists() and path.samefile(source):
            raise SmsFilterError(f"{path} is the file being read; write to another")


def _own_names(file: MessageFile) -> list[str]:
    columns = file.columns
    width = max(1, len(file.sample.indexes))
    if columns.spills and columns.text is not None:
        width = columns.text + 1
    roles = {index: name for name, index in columns.by_field.items()}
    given = [name.strip() for name in file.table.names] + [""] * width
    return [given[index] or roles.get(index, f"column {index + 1}") for index in range(width)]
