"""Define the options of `smsfilter compare`, with their defaults."""

from dataclasses import dataclass


@dataclass(frozen=True)
class StudyOptions:
    """Holds the options that the user can give to `smsfilter compare`."""

    train_size: float = 0.67
    seed: int = 0
    alpha: float = 1.0
    # `spam_prior` is the prior probability of spam. None means the share of spam in the training
    # set.
    spam_prior: float | None = None
    binarize: float = 0.0
    stop_words: str | list[str] | None = None
    ngrams: int = 1
    tune: bool = False
    max_blocked_ham: float = 0.001
