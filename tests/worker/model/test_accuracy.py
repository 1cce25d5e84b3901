"""The floors under the figures that `make accuracy` prints."""

import corpora
import pytest
import trials
from servers import wait_for
from support import HAM, SAMPLE, SPAM, labelled

FLOORS = {"chinese": 0.956, "india": 0.984, "indonesian": 0.960, "thai": 0.938, "turkish": 0.995}


@pytest.mark.usefixtures("corpus_files")
@pytest.mark.parametrize("name", FLOORS)
def test_f1_in_other_languages(name):
    rows = corpora.load(name)
    assert trials.f1(rows, trials.progressive(rows)[0]) >= FLOORS[name]


def test_verdicts_block_most_spam_and_hardly_any_ham(sms):
    (scores, blocked), is_spam = trials.progressive(sms), trials.labels(sms)
    assert blocked[is_spam].mean() >= 0.88
    assert blocked[~is_spam].mean() <= 0.0015
    assert trials.calibration_error(sms, scores) <= 0.01


def test_lessons_sorted_by_class(sms):
    f1 = trials.sorted_orders(sms)
    assert min(f1.values()) >= f1["unsorted"] - 0.04


def test_disguises(sms):
    recall = trials.disguised_recall(sms)
    assert [name for name, value in recall.items() if value < recall["undisguised"] - 0.02] == []


def test_padding(sms):
    for recall, ham_blocked in trials.padded(sms).values():
        assert recall >= 0.88
        assert ham_blocked <= 0.0015


def test_three_labels_correct_a_template(sms):
    for is_spam, _, score in trials.corrected(sms):
        assert score >= 0.9 if is_spam else score < 0.5


def test_a_thousand_spam_reports_in_a_row(sms):
    assert trials.lopsided(sms, trials.texts(corpora.split(sms)[0], spam=True)) <= 0.005


def test_labels_for_mistakes_alone(sms):
    every_label, mistakes = trials.only_mistakes(sms)
    assert mistakes >= every_label - 0.02


def test_five_spam_and_no_ham_leave_every_verdict_unsure(site):
    site.client.send_many([*labelled([(SPAM, True)] * 5), SPAM, HAM])
    site.drain()
    assert [verdict["verdict"] for verdict in site.entries("verdicts")] == ["unsure"] * 7


def test_a_drift_is_logged_and_counted_and_the_model_recovers(site):
    worker = site.worker()
    reversed_meaning = [(text, not is_spam) for text, is_spam in SAMPLE]
    site.client.send_many(labelled(SAMPLE * 3 + reversed_meaning * 12))
    site.settle()
    wait_for(lambda: worker.events("drift"))
    assert site.metrics().drifts >= 1
    assert site.metrics().auc > 0.9
