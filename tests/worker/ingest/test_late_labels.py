import random
import re
import time
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import HAM, SAMPLE, SPAM, as_bytes, labelled, word

from smsfilter.producer import Message
from smsfilter.producer.review.labelling import Asked, answer
from smsfilter.producer.review.picking import Review
from smsfilter.producer.sending.input_writer import InputWriter
from smsfilter.worker.ingest.batch import Batch
from smsfilter.worker.ingest.pipeline import Pipeline
from smsfilter.worker.learning.log_reader import caught_up


def change(site, before):
    after = site.metrics()
    names = ("tp", "fp", "tn", "fn", "window", "learned", "spam_lessons", "ham_lessons")
    differences = {name: getattr(after, name) - getattr(before, name) for name in names}
    return {name: value for name, value in differences.items() if value}


def test_a_label_grades_the_published_verdict_and_can_be_repeated_replaced_and_forgotten(taught):
    taught.client.send(SPAM, id="a", sender="someone")
    taught.drain()
    before = taught.metrics()

    taught.run("label", "a", "ham")
    taught.drain()
    assert change(taught, before) == {"fp": 1, "window": 1, "learned": 1, "ham_lessons": 1}
    model = as_bytes(taught.model())

    taught.client.label("a", "ham")
    taught.drain()
    assert as_bytes(taught.model()) == model

    Path("labels.csv").write_text("id,label\na,spam\n")
    taught.run("produce", "labels.csv")
    taught.drain()
    assert change(taught, before) == {"tp": 1, "window": 1, "learned": 2, "spam_lessons": 1}

    taught.add(id="a", label="forget")
    taught.drain()
    assert change(taught, before) == {"learned": 2}
    assert not {"text", "sender", "label"} & taught.record("a").keys()
    assert SPAM not in [lesson.text for lesson in taught.model().memory]
    assert taught.verdict_ids().count("a") == 1


def test_a_forgotten_message_is_still_a_duplicate_and_cannot_be_taught(site):
    site.client.send_many(
        [Message(HAM, "a"), Message(id="a", label="forget"), Message(HAM, "a", label="ham")]
    )
    site.client.send_many([Message(SPAM, "a"), Message(id="a", label="spam")])
    site.drain()
    assert [letter["reason"] for letter in site.entries("dead")] == [
        "this id was used for another text",
        "this message was forgotten",
    ]
    assert (site.metrics().duplicates, site.metrics().learned, site.record("a").get("text")) == (
        1,
        0,
        None,
    )


def test_an_unchanged_duplicate_never_undoes_a_correction(site):
    for message in (
        Message(HAM, "a", label="spam"),
        Message(id="a", label="ham"),
        Message(HAM, "a", label="spam"),
    ):
        site.client.send_many([message])
        site.drain()
    assert (site.record("a")["label"], site.metrics().learned) == ("ham", 2)


def test_a_label_that_overtakes_its_message_waits_for_it(taught):
    before = taught.metrics()
    taught.client.label("a", "spam")
    taught.drain()
    assert (taught.metrics().early_labels, taught.client.verdict("a")) == (1, None)
    taught.client.send(SPAM, id="a")
    taught.drain()
    assert change(taught, before) == {"tp": 1, "window": 1, "learned": 1, "spam_lessons": 1}
    assert taught.metrics().early_labels == 0


def test_a_label_that_waits_too_long_or_among_too_many_is_a_dead_letter_to_requeue(site):
    for name in "abc":
        site.client.label(name, "ham")
        site.drain(max_early_labels=2)
    assert [letter["id"] for letter in site.entries("dead")] == ["a"]
    time.sleep(0.02)
    site.drain(early_label_wait_s=0.01)
    assert {letter["reason"] for letter in site.entries("dead")} == {"unknown or expired id"}
    assert site.redis.hlen("{sms}:records") == 0

    site.client.send_many([Message(HAM, "a"), Message(HAM, "b")])
    assert site.json("dead", "requeue", "a") == {"requeued": 1}
    site.drain()
    assert (site.metrics().learned, len(site.entries("dead"))) == (1, 2)


@pytest.mark.parametrize("text", [None, HAM])
def test_of_two_labels_the_later_holds_whichever_worker_is_first(taught, text):
    store = taught.store()
    taught.client.send(HAM, id="a", label="ham")
    taught.client.send_many(Message(text, "a", label=label) for label in ("spam", "ham"))
    first, earlier, later = taught.hold("w")
    pipeline = Pipeline(store, "w", caught_up(store))
    for entry in (first, later, earlier):
        pipeline.process(Batch.of([entry]))
    assert taught.record("a")["label"] == "ham"


def test_learn_teaches_a_text(site):
    taught = site.json("learn", "spam", SPAM)
    site.drain()
    assert (site.record(taught["id"])["label"], site.metrics().spam_lessons) == ("spam", 1)


def test_with_low_coverage_only_the_audit_figures_are_shown(taught):
    assert "coverage" not in taught.run("metrics").stdout
    taught.client.send_many([Message(SPAM, f"u{n}") for n in range(900)])
    taught.client.label("u0", "ham")
    taught.client.label("u1", "spam", audit=True)
    taught.drain()
    metrics, shown = taught.metrics(), taught.run("metrics").stdout
    assert (metrics.label_coverage, metrics.audit_window, metrics.audit_precision) == (0.102, 1, 1)
    assert "coverage is low (10%)" in shown
    assert ("1 audited" in shown, "graded" in shown) == (True, False)
    assert re.search(r"audited.*\n *precision +too few +0.05 to 1.00 +1 of 1", shown)
    assert "1.000" not in shown


def test_an_audit_counts_the_reported_messages_that_it_draws(taught):
    taught.client.send_many([Message(HAM, f"u{n}") for n in range(len(SAMPLE))])
    taught.drain()
    asked = {f"sample{n}" for n in range(len(SAMPLE))} | {"u0"}  # The variant's example.
    candidates = [
        found for found in Review(taught.store(), asked).pick(200, random.Random(0)) if found.audit
    ]
    store = taught.store()
    for found in candidates:
        answer(store, InputWriter(store).send, Asked.of(found), "ham", "Ann")
    taught.drain()
    assert taught.metrics().learned == len(SAMPLE) + len(candidates)
    assert 1.6 < taught.metrics().audit_window / len(candidates) < 2.1


IDS = st.sampled_from("abc")
LABELS = st.sampled_from(["spam", "ham"])
STEPS = st.one_of(
    st.tuples(st.just("send"), IDS, st.none() | LABELS),
    st.tuples(st.just("label"), IDS, LABELS | st.sampled_from(["forget", "undo"])),
    st.just(("restart", None, None)),
)


def by_the_promises(steps):
    """What should hold after the steps: for each message sent, its label or "forget"."""
    labels, arrived_with, waiting = {}, {}, {}

    def label(name, value, where):
        if where.get(name) != "forget":
            where[name] = value

    for kind, name, value in steps:
        if kind == "label":
            label(name, value, labels if name in labels else waiting)
        elif kind == "send" and name not in labels:
            labels[name], arrived_with[name] = waiting.get(name, value), value
        elif kind == "send" and value not in (None, arrived_with[name]):
            arrived_with[name] = value
            label(name, value, labels)
    return {name: None if value == "undo" else value for name, value in labels.items()}


@pytest.mark.slow
@settings(max_examples=25)
@given(steps=st.lists(STEPS, min_size=3, max_size=12), batch_size=st.sampled_from([1, 3, 512]))
@example(
    [("send", "a", "ham"), ("label", "a", "spam"), ("restart", None, None), ("send", "a", "ham")],
    512,
)
def test_any_sequence_of_sends_labels_and_restarts(site, steps, batch_size):
    site.redis.flushall()
    site.client.send_many(labelled([(SPAM, True), (HAM, False)] * 20))
    for kind, name, value in [*steps, ("restart", None, None)]:
        if kind == "restart":
            site.drain(batch_size=batch_size)
        else:
            site.client.send_many(
                [Message(f"text {name}" if kind == "send" else None, name, None, value)]
            )

    expected, metrics = by_the_promises(steps), site.metrics()
    in_force = {
        f"text {name}": label for name, label in expected.items() if label in ("spam", "ham")
    }
    remembered = {old.text: ("ham", "spam")[old.label] for old in site.model().memory}
    assert sorted(site.verdict_ids()[40:]) == sorted(expected)
    assert remembered == {SPAM: "spam", HAM: "ham"} | in_force
    spam = [*in_force.values()].count("spam")
    assert (metrics.tp + metrics.fn, metrics.fp + metrics.tn) == (spam, len(in_force) - spam)
    assert (metrics.spam_lessons, metrics.ham_lessons) == (20 + spam, 20 + len(in_force) - spam)
    for name, label in expected.items():
        assert ("text" in site.record(name)) == (label != "forget")


def test_forget_reaches_the_model_after_the_record_has_expired(site):
    site.client.send_many(labelled([(SPAM, True), (HAM, False)]))
    site.drain(retention_messages=1)
    site.client.label("m0", "forget")
    site.drain()
    site.drain(early_label_wait_s=0.001)
    assert [old.text for old in site.model().memory] == [HAM]
    assert (site.metrics().dead, site.metrics().spam_lessons) == (0, 0)


def test_a_message_is_scored_with_a_label_for_an_earlier_one_of_its_batch(site):
    site.client.send_many([Message(SPAM, "a"), Message(id="a", label="spam"), Message(HAM, "b")])
    site.drain()
    assert [(v["id"], v["model"]) for v in site.entries("verdicts")] == [("a", "0"), ("b", "1")]


def test_an_audit_does_not_undo_a_correction_made_after_the_draw(taught):
    store, asked = taught.store(), Asked("sample1", True, ["sample0"])
    corrected = word(not SAMPLE[0][1])
    taught.client.label("sample0", corrected)
    taught.drain()
    answer(store, InputWriter(store).send, asked, word(SAMPLE[1][1]), "Ann")
    taught.drain()
    assert (taught.record("sample0")["label"], taught.record("sample0")["audit"]) == (
        corrected,
        True,
    )


def test_a_text_that_looks_like_a_label_does_not_count_towards_coverage(site):
    site.client.send_many(['{"text":"a","label":"ham"}', Message(HAM, label="ham")])
    site.drain()
    assert site.metrics().label_coverage == 0.5
