import json
from pathlib import Path

import openpyxl
import pytest

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.rule_file import read_rule_file

RULES = [
    {"action": "block", "kind": "phrase", "value": "café, now"},
    {"action": "allow", "kind": "sender", "value": "+447700900123"},
]


def read(name, text, kind=None, encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return [fields for _, fields in read_rule_file(name, kind, None, None)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "# Ours\nblock phrase café, now\n\nallow  sender +447700900123",
        'block,phrase,"café, now"\r\nallow,sender,+447700900123,,\r\n',
        "Our rules\nValue;Type;Action\ncafé, now;phrase;block\n+447700900123;sender;allow\n;;\n",
        "action\tkind\tvalue\nblock\tphrase\tcafé, now\nallow\tsender\t+447700900123\n",
        json.dumps(RULES, indent=2),
        "\n".join(map(json.dumps, RULES)),
    ],
)
def test_every_form_gives_the_same_rules(text, encoding):
    assert read("rules.txt", text, encoding=encoding) == RULES


def test_a_workbook():
    book = openpyxl.Workbook()
    for row in [[*RULES[0]], *([*rule.values()] for rule in RULES)]:
        book.active.append(row)
    book.save("rules.xlsx")
    assert [fields for _, fields in read_rule_file("rules.xlsx", None, None, None)] == RULES


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.json", '["win, now", "block party"]'),
        ("list.csv", 'Message,Reason\n"win, now",x\nblock party,y\n'),
        ("list.txt", "win, now\nblock party\n"),
        ("list.csv", 'Phrases\n"win, now"\nblock party\n'),
        ("list.csv", 'phrase,note\n"win, now",\nblock party,\n'),
    ],
)
def test_a_list_of_values(name, text):
    assert [rule["value"] for rule in read(name, text, "phrase")] == ["win, now", "block party"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("evil.example\n", "line 1: .* add --kind"),
        ("action,kind,value\nblock,phrase,win, now\n", "line 2: it has too many cells"),
        ('action,kind,value\nblock,phrase,"win\n', "line 2: its quotation marks"),
        ("action,kind,value,client\nblock,phrase,free cash,acme\n", "column client"),
    ],
)
def test_an_unclear_file_is_refused(text, cause):
    with pytest.raises(SmsFilterError, match=cause):
        read("rules.csv", text)
