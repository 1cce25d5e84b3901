"""The reader of PDUs, and the joining of parts."""

from contextlib import suppress

import pdus
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from smsfilter.gateways.smpp.pdu import MESSAGES, Framer, MalformedError, read_content
from smsfilter.producer.sms.coding import codec_of, decode
from smsfilter.producer.sms.parts import LongMessages, Place, Sms


def content(raw):
    [pdu] = Framer(70_000).feed(raw)
    return read_content(pdu)


@given(st.lists(st.binary(max_size=60)), st.integers(1, 50))
def test_pdus_come_out_whole_however_the_bytes_are_cut(bodies, size):
    sent, framer = [pdus.pdu(n, n, body) for n, body in enumerate(bodies)], Framer(100)
    data = b"".join(sent)
    pieces = (data[at : at + size] for at in range(0, len(data), size))
    assert [pdu.raw for piece in pieces for pdu in framer.feed(piece)] == sent


@settings(max_examples=500)
@given(
    st.sampled_from(sorted(MESSAGES)),
    st.binary(max_size=40),
    st.lists(st.tuples(st.integers(0, 99), st.binary(max_size=3)), max_size=4),
)
def test_a_damaged_pdu_is_read_or_refused(command, data, damage):
    body = bytearray(pdus.message(1, data, command=command, esm=0x40)[16:])
    for at, new in damage:
        body[at % len(body) : at % len(body) + 1] = new
    with suppress(MalformedError):
        found = content(pdus.pdu(command, 1, body))
        for data_coding in range(0, 256, 5):
            assert (
                decode(found.data, codec_of(data_coding, "gsm") or "latin-1").encode() is not None
            )
        assert len(found.data) < len(body)


@pytest.mark.parametrize(
    ("header", "more", "place"),
    [
        ("05 0003 07 02 01", b"", (7, 2, 1)),
        ("0a 0402 f5f5 0804 0102 03 02", b"", (0x102, 3, 2)),
        ("03 2401 01", b"", None),
        ("03 0009 01", b"", None),
        (
            "",
            pdus.tlv(0x020F, b"\2") + pdus.tlv(0x020C, b"\1\2") + pdus.tlv(0x020E, b"\3"),
            (258, 3, 2),
        ),
    ],
)
def test_every_way_to_mark_a_part(header, more, place):
    data = bytes.fromhex(header) + b"Hello"
    found = content(pdus.message(1, data, esm=0x40 * bool(header), more=more))
    assert (found.data, found.place) == (b"Hello", place)


def add(messages, data, number, total=2, reference=1, codec="gsm03.38"):
    place = Place(reference, total, number)
    return messages.add(Sms(data, codec, place, "a", "b", "c"), place)[0]


@pytest.mark.parametrize(
    ("text", "codec", "cut"), [("5€!", "gsm03.38", 2), ("5😀", "utf-16-be", 4)]
)
def test_a_character_that_is_split_between_parts(text, codec, cut):
    data, messages = text.encode(codec), LongMessages()
    assert add(messages, data[:cut], 1, codec=codec).text() == "5"
    assert add(messages, data[cut:], 2, codec=codec).text() == text


def test_parts_are_joined_in_their_own_order():
    messages = LongMessages()
    add(messages, b"world", 2)
    assert add(messages, b"Hello ", 1).text() == "Hello world"


def test_unfinished_messages_are_bounded_in_bytes_and_in_time():
    messages = LongMessages(kept_bytes=100_000)
    for reference in range(1000):
        add(messages, b"x" * 150, 1, reference=reference)
    assert 90_000 < messages.size < 102_000
    assert add(messages, b"y", 2, reference=0).text() == "y"
    assert add(messages, b"y", 2, reference=999).is_whole

    messages = LongMessages(kept_s=-1)
    add(messages, b"x", 1)
    assert not add(messages, b"y", 2).is_whole
