"""Define the planner's output: the steps for the model, and what each commit must write."""

from msgspec import Struct, field

from smsfilter.store.learning.lessons import Step


class Effects(Struct):
    """Lists what one commit does besides writing records, such as the entries it acknowledges."""

    # `entries` has the input entries that the commit acknowledges. It maps each entry's stream id
    # to its message's id, or to "" if the entry has no message id.
    entries: dict[str, str] = field(default_factory=dict)
    duplicates: int = 0
    # `waiting` lists the ids of messages that have not arrived, but whose label or report has.
    waiting: list[str] = field(default_factory=list)
    no_longer_waiting: list[str] = field(default_factory=list)
    # `forgotten` lists hashes of what this commit forgets: message ids, texts, and people whose
    # data is erased.
    forgotten: list[str] = field(default_factory=list)
    # `to_erase` lists the ids of forgotten messages, whose copies in Redis must be erased.
    to_erase: list[str] = field(default_factory=list)
    # `no_messages` lists the ids of new records that do not count as messages. These are the
    # records of reports and of incomplete multipart messages.
    no_messages: list[str] = field(default_factory=list)
    # `requeued` holds the fields of each entry that the commit adds to the input stream again.
    requeued: list[list[str]] = field(default_factory=list)
    # `refused` holds the stream id and the reason for each entry that becomes a dead letter.
    refused: list[tuple[str, str]] = field(default_factory=list)

    @property
    def ids(self) -> list[str]:
        """The ids of the messages whose records the commit checks and writes."""
        ids = [*self.entries.values(), *self.no_longer_waiting, *self.to_erase]
        return [*filter(None, dict.fromkeys(ids))]


class Plan(Struct):
    """The work for some input entries: the model's steps, and the commits before and after them.

    The first commit, `labels`, writes the lessons to the log, because a model may learn only what
    is in the log. The second, `rest`, writes the verdicts and acknowledges the other entries.
    """

    # `span` holds the stream ids of the first and the last entry that the plan covers.
    span: tuple[str, str]
    # `generation` is the log position at which the model was last reset, loaded or rebuilt.
    generation: int
    # `is_unbroken` is True if the planned entries come from one consecutive run of the input
    # stream, so that no entry between the first and the last went to another worker.
    is_unbroken: bool = False
    labels: Effects = field(default_factory=Effects)
    rest: Effects = field(default_factory=Effects)
    # `steps` lists the messages to score and the lessons to learn, in the order of the stream.
    steps: list[Step] = field(default_factory=list)
    # `step_entries` gives, for each step, the index of the input entry that produced the step.
    step_entries: list[int] = field(default_factory=list)
    # `unlogged` maps message ids to entry ids, for the messages that are not written to the log
    # because no other worker needs to score them.
    unlogged: dict[str, str] = field(default_factory=dict)
    # `so_far` holds the ids of the multipart messages of which only the first parts have arrived.
    so_far: set[str] = field(default_factory=set)

    @property
    def has_logged_steps(self) -> bool:
        return len(self.steps) > len(self.unlogged)

    def logged_steps(self) -> list[Step]:
        return [step for step in self.steps if step.label or step.id not in self.unlogged]
