"""Store what review needs: its questions, the messages that it may ask about, and its answers.

A question is raised when labels conflict, or when the model does not learn a report.
"""

from typing import Any, Literal

from msgspec import Struct, json

from smsfilter.store.messages.message import Label
from smsfilter.store.scripts import script
from smsfilter.store.server.connection import Store

# To choose its questions, review reads two lists of up to `VARIANTS_TO_RANK` variants each: the
# busiest variants that it may ask about, and the busiest such variants with a new target.
VARIANTS_TO_RANK = 300
MAX_DOUBTFUL = 1000


class Question(Struct, frozen=True):
    """A request to review a message, because of conflicting labels or of a subscriber's report.

    The question counts as answered once the message's label is changed or confirmed.
    """

    kind: Literal["conflict", "report"]
    # `about` identifies the group of near-identical messages that the question concerns. A newer
    # question about the same group replaces this question.
    about: int
    # `id` is the id of the message to review, or None if the group needs no more review.
    id: str | None
    # `label` is the label that the operator had given to the message when the question was raised.
    label: Label | None = None
    # `spam` and `ham` count how many labels say spam and how many say ham. For a question about
    # reports, they count reporters instead.
    spam: int = 0
    ham: int = 0

    def describe(self) -> str:
        if self.kind == "conflict":
            return f"Labels on near-copies disagree: {self.ham:,} ham, {self.spam:,} spam."
        counts = ((self.spam, "spam"), (self.ham, "ham"))
        said = " and ".join(f"as {label} by {count:,}" for count, label in counts if count)
        return f"Reported {said}."


def read_questions(store: Store) -> list[Question]:
    """Return the newest question about each group of near-identical messages, newest first."""
    stored: Any = store.redis.lrange(store.keys.questions, 0, -1)
    newest: dict[int, Question] = {}
    for question in map(json.Decoder(Question).decode, stored):
        newest.setdefault(question.about, question)
    return [question for question in newest.values() if question.id]


def read_doubtful(store: Store) -> list[str]:
    """Return the ids of the messages in no campaign that review may ask about, newest first."""
    listed: Any = store.redis.lrange(store.keys.unsure, 0, -1)
    return [name.decode() for name in listed]


@script
def add_doubtful(store: Store, *, ids: list[str], most: int) -> None:
    """Add message ids to the list of candidates for review, and keep only the newest `most`."""


def read_fresh_scores(store: Store) -> dict[str, float]:
    """Return the scores that the candidates for review got when they were last rescored, by id."""
    stored: Any = store.redis.get(store.keys.fresh_scores)
    return json.decode(stored or "{}", type=dict[str, float])


@script
def write_fresh_scores(store: Store, *, scores: bytes) -> None:
    """Store the latest scores of the candidates for review. `scores` is JSON, from id to score."""


class GivenAnswer(Struct):
    """An answer that a person gave in review, stored with the data that is needed to undo it."""

    label: Label
    # `at` is the time of the answer, in Unix milliseconds.
    at: int
    # `was` is the label that the message had before this answer, so that an undo can restore it.
    was: Label | None
    is_ruling: bool
    # `audited` lists the ids of the messages that this answer added to the audit figures.
    audited: list[str]
    # `is_undone` is True if the answer has been taken back, even if no worker has applied the undo
    # yet. `at` is then the time of the undo.
    is_undone: bool = False


def read_answer(store: Store, message_id: str) -> tuple[GivenAnswer | None, str]:
    """Return the answer that was given in review about a message, both decoded and as JSON.

    Pass the JSON to `swap_answer` as `old`. If there is no answer, return `(None, "")`.
    """
    stored: Any = store.redis.hget(store.keys.answers, message_id)
    return (json.decode(stored, type=GivenAnswer), stored.decode()) if stored else (None, "")


@script
def swap_answer(store: Store, *, id: str, old: str, new: str) -> bool:
    """Replace a message's stored review answer with `new`, but only if it still equals `old`.

    Both values are JSON, or "" for no answer. Return whether the answer was replaced.
    """
