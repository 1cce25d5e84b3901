"""A withdrawn or corrected label leaves its text with the score that the right labels give."""

import numpy as np
import pytest
import trials
from support import SAMPLE

from smsfilter.store.learning.lessons import Lesson, ModelSettings

ORDINARY = "Shall I pick up some bread and milk on my way back?"


def score(*labels, text=ORDINARY, settings=None):
    """Each label is a key and a value for the same text."""
    model = trials.taught(SAMPLE, settings)
    model.learn(Lesson(text, label=label, key=key, late=True) for key, label in labels)
    return trials.scores(model, [text])[0]


@pytest.mark.parametrize("last", ["undo", "forget", "ham"])
def test_through_a_worker(taught, last):
    before = taught.client.send(ORDINARY, label="spam")
    taught.drain()
    assert taught.model().assess([ORDINARY])[0].score > 0.8
    taught.client.label(before, last)
    taught.drain()
    right = score((-1, "ham")) if last == "ham" else score()
    assert taught.model().assess([ORDINARY])[0].score == pytest.approx(right, abs=0.05)


@pytest.mark.parametrize("text", [ORDINARY, "Ok", trials.CODES[2].format(n=482913)])
@pytest.mark.parametrize("copies", [0, 1, 50])
@pytest.mark.parametrize("withdrawn", ["spam", "ham"])
def test_the_other_lessons_with_the_same_text_keep_their_say(text, copies, withdrawn):
    others = [(-2 - number, "ham") for number in range(copies)]
    found = score(*others, (-1, withdrawn), (-1, "undo"), text=text)
    assert found == pytest.approx(score(*others, text=text), abs=0.05)


def test_a_lesson_that_has_left_the_memory():
    right, model = (trials.taught(SAMPLE, ModelSettings(replay_memory=100)) for _ in range(2))
    model.learn([Lesson(ORDINARY, label="spam", key=-1)])
    for each in (right, model):
        trials.teach(each, SAMPLE * 2)
    assert not model.memory.get(-1)
    model.learn([Lesson(ORDINARY, label="undo", key=-1, late=True, replaces="spam")])
    assert trials.scores(model, [ORDINARY]) == pytest.approx(
        trials.scores(right, [ORDINARY]), abs=0.05
    )


@pytest.mark.parametrize("later", [0, 300])
def test_on_real_messages(sms, later):
    for gaps in trials.withdrawn(sms, later).values():
        assert np.mean(np.array(gaps) <= 0.05) >= 0.95
