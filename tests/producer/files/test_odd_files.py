"""Files that are damaged, wrapped, very wide, or of a format that is not read."""

import json
from pathlib import Path

import pytest
from reading import messages, read
from support import run

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.formats import sms_backup


def backup_of(*bodies):
    rows = "".join(f'<sms address="Shop" type="1" body="{body}" read="1" />\n' for body in bodies)
    return f'<?xml version="1.0"?>\n<smses count="{len(bodies)}">\n{rows}</smses>\n'


@pytest.mark.parametrize("chunk", [40, 41, 53, 2**20])
def test_a_broken_message_in_a_backup_costs_only_itself(chunk, monkeypatch):
    monkeypatch.setattr(sms_backup, "_CHUNK", chunk)
    whole = ["<#> Your code is 1234", "R & B <3", "Last"]
    content = backup_of("Hi &#55357;&#56832;", 'He said "no', *whole, "<b>bold")
    entries, problems = read(content)
    assert [entry.text for entry in entries] == ["Hi \U0001f600", *whole]
    assert [problem.split(", ")[1].partition(":")[0] for problem in problems] == [
        "line 4",
        "line 8",
    ]


@pytest.mark.parametrize(
    "content", [backup_of("one", "two").removesuffix("</smses>\n"), '[{"text": "a"}, {"te, {}]']
)
def test_the_total_says_when_a_file_was_not_read_to_its_end(content):
    Path("file").write_text(content)
    assert "more messages may be missing" in run("inspect", "file", status=3).stderr


@pytest.mark.parametrize("indent", [None, 2])
def test_a_page_of_twilios_api(indent):
    item = {
        "sid": "SM1",
        "body": "Hi",
        "from": "Shop",
        "date_sent": "Sun, 01 Mar 2026 10:00:00 +0000",
    }
    page = json.dumps(
        {"end": 0, "uri": "/a?b=[1]", "messages": [item], "next": None}, indent=indent
    )
    entries, problems = read(page)
    found = [(one.id, one.text, one.sender, one.sent_at) for one in entries]
    assert (found, problems) == ([("SM1", "Hi", "Shop", 1_772_359_200_000)], [])
    assert "the rest could not be read" in read(f"{page}\n{page}")[1][0]


def test_a_wide_table_has_a_header_and_its_flags_are_no_labels():
    header = "Row,Whole wording,Sender,Date of first sight,Seen,Checked,Listed,Brand\n"
    rows = (
        f"{n},Parcel {n} is held so pay the fee,Post,,{n % 2},1,{n % 3 // 2},X\n" for n in range(30)
    )
    entries, problems = read(header + "".join(rows), label="spam")
    assert ({(one.label, one.sender) for one in entries}, problems) == ({("spam", "Post")}, [])
    assert (len(entries), entries[0].text) == (30, "Parcel 0 is held so pay the fee")


def test_an_address_with_no_direction_gets_a_notice():
    Path("in.csv").write_text("address,text\n+447700900123,Hello there\n")
    assert "--sender-column" in run("inspect", "in.csv").stderr
    assert "--sender-column" not in run("inspect", "in.csv", "--sender-column", "address").stderr


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("-- dump\nSET NAMES utf8;\nCREATE TABLE `sms` (\n `text` text\n);\n", "SQL dump"),
        ("INSERT INTO sms VALUES ('ham','Hi');\nINSERT INTO sms VALUES ('spam','Win');\n", "SQL"),
        ("USE [sms]\nGO\nINSERT [dbo].[sms] ([text]) VALUES (N'Hi')\nGO\n", "SQL"),
        ("SET ANSI_NULLS ON\nGO\nCREATE TABLE [dbo].[sms](\n [text] ntext\n)\nGO\n", "SQL"),
        ("REM INSERTING into SMS\nSET DEFINE OFF;\nInsert into SMS (TEXT) values ('Hi');\n", "SQL"),
        ("\\restrict key\n" + "INSERT IGNORE INTO sms VALUES ('Hi');\n" * 3, "SQL"),
        ("% A corpus\n@RELATION sms\n@attribute text string\n@data\n'Hi',ham\n", "ARFF"),
        ("- text: Hi there\n  label: ham\n- text: Win, now\n  label: spam\n", "YAML"),
        ('// Exported today\n{\n "messages": [\n  {"body": "Hi"}\n ]\n}\n', "JSON with other"),
        ("messages:\n  - Hi there\n  - Win now\n", "YAML"),
    ],
)
def test_another_format_is_refused_by_name(content, name):
    with pytest.raises(SmsFilterError, match=name):
        read(content, "export")
    assert messages(content, plain=True)


@pytest.mark.parametrize(
    "lines",
    [
        ["MyBank: your code is 1234", "Shop: your parcel is here"],
        ["Insert into the slot and turn", "Create table for two please"],
        ["- are you in?", "- yes"],
    ],
)
def test_messages_that_resemble_another_format_are_read(lines):
    assert [text for _, text in messages("\n".join(lines), "notes.txt")] == lines
