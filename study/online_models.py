"""Train the online-learning models that `smsfilter compare` studies, and score the test texts.

Each model reads the training set once. A score is the model's probability of spam.
"""

import numpy as np
from numpy.typing import NDArray
from river import feature_extraction, naive_bayes

from smsfilter.store.learning.lessons import Lesson, ModelSettings
from smsfilter.study.dataset import Messages
from smsfilter.worker.model.model import Model

OURS = "smsfilter"
_BATCH = 1000


def online_scores(train: Messages, test: Messages, alpha: float) -> dict[str, NDArray[np.float64]]:
    return {
        "river-online-nb": _river(train, test, alpha),
        f"{OURS}-multinomial": our_scores(ModelSettings("multinomial"), train, test),
        OURS: our_scores(ModelSettings(), train, test),
    }


def our_scores(settings: ModelSettings, train: Messages, test: Messages) -> NDArray[np.float64]:
    model = Model(settings)
    for start in range(0, len(train), _BATCH):
        model.learn(
            Lesson(
                train.texts[row], label="spam" if train.is_spam[row] else "ham", key=row, late=True
            )
            for row in range(start, min(start + _BATCH, len(train)))
        )
    batches = (test.texts[start : start + _BATCH].tolist() for start in range(0, len(test), _BATCH))
    return np.array([found.score for batch in batches for found in model.assess(batch)])


def _river(train: Messages, test: Messages, alpha: float) -> NDArray[np.float64]:
    pipeline = feature_extraction.TFIDF() | naive_bayes.MultinomialNB(alpha=alpha)
    for text, is_spam in zip(train.texts, train.is_spam.tolist(), strict=True):
        pipeline.learn_one(text, is_spam)
    return np.array([pipeline.predict_proba_one(text)[True] for text in test.texts])
