"""Compare models on labelled messages, and suggest a threshold."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest
from sklearn.model_selection import StratifiedKFold

from smsfilter.study.batch_models import LOGISTIC, MULTINOMIAL, BatchModels
from smsfilter.study.dataset import FOLDS, Messages, split
from smsfilter.study.online_models import OURS, online_scores
from smsfilter.study.options import StudyOptions
from smsfilter.worker.metrics.figures import figures

_CURVE_POINTS, _SMALLEST_CURVE_SIZE = 8, 20
_THRESHOLD_DIGITS = 6


class Prediction(NamedTuple):
    """One model's scores for the held-out messages, and which of them it calls spam."""

    # A higher score means more likely spam. Some models give log-odds, and others probabilities.
    scores: NDArray[np.float64]
    flagged: NDArray[np.bool_]


class Threshold(NamedTuple):
    """Holds a suggested spam threshold, how much ham it would block, and its recall of spam."""

    value: float
    ham: int
    ham_blocked: int
    recall: float


@dataclass(frozen=True)
class Study:
    """Holds all results of `smsfilter compare`, from which the report and the plots are made."""

    options: StudyOptions
    train: Messages
    test: Messages
    predictions: dict[str, Prediction]
    rows: list[dict[str, Any]]
    tuned: dict[str, dict[str, Any]]
    # `curves` has each model's learning curve. A point is the number of training messages, the
    # error rate on those messages, and the error rate on the held-out messages.
    curves: dict[str, list[tuple[int, float, float]]]
    threshold: Threshold

    @property
    def repeated(self) -> int:
        """The number of held-out texts that also occur in the training set.

        Such texts make every model look more accurate than it is.
        """
        known = set(self.train.texts)
        return sum(text in known for text in self.test.texts)


def compare(messages: Messages, options: StudyOptions, on_step: Callable[[str], None]) -> Study:
    train, test = split(messages, options.train_size, options.seed)
    on_step("Training the models")
    predictions, tuned = _predict(train, test, options)

    fold_f1: dict[str, list[float]] = {name: [] for name in predictions}
    out_of_fold = np.empty(len(train))
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=options.seed)
    for number, (taught, held) in enumerate(folds.split(train.texts, train.is_spam), 1):
        on_step(f"Cross-validating: fold {number} of {FOLDS}")
        found, _ = _predict(train[taught], train[held], options)
        out_of_fold[held] = found[OURS].scores
        for name, (scores, flagged) in found.items():
            fold_f1[name].append(figures(train.is_spam[held], flagged, scores)["f1"] or 0.0)

    on_step("Drawing learning curves")
    threshold = choose_threshold(
        np.concatenate([train.is_spam, test.is_spam]),
        np.concatenate([out_of_fold, predictions[OURS].scores]),
        options.max_blocked_ham,
    )
    rows = [_row(name, predictions, test, fold_f1[name]) for name in predictions]
    curves = _learning_curves(train, test, replace(options, tune=False))
    return Study(options, train, test, predictions, rows, tuned, curves, threshold)


def _predict(
    train: Messages, test: Messages, options: StudyOptions
) -> tuple[dict[str, Prediction], dict[str, dict[str, Any]]]:
    batch = BatchModels(train, options)
    predictions = {name: Prediction(odds, odds > 0) for name, odds in batch.log_odds(test).items()}
    for name, scores in online_scores(train, test, options.alpha).items():
        predictions[name] = Prediction(scores, scores >= 0.5)
    return predictions, batch.tuned


def _row(
    name: str, predictions: dict[str, Prediction], test: Messages, fold_f1: list[float]
) -> dict[str, Any]:
    scores, flagged = predictions[name]
    found: dict[str, Any] = figures(test.is_spam, flagged, scores)
    recall, false_positives = found["recall"], found["false_positive_rate"]
    is_right, ours_is_right = flagged == test.is_spam, predictions[OURS].flagged == test.is_spam
    return {
        "model": name,
        **{figure: found[figure] for figure in ("accuracy", "precision", "recall", "f1", "auc")},
        "balanced_accuracy": (recall + 1 - false_positives) / 2,
        "true_positive_rate": recall,
        "false_positive_rate": false_positives,
        "true_negative_rate": 1 - false_positives,
        "false_negative_rate": 1 - recall,
        "cv_f1_mean": float(np.mean(fold_f1)),
        "cv_f1_std": float(np.std(fold_f1, ddof=1)),
        "mcnemar_p": None if name == OURS else mcnemar(is_right, ours_is_right),
        **{count: found[count] for count in ("tp", "fp", "tn", "fn")},
    }


def mcnemar(one_is_right: NDArray[np.bool_], other_is_right: NDArray[np.bool_]) -> float:
    """Return the p-value of McNemar's exact test that two models are equally accurate."""
    wins, disagreements = (
        (one_is_right & ~other_is_right).sum(),
        (one_is_right ^ other_is_right).sum(),
    )
    return float(binomtest(int(wins), int(disagreements)).pvalue) if disagreements else 1.0


def choose_threshold(
    is_spam: NDArray[np.bool_], scores: NDArray[np.float64], rate: float
) -> Threshold:
    """Return the lowest threshold, of 0.5 or more, that blocks at most the share `rate` of ham."""
    ham = np.sort(scores[~is_spam])[::-1]
    first_to_pass, scale = ham[int(rate * len(ham))], 10**_THRESHOLD_DIGITS
    value = min(1.0, max(0.5, (math.floor(first_to_pass * scale) + 1) / scale))
    return Threshold(
        value, len(ham), int((ham >= value).sum()), float((scores[is_spam] >= value).mean())
    )


def _learning_curves(
    train: Messages, test: Messages, options: StudyOptions
) -> dict[str, list[tuple[int, float, float]]]:
    curves: dict[str, list[tuple[int, float, float]]] = {MULTINOMIAL: [], LOGISTIC: []}
    sizes = np.geomspace(min(_SMALLEST_CURVE_SIZE, len(train)), len(train), _CURVE_POINTS)
    for size in sorted({round(size) for size in sizes}):
        part = train[:size]
        if part.spam and part.ham:
            models = BatchModels(part, options, only=tuple(curves))
            on_part, on_test = models.log_odds(part), models.log_odds(test)
            for name, points in curves.items():
                errors = (on_part[name] > 0) != part.is_spam, (on_test[name] > 0) != test.is_spam
                points.append((size, float(errors[0].mean()), float(errors[1].mean())))
    return curves
