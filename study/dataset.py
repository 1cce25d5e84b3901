"""Hold labelled messages in arrays, and split them into a training set and a held-out test set."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import train_test_split

from smsfilter.config.errors import SmsFilterError
from smsfilter.store.messages.entries import Entry

FOLDS = 5
MIN_MESSAGES, MIN_PER_CLASS = 50, 15


@dataclass(frozen=True)
class Messages:
    """Holds texts and their labels in two parallel arrays. Indexing selects rows from both."""

    texts: NDArray[np.object_]
    is_spam: NDArray[np.bool_]

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> "Messages":
        labelled = [entry for entry in entries if entry.text and entry.label and not entry.reporter]
        texts = np.array([entry.text for entry in labelled], dtype=object)
        return cls(texts, np.array([entry.label == "spam" for entry in labelled], dtype=bool))

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, rows: Any) -> "Messages":
        return Messages(self.texts[rows], self.is_spam[rows])

    @property
    def spam(self) -> int:
        return int(self.is_spam.sum())

    @property
    def ham(self) -> int:
        return len(self) - self.spam


def split(messages: Messages, train_size: float, seed: int) -> tuple[Messages, Messages]:
    """Split the messages into a training set and a held-out test set.

    scikit-learn's `train_test_split` is used, so that the results can be compared with those of
    other scikit-learn studies that use the same seed.
    """
    if len(messages) < MIN_MESSAGES or min(messages.spam, messages.ham) < MIN_PER_CLASS:
        raise SmsFilterError(
            f"a study needs at least {MIN_MESSAGES} labelled messages, with {MIN_PER_CLASS} of "
            f"each class; this file has {messages.spam:,} spam and {messages.ham:,} ham"
        )
    size = max(1, int(train_size * len(messages)))
    rows = train_test_split(np.arange(len(messages)), train_size=size, random_state=seed)
    train, test = messages[rows[0]], messages[rows[1]]
    if min(train.spam, train.ham) < FOLDS or min(test.spam, test.ham) < 1:
        raise SmsFilterError(
            f"the training part needs at least {FOLDS} messages of each class, and the held-out "
            "part 1; choose another --train-size or --seed"
        )
    return train, test
