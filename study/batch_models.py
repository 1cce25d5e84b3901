"""Train the standard models that `compare` tests, such as naive Bayes, on TF-IDF features."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.decomposition import TruncatedSVD
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.naive_bayes import BernoulliNB, MultinomialNB
from sklearn.pipeline import Pipeline

from smsfilter.config.errors import SmsFilterError
from smsfilter.study.dataset import Messages
from smsfilter.study.gaussian import SparseGaussianNB
from smsfilter.study.options import StudyOptions

MULTINOMIAL, LOGISTIC = "multinomial-nb", "logistic-regression"

# `_TOKEN` is scikit-learn's default token pattern, except that each Chinese character is a token.
_TOKEN = r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]{2,}"
_DIMENSIONS, _MAX_TERMS = 100, 20_000
_ALPHAS = [0.01, 0.03, 0.1, 0.3, 1.0]
_TUNING_FOLDS = 3


class Candidate(NamedTuple):
    """Holds a model to compare, and the grid of hyperparameters that `--tune` searches for it."""

    estimator: Any
    grid: dict[str, list[Any]]


def candidates(options: StudyOptions, rows: int, terms: int) -> dict[str, Candidate]:
    prior = options.spam_prior
    priors = None if prior is None else [1 - prior, prior]
    discriminant = Pipeline(
        [
            ("common", SelectKBest(_frequency, k=min(terms, _MAX_TERMS))),
            (
                "reduce",
                TruncatedSVD(
                    max(1, min(_DIMENSIONS, rows // 5, terms - 1)), random_state=options.seed
                ),
            ),
            ("model", LinearDiscriminantAnalysis("lsqr", shrinkage=0.01, priors=priors)),
        ]
    )
    bernoulli = BernoulliNB(alpha=options.alpha, binarize=options.binarize, class_prior=priors)
    return {
        "gaussian-nb": Candidate(
            SparseGaussianNB(priors), {"var_smoothing": [1e-9, 1e-4, 1e-2, 1e-1]}
        ),
        "bernoulli-nb": Candidate(bernoulli, {"alpha": _ALPHAS}),
        MULTINOMIAL: Candidate(
            MultinomialNB(alpha=options.alpha, class_prior=priors), {"alpha": _ALPHAS}
        ),
        "gaussian-discriminant": Candidate(discriminant, {"model__shrinkage": [0.01, 0.1, 0.5]}),
        LOGISTIC: Candidate(LogisticRegression(C=10, max_iter=1000), {"C": [1, 10, 100, 1000]}),
    }


class BatchModels:
    """Trains the standard scikit-learn models that `compare` tests, and scores messages with them.

    The TF-IDF vectoriser and any tuning see only the training messages.
    """

    def __init__(self, train: Messages, options: StudyOptions, only: tuple[str, ...] = ()) -> None:
        self._vectoriser = TfidfVectorizer(
            token_pattern=_TOKEN, stop_words=options.stop_words, ngram_range=(1, options.ngrams)
        )
        try:
            x = self._vectoriser.fit_transform(train.texts)
        except ValueError:
            x = None
        if x is None or x.shape[1] < 2:
            raise SmsFilterError("the training part has fewer than two different words")
        self.tuned: dict[str, dict[str, Any]] = {}
        self._fitted = {
            name: self._fit(name, candidate, x, train, options)
            for name, candidate in candidates(options, *x.shape).items()
            if name in only or not only
        }

    def log_odds(self, messages: Messages) -> dict[str, NDArray[np.float64]]:
        """Return each model's log-odds of spam for the messages.

        Log-odds are used because probabilities would round to 0 or 1, which would distort the AUC.
        """
        x = self._vectoriser.transform(messages.texts)
        return {name: _log_odds(model, x) for name, model in self._fitted.items()}

    def _fit(
        self, name: str, candidate: Candidate, x: Any, train: Messages, options: StudyOptions
    ) -> Any:
        if not options.tune or min(train.spam, train.ham) < _TUNING_FOLDS:
            return clone(candidate.estimator).fit(x, train.is_spam)
        folds = StratifiedKFold(_TUNING_FOLDS, shuffle=True, random_state=options.seed)
        search = GridSearchCV(*candidate, scoring="f1", cv=folds).fit(x, train.is_spam)
        self.tuned[name] = search.best_params_
        return search.best_estimator_


def _log_odds(model: Any, x: Any) -> NDArray[np.float64]:
    if hasattr(model, "decision_function"):
        return np.asarray(model.decision_function(x))
    return np.asarray(np.diff(model.predict_joint_log_proba(x))[:, 0])


def _frequency(x: Any, _: Any) -> NDArray[np.float64]:
    return np.asarray((x > 0).sum(axis=0), dtype=float).ravel()
