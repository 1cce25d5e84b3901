"""Read the supported file formats. Each format has a small reader that returns a `Table`."""

import re

from smsfilter.producer.files.formats import (
    delimited,
    json_items,
    kannel,
    parquet,
    sms_backup,
    spreadsheets,
)
from smsfilter.producer.files.formats.others import refuse_other_formats
from smsfilter.producer.files.header import below_header
from smsfilter.producer.files.labels import Labels
from smsfilter.producer.files.options import ReadOptions
from smsfilter.producer.files.source import Source
from smsfilter.producer.files.table import Table
from smsfilter.producer.files.text import Text, open_text

_is_xml = re.compile(r"\s*<(?:\?xml|!doctype|!--|smses|html|table)", re.IGNORECASE).match


def open_table(source: Source, options: ReadOptions, labels: Labels) -> Table:
    """Open a file as a table. The format is detected from the file's first bytes."""
    is_unzipped = source.unzip(options.sheet)
    names_the_member = is_unzipped and source.own_name.endswith((options.sheet or "/").lower())
    sheet = None if names_the_member else options.sheet
    if table := spreadsheets.read(source, sheet):
        return below_header(table, options, labels)
    if source.head.startswith(parquet.START):
        return parquet.read(source)
    text = open_text(source, options.encoding)
    table = _read_text(text, source.own_name, options, labels)
    table.encoding = text.encoding
    return table


def _read_text(text: Text, name: str, options: ReadOptions, labels: Labels) -> Table:
    if options.plain:
        return delimited.read_plain(text)
    if json_items.is_json(text.start):
        return json_items.read(text)
    if _is_xml(text.start):
        return sms_backup.read(text)
    if kannel.is_a_log(text.start):
        return kannel.read(text)
    refuse_other_formats(text.start)
    return delimited.read(text, name, options, labels)
