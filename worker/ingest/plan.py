"""What the planner hands to the rest of the worker."""

from msgspec import Struct, field

from smsfilter.store.learning.lessons import Step


class Effects(Struct):
    """The entries that one commit acknowledges, and what they do besides changing records."""

    entries: dict[str, str] = field(default_factory=dict)  # Entry id to message id, if it has one.
    duplicates: int = 0
    waiting: list[str] = field(default_factory=list)  # Ids whose label came before the message.
    no_longer_waiting: list[str] = field(default_factory=list)
    # The keys by which the model knows what is being forgotten.
    forgotten: list[str] = field(default_factory=list)
    to_erase: list[str] = field(default_factory=list)  # Ids of forgotten messages.
    # The ids of new records that are not messages: reports, and incomplete multipart texts.
    no_messages: list[str] = field(default_factory=list)
    requeued: list[list[str]] = field(default_factory=list)  # Entries to add to the input.
    refused: list[tuple[str, str]] = field(default_factory=list)  # Entry id and reason.

    @property
    def ids(self) -> list[str]:
        """The messages whose records the commit checks and writes."""
        ids = [*self.entries.values(), *self.no_longer_waiting, *self.to_erase]
        return [*filter(None, dict.fromkeys(ids))]


class Plan(Struct):
    """The work for some entries: steps for the model, and the commits before and after them.

    The first commit takes the labels, since a model may learn only what is in the log. The second
    takes the rest, with the verdicts that the steps gave.
    """

    span: tuple[str, str]  # The first and the last entry.
    generation: int  # The log position at which the model was last replaced.
    is_unbroken: bool = False  # Whether the plan covers every stream entry within `span`.
    labels: Effects = field(default_factory=Effects)
    rest: Effects = field(default_factory=Effects)
    steps: list[Step] = field(default_factory=list)  # In the order of the stream.
    # For each step, the index of the entry that produced it.
    step_entries: list[int] = field(default_factory=list)
    # Message id to entry id, for the messages that only this worker scores and so need not log.
    unlogged: dict[str, str] = field(default_factory=dict)
    # The ids of incomplete multipart messages: see `Entry.so_far`.
    so_far: set[str] = field(default_factory=set)

    @property
    def has_logged_steps(self) -> bool:
        return len(self.steps) > len(self.unlogged)

    def logged_steps(self) -> list[Step]:
        return [step for step in self.steps if step.label or step.id not in self.unlogged]
