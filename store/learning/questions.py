"""Labels that a person should look at: those that conflict, and reports that taught nothing."""

from typing import Any, Literal

from msgspec import Struct, json

from smsfilter.store.messages.message import Label
from smsfilter.store.scripts import script
from smsfilter.store.server.connection import Store

VARIANTS_TO_RANK = 300  # Review chooses among this many, which have the most traffic at stake.
MAX_DOUBTFUL = 1000


class Question(Struct, frozen=True):
    """A message to review. It is answered once its label is changed or confirmed."""

    kind: Literal["conflict", "report"]
    # Identifies a group of near-copies. A newer question about the group replaces this one.
    about: int
    id: str | None  # The message's id, or None if there is nothing more to ask about the group.
    label: Label | None = None  # The operator's label at the time when the question arose.
    spam: int = 0  # `spam` and `ham` count the labels, or the reporters, on each side.
    ham: int = 0

    def describe(self) -> str:
        if self.kind == "conflict":
            return f"Labels on near-copies disagree: {self.ham:,} ham, {self.spam:,} spam."
        counts = ((self.spam, "spam"), (self.ham, "ham"))
        said = " and ".join(f"as {label} by {count:,}" for count, label in counts if count)
        return f"Reported {said}."


def read_questions(store: Store) -> list[Question]:
    """Return the questions that no newer one has replaced, newest first."""
    stored: Any = store.redis.lrange(store.keys.questions, 0, -1)
    newest: dict[int, Question] = {}
    for question in map(json.Decoder(Question).decode, stored):
        newest.setdefault(question.about, question)
    return [question for question in newest.values() if question.id]


def read_doubtful(store: Store) -> list[str]:
    """Return the ids of the one-off messages that review may ask about, newest first."""
    listed: Any = store.redis.lrange(store.keys.unsure, 0, -1)
    return [name.decode() for name in listed]


@script
def add_doubtful(store: Store, *, ids: list[str], most: int) -> None:
    """Add messages to those that `read_doubtful` returns, and keep the newest `most`."""


def read_fresh_scores(store: Store) -> dict[str, float]:
    """Return, by id, the latest scores that the model has given to some doubtful texts."""
    stored: Any = store.redis.get(store.keys.fresh_scores)
    return json.decode(stored or "{}", type=dict[str, float])


@script
def write_fresh_scores(store: Store, *, scores: bytes) -> None:
    """Replace the scores that `read_fresh_scores` returns with this JSON."""


class GivenAnswer(Struct):
    """An answer in review, with what an undo must put back."""

    label: Label
    at: int  # Unix ms.
    was: Label | None  # The message's label before.
    is_ruling: bool
    audited: list[str]  # The ids that this answer added to the audit figures.
    # If True, `at` is the time of the undo, which a worker may not have applied yet.
    is_undone: bool = False


def read_answer(store: Store, message_id: str) -> tuple[GivenAnswer | None, str]:
    """Return the answer about a message, and its JSON to give to `swap_answer`."""
    stored: Any = store.redis.hget(store.keys.answers, message_id)
    return (json.decode(stored, type=GivenAnswer), stored.decode()) if stored else (None, "")


@script
def swap_answer(store: Store, *, id: str, old: str, new: str) -> bool:
    """Store `new` as an answer's JSON if Redis still holds `old`. "" stands for no answer."""
