"""What the model promises, whatever it is taught."""

import math

import numpy as np
import pytest
import trials
from hypothesis import given, settings
from hypothesis import strategies as st
from river import evaluate, metrics
from support import HAM, SAMPLE, SPAM, as_bytes, word

from smsfilter.store.learning.lessons import Lesson, ModelSettings
from smsfilter.worker.model.classifier import SpamClassifier
from smsfilter.worker.model.explanation import explain
from smsfilter.worker.model.model import Model

LESSONS = [Lesson(text, label=word(spam), key=n) for n, (text, spam) in enumerate(SAMPLE)]
SMALL = ModelSettings(half_life=100, replay_memory=100)


@pytest.fixture(scope="module", params=["two-stage", "multinomial"])
def model(request):
    return trials.taught(SAMPLE, ModelSettings(request.param))


@settings(max_examples=8)
@given(st.lists(st.integers(0, len(LESSONS)), max_size=6))
def test_neither_batching_nor_a_restart_changes_anything(cuts):
    whole, parts = Model(SMALL), Model(SMALL)
    expected, found = whole.learn(LESSONS), []
    edges = [0, *sorted(cuts), len(LESSONS)]
    for start, end in zip(edges, edges[1:], strict=False):  # noqa: RUF007
        found += parts.learn(LESSONS[start:end])
        parts = Model.from_state(parts.to_state())
    assert [(a.score, a.lessons) for a in found] == [(a.score, a.lessons) for a in expected]
    assert as_bytes(parts) == as_bytes(whole)


def test_scoring_changes_nothing(model):
    before = as_bytes(model)
    model.assess([SPAM, HAM, SPAM * 20])
    explain(model, SPAM)
    assert as_bytes(model) == before


def test_a_lesson_is_assessed_as_it_would_be_without_its_label():
    model = trials.taught(SAMPLE)
    for text in (SPAM, f"{HAM} " * 9 + SPAM, f"{HAM} " * 60 + SPAM):
        assert model.assess([text]) == trials.teach(model, [(text, True)])


@pytest.mark.parametrize(
    "text",
    [" ", "\n", "😀", "a", "qzxv wjkq", "\0", "\u200b", "\ufdd3", "\ufdfa" * 5000, "£1 " * 5000],
)
def test_an_odd_text_gets_a_finite_score(model, text):
    assert 0 <= model.assess([text])[0].score <= 1
    assert 0 <= Model(model.settings).assess([text])[0].score <= 1


@settings(max_examples=20)
@given(st.lists(st.tuples(st.text(max_size=300), st.booleans()), max_size=30))
def test_any_lessons_leave_a_finite_model(rows):
    model = trials.taught(rows * 2)
    assert np.isfinite(model.parameters.table).all()
    assert np.isfinite(trials.scores(model, [SPAM, *trials.texts(rows)])).all()


def test_the_memory_is_bounded_and_one_class_never_pushes_out_the_other():
    model = trials.taught([(HAM, False)] + [(f"{SPAM} {n}", True) for n in range(500)], SMALL)
    assert len(model.memory) == 101
    assert HAM in [lesson.text for lesson in model.memory]


def test_a_correction_edits_the_counts_of_a_lesson_that_the_memory_has_dropped():
    model = trials.taught(
        [("zebra crossing", True)] + [(SPAM, True)] * 150, ModelSettings(replay_memory=100)
    )
    model.learn([Lesson("zebra crossing", label="ham", key=-1, late=True, replaces="spam")])
    assert (model.spam_lessons, model.ham_lessons) == (150, 1)
    assert trials.scores(model, ["zebra crossing"])[0] < 0.5


@pytest.mark.parametrize(
    "text", [SPAM, HAM, "F R E E cash at bit.ly/3abc", f"{HAM} " * 9 + SPAM, "恭喜您中奖", " "]
)
def test_an_explanation_adds_up_to_the_score(model, text):
    explanation = explain(model, text)
    total = sum(found.push for found in [*explanation.words(), *explanation.signs])
    assert 1 / (1 + math.exp(-total)) == pytest.approx(model.assess([text])[0].score, rel=1e-4)


def test_an_explanation_names_the_words_that_matter(model):
    pushes = {found.text: found.push for found in explain(model, "claim sorry").words()}
    assert pushes["claim"] > 0 > pushes["sorry"]


@pytest.mark.parametrize(("as_x", "as_y"), [(str, bool), (lambda text: {"text": text}, word)])
def test_it_is_a_river_classifier(as_x, as_y):
    stream = [(as_x(text), as_y(spam)) for text, spam in SAMPLE]
    found = evaluate.progressive_val_score(stream, SpamClassifier().clone(), metrics.Accuracy())
    is_right = (trials.progressive(SAMPLE)[0] >= 0.5) == trials.labels(SAMPLE)
    assert found.get() == pytest.approx(is_right[1:].mean())
