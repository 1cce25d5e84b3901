"""The sender's part in the score, and words that were cut."""

import json
import math
import random
from pathlib import Path

import corpora
import pytest
import trials
from disguises import DISGUISES, cut_words
from support import HAM, SAMPLE, SPAM, as_bytes, labelled, word

from smsfilter.producer import Message
from smsfilter.store.learning.lessons import Lesson, ModelSettings, Unlabelled
from smsfilter.worker.model.explanation import explain
from smsfilter.worker.model.model import Model

DOUBTFUL = "Your offer is ready, reply now"


def lessons(with_senders=True):
    return [
        Lesson(text, "", ("mybank", "80082")[spam] if with_senders else None, word(spam), key=key)
        for key, (text, spam) in enumerate(SAMPLE)
    ]


def taught(steps):
    model = Model(ModelSettings())
    model.learn(steps)
    return model


def score(model, text, sender=None):
    return model.learn([Unlabelled(text, sender=sender)])[0].score


def test_a_history_moves_the_score_and_without_a_sender_nothing_changes():
    model = taught(lessons())
    assert (
        score(model, DOUBTFUL, "mybank") < score(model, DOUBTFUL) < score(model, DOUBTFUL, "80082")
    )
    assert score(model, DOUBTFUL) == score(taught(lessons(with_senders=False)), DOUBTFUL)
    assert score(model, SPAM, "mybank") > 0.5


@pytest.mark.parametrize("text", [DOUBTFUL, SPAM, f"{HAM} {SPAM} " * 3, "Cla im your fr ee pri ze"])
def test_the_explanation_adds_up_with_the_senders_part(text):
    model = taught(lessons())
    found = explain(model, text, "mybank")
    assert 1 / (1 + math.exp(-found.log_odds)) == pytest.approx(
        score(model, text, "mybank"), abs=1e-4
    )
    assert any(sign.text.startswith("its sender") and sign.push < 0 for sign in found.signs)


def test_a_withdrawn_label_leaves_its_senders_history():
    model = taught([Lesson(HAM, "", "acme", "spam", key=1), Lesson(label="undo", key=1, late=True)])
    assert model.senders.known("acme")[1:] == (0, 0)
    assert b"acme" not in repr(model.to_state().memory).encode()


def test_neither_batching_a_restart_nor_a_rebuild_changes_anything():
    whole, parts = taught(lessons()), taught(lessons()[:100])
    parts = Model.from_state(parts.to_state())
    for lesson in lessons()[100:]:
        parts.learn([lesson])
    assert as_bytes(parts) == as_bytes(whole) == as_bytes(whole.rebuilt(whole.settings))


def test_a_worker_scores_as_evaluate_does_with_one_number_in_any_form(site):
    forms = ["+447700900123", "00447700900123", "447700900123"]
    messages = [
        Message(m.text, m.id, forms[n % 3] if m.label == "spam" else "MyBank", m.label)
        for n, m in enumerate(labelled(SAMPLE))
    ]
    rows = ({"id": m.id, "text": m.text, "sender": m.sender, "label": m.label} for m in messages)
    Path("in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    site.run("evaluate", "in.jsonl", "--scores", "out.jsonl")
    site.client.send_many(messages)
    site.drain(batch_size=7)
    offline = [json.loads(line)["score"] for line in Path("out.jsonl").read_text().splitlines()]
    assert [float(verdict["score"]) for verdict in site.entries("verdicts")] == offline
    assert site.model().senders.known(forms[0])[2] == sum(spam for _, spam in SAMPLE)


@pytest.mark.usefixtures("corpus_files")
def test_on_real_senders_and_forged_ones():
    f1, forged = trials.with_senders()
    assert f1 >= 0.925
    assert forged >= 0.9


@pytest.mark.usefixtures("corpus_files")
@pytest.mark.parametrize(
    ("name", "disguise"),
    [
        (corpora.SMS, cut_words),
        ("exais", cut_words),
        ("chinese", DISGUISES["symbols between Chinese characters"]),
    ],
)
def test_cut_words_and_strewn_symbols_cost_little_recall(name, disguise):
    train, test = corpora.split(corpora.load(name))
    model, spam, rng = trials.taught(train), trials.texts(test, spam=True), random.Random(0)
    plain, disguised = (
        trials.scores(model, texts) >= 0.5 for texts in (spam, [disguise(t, rng) for t in spam])
    )
    assert disguised.mean() >= plain.mean() - 0.03
