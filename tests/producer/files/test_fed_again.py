"""A file that is fed again teaches and grades only its new and changed rows."""

import random
import time
from pathlib import Path

import pytest
from support import HAM, SAMPLE, json_lines, word

from smsfilter.producer.files.reader import MessageFile
from smsfilter.producer.sending.feed import feed
from smsfilter.producer.sending.input_writer import InputWriter
from smsfilter.worker import admin

ROWS = [f"{word(is_spam)}\t{text}" for text, is_spam in SAMPLE] + ["ham\tOk"] * 3
NEW = "ham\tA row that was not there before"


def send(site, rows, heading="label\ttext", **settings):
    """Feed the rows and process them. Return their ids."""
    Path("in.tsv").write_text("".join(f"{row}\n" for row in [heading, *rows]), encoding="utf-8")
    ids = []
    with MessageFile("in.tsv") as file:
        feed(
            file,
            InputWriter(site.store()),
            100,
            None,
            lambda sent, _: ids.extend(r.entry.id for r in sent),
        )
    site.drain(**settings)
    return ids


def expire(site):
    time.sleep(0.01)
    site.drain(retention_s=0.001)
    site.drain(retention_s=3600)
    assert not site.redis.hlen("{sms}:records")


def counts(site):
    metrics = site.metrics()
    return metrics.learned, metrics.window, metrics.spam_lessons + metrics.ham_lessons


@pytest.mark.parametrize("has_expired", [False, True])
@pytest.mark.parametrize(
    ("rows", "new"),
    [
        (ROWS, 0),
        ([ROWS[0], NEW, *ROWS[2:]], 1),
        ([NEW, *ROWS], 1),
        (["ham\tOk", *ROWS], 1),
        (ROWS[1:], 0),
        (random.Random(0).sample(ROWS, len(ROWS)), 0),
    ],
    ids=["same", "edited", "inserted", "repeated", "deleted", "reordered"],
)
def test_only_new_rows_are_taught(site, rows, new, has_expired):
    send(site, ROWS)
    before = counts(site)
    if has_expired:
        expire(site)
    ids = send(site, rows)
    assert counts(site) == tuple(count + new for count in before)
    assert len({*ids}) == len(rows)
    assert all(map(site.client.verdict, ids))


@pytest.mark.parametrize("has_expired", [False, True])
def test_corrections_stay_and_forgotten_texts_do_not_come_back(site, has_expired):
    corrected, undone, forgotten, forgotten_later, edited, *_ = send(site, ROWS)
    site.client.label(corrected, word(not SAMPLE[0][1]))
    site.client.label(undone, "undo")
    site.client.label(forgotten, "forget")
    site.drain()
    if has_expired:
        expire(site)
    site.client.label(forgotten_later, "forget")
    site.drain()
    learned = site.metrics().learned

    send(site, [NEW, *ROWS[:4], f"{word(not SAMPLE[4][1])}\t{SAMPLE[4][0]}", *ROWS[5:]])
    remembered = {lesson.text: bool(lesson.label) for lesson in site.model().memory}
    assert [remembered.get(text) for text, _ in SAMPLE[:5]] == [
        not SAMPLE[0][1],
        *[None] * 3,
        not SAMPLE[4][1],
    ]
    assert site.metrics().learned == learned + 2
    assert site.record(edited)["label"] == word(not SAMPLE[4][1])
    assert ["text" in site.record(name) for name in (forgotten, forgotten_later)] == [False] * 2
    assert site.metrics().scored == len({*site.verdict_ids()}) + has_expired * len(ROWS)


def test_rows_with_ids_are_known_after_their_records_have_expired(site):
    rows = [f"m{number}\t{row}" for number, row in enumerate(ROWS)]
    send(site, rows, "id\tlabel\ttext")
    expire(site)
    send(site, [f"m0\t{NEW}", *rows[1:], "another\tham\tOk"], "id\tlabel\ttext")
    assert site.metrics().learned == len(ROWS) + 2


def test_the_same_text_from_another_sender_is_another_row(site):
    for sender in ("Bank", "Shop", "Bank"):
        send(site, [f"{sender}\tham\t{HAM}"], "sender\tlabel\ttext")
    assert site.metrics().learned == 2


def test_after_a_reset_an_expired_file_is_taught_and_graded_afresh(site):
    send(site, ROWS)
    before, checksum = counts(site), site.model().checksum()
    expire(site)
    admin.reset(site.store())
    send(site, ROWS)
    assert (counts(site), site.model().checksum()) == (before, checksum)


def test_what_is_remembered_of_rows_is_bounded(site):
    site.drain(retention_rows=50)
    send(site, [f"{row} {number}" for number in range(3) for row in ROWS], batch_size=50)
    for name in ("rows", "rows:older", "rows:taught", "rows:taught:older"):
        assert 0 < site.redis.hlen(f"{{sms}}:{name}") <= 150


@pytest.mark.parametrize("labels", [["spam"], ["spam", "undo", "spam"]])
@pytest.mark.parametrize("comes_first", [False, True])
def test_late_labels_that_are_fed_again_undo_no_correction(taught, labels, comes_first):
    rows = [f"a\t{label}" for label in labels]
    if not comes_first:
        taught.client.send(HAM, id="a")
    send(taught, rows, "id\tlabel")
    taught.client.send(HAM, id="a")
    taught.drain()
    assert taught.record("a")["label"] == "spam"
    taught.client.label("a", "ham")
    send(taught, rows, "id\tlabel")
    assert taught.record("a")["label"] == "ham"

    admin.reset(taught.store())
    send(taught, rows, "id\tlabel")
    assert (taught.metrics().spam_lessons, taught.metrics().ham_lessons) == (0, 1)
    send(taught, [*rows, "a\tspam"], "id\tlabel")
    assert taught.record("a")["label"] == "spam"


def test_produce_reports_the_one_edited_row_as_new(site, traffic):
    path, rows = traffic
    site.worker()
    site.run("produce", path, "--out", "first.jsonl")
    before, lines = site.metrics(), path.read_bytes().split(b"\n")
    Path("edited").write_bytes(b"\n".join([lines[0], lines[1] + b" edited", *lines[2:]]))
    summary = site.json("produce", "edited", "--out", "second.jsonl")
    assert (summary["new"], summary["duplicate"]) == (1, len(rows) - 1)
    assert site.metrics().learned == len(rows) + 1
    assert abs(site.metrics().tp - before.tp) <= 1
    first, second = (json_lines(Path(f"{n}.jsonl").read_text("utf-8")) for n in ("first", "second"))
    assert first[2:] == [row | {"status": "new"} for row in second[2:]]


@pytest.mark.parametrize("when", ["at once", "later", "after expiry"])
@pytest.mark.parametrize("label", ["", "ham"])
def test_a_forgotten_row_that_had_no_label_does_not_come_back(site, when, label):
    rows = [f"\t{text}" for text, _ in SAMPLE[:9]] + ["\tMy secret is 4711"]
    secret = send(site, rows)[-1]
    site.client.label(secret, "forget")
    if when != "at once":
        site.drain()
    if when == "after expiry":
        expire(site)
    for again in ([NEW, *rows[:-1], label + rows[-1]], rows):
        assert site.client.verdict(send(site, again)[-1])
        assert "4711" not in repr([site.redis.hvals("{sms}:records"), [*site.model().memory]])


def test_a_late_label_that_is_fed_again_does_not_overrule_a_waiting_correction(site):
    messages, labels = ([f"a\t{HAM}"], "id\ttext"), (["a\tspam"], "id\tlabel")
    send(site, *messages)
    send(site, *labels)
    expire(site)
    site.client.label("a", "ham")
    send(site, *labels)
    send(site, *messages)
    assert (site.record("a")["label"], site.metrics().spam_lessons) == ("ham", 0)


def test_a_message_that_waited_for_the_first_worker_is_not_taken_for_a_row(site):
    site.client.send(HAM, label="ham")
    site.drain()
    send(site, [f"ham\t{HAM}"])
    assert site.metrics().learned == 2
