import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from support import SAMPLE, SAMPLE_FILE, run, word

from smsfilter.store.learning.lessons import ModelSettings
from smsfilter.study.batch_models import BatchModels, candidates
from smsfilter.study.compare import choose_threshold, mcnemar
from smsfilter.study.dataset import Messages, split
from smsfilter.study.gaussian import SparseGaussianNB
from smsfilter.study.online_models import our_scores
from smsfilter.study.options import StudyOptions

TEXTS, IS_SPAM = (
    np.array(column, dtype=kind)
    for column, kind in zip(zip(*SAMPLE, strict=True), (object, bool), strict=True)
)


@pytest.fixture(scope="module")
def as_pandas_reads_it(corpus_files):
    frame = pd.read_csv(corpus_files / "SMSSpamCollection", sep="\t", names=["label", "text"])
    assert len(frame) == 5572
    return Messages(frame.text.to_numpy(object), (frame.label == "spam").to_numpy())


@pytest.mark.parametrize(
    ("name", "accuracy", "f1"),
    [
        ("gaussian-nb", 0.9005, 0.7053),
        ("bernoulli-nb", 0.9799, 0.9180),
        ("multinomial-nb", 0.9554, 0.7960),
    ],
)
def test_the_well_known_experiment(as_pandas_reads_it, name, accuracy, f1):
    x = TfidfVectorizer().fit_transform(as_pandas_reads_it.texts)
    x_train, x_test, y_train, y_test = train_test_split(
        x, as_pandas_reads_it.is_spam, train_size=0.67, random_state=0
    )
    model = candidates(StudyOptions(), *x_train.shape)[name].estimator
    found = model.fit(x_train, y_train).predict(x_test)
    assert (sk.accuracy_score(y_test, found), sk.f1_score(y_test, found)) == pytest.approx(
        (accuracy, f1), abs=5e-5
    )


def test_our_default_on_that_split(as_pandas_reads_it):
    train, test = split(as_pandas_reads_it, 0.67, 0)
    assert [*test.texts] == [
        *train_test_split(as_pandas_reads_it.texts, train_size=0.67, random_state=0)[1]
    ]
    assert sk.f1_score(test.is_spam, our_scores(ModelSettings(), train, test) >= 0.5) >= 0.968


@pytest.mark.parametrize("priors", [None, [0.9, 0.1]])
def test_sparse_gaussian_naive_bayes_is_scikit_learns(priors):
    x = TfidfVectorizer().fit_transform(TEXTS)
    ours = SparseGaussianNB(priors, 1e-3).fit(x[:200], IS_SPAM[:200])
    theirs = GaussianNB(priors=priors, var_smoothing=1e-3).fit(x[:200].toarray(), IS_SPAM[:200])
    expected = np.diff(theirs.predict_joint_log_proba(x[200:].toarray()))[:, 0]
    assert ours.decision_function(x[200:]) == pytest.approx(expected)


@pytest.mark.parametrize(
    "change",
    [
        {"alpha": 0.1},
        {"spam_prior": 0.5},
        {"binarize": 0.3},
        {"stop_words": "english"},
        {"ngrams": 2},
        {"tune": True},
    ],
)
def test_each_option_changes_the_models(change):
    train, test = split(Messages(TEXTS, IS_SPAM), 0.67, 0)
    usual, changed = (
        BatchModels(train, options, ("bernoulli-nb",)).log_odds(test)["bernoulli-nb"]
        for options in (StudyOptions(), StudyOptions(**change))
    )
    assert not np.allclose(usual, changed)


def test_mcnemar_is_the_exact_binomial_test():
    one, other = np.array([True] * 9 + [False] + [True] * 50), np.array([False] * 9 + [True] * 51)
    assert mcnemar(one, other) == pytest.approx(2 * (1 + 10) / 2**10)
    assert mcnemar(one, one) == 1


def test_the_threshold_is_the_lowest_that_keeps_the_rate():
    scores = np.array([0.1] * 97 + [0.8, 0.8, 0.95] + [0.7, 0.9, 0.99, 1.0])
    is_spam = np.arange(104) >= 100
    assert choose_threshold(is_spam, scores, 0.02) == (0.800001, 100, 1, 0.75)
    assert choose_threshold(is_spam, scores, 0.03) == (0.5, 100, 3, 1.0)


@pytest.mark.slow
def test_compare_writes_the_table_the_plots_and_a_report_that_shows_text_as_text():
    hostile = [(f"<script>alert({n})</script> see you at lunch", n % 2) for n in range(30)]
    Path("in.tsv").write_text(
        "".join(f"{word(spam)}\t{text}\n" for text, spam in SAMPLE + hostile), encoding="utf-8"
    )
    printed = json.loads(run("compare", "in.tsv", "--out", "a/b", "--json").stdout)

    with Path("a/b/evaluation.csv").open(encoding="ascii") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0])[:6] == ["model", "accuracy", "precision", "recall", "f1", "auc"]
    assert [float(row["f1"]) for row in rows] == pytest.approx(
        [row["f1"] for row in printed["models"]], abs=1e-6
    )
    assert (len(rows), rows[-1]["model"], printed["train"], printed["test"]) == (
        8,
        "smsfilter",
        205,
        102,
    )
    page = Path("a/b/report.html").read_text(encoding="utf-8")
    assert page.count("data:image/png") == len(list(Path("a/b").glob("*.png"))) == 5
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert f"SMSFILTER_SPAM_THRESHOLD={printed['threshold']['value']}" in page


@pytest.mark.parametrize(
    "keep",
    [lambda lines: lines[:20], lambda lines: [line for line in lines if line.startswith("ham")]],
)
def test_too_few_rows_or_one_class_is_refused_with_the_minimum(keep):
    lines = SAMPLE_FILE.read_text(encoding="utf-8").splitlines(keepends=True)
    refusal = run("compare", "-", "--out", "study", stdin="".join(keep(lines)), status=1).stderr
    assert "at least 50 labelled messages, with 15 of each class" in refusal
    assert not Path("study").exists()
