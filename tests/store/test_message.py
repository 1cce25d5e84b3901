"""One place defines a message's fields."""

import json
from itertools import chain
from pathlib import Path
from uuid import UUID

import httpx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from servers import WebProcess, wait_for
from support import HAM, changed_smsfilter

from smsfilter.store.messages.entries import BadEntryError, entry_fields, new_entry, parse_entry
from smsfilter.store.messages.message import FIELDS, Message
from smsfilter.worker.ingest.batch import Refusal, parse_batch

# One more line at the end of `Message`, and no other change.
WITH_A_NEW_FIELD = """
import importlib.util, sys
spec = importlib.util.find_spec("smsfilter.store.messages.message")
module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
source = spec.loader.get_source(spec.name)
field = "\\n    route_name: Name | None = None\\nFIELDS ="
exec(source.replace("\\n\\n\\nFIELDS =", field), vars(module))
"""
SEND_FROM_PYTHON = """
from smsfilter.producer import Client
Client().send("hello", id="python", route_name="from python")
sys.exit()
"""


def test_a_new_field_reaches_every_way_in_the_records_and_the_log(site, tmp_path, cleanup):
    command = changed_smsfilter(WITH_A_NEW_FIELD)
    site.worker(command=command)
    site.add(id="stream", text=HAM, label="ham", route_name="from the stream")
    site.add(id="long", text=HAM, route_name="x" * 513)
    site.run(command=changed_smsfilter(WITH_A_NEW_FIELD + SEND_FROM_PYTHON))
    Path("in.csv").write_text("id,text,Route name\nfile,hello,from a file\n")
    site.run("produce", "in.csv", "--wait", command=command)
    web = cleanup.enter_context(WebProcess(tmp_path / "web", command=command, redis_url=site.url))
    http = cleanup.enter_context(httpx.Client(base_url=web.url, trust_env=False, timeout=30))
    http.post("/v1/messages", json={"id": "http", "text": HAM, "route_name": "from HTTP"})
    site.settle()

    found = [http.get(f"/v1/messages/{n}").json() for n in ("stream", "python", "file", "http")]
    assert [record["route_name"] for record in found] == [
        "from the stream",
        "from python",
        "from a file",
        "from HTTP",
    ]
    assert site.entries("dead")[0]["reason"].startswith("route_name is too long")
    assert b"from the stream" in site.store().redis.xrange("{sms}:log")[-1][1][b"content"]
    site.client.label("file", "forget")
    wait_for(lambda: "forgotten" in site.record("file"))
    assert "from a file" not in json.dumps(site.record("file"))


@pytest.mark.parametrize(
    ("given", "fields"),
    [
        (Message("hi", 7, 447700900123), "text hi id 7 sender 447700900123"),
        (Message(b"hi", UUID(int=0), ""), f"text hi id {UUID(int=0)}"),
        (Message("hi", "a", label=" Spam ", audit=np.True_), "text hi id a label spam audit 1"),
        (Message("hi", "a", label="ham", audit=float("nan")), "text hi id a label ham"),
        (Message("hi", "a", label="", audit=True), "text hi id a"),
        (Message(id=0, label="undo", audit="true"), "id 0 label undo audit 1"),
    ],
)
def test_a_worker_reads_what_a_client_sends(given, fields):
    assert entry_fields(new_entry(given)) == fields.split()
    assert entry_fields(parse_entry("1-0", fields.encode().split())) == fields.split()


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (Message(7), "text must be a string, not int"),
        (Message(pd.NA), "text must be a string, not NAType"),
        (Message("hi", sender=float("nan")), "sender must be a string, not float"),
        (Message("half an emoji \ud83d"), "text is not valid UTF-8"),
        (Message("hi", "é" * 257), "id is too long: 514 bytes, and the limit is 512"),
        (Message("hi", label="secret"), "unknown label: expected spam or ham"),
        (Message(id="a", label=1), "unknown label: expected spam, ham, undo or forget"),
        (Message(label="spam"), "no text, and no id for its label"),
    ],
)
def test_a_bad_value_is_named_and_not_quoted(given, cause):
    with pytest.raises(BadEntryError) as error:
        new_entry(given)
    assert str(error.value) == cause


def test_a_bad_audit_flag_in_the_stream_counts_as_absent():
    entry = parse_entry("1-0", [b"text", b"hi", b"label", b"ham", b"audit", b"\xff"])
    assert (entry.label, entry.audit) == ("ham", False)


odd_values = (
    st.text(max_size=600).map(str.encode)
    | st.binary(max_size=4)
    | st.integers(0, 2**54).map(lambda number: b"%d" % number)
    | st.sampled_from([b"spam", b"ham\n", b"undo", b"1800000000000", b"0000000000001", b"a" * 513])
)
odd_fields = st.lists(
    st.tuples(st.sampled_from([*FIELDS, "other"]).map(str.encode), odd_values), max_size=3
)


@settings(max_examples=300)
@given(st.lists(st.tuples(st.booleans(), odd_fields), max_size=4))
def test_columns_agree_with_checking_each_entry(entries):
    read = [
        (b"1-%d" % number, [b"text", b"hi"] * has_text + [*chain.from_iterable(fields)])
        for number, (has_text, fields) in enumerate(entries)
    ]
    batch = parse_batch(read)
    for row, (entry_id, fields) in enumerate(read):
        try:
            expected = parse_entry(entry_id.decode(), fields)
        except BadEntryError as error:
            expected = Refusal(entry_id.decode(), str(error))
        assert batch.entry(row) == expected
