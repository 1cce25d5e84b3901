"""Messages with their verdicts, as columns."""

from collections.abc import Sequence
from typing import Self

from msgspec import Struct

from smsfilter.store.learning.lessons import Step
from smsfilter.store.messages.entries import Decision, Verdict
from smsfilter.store.variants.targets import Targets
from smsfilter.store.variants.variant import sender_names


class Judged(Struct):
    """Messages that have been decided, without their texts. Row N of each column is message N."""

    ids: list[str] = []
    senders: list[str | None] = []
    sender_names: list[str | None] = []  # See `Steps`.
    recipients: list[str | None] = []
    customers: list[str | None] = []
    times: list[int] = []
    targets: list[Targets] = []
    hosts: list[tuple[str, ...]] = []
    decisions: list[Decision] = []
    scores: list[float] = []
    models: list[int] = []  # The model's count of lessons when it scored.
    are_labelled: list[bool] = []
    # Whether each message reused an earlier decision, and so is not yet counted in its variant.
    are_repeats: list[bool] = []

    @classmethod
    def of_one(cls, message: Step, decision: Decision, score: float) -> "Judged":
        """Return one screened message, which its variant has counted already."""
        parties = (
            [message.sender],
            sender_names([message.sender]),
            [message.recipient],
            [message.customer],
        )
        screened = [message.sent_at or 0], [message.targets], [message.hosts]
        return cls([message.id], *parties, *screened, [decision], [score], [0], [True], [False])

    def __len__(self) -> int:
        return len(self.ids)

    def extend(self, other: Self) -> None:
        for name in self.__struct_fields__:
            getattr(self, name).extend(getattr(other, name))

    def select(self, rows: Sequence[int]) -> "Judged":
        """Return only these rows, in this order."""
        columns = (getattr(self, name) for name in self.__struct_fields__)
        return Judged(*([*map(column.__getitem__, rows)] for column in columns))

    def split(self, ids: set[str]) -> tuple["Judged", "Judged"]:
        """Return the messages that have these ids, and the others."""
        rows = [row for row, name in enumerate(self.ids) if name in ids] if ids else []
        if len(rows) in (0, len(self)):
            return (self, Judged()) if rows else (Judged(), self)
        return self.select(rows), self.select(
            [r for r, name in enumerate(self.ids) if name not in ids]
        )

    def verdicts(self) -> list[Verdict]:
        rows = zip(self.ids, self.decisions, self.scores, self.models, strict=True)
        return [Verdict(name, one[0], score, model, *one[1:]) for name, one, score, model in rows]
