"""The kernels against river and against the formulas written out plainly."""

import math
from collections import Counter

import numpy as np
import pytest
import trials
from river import feature_extraction, naive_bayes
from support import SAMPLE

from smsfilter.store.learning.lessons import Lesson, ModelSettings
from smsfilter.worker.model.engine import kernels
from smsfilter.worker.model.engine.program import Program, workspace
from smsfilter.worker.model.model import Model
from smsfilter.worker.model.stages import bayes, logistic, parameters
from smsfilter.worker.model.text.folding import readable
from smsfilter.worker.model.text.triage import clean

MULTINOMIAL = ModelSettings("multinomial")


def features(text):
    """Each hashed feature with its term frequency."""
    program, space = Program(), workspace(1000)
    program.add(kernels.INSPECT, readable([text])[0])
    program.run(Model(MULTINOMIAL).parameters, True, space)
    found = space.features
    return dict(zip(found.rows[: found.size[0]].tolist(), found.counts.tolist(), strict=False))


class SharedSmoothingNB(naive_bayes.MultinomialNB):
    """river's, with alpha shared between the classes by their mass, and an add-one prior."""

    def p_feature_given_class(self, f, c):
        alpha = self.alpha * self.class_totals[c] / sum(self.class_totals.values())
        count = self.feature_counts.get(f, {}).get(c, 0.0)
        return (count + alpha) / (self.class_totals[c] + alpha * self.n_terms)

    def p_class(self, c):
        return (self.class_counts[c] + 1) / (sum(self.class_counts.values()) + 2)


def river_tfidf():
    def tokens(text):
        return [str(row) for row, count in features(text).items() for _ in range(int(count))]

    return feature_extraction.TFIDF(tokenizer=tokens, lowercase=False, strip_accents=False)


def test_the_first_stage_is_rivers_tfidf_and_naive_bayes():
    tfidf, reference = river_tfidf(), SharedSmoothingNB(alpha=bayes.SMOOTHING)
    model, compared = Model(MULTINOMIAL), 0
    for text, is_spam in SAMPLE[:120]:
        [assessment] = trials.teach(model, [(text, is_spam)])
        if len(reference.class_counts) == 2:
            joint = reference.joint_log_likelihood(tfidf.transform_one(text))
            log_odds = math.log(assessment.score / (1 - assessment.score))
            assert log_odds == pytest.approx(joint[True] - joint[False], abs=2e-3)
            compared += 1
        tfidf.learn_one(text)
        reference.learn_one(tfidf.transform_one(text), is_spam)

    assert compared > 100
    for row, masses in reference.feature_counts.items():
        stored = model.parameters.table[int(row), parameters.MASS : parameters.MASS + 2]
        assert stored.tolist() == pytest.approx([masses[False], masses[True]], rel=1e-4)


def plain_second_stage(model, text):
    """docs/model.md in numpy. Returns the rows, both inputs, the evidence and the log-odds."""
    table, totals = model.parameters.table.astype(float), model.parameters.totals
    found = features(text)
    rows, tf = np.array([*found]), np.array([*found.values()])
    seen, mass = table[rows, 0:2], table[rows, 2:4]
    idf = 1 + np.log((1 + totals[8:10].sum()) / (1 + seen.sum(1)))

    def log_ratio(counts, sums, smoothing):
        rates = counts / (sums / sums.sum()) + smoothing
        return np.log(rates[:, 1] / rates[:, 0])

    evidence = (tf * idf / np.linalg.norm(tf * idf)) @ log_ratio(mass, totals[2:4], bayes.SMOOTHING)
    x = tf * np.sqrt(idf) / np.linalg.norm(tf * np.sqrt(idf))
    r = tf * log_ratio(seen, totals[0:2], logistic.RATIO_SMOOTHING)
    r /= np.sqrt(r @ r + logistic.RATIO_DAMPING)
    trust = (
        logistic.BAYES_SCALE
        * (1 + totals[6])
        * (len(tf) / (len(tf) + logistic.BAYES_DAMPING)) ** 0.5
    )
    bias = logistic.FIRST_BIAS + totals[4]
    return rows, x, r, bias + trust * evidence + table[rows, 4] @ x + table[rows, 6] @ r


def test_the_second_stage_scores_by_its_formula():
    model = trials.taught(SAMPLE[:100])
    for text, _ in SAMPLE[100:120]:
        expected = plain_second_stage(model, text)[3] + kernels.DISGUISE_LOG_ODDS * (
            clean([text])[0][0] == "\ufdd3"
        )
        assert trials.scores(model, [text])[0] == pytest.approx(
            1 / (1 + math.exp(-expected)), rel=1e-3
        )


def test_a_lesson_is_one_adagrad_step():
    model, text = trials.taught(SAMPLE[:100]), "Free entry now, claim your prize"
    rows, x, r, log_odds = plain_second_stage(model, text)
    before = model.parameters.table[rows].astype(float)
    program = Program()
    program.add(kernels.LEARN, text, parameters.SPAM)
    program.run(model.parameters, True)

    error = 1 / (1 + math.exp(-log_odds)) - 1
    assert 1e-4 < -error < kernels.WRONG
    for column, gradient in ((4, error * x), (6, error * r)):
        squares = before[:, column + 1] + gradient**2
        step = logistic.RATE * gradient / np.sqrt(squares + logistic.FIRST_STEP_DAMPING)
        assert before[:, column] - model.parameters.table[rows, column] == pytest.approx(
            step, abs=1e-6
        )


def test_a_withdrawn_lesson_leaves_the_document_frequencies_of_the_others():
    model = Model(ModelSettings())
    model.learn(
        Lesson(text, label="spam" if spam else "ham", key=n)
        for n, (text, spam) in enumerate(SAMPLE[:50])
    )
    model.withdraw(range(25, 50))
    expected = Counter((row, int(spam)) for text, spam in SAMPLE[:25] for row in features(text))
    seen = model.parameters.table[:, :2]
    assert {tuple(at): seen[tuple(at)] for at in np.argwhere(seen).tolist()} == expected
    assert not model.parameters.table[:, 2:4][seen == 0].any()


def test_evidence_counts_half_after_a_half_life():
    model = Model(ModelSettings("multinomial", half_life=800))
    trials.teach(model, [("zebra", True), *[("x", False)] * 799])
    row = next(iter(features("zebra").keys() - features("x").keys()))
    assert model.parameters.table[row, parameters.SEEN + parameters.SPAM] == pytest.approx(0.5)


def test_digits_and_case_do_not_make_new_grams():
    one, other = features("Code 123456 sent"), features("code 123999 sent")
    assert len(one.keys() & other.keys()) > 0.9 * len(one)
