"""What is found in a table: its encoding, its columns and its labels."""

import pytest
from formats import table
from reading import messages, read

from smsfilter.config.errors import SmsFilterError

NINE_MS = 1_896_080_400_000
TEXTS = {
    "cp1252": "Votre café coûte 5 € à la gare, déjà payé. Répondez « oui » à ce numéro très vite",
    "cp1254": "Değerli müşterimiz, yarın öğleden sonra şubemize uğrayıp ödülünüzü alın",
    "cp1251": "Уважаемый клиент, ваша посылка ждёт вас в отделении до пятницы",
    "cp874": "เรียนลูกค้า พัสดุของท่านมาถึงแล้ว กรุณาติดต่อรับได้ที่สาขาใกล้บ้าน",
    "gb18030": "尊敬的客户您的包裹已经到达请在本周五之前到附近的网点领取",
}


@pytest.mark.parametrize("encoding", TEXTS)
def test_a_legacy_encoding_is_found(encoding):
    rows = [("ham", f"{TEXTS[encoding]} {number}") for number in range(20)]
    assert messages(table([("label", "text"), *rows]).encode(encoding)) == rows


@pytest.mark.parametrize("language", TEXTS)
@pytest.mark.parametrize("bad", [b"\xf0\x9f\x98", b"\xa3", b"\xff"])
def test_a_bad_byte_in_utf_8_costs_only_its_own_row(language, bad):
    rows = [("ham", f"{TEXTS[language]} {number}") for number in range(9)]
    entries, problems = read(table([("label", "text"), *rows]).encode() + b"ham,cut " + bad + b"\n")
    assert [(entry.label, entry.text) for entry in entries] == rows
    assert len(problems) == 1
    assert "line 11" in problems[0]


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("label,text,\nspam,win a prize,09:00:01\nham,see you soon,09:00:02\n", ["spam", "ham"]),
        ("spam,win a prize,1\nham,see you soon,0\n", ["spam", "ham"]),
        ("type,text\nincoming,win a prize\noutgoing,see you soon\n", [None, None]),
        ("text,read\nwin a prize,1\nsee you soon,0\n", [None, None]),
        ("SMS,Content\nSMS,win a prize\nSMS,see you soon\n", [None, None]),
        ("Text,TextDecoded\n00770069,win a prize\n00730065,see you soon\n", [None, None]),
        ("label,text\n1e+00,win a prize\n0.000e+00,see you soon\n", ["spam", "ham"]),
    ],
)
def test_other_columns_pass_neither_for_the_text_nor_for_labels(content, labels):
    assert messages(content) == list(zip(labels, ["win a prize", "see you soon"], strict=True))


def test_a_twilio_export_gives_every_field():
    (entry,), _ = read(
        "From,To,Body,Status,SentDate,AccountSid,Sid,Direction\n"
        "+15005550006,+447700900123,hello you,delivered,2030-01-31T10:00:00+01:00,AC1,SM1,inbound\n"
    )
    assert (entry.id, entry.sender, entry.recipient) == ("SM1", "+15005550006", "+447700900123")
    assert (entry.customer, entry.sent_at, entry.label) == ("AC1", NINE_MS, None)


@pytest.mark.parametrize(
    "time",
    [
        "2030-01-31 09:00:00",
        "1896080400",
        "1896080400000",
        "47514.375",
        "31/01/2030 09:00",
        "1/31/2030 9:00 AM",
        "Thu, 31 Jan 2030 10:00:00 +0100",
    ],
)
def test_times_are_read(time):
    assert read(table([("text", "date"), ("hello you", time)]))[0][0].sent_at == NINE_MS


def test_a_time_whose_day_and_month_are_unclear_is_left_out():
    assert read("text,date\nhello you,01/02/2030 09:00\n")[0][0].sent_at is None


@pytest.mark.parametrize("rows_before", [0, 3_000])
def test_rounded_ids_stop_the_command(rows_before):
    rows = [(f"m{number}", "hello you") for number in range(rows_before)]
    with pytest.raises(SmsFilterError, match="rounded its ids"):
        read(table([("id", "text"), *rows, ("1.23457E+17", "see you")]))


def test_a_whole_file_can_be_given_one_label_or_none():
    content = "text,a,b\nwin a prize,spam,ham\nsee you soon,ham,spam\n"
    assert messages("text\nwin a prize\n", label="spam") == [("spam", "win a prize")]
    with pytest.raises(SmsFilterError, match="has other labels"):
        read(content, label="spam")
    assert [label for label, _ in messages(content, no_labels=True)] == [None, None]


@pytest.mark.parametrize("encoding", TEXTS)
def test_one_row_beyond_ascii_is_enough_to_tell_an_encoding(encoding):
    rows = [("ham", "See you at the station at six")] * 100 + [("ham", TEXTS[encoding])]
    assert messages(table([("label", "text"), *rows]).encode(encoding)) == rows


@pytest.mark.parametrize(
    ("content", "sent_at"),
    [
        ("date,time,text\n2030-01-31,09:00:00,hello you\n", NINE_MS),
        ("date,text\nThu Jan 31 2030 10:00:00 GMT+0100,hello you\n", NINE_MS),
        ("date,text\n26/01/15 09:15,hello you\n26/01/16 09:15,hello you\n", None),
        ("submit_date,text\n2601311015,hello you\n", None),
        ("ham,hello you, 2030-01-31 09:00\nspam,hello you, 2030-01-31 09:01\n", None),
        ("short_message,decoded_text\n0x6869,hello you\n", None),
    ],
)
def test_odd_times_and_codes_are_read_right_or_left_out(content, sent_at):
    assert {(entry.text, entry.sent_at) for entry in read(content)[0]} == {("hello you", sent_at)}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,text\n123456789012345000,hi you\n123456789012345000,ho you\n", "rounded"),
        ("from,to,class,text\nShop,447,1,hi you\nBank,448,0,ho you\n", "--label-column"),
        ("<table border=1>\n<tr><td>text</td></tr></table>", "HTML"),
        ("ham,Ci vediamo più tardi è già pronto\n".encode("cp1252"), "--encoding"),
    ],
)
def test_what_only_looks_like_ids_labels_or_texts_stops_the_command(content, cause):
    with pytest.raises(SmsFilterError, match=cause):
        read(content)
