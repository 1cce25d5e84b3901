"""Read a user's file of rules, in either of two forms.

In a file of full rules, each row gives an action, a kind and a value. In a block list, each row
gives only a value to block, such as a domain or a phone number.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain

from smsfilter.producer.files.rules.block_list import kind_of_list, read_list
from smsfilter.producer.files.rules.full_rules import ignored_columns, read_full_rules
from smsfilter.producer.files.rules.header import field_of, find_header
from smsfilter.producer.files.rules.listed import RuleFile
from smsfilter.producer.files.rules.rows import read_rows, take_top
from smsfilter.producer.files.rules.shapes import is_comment, is_full_rule
from smsfilter.producer.files.source import Source, naming
from smsfilter.producer.files.table import Row


@contextmanager
def open_rule_file(
    path: str, kind: str | None = None, encoding: str | None = None, sheet: str | None = None
) -> Iterator[RuleFile]:
    """Open a file of rules or a block list, and yield it as a `RuleFile`.

    The result's `entries` can be iterated only once. For a block list, `kind` is the kind of rule
    to make from each value, such as "domain". If `kind` is None, it is guessed from the file.
    """
    with closing(Source(path)) as source, naming(source.name):
        rest = read_rows(source, kind, encoding, sheet)
        top = take_top(rest)
        header = find_header(top, kind)

        def is_data(row: Row) -> bool:
            return not is_comment(row) and not (header and row.cells == header.cells)

        sample = [*filter(is_data, top[top.index(header) + 1 :] if header else top)]
        rows = chain(sample, filter(is_data, rest))
        if _has_full_rules(header, sample, kind):
            kind = None
        elif sample:
            kind = kind or kind_of_list(header, sample, source.name)
        if kind:
            yield read_list(header, sample, rows, kind, source.name)
        else:
            rules = read_full_rules(header, rows, source.name)
            yield RuleFile(rules, False, ignored_columns(header))


def _has_full_rules(header: Row | None, sample: list[Row], kind: str | None) -> bool:
    if not header:
        return kind != "phrase" and any(map(is_full_rule, sample))
    names = [*map(field_of, header.cells)]
    filled = {name for row in sample for name, cell in zip(names, row.cells, strict=False) if cell}
    given = filled & {"action", "kind"}
    return "value" in names and len(given) >= (2 if kind else 1)
