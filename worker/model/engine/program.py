"""Collect model operations, such as score and learn, and run them in one call of compiled code."""

from functools import lru_cache
from itertools import chain
from threading import get_ident
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from smsfilter.worker.model.engine import kernels
from smsfilter.worker.model.stages.features import Features
from smsfilter.worker.model.stages.parameters import Parameters, Vectors
from smsfilter.worker.model.stages.senders import Known
from smsfilter.worker.model.text.characters import Characters, character_table, code_points

_USUAL_LENGTH = 2048
_NONE_JUDGED, _NO_SENDERS = np.zeros((0, 2)), np.zeros((0, 3), np.int64)


class Run(NamedTuple):
    """The inputs and results of one call of the kernel, which is the model's compiled code.

    The results are a score and a familiarity for each operation in the batch.
    """

    texts: Characters
    ends: NDArray[np.int64]
    operations: NDArray[np.int64]
    # `scores` has each operation's spam score, or 0 if the operation scored nothing.
    scores: NDArray[np.float64]
    # `familiarities` has, for each operation, the weighted share of its text's features that were
    # seen in spam lessons. The value is 1 if that share was not computed.
    familiarities: NDArray[np.float64]
    # `senders` has a row per operation, with the sender's kind and its numbers of ham and spam
    # lessons. The array is empty if no operation has a sender.
    senders: NDArray[np.int64]


class Program:
    """A batch of operations, such as score or learn, for the model's compiled code to run.

    Each operation has a text and a weight.
    """

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.operations: list[int] = []
        self.weights: list[float] = []
        # `senders` maps an operation's index to its sender's kind and numbers of ham and spam
        # lessons.
        self.senders: dict[int, Known] = {}

    @classmethod
    def scoring(cls, texts: list[str]) -> "Program":
        program = cls()
        program.texts = texts
        program.operations, program.weights = [2 * kernels.SCORE] * len(texts), [1.0] * len(texts)
        return program

    def add(self, operation: int, text: str, label: int = 0, weight: float = 1.0) -> None:
        self.texts.append(text)
        self.operations.append(2 * operation + label)
        self.weights.append(weight)

    def run(
        self,
        model: Parameters,
        is_two_stage: bool,
        space: kernels.Workspace | None = None,
        judged: NDArray[np.float64] | None = None,
        senders: NDArray[np.int64] | None = None,
    ) -> Run:
        """Run all of the operations on `model` in one call of the compiled kernel.

        `senders`, if given, has a row per operation, with the sender's kind and its numbers of ham
        and spam lessons.
        """
        size = len(self.texts)
        operations = np.array(self.operations, np.int64)
        if senders is None:
            senders = np.zeros((size, 3), np.int64) if self.senders else _NO_SENDERS
        run = Run(*code_points(self.texts), operations, np.zeros(size), np.empty(size), senders)
        if known := self.senders:
            flat = np.fromiter(chain.from_iterable(known.values()), np.int64, 3 * len(known))
            senders[[*known] if len(known) < size else slice(None)] = flat.reshape(-1, 3)
        if size:
            longest = max(_USUAL_LENGTH, *map(len, self.texts))
            kernels.run(
                model,
                is_two_stage,
                space or _shared_workspace(1 << (longest - 1).bit_length(), get_ident()),
                run.texts,
                run.ends,
                operations,
                np.array(self.weights, np.float64),
                senders,
                run.scores,
                run.familiarities,
                _NONE_JUDGED if judged is None else judged,
            )
        return run


def workspace(length: int) -> kernels.Workspace:
    features = Features.for_length(length)
    return kernels.Workspace(
        character_table(),
        features,
        Vectors.for_features(features),
        np.empty_like(features.counts),
        np.empty(length + 1, np.float32),
        np.empty((length + 1, 2), np.int32),
        np.empty(length, np.uint32),
        np.zeros(3, np.int64),
        np.zeros(2),
    )


@lru_cache(maxsize=2)
def _shared_workspace(length: int, thread: int) -> kernels.Workspace:
    return workspace(length)
