"""What a user can choose in a study."""

from dataclasses import dataclass


@dataclass(frozen=True)
class StudyOptions:
    """The options of `compare`."""

    train_size: float = 0.67
    seed: int = 0
    alpha: float = 1.0
    spam_prior: float | None = None  # None: the share of spam in the training part.
    binarize: float = 0.0
    stop_words: str | list[str] | None = None
    ngrams: int = 1
    tune: bool = False
    max_blocked_ham: float = 0.001
