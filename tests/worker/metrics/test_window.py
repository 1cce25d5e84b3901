import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from river.drift import ADWIN
from sklearn import metrics as sk

from smsfilter.worker.metrics.drift import DriftDetector
from smsfilter.worker.metrics.window import Window

graded = st.tuples(st.booleans(), st.sampled_from([0.0, 0.2, 0.5, 0.7, 0.9, 1.0]))


def verdict(score):
    return "spam" if score >= 0.9 else "unsure" if score >= 0.5 else "ham"


@given(st.lists(graded, min_size=1, max_size=40))
@example([(True, 0.5), (False, 0.5)])
@example([(True, 1.0), (True, 0.2)])
@example([(False, 0.0)])
def test_the_figures_are_scikit_learns(messages):
    window = Window(15, [(n, spam, verdict(s), s) for n, (spam, s) in enumerate(messages)])
    is_spam, scores = zip(*messages[-15:], strict=True)
    blocked = [score >= 0.9 for score in scores]
    expected = {
        name: measure(is_spam, blocked, zero_division=float("nan"))
        for name, measure in [
            ("precision", sk.precision_score),
            ("recall", sk.recall_score),
            ("f1", sk.f1_score),
        ]
    }
    expected["accuracy"] = sk.accuracy_score(is_spam, blocked)
    expected["auc"] = sk.roc_auc_score(is_spam, scores) if len(set(is_spam)) == 2 else float("nan")
    found = window.figures()
    for name, value in expected.items():
        assert found[name] == (pytest.approx(value) if value == value else None)


def test_an_empty_window_defines_no_rate():
    found = Window(10).figures()
    assert {name for name, value in found.items() if value is not None} == {
        "tp",
        "fp",
        "tn",
        "fn",
        "unsure",
        "window",
    }


def test_a_correction_keeps_its_place():
    window = Window(2, [(1, True, "spam", 1.0), (2, True, "spam", 1.0)])
    window.relabel(1, False)
    assert window.figures()["fp"] == 1
    window.add((3, True, "spam", 1.0))
    assert window.figures()["fp"] == 0


def test_drift_is_a_rise_in_errors_and_not_a_fall():
    rising, falling = DriftDetector(), DriftDetector()
    assert sum(map(rising.update, [False] * 1000 + [True, False] * 200)) == 1
    assert not any(map(falling.update, [True, False] * 500 + [False] * 1000))


def test_a_restored_detector_fires_at_the_same_message():
    original = DriftDetector()
    for n in range(25_000):
        original.update(n % 50 == 0)
    assert len(original.errors) < 20_000
    restored, errors = DriftDetector(bytes(original.errors)), [True, False, False] * 100
    fired = [*map(original.update, errors)]
    assert any(fired)
    assert [*map(restored.update, errors)] == fired


def test_drift_is_found_where_river_s_own_adwin_finds_it():
    errors = [False] * 500 + [True] * 200
    ours, theirs = DriftDetector(), ADWIN()
    expected = next(n for n, e in enumerate(errors) if theirs.update(e) or theirs.drift_detected)
    assert [*map(ours.update, errors)].index(True) == expected
