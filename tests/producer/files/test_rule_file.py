import json
from pathlib import Path

import openpyxl
import pytest

from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.rule_file import open_rule_file

RULES = [
    {"action": "block", "kind": "phrase", "value": "café, now"},
    {"action": "allow", "kind": "sender", "value": "+447700900123"},
]


def read(name, text, kind=None, encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return rules_in(name, kind)


def rules_in(name, kind=None):
    with open_rule_file(name, kind) as file:
        return [entry.fields for entry in file.entries]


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
    assert rules_in("rules.xlsx") == RULES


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
        ("allow,bank.example\n", "line 1: it needs an action"),
        ("label,text\nspam,Win now\n", "no column named value"),
        ("free cash\n", "line 1: .* add --kind"),
        ("block domain a.example\nb.example\n", "line 2: it needs an action"),
        ("action,kind,value,expiry date\nblock,phrase,free cash,1d\n", "column expiry_date"),
        ("action,kind,value\nblock,phrase,win, now\n", "line 2: it has too many cells"),
        ('action,kind,value\nblock,phrase,"win\n', "line 2: its quotation marks"),
        ("action,kind,value,client\nblock,phrase,free cash,acme\n", "column client"),
    ],
)
def test_an_unclear_file_is_refused(text, cause):
    with pytest.raises(SmsFilterError, match=cause):
        read("rules.csv", text)


def test_full_rules_may_have_columns_that_cannot_narrow_them():
    text = "Date added,action,kind,value,Ticket\n2025-10-01,block,phrase,free cash,T-1\n"
    assert read("rules.csv", text) == [{"action": "block", "kind": "phrase", "value": "free cash"}]
