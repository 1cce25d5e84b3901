"""Build file contents in each format that smsfilter reads, for the tests and the benchmarks."""

import csv
import io
import zipfile
from datetime import datetime
from xml.sax.saxutils import quoteattr

import openpyxl
import pyarrow
import pyarrow.parquet
import xlwt
from odf import opendocument, teletype
from odf import table as grid
from odf.text import P


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def saved(save):
    data = io.BytesIO()
    save(data)
    return data.getvalue()


def workbook(*sheets):
    book = openpyxl.Workbook(write_only=True)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    return saved(book.save)


def xls(rows):
    book, dated = xlwt.Workbook(), xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm")
    sheet = book.add_sheet("Messages")
    for down, row in enumerate(rows):
        for across, value in enumerate(row):
            sheet.write(down, across, value, *[dated] * isinstance(value, datetime))
    return saved(book.save)


def ods(rows, last_row=None):
    book, sheet = opendocument.OpenDocumentSpreadsheet(), grid.Table(name="Messages")
    for row in rows:
        sheet.addElement(line := grid.TableRow())
        for value in row:
            if isinstance(value, datetime):
                line.addElement(grid.TableCell(valuetype="date", datevalue=value.isoformat()))
                continue
            line.addElement(cell := grid.TableCell(valuetype="string"))
            cell.addElement(paragraph := P())
            teletype.addTextToElement(paragraph, value)
        # End each row with thousands of repeated empty cells, as LibreOffice does.
        line.addElement(grid.TableCell(numbercolumnsrepeated=16_000))
    sheet.addElement(last_row or grid.TableRow(numberrowsrepeated=1_048_000))
    book.spreadsheet.addElement(sheet)
    return saved(book.write)


def parquet(rows):
    columns = pyarrow.Table.from_pylist([dict(zip(rows[0], row, strict=True)) for row in rows[1:]])
    return saved(lambda data: pyarrow.parquet.write_table(columns, data))


def zipped(members):
    def save(data):
        with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)

    return saved(save)


def backup(texts):
    lines = (f'<sms address="+447700900123" type="1" body={quoteattr(text)} />' for text in texts)
    return "<?xml version='1.0' encoding='UTF-8'?>\n<smses>\n" + "\n".join(lines) + "\n</smses>"


def kannel_line(text, coding=0, event="Sent SMS"):
    return (
        f"2030-01-31 09:00:00 {event} [SMSC:one] [SVC:shop] [ACT:] [BINF:] [FID:1] [META:] "
        f"[from:Shop] [to:447700900123] [flags:-1:{coding}:-1:-1:19] [msg:{len(text)}:{text}] "
        "[udh:0:]\n"
    )
