"""Hold a batch of messages and their verdicts, with one list for each field."""

from collections.abc import Sequence
from typing import Self

from msgspec import Struct

from smsfilter.store.learning.lessons import Step
from smsfilter.store.messages.entries import Decision, Verdict
from smsfilter.store.variants.targets import Targets
from smsfilter.store.variants.variant import sender_names


class Judged(Struct):
    """Holds a batch of messages that have their verdicts, without their texts.

    Each field is a list, and item N of every list belongs to message N.
    """

    ids: list[str] = []
    senders: list[str | None] = []
    # `sender_names` is a copy of `senders` in which every phone number and mail address is replaced
    # by the same placeholder, `PERSONAL_SENDERS`.
    sender_names: list[str | None] = []
    recipients: list[str | None] = []
    customers: list[str | None] = []
    times: list[int] = []
    targets: list[Targets] = []
    hosts: list[tuple[str, ...]] = []
    decisions: list[Decision] = []
    scores: list[float] = []
    # `models` has the number of lessons that the model had learned when it scored each message.
    models: list[int] = []
    are_labelled: list[bool] = []
    # `are_repeats` says whether each message reused a similar message's cached decision. Such a
    # message has not been added to its variant's counts yet.
    are_repeats: list[bool] = []

    @classmethod
    def of_one(cls, message: Step, decision: Decision, score: float) -> "Judged":
        """Return a batch of one message, which must already be counted in its variant."""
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
        """Return a batch of only the messages at these indexes, in the order given."""
        columns = (getattr(self, name) for name in self.__struct_fields__)
        return Judged(*([*map(column.__getitem__, rows)] for column in columns))

    def split(self, ids: set[str]) -> tuple["Judged", "Judged"]:
        """Split the batch in two: the messages that have these ids, and all the other messages."""
        rows = [row for row, name in enumerate(self.ids) if name in ids] if ids else []
        if len(rows) in (0, len(self)):
            return (self, Judged()) if rows else (Judged(), self)
        return self.select(rows), self.select(
            [r for r, name in enumerate(self.ids) if name not in ids]
        )

    def verdicts(self) -> list[Verdict]:
        rows = zip(self.ids, self.decisions, self.scores, self.models, strict=True)
        return [Verdict(name, one[0], score, model, *one[1:]) for name, one, score, model in rows]
