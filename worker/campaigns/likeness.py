"""How a message compares with the lessons: with its near-copies, and with recent spam."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from smsfilter.worker.campaigns.signature import CONTACTS, HASHES, Signatures, band, nearest, sign
from smsfilter.worker.model.characters import Characters, character_table, code_points
from smsfilter.worker.model.compiled import kernel, step
from smsfilter.worker.model.features import mix
from smsfilter.worker.model.kernels import (
    DROP,
    LEARN,
    LOW_SCORE,
    RECALL,
    SCORE,
    SCORE_AND_LEARN,
)
from smsfilter.worker.model.model import Model
from smsfilter.worker.model.parameters import HAM, SPAM
from smsfilter.worker.model.program import Run

TAUGHT = 0.97  # A message that is this familiar has been taught, or very nearly.
_REFERENCE, _RECALLED = 250, 1000
_CELL_BITS, _BANDS, _BAND_WIDTH = 22, 6, 4


class Reference(Struct):
    """The newest spam lessons that were no near-copies of each other, as a snapshot has them."""

    written: int
    familiarities: list[float]  # Each as it was just before its lesson was learned.
    signatures: bytes


class Findings(NamedTuple):
    """For each operation of a run, how its text compared with the lessons before it."""

    signatures: Signatures
    # Its familiarity's rank among those of the reference, from 0 to 1. For spam of a kind that the
    # model knows, any rank is as likely as any other. It is -1 if it was not ranked.
    ranks: NDArray[np.float64]
    votes: NDArray[np.int64]  # By class, the lessons that are near-copies with the same link hosts.
    has_spam_number: NDArray[np.bool_]  # Its phone numbers were labelled spam more often than ham.
    senders: NDArray[np.int64]  # As in the run.


class _Tables(NamedTuple):
    votes: NDArray[np.uint16]  # A cell for each hash of a band or of phone numbers, by class.
    written: NDArray[np.int64]  # One number.
    familiarities: NDArray[np.float64]
    signatures: Signatures


class Likeness:
    """Follows a model's runs. The votes count what its replay memory holds, and are not stored."""

    def __init__(self, model: Model, reference: Reference | None) -> None:
        self._tables = tables = _Tables(
            np.zeros((1 << _CELL_BITS, 2), np.uint16),
            np.zeros(1, np.int64),
            np.zeros(_REFERENCE),
            np.zeros((_REFERENCE, HASHES), np.uint16),
        )
        lessons = sorted(model.memory, key=lambda lesson: lesson.learned_at)
        for start in range(0, len(lessons), 1000):
            page = lessons[start : start + 1000]
            operations = np.array([2 * LEARN + lesson.label for lesson in page])
            texts, ends = code_points([lesson.cleaned for lesson in page])
            self.follow(
                Run(texts, ends, operations, np.zeros(len(page)), np.ones(len(page)), ends[:0])
            )
        if reference:
            tables.written[0] = reference.written
            tables.familiarities[:] = reference.familiarities
            tables.signatures[:] = np.frombuffer(reference.signatures, "<u2").reshape(-1, HASHES)
        else:
            self.follow(model.recall([old for old in lessons if old.label == SPAM][-_RECALLED:]))

    def follow(self, run: Run) -> Findings:
        size = len(run.operations)
        found = Findings(
            np.empty((size, HASHES), np.uint16),
            np.full(size, -1.0),
            np.zeros((size, 2), np.int64),
            np.zeros(size, np.bool_),
            run.senders,
        )
        _follow(*run[:-1], character_table(), *self._tables, *found[:-1])
        return found

    def reference(self) -> Reference:
        _, written, familiarities, signatures = self._tables
        return Reference(
            int(written[0]), familiarities.tolist(), signatures.astype("<u2").tobytes()
        )


def check_reference(reference: Reference) -> None:
    """Raise ValueError unless the kernel, which checks no bounds, can work with it."""
    sizes = len(reference.familiarities), len(reference.signatures)
    if reference.written < 0 or sizes != (_REFERENCE, 2 * HASHES * _REFERENCE):
        raise ValueError("its reference has the wrong size")


@kernel
def _follow(
    texts: Characters,
    ends: NDArray[np.int64],
    operations: NDArray[np.int64],
    scores: NDArray[np.float64],
    familiarities: NDArray[np.float64],
    characters: Characters,
    cells: NDArray[np.uint16],
    written: NDArray[np.int64],
    known_familiarities: NDArray[np.float64],
    known_signatures: Signatures,
    signatures: Signatures,
    ranks: NDArray[np.float64],
    votes: NDArray[np.int64],
    has_spam_number: NDArray[np.bool_],
) -> None:
    """Its arguments are plain arrays, since numba takes several times as long to unpack tuples."""
    contacts, places = np.empty(CONTACTS, np.int64), np.empty(_BANDS + 2, np.int64)
    for i in range(len(operations)):
        operation, label = operations[i] >> 1, operations[i] & 1
        learns = operation == LEARN or operation == SCORE_AND_LEARN
        is_asked = operation == SCORE and scores[i] >= LOW_SCORE
        if not (learns or is_asked or operation == DROP or operation == RECALL):
            continue
        text = texts[ends[i - 1] if i else 0 : ends[i]]
        sign(text, characters, signatures[i], contacts)
        hosts, numbers = contacts[0], contacts[1] + contacts[2] + contacts[3]
        _find_cells(signatures[i], hosts, numbers, places)

        for side in (HAM, SPAM):
            votes[i, side] = _second_highest(cells, places, side)
        spam = min(cells[places[_BANDS], SPAM], cells[places[_BANDS + 1], SPAM])
        ham = min(cells[places[_BANDS], HAM], cells[places[_BANDS + 1], HAM])
        has_spam_number[i] = numbers != 0 and spam > ham
        if learns or operation == DROP:
            for place in places[: _BANDS + 2 * (numbers != 0)]:
                cells[place, label] += 1 if learns else -1

        if familiarities[i] < TAUGHT:
            ranks[i] = _rank(known_familiarities, written[0], familiarities[i])
            if label == SPAM and nearest(known_signatures, signatures[i]) < 0:
                slot = written[0] % _REFERENCE
                known_familiarities[slot] = familiarities[i]
                for place in range(HASHES):
                    known_signatures[slot, place] = signatures[i, place]
                written[0] += 1


@step
def _find_cells(signature: Signatures, hosts: int, numbers: int, places: NDArray[np.int64]) -> None:
    """One for each band, and then two for the numbers, since cells are shared by chance."""
    for n in range(_BANDS + 2):
        hashed = mix(band(signature, n, _BAND_WIDTH), hosts) if n < _BANDS else mix(numbers, n)
        places[n] = hashed & (1 << _CELL_BITS) - 1


@step
def _second_highest(cells: NDArray[np.uint16], places: NDArray[np.int64], side: int) -> int:
    """One band may be shared by chance. Near-copies share two."""
    first = second = 0
    for place in places[:_BANDS]:
        count = int(cells[place, side])
        first, second = max(first, count), max(second, min(first, count))
    return second


@step
def _rank(known: NDArray[np.float64], written: int, familiarity: float) -> float:
    """The first half of all the lessons is left out: to a young model, nothing was familiar."""
    count, below = min(_REFERENCE, (written + 1) // 2), 0
    for age in range(count):
        below += known[(written - 1 - age) % _REFERENCE] < familiarity
    return (below + 0.5) / (count + 1)
