"""The files that people really have."""

import csv
import gzip
import json
from pathlib import Path

import pytest
from formats import table, workbook
from hypothesis import given
from hypothesis import strategies as st
from reading import messages, read
from support import SAMPLE, run, word

from smsfilter.config.errors import SmsFilterError

ROWS = [
    ("spam", 'Win £5, say "yes"'),
    ("ham", "NA"),
    ("ham", "007"),
    ("ham", "null"),
    ("ham", "one\ntwo; three"),
]


HEADED = [("label", "text"), *ROWS]
OBJECTS = [{"label": label, "text": text} for label, text in ROWS]
SAME_MESSAGES = {
    "clean": table(HEADED),
    "no header": table(ROWS),
    "unknown headings": table([("Sınıf", "Mesaj"), *ROWS]),
    "semicolons": table(HEADED, delimiter=";"),
    "quoted tabs": table(HEADED, delimiter="\t"),
    "all quoted": table(HEADED, quoting=csv.QUOTE_ALL),
    "BOM and CRLF": "\ufeff" + table(HEADED).replace("\n", "\r\n"),
    "title and empty rows": table([("Message",), (), ("label", "text"), ("", ""), *ROWS, ()]),
    "more columns": table(
        [("", " Message ", "Sent", "Class"), *((n, t, "May", k) for n, (k, t) in enumerate(ROWS))]
    ),
    "usual words": table(
        [
            HEADED[0],
            *zip(
                [" SMISHING ", "Normal", "legitimate", "not_spam", "Ham."],
                (t for _, t in ROWS),
                strict=True,
            ),
        ]
    ),
    "ones and zeros": table(
        [("text", "spam"), *((text, int(label == "spam")) for label, text in ROWS)]
    ),
    "booleans": json.dumps([{"sms": text, "is_spam": label == "spam"} for label, text in ROWS]),
    "typed with spaces": "".join(f"{k}, {table([[t]])}" for k, t in HEADED),
    "pandas' own headings": table([("0", "1"), *ROWS]),
    "a column that is all normal": table(
        [("priority", "label", "text"), *(("normal", int(k == "spam"), t) for k, t in ROWS)]
    ),
    "a column headed spam": table([("spam", "text"), *ROWS]),
    "JSON Lines": "\n".join(map(json.dumps, OBJECTS)),
    "JSON array": json.dumps(OBJECTS, indent=2),
    "gzip": gzip.compress(table(HEADED).encode()),
    "UTF-16": table(HEADED, delimiter="\t").encode("utf-16"),
    "xlsx": workbook([("Export",), (), *HEADED], []),
}


@pytest.mark.parametrize("variant", SAME_MESSAGES)
def test_the_same_messages_however_they_were_saved(variant):
    assert messages(SAME_MESSAGES[variant]) == ROWS


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Félicitations, vous avez gagné 500 € à réclamer dès aujourd’hui"),
        ("cp1254", "Doğrulama kodunuz hazır, lütfen şifrenizi kimseyle paylaşmayınız"),
        ("gb18030", "恭喜您获得现金大奖，请立即点击链接领取您的奖品"),
    ],
)
def test_legacy_encodings(encoding, text):
    assert messages(table([("spam", text)] * 5).encode(encoding)) == [("spam", text)] * 5


def test_an_encoding_that_shows_only_after_megabytes():
    rows = [("ham", "see you at the station at six " * 5)] * 20_000 + [
        ("spam", "Gagné! Réclamez £500 dès aujourd’hui")
    ] * 3
    assert messages(table(rows).encode("cp1252")) == rows


@given(st.lists(st.text('ab ,;"\n\t', min_size=1), min_size=1, max_size=8), st.sampled_from(",;\t"))
def test_whatever_a_csv_writer_wrote_is_read_back(texts, separator):
    rows = [("ham", text) for text in texts]
    assert messages(table([HEADED[0], *rows], delimiter=separator)) == rows


def test_in_unquoted_tabs_a_quotation_mark_is_text():
    assert messages('ham\t"Hi\nspam\tWin"\nham\ta\tb\n') == [
        ("ham", '"Hi'),
        ("spam", 'Win"'),
        ("ham", "a\tb"),
    ]


def test_text_that_spilled_into_unnamed_columns_is_joined():
    assert messages("v1,v2,,,\nham,one, two,,three\nspam,four,,,\n") == [
        ("ham", "one, two,,three"),
        ("spam", "four"),
    ]


def test_plain_text_is_a_message_a_line():
    lines = ["[PROMO] Win, now", "Message", '"Hi" she said; ok', "spam", "007"]
    assert messages("\n\n".join(lines), "in.txt") == [(None, line) for line in lines]


def test_row_numbers_are_no_ids_and_real_ids_are():
    first, _ = read("id,text\n1,a\n2,b\n")
    second, _ = read("id,text\n1,c\n2,d\n")
    assert not {entry.id for entry in first} & {entry.id for entry in second}
    assert [entry.id for entry in read("id,text\n1,a\n2,b\n", columns={"id": "id"})[0]] == [
        "1",
        "2",
    ]
    assert read("id,text\n583,a\n41,b\n")[0][0].id != "583"
    assert [entry.id for entry in read("id,text\n9041,a\n9042,b\n")[0]] == ["9041", "9042"]
    assert [(e.id, e.label, e.text) for e in read("id,label\n1,ham\n2,forget\n")[0]] == [
        ("1", "ham", None),
        ("2", "forget", None),
    ]


def test_ids_tell_repeats_and_senders_apart_and_survive_mended_labels():
    ids = [entry.id for entry in read("text,sender,label\na,x,ham\na,x,ham\nb,x,ham\n")[0]]
    assert len(set(ids)) == 3
    assert [entry.id for entry in read("text,sender,label\na,x,spam\na,x,hm\nb,x,ham\n")[0]] == ids[
        ::2
    ]
    assert read("text,sender\na,y\n")[0][0].id != ids[0]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("maybe,hello", "unknown label; see"),
        ("ham,", "no text"),
        ('ham,"never closed', "quotation marks"),
        ("ham," + "x" * 17_000, "too long"),
        ("ham," + "x" * 3_000_000, "too long"),
    ],
    ids=range(5),
)
def test_a_bad_row_is_reported_by_line_and_the_rest_go_on(row, cause):
    entries, [problem] = read(f'label,text\nham,"one\ntwo"\n{row}\nspam,three\nham,four\n')
    assert [entry.text for entry in entries] == ["one\ntwo", "three", "four"]
    assert "line 4" in problem
    assert cause in problem


def test_skipped_rows_show_in_the_summary_and_the_exit_status():
    Path("in.jsonl").write_text('{"text": "a"}\n{"text": \n[1]\n{"text": "b", "label": "ham"}\n')
    done = run("inspect", "in.jsonl", "--json", status=3)
    found = json.loads(done.stdout)
    assert [found[name] for name in ("messages", "spam", "ham", "unlabelled", "skipped")] == [
        2,
        0,
        1,
        1,
        2,
    ]
    assert "line 2" in done.stderr


@pytest.mark.parametrize(
    ("content", "cause", "settled_by"),
    [
        (
            "text,label\na,1\nb,2\n",
            "--spam-labels 1 --ham-labels 2",
            {"spam_labels": ["1"], "ham_labels": ["2"]},
        ),
        ("a,b,text\nspam,ham,x\nham,ham,y\n", "--label-column", {"columns": {"label": "a"}}),
        ("label,one,two\nham,hello you,hello me\n", "--text-column", {"columns": {"text": "two"}}),
        ("p,q\nhello,you\nhi,me\n", "--text-column", {"columns": {"text": "p"}}),
        ("ref,label\nSM1,spam\nSM2,ham\n", "--id-column", {"columns": {"id": "ref"}}),
        (
            "id,note,label\nm1,too short,spam\nm2,ok,ham\n",
            "--text-column",
            {"columns": {"text": "note"}},
        ),
        (workbook(HEADED, HEADED), "--sheet", {"sheet": "Sheet"}),
    ],
    ids=range(7),
)
def test_what_is_ambiguous_is_asked_and_not_guessed(content, cause, settled_by):
    with pytest.raises(SmsFilterError, match=cause):
        read(content)
    assert messages(content, **settled_by)


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(table(ROWS * 999).encode())[:-30],
        b"PK\x03\x04junk",
        '<?xml version="1.0"?>\n<notes/>',
        '// May\n[{"text": "a"}]',
        bytes(range(256)) * 9,
    ],
    ids=range(5),
)
def test_a_broken_file_is_refused_by_name(content):
    with pytest.raises(SmsFilterError, match=r"in\.csv"):
        read(content)


def test_standard_input_is_read_like_a_file():
    done = run("inspect", "-", "--json", stdin=table((word(spam), text) for text, spam in SAMPLE))
    assert json.loads(done.stdout)["messages"] == len(SAMPLE)


@pytest.mark.parametrize(
    ("name", "options", "total", "spam"),
    [
        ("SMSSpamCollection", {}, 5574, 747),
        ("kaggle-spam.csv", {}, 5572, 747),
        ("kaggle-category-message.csv", {}, 5572, 747),
        ("kaggle-blank-first-line.csv", {}, 5572, 747),
        ("turkish-semicolons.csv", {}, 4751, 2536),
        (
            "indonesian-numeric-labels.csv",
            {"spam_labels": ["1", "2"], "ham_labels": ["0"]},
            1143,
            574,
        ),
    ],
)
def test_the_public_files(corpus_files, name, options, total, spam):
    found = messages((corpus_files / name).read_bytes(), name, **options)
    assert (len(found), sum(label == "spam" for label, _ in found)) == (total, spam)


def test_the_indonesian_file_is_asked_about(corpus_files):
    refusal = run("inspect", corpus_files / "indonesian-numeric-labels.csv", status=1).stderr
    assert "'2' (239)" in refusal
    assert "--spam-labels 1,2 --ham-labels 0" in refusal


def test_smsspamcollections_texts_are_read_to_the_letter(corpus_files, sms):
    found = messages((corpus_files / "SMSSpamCollection").read_bytes(), "SMSSpamCollection")
    assert found == [(word(spam), text) for text, spam in sms]


def test_a_cell_that_reads_like_a_heading_is_not_the_header():
    rows = [("Typ", "Inhalt"), *[("SMS", "Bin gleich da, bis dann")] * 9]
    assert messages(table(rows), columns={"text": "Inhalt"}) == [(None, rows[1][1])] * 9
    with pytest.raises(SmsFilterError, match="--text-column"):
        read(table(rows))
    assert messages("Messages\nfrom,body\n+44,hello\n") == [(None, "hello")]
    for prose in (["Hi John, text", "See you, bye"], ["Yes, I will come", "No, not today"]):
        assert messages("\n".join(prose), "in.txt") == [(None, line) for line in prose]


def test_a_first_row_with_a_bad_label_is_reported_and_not_taken_for_a_header():
    assert "line 1" in read("promo,Big sale today\nham,hello\nspam,win\n")[1][0]
