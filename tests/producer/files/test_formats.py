"""Every format gives the same rows, and a hostile or damaged file gets a clear refusal."""

import contextlib
import gzip
import json
import resource
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest
from formats import backup, kannel_line, ods, parquet, saved, table, workbook, xls, zipped
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import messages, read

from smsfilter.config.errors import SmsFilterError

NINE = datetime(2030, 1, 31, 9)
NINE_MS = 1_896_080_400_000
ROWS = [
    ("id", "label", "text", "from", "date"),
    ("m1", "spam", "Win £5  now\nor never", "+447700900123", NINE),
    ("m2", "ham", "007 مرحبا 😀", "Shop", NINE),
]
TABLES = {
    "xlsx": workbook(ROWS),
    "xls": xls(ROWS),
    "ods": ods(ROWS),
    "Parquet": parquet(ROWS),
    "zip": zipped({"data/sms.csv": table(ROWS), "README.txt": "Hi", "__MACOSX/._sms.csv": "\0"}),
    "a workbook in a zip": zipped({"sms.xlsx": workbook(ROWS)}),
    "a gzip in a zip": zipped({"sms.csv.gz": gzip.compress(table(ROWS).encode())}),
    "gzipped Parquet": gzip.compress(parquet(ROWS)),
}


@pytest.mark.parametrize("kind", TABLES)
def test_every_format_gives_the_same_messages_whatever_the_file_is_called(kind):
    entries, problems = read(TABLES[kind], "export")
    assert problems == []
    found = [(e.id, e.label, e.text, e.sender, e.sent_at) for e in entries]
    assert found == [(*row[:4], NINE_MS) for row in ROWS[1:]]


def test_a_zip_with_two_tables_asks_which():
    both = zipped({"corpus": "text\none\n", "b.csv": "text\ntwo\n"})
    with pytest.raises(SmsFilterError, match=r"corpus, b\.csv; choose one with --sheet"):
        read(both)
    assert messages(both, sheet="b.csv") == [(None, "two")]


def test_a_phone_s_backup_gives_each_party_its_side_and_joins_the_halves_of_an_emoji():
    content = f"""<?xml version='1.0' encoding='UTF-8' standalone='yes' ?>
        <smses count="3">
        <sms address="+447700900123" date="{NINE_MS}" type="1" body="Hi &#55357;&#56832;&#10;x" />
        <sms address="+447700900124" date="{NINE_MS}" type="2" body="a &amp; b" />
        <mms address="Shop" date="{NINE_MS}" msg_box="1"><parts>
          <part ct="image/png" data="AAAA" /><part ct="text/plain" text="Look" />
        </parts></mms></smses>"""
    assert [(e.text, e.sender, e.recipient, e.label, e.sent_at) for e in read(content)[0]] == [
        ("Hi 😀\nx", "+447700900123", None, None, NINE_MS),
        ("a & b", None, "+447700900124", None, NINE_MS),
        ("Look", "Shop", None, None, NINE_MS),
    ]


def test_a_backup_that_is_cut_short_gives_what_it_has_and_says_so():
    entries, problems = read(backup(["one", "two", "three"])[:-20])
    assert [entry.text for entry in entries] == ["one", "two"]
    assert "cut short" in problems[0]


@pytest.mark.parametrize("entity", ['"aaaa"', 'SYSTEM "secret.txt"'])
def test_xml_entities_are_never_read(entity):
    with pytest.raises(SmsFilterError, match="entities are never read"):
        read(f'<?xml version="1.0"?><!DOCTYPE smses [<!ENTITY a {entity}>]><smses>&a;</smses>')


def test_kannel_s_log_gives_its_texts_and_no_receipts():
    entries, problems = read(
        "[udh:0:]\n"
        + kannel_line("Lunch [to:you] is at] [udh:0:] one")
        + kannel_line("id:1 stat:DELIVRD", event="Receive DLR")
        + kannel_line("你好".encode("utf-16-be").hex(), coding=2, event="Receive SMS")
        + kannel_line("0605", coding=1)
        + "something else\n"
    )
    assert [(e.text, e.sender, e.recipient, e.customer, e.sent_at) for e in entries] == [
        (text, "Shop", "447700900123", "shop", NINE_MS)
        for text in ("Lunch [to:you] is at] [udh:0:] one", "你好")
    ]
    assert [problem.split(":")[0] for problem in problems] == ["in.csv, line 1", "in.csv, line 6"]


@pytest.mark.parametrize("number", ["NaN", "Infinity", "-Infinity"])
def test_a_number_that_json_lacks_costs_nothing(number):
    content = f'[{{"text": "one"}}, {{"text": "NaN", "cost": {number}}}, {{"text": "three"}}]'
    assert messages(content) == [(None, "one"), (None, "NaN"), (None, "three")]


def far_cell():
    book = openpyxl.Workbook()
    for row in ROWS:
        book.active.append(row)
    book.active["XFD5000"] = "x"
    return saved(book.save)


HOSTILE = {
    "a far cell": (far_cell, 0, ""),
    "deep JSON": (lambda: b"[" * 500_000, 1, "JSON"),
    "many keys": (lambda: json.dumps([dict.fromkeys(range(30_000), 1)]).encode(), 1, "1,000"),
    "a giant string": (lambda: b'[{"text": "' + b"a b" * 20_000_000 + b'"}]', 1, "long"),
    "a zip bomb": (lambda: zipped({"a.csv": b"a\n" * 30_000_000}), 1, "500"),
    "a gzip bomb": (lambda: gzip.compress(b"\n" * 60_000_000), 1, "500"),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", HOSTILE)
def test_a_hostile_file_is_dealt_with_under_a_memory_cap(kind):
    make, is_refused, cause = HOSTILE[kind]
    Path("in").write_bytes(make())
    done = subprocess.run(
        [sys.executable, "-m", "smsfilter.cli", "inspect", "in"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (500 * 2**20,) * 2),
    )
    assert "Traceback" not in done.stderr
    assert cause in done.stderr
    assert bool(done.returncode) == is_refused


texts = st.lists(
    st.text(
        st.characters(exclude_categories=["C"]) | st.sampled_from('&<>"[]{} ,\n'), min_size=1
    ).map("a {} z".format),
    min_size=1,
    max_size=4,
)
WRITERS = {
    "backup": backup,
    "JSON": lambda texts: json.dumps([{"text": text} for text in texts], indent=1),
    "ods": lambda texts: ods([("text",), *zip(texts)]),
    "Kannel": lambda texts: "".join(kannel_line(t.encode("utf-16-be").hex(), 2) for t in texts),
}


@pytest.mark.parametrize("kind", WRITERS)
@settings(max_examples=25)
@given(texts)
def test_our_parsers_read_back_any_text(kind, texts):
    assert [text for _, text in messages(WRITERS[kind](texts), encoding="utf-8")] == texts


@pytest.mark.parametrize("kind", WRITERS)
@settings(max_examples=60)
@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 9), st.binary(max_size=4)), max_size=4))
def test_our_parsers_meet_damage_with_a_clear_error(kind, damage):
    content = WRITERS[kind](["one two", "three four"])
    content = bytearray(content if kind == "ods" else content.encode())
    for place, length, new in damage:
        start = int(place * len(content))
        content[start : start + length] = new
    with contextlib.suppress(SmsFilterError):
        entries, _ = read(bytes(content))
        assert all(entry.id and entry.text for entry in entries)
