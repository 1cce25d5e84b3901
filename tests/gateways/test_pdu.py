"""The reader of PDUs, and the joining of parts."""

import random
from contextlib import suppress

import pdus
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from smsfilter.gateways.smpp.pdu import MESSAGES, Framer, MalformedError, read_content
from smsfilter.producer.sms.coding import GSM, codec_of, decode
from smsfilter.producer.sms.parts import LongMessages
from smsfilter.producer.sms.payload import Payload, Place, Sms


def content(raw, alphabet="gsm"):
    [pdu] = Framer(70_000).feed(raw)
    return read_content(pdu, alphabet)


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
    for alphabet in ("gsm", "gsm-packed"):
        with suppress(MalformedError):
            payload = content(pdus.pdu(command, 1, body), alphabet).payload
            for codec in (payload.codec, *(codec_of(n, alphabet) for n in range(0, 256, 5))):
                assert len((decode(payload.data, codec) or "").encode()) <= 4 * len(body)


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
    found = content(pdus.message(1, data, esm=0x40 * bool(header), more=more)).payload
    assert (found.data, found.place) == (b"Hello", place)


def add(messages, data, number, total=2, reference=1, codec=GSM):
    place = Place(reference, total, number)
    return messages.add(Sms(Payload(data, codec, place), "a", "b", "c"), place)[0]


@pytest.mark.parametrize(("text", "codec", "cut"), [("5€!", GSM, 2), ("5😀", "utf-16-be", 4)])
def test_a_character_that_is_split_between_parts(text, codec, cut):
    data, messages = text.encode(codec), LongMessages()
    assert add(messages, data[:cut], 1, codec=codec).text() == "5"
    assert add(messages, data[cut:], 2, codec=codec).text() == text


def text_of(data, alphabet="gsm", **fields):
    payload = content(pdus.message(1, data, **fields), alphabet).payload
    return decode(payload.data, payload.codec)


@pytest.mark.parametrize("codec", ["ascii", "utf-16-be"])
@pytest.mark.parametrize("esm", [0, 0x40])
def test_clear_text_is_read_under_every_coding_and_with_a_header_that_is_not_there(codec, esm):
    text = "URGENT! Your parcel is held. Pay the fee today at evil.example/x or it goes back to us"
    read = {n: text_of(text.encode(codec), coding=n, esm=esm) for n in range(256)}
    assert {n for n in read if read[n] != text} == set()


@pytest.mark.parametrize("coding", [2, 4, 9, 0x20, 0x28, 0xF5])
@pytest.mark.parametrize(
    ("text", "codec"),
    [
        ("Win £900, écrivez-nous vite", "latin-1"),
        ("Win £900 now or never", GSM),
        ("Ваша карта заблокирована", "utf-8"),
        ("Ваша карта заблокирована", "utf-16-be"),
        ("您的包裹已到，请点击链接领取奖品", "utf-16-be"),
    ],
)
def test_any_script_is_read_under_a_binary_coding(text, codec, coding):
    assert text_of(text.encode(codec), coding=coding) == text


@pytest.mark.parametrize(
    "text", ["你好，我在车站等你", "あいうえおかきくけこ", "Привет, как дела? " * 3]
)
@pytest.mark.parametrize("esm", [0, 0x40])
def test_real_ucs_2_is_not_taken_for_anything_else(text, esm):
    assert text_of(text, coding=8, esm=esm) == text


def test_binary_bytes_around_words_do_not_hide_them():
    assert "pay at evil.example" in text_of(b"\x90" * 60 + b" pay at evil.example", coding=4)
    assert text_of(b"\6\5\4\x0b\x84\x23\xf0Pay at evil.example", coding=4, esm=0x40)


def test_more_text_under_the_wrong_coding():
    assert text_of(b"Visit evil.example", coding=8) == "Visit evil.example"
    assert text_of(b"Visit evil.example", "gsm-packed", coding=0) == "Visit evil.example"
    assert text_of("Срочный займ".encode("utf-16-be"), coding=0) == "Срочный займ"
    to_a_port = b"\6\5\4\0\0\0\0Win \x01500 or \x01100 at evil.example"
    assert text_of(to_a_port, coding=4, esm=0x40) == "Win £500 or £100 at evil.example"
    packed = bytes.fromhex("d6f43c4d0795ed69b6ab880fb7e1ec32")
    assert text_of(packed, "gsm-packed", coding=4) == "Visit evil.Example"


@pytest.mark.parametrize(
    ("text", "is_receipt"),
    [
        ("sub:001 id:1 dlvrd:001 stat:DELIVRD text:Win a prize", True),
        ("id=1 submit date=3001310900 status=DELIVRD", True),
        ("ID: 7 You won a prize! Claim it now. Stat: ok", False),
        ("id:1 text:hello", False),
    ],
)
def test_a_receipts_text(text, is_receipt):
    assert content(pdus.message(1, text, command=pdus.DELIVER)).is_receipt == is_receipt


def test_real_binary_is_not_text():
    rng = random.Random(0)
    push = bytes.fromhex("0605040b8423f0 01060403ae81ea 02056a0045c60c03")
    push += b"shop.example/your/own/long/link\0\1\3See the offers of this week\0\1\1"
    sim = bytes.fromhex("027000 00281516011515b00010") + rng.randbytes(32)
    voicemail = bytes.fromhex("060504157b0000") + b"//VVM:SYNC:ev=NM;dt=02/08/2008 12:53 +0200;l=30"
    assert {text_of(data, coding=0xF6, esm=0x40) for data in (push, sim, voicemail)} == {None}
    assert {text_of(rng.randbytes(rng.randint(24, 140)), coding=4) for _ in range(2000)} == {None}


@pytest.mark.parametrize(
    ("header", "data", "text"),
    [
        ("03 2401 01", "1b53 1b69 6b", "Şık"),
        ("03 2501 01", "1c 07 6b", "Şık"),
        ("03 2401 02", "64 1b69 61", "día"),
        ("06 2501 06 2401 06", "2f 42 4c 5f 27 59", "नमस्ते"),
        ("03 2501 63", "41 01", "A£"),
    ],
)
def test_national_shift_tables(header, data, text):
    assert text_of(bytes.fromhex(header + data), coding=0, esm=0x40) == text


@pytest.mark.parametrize("coding", [0, 0x10])
@pytest.mark.parametrize(
    ("data", "esm", "text"),
    [
        ("e8329bfd4697d9ec37", 0, "hellohello"),
        ("31d98c56b3dd00", 0, "1234567"),
        ("050003070201 d06536fb0d", 0x40, "hello"),
    ],
)
def test_packed_gsm(data, esm, text, coding):
    assert text_of(bytes.fromhex(data), "gsm-packed", coding=coding, esm=esm) == text


@pytest.mark.parametrize("alphabet", ["gsm", "gsm-packed", "latin-1", "utf-8"])
@pytest.mark.parametrize("coding", [0x10, 0x11, 0xC0, 0xD0, 0xF0, 0xF1])
def test_message_classes_are_in_gsm_whatever_the_alphabet(alphabet, coding):
    assert text_of(b"\x015 \0 caf\5 \x1b\x65", alphabet, coding=coding) == "£5 @ café €"


def test_a_word_that_may_go_on_in_a_missing_part_is_left_out():
    messages = LongMessages()
    assert add(messages, b"See paypal.co", 1, 4).text(whole_words=True) == "See "
    assert add(messages, "आपका कर्ज".encode(), 1, 2, codec="utf-8").text(whole_words=True) == "आपका "
    assert add(messages, b"paypal.co and b.c/x", 3, 4).text(whole_words=True) == "See   and b.c/"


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
