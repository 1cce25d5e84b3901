"""Read a Parquet file as a table."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.source import Source, refuse_expansion
from smsfilter.producer.files.table import MAX_COLUMNS, TOO_WIDE, Row, Table, as_cell

START = b"PAR1\x15"
_BATCH = 1000


def read(source: Source) -> Table:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise SmsFilterError("Parquet needs the parquet extra: pip install '.[parquet]'") from None

    def rows() -> Iterator[Row]:
        numbers, classes = count(1), _class_names(file.schema_arrow)
        try:
            for batch in file.iter_batches(_BATCH, use_threads=False):
                columns = [
                    _cells(batch.column(n), classes.get(name, {})) for n, name in enumerate(names)
                ]
                yield from (Row(next(numbers), [*cells]) for cells in zip(*columns, strict=True))
        except (ArrowException, OSError, ValueError, OverflowError):
            raise damaged from None

    whole, damaged = source.whole(), SmsFilterError("it is a damaged Parquet file")
    try:
        file = parquet.ParquetFile(whole, buffer_size=2**20, pre_buffer=False)
        names, groups = (
            file.schema_arrow.names,
            map(file.metadata.row_group, range(file.num_row_groups)),
        )
    except (ArrowException, OSError, ValueError):
        raise damaged from None
    if len(names) > MAX_COLUMNS:
        raise SmsFilterError(TOO_WIDE)
    refuse_expansion(
        sum(group.total_byte_size for group in groups), os.fstat(whole.fileno()).st_size
    )
    return Table.of("Parquet", rows(), names)


def _cells(column: Any, classes: dict[int, str]) -> list[str]:
    # Times in nanoseconds are converted to strings, because Python's datetime cannot hold them.
    if getattr(column.type, "unit", None) == "ns":
        column = column.cast("string")
    return [classes.get(value, "") if classes else as_cell(value) for value in column.to_pylist()]


def _class_names(schema: Any) -> dict[str, dict[int, str]]:
    """Return the label names that a Hugging Face data set stores in its Parquet metadata.

    An example is `{"label": {0: "ham", 1: "spam"}}`. A file with no such metadata gives `{}`.
    """
    with suppress(LookupError, TypeError, ValueError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {
            name: dict(enumerate(map(str, one["names"])))
            for name, one in features.items()
            if "names" in one
        }
    return {}
