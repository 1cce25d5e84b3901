"""Subscribers' reports."""

import random
import time
from pathlib import Path

import pytest
from msgspec.structs import asdict
from support import SAMPLE, foreign

from smsfilter.producer import BadEntryError, Message
from smsfilter.producer.review.picking import Review
from smsfilter.store.learning.lessons import Lesson, ModelSettings, Report
from smsfilter.store.policy.terms import Policy
from smsfilter.worker.campaigns import hearing
from smsfilter.worker.model.model import Model
from smsfilter.worker.policy.filter import Filter
from smsfilter.worker.policy.steps import Steps

SCAM = "Hi mum it's me, my phone broke so save this one and message me back when you can {}"
FIGURES = ("tp", "fp", "tn", "fn", "window", "audit_window", "scored", "label_coverage")


def report(reporter, text=SCAM, label="spam", **fields):
    return Message(text and text.format(reporter), label=label, reporter=str(reporter), **fields)


def taught_by(site, *messages, **settings):
    """Return how many lessons these add."""
    before = site.metrics().learned
    site.client.send_many(messages)
    site.drain(**settings)
    return site.metrics().learned - before


def asked(site):
    return [c for c in Review(site.store()).pick(100, random.Random(0)) if c.why]


def test_three_reporters_teach_once_and_move_no_figure(taught):
    before = asdict(taught.metrics())
    assert taught_by(taught, *[report(1)] * 30, report(2, f"Fwd: {SCAM} xx")) == 0
    assert [candidate.why for candidate in asked(taught)] == ["Reported as spam by 2."]
    assert taught_by(taught, *map(report, range(3, 31))) == 1
    assert asked(taught) == []
    after = asdict(taught.metrics())
    assert [after[name] for name in FIGURES] == [before[name] for name in FIGURES]
    assert (after["reports"], taught.redis.xlen("{sms}:verdicts")) == (30, len(SAMPLE))
    assert taught.model().assess([SCAM])[0].score > 0.5


def test_one_number_in_any_form_is_one_reporter(taught):
    taught.client.policy.set("region", "GB")
    forms = ["+447700900123", "447700900123", "00447700900123", "07700 900123"]
    assert taught_by(taught, *map(report, forms)) == 0


def test_a_reporter_is_heard_ten_times_an_hour(taught):
    texts, start = foreign(31), int(1000 * time.time()) - 7_200_000
    assert (
        taught_by(
            taught, *(report(who, text, sent_at=start) for text in texts[:30] for who in "abc")
        )
        == 10
    )
    assert (
        taught_by(taught, *(report(who, texts[30], sent_at=start + 3_599_000) for who in "abc"))
        == 0
    )
    assert taught_by(taught, *(report(who, texts[30]) for who in "abc")) == 1


@pytest.mark.parametrize("by_id", [True, False])
def test_the_operators_label_holds_against_any_number_of_reporters(taught, by_id):
    taught_by(taught, Message(SCAM, "m", label="ham"))
    reports = [report(n, None, id="m") if by_id else report(n) for n in range(5)]
    assert taught_by(taught, *reports) == 0
    assert taught.record("m")["label"] == "ham"
    [question] = asked(taught)
    taught_by(taught, Message(id=question.id, label="ham"))
    assert asked(taught) == []


def test_a_scam_that_copies_a_ham_template_with_its_own_link_is_taught(taught):
    taught_by(taught, Message(f"{SCAM} bank.com/a", label="ham"))
    assert taught_by(taught, *(report(n, f"{SCAM} bank-help.top/a") for n in range(3))) == 1


def test_the_real_text_is_not_taught_for_reports_on_its_copy(taught):
    copies = [report(n, f"{SCAM} bank-help.top/a") for n in range(3)]
    assert taught_by(taught, *copies[:2], report("x", f"{SCAM} bank.com/a")) == 0
    assert taught_by(taught, copies[2]) == 1
    assert "bank-help" in [*taught.model().memory][-1].text


def test_reports_against_what_reports_have_taught_go_to_review(taught):
    assert taught_by(taught, *(report(n, label="ham") for n in range(3)), report(4), report(5)) == 1
    assert [one.why for one in asked(taught)] == ["Reported as spam by 2 and as ham by 3."]


def test_reports_by_id_wait_for_their_message_and_the_operator_can_undo_them(taught):
    before = taught.model().spam_lessons
    assert taught_by(taught, *(report(n, None, id="m") for n in range(3))) == 0
    assert taught_by(taught, Message(SCAM, "m")) == 1
    assert (taught.client.verdict("m").verdict, taught.record("m").get("label")) == ("ham", None)
    taught_by(taught, Message(id="m", label="undo"), report(4))
    assert taught.model().spam_lessons == before


def test_a_report_whose_message_never_comes_is_a_dead_letter_that_is_still_a_report(taught):
    taught_by(taught, report(1, None, id="m"), early_label_wait_s=0.001)
    [letter] = taught.entries("dead")
    assert (letter["id"], letter["label"], letter["reporter"]) == ("m", "spam", "1")


def test_a_forwarded_text_can_be_labelled_and_forgotten_and_expires(taught):
    taught_by(taught, report(1, id="r"), report(2, "Another text altogether", id="other"))
    assert taught_by(taught, Message(id="r", label="spam")) == 1
    taught_by(taught, Message(id="r", label="forget"))
    assert "mum" not in repr([taught.record("r"), *taught.model().memory]).replace("Mum", "")
    assert "reporter" not in taught.record("r")
    taught_by(taught, Message("the newest"), retention_messages=1)
    assert taught.record("other") is None


def test_a_message_gets_its_verdict_even_if_a_report_had_its_id(taught):
    taught_by(taught, report(1, id="m"), Message("Hello there", "m"))
    assert taught.client.verdict("m")


def test_a_bad_reporter_is_never_taken_for_the_operator(taught):
    for reporter in (b"\xff", "x" * 600):
        taught.add(text=SCAM, label="spam", reporter=reporter)
    taught.add(id="sample1", label="forget", reporter="1")
    assert taught_by(taught) == 0
    assert (taught.metrics().reports, taught.metrics().dead) == (2, 1)
    with pytest.raises(BadEntryError, match="no verdict"):
        taught.client.classify(SCAM, label="spam", reporter="1")


def test_from_a_file_and_the_command_line(taught):
    Path("in.csv").write_text(f'text,label,reporter\n"{SCAM}",spam,1\n"{SCAM}",spam,2\n')
    for _ in range(2):
        assert taught.json("produce", "in.csv")["reports"] == 2
    assert taught_by(taught) == 0
    taught.run("learn", "spam", SCAM, "--reporter", "3")
    assert taught_by(taught) == 1


def test_more_reports_on_a_text_that_is_labelled_ham_do_not_sign_the_whole_memory(monkeypatch):
    spam_filter, signed = Filter(Model(ModelSettings())), []
    lessons = [text for text, _ in SAMPLE] + [SCAM]
    spam_filter.take(
        Steps.of([Lesson(t, label="ham", key=2**40 + n) for n, t in enumerate(lessons)]), Policy()
    )
    reports = [Report(SCAM, label="spam", reporter=f"r{n}", key=2**41 + n) for n in range(10)]
    spam_filter.take(Steps.of(reports[:3]), Policy())
    real = hearing.signatures
    monkeypatch.setattr(hearing, "signatures", lambda texts: signed.extend(texts) or real(texts))
    assert spam_filter.take(Steps.of(reports[3:]), Policy()).reports == 7
    assert (spam_filter.model.lessons, len(signed)) == (len(lessons), 2 * 7)


def test_a_label_is_graded_though_a_waiting_report_comes_between_it_and_its_message(taught):
    before = taught.metrics().window
    taught.add(id="reported", label="spam", reporter="+447700900001")
    taught.drain()
    taught.add(id="m", text="See you at the station at six")
    taught.add(id="reported", text="Are we still on for lunch tomorrow?")
    taught.add(id="m", label="ham")
    taught.drain()
    assert taught.metrics().window == before + 1
