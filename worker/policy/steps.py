"""Hold a batch of steps with one list for each field, so that a worker can process many at once."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Self

from msgspec import Struct

from smsfilter.store.learning.lessons import Step, Unlabelled
from smsfilter.store.variants.targets import Targets
from smsfilter.worker.campaigns.templates import Template

_as_they_came = attrgetter("id", "text", "sender", "recipient", "customer", "sent_at")


class Steps(Struct):
    """Holds a batch of messages and labels in the stream's order, with one list for each field.

    Item N of every list belongs to step N, and is called row N. For speed, an ordinary message
    exists only in these lists. Any other step, such as a label or an entry of the log, also has a
    `Step` object in `objects`.
    """

    ids: list[str]
    texts: list[str]
    # `senders` and `recipients` are as they arrived, until `read_steps` normalises them.
    senders: list[str | None]
    recipients: list[str | None]
    customers: list[str | None]
    times: list[int]  # `times` has the time at which each message was sent, in Unix ms.
    # `objects` maps a step's index in the batch to its `Step` object, if it has one. The keys are
    # in ascending order.
    objects: dict[int, Step] = {}

    # `templates` and the fields after it are filled in before scoring, by `screening.py` and
    # `Campaigns.assign`. `templates` is empty for steps that were read from the log, because their
    # campaigns and targets are known already.
    templates: list[Template] = []
    # `sender_names` is a copy of `senders` in which every phone number and mail address is replaced
    # by the same placeholder, `PERSONAL_SENDERS`.
    sender_names: list[str | None] = []
    campaigns: list[str | None] = []
    targets: list[Targets] = []
    hosts: list[tuple[str, ...]] = []
    # A campaign starts when a message is a near-copy of an earlier one. `founded_with` maps the id
    # of the later message to the id of the earlier one, or to None if that is no longer known.
    founded_with: dict[str, str | None] = {}

    @classmethod
    def of(cls, steps: Sequence[Step]) -> Self:
        """Build a batch from `Step` objects, keeping their campaigns, targets and hosts."""
        ids, texts, senders, recipients, customers, times = (
            zip(*map(_as_they_came, steps), strict=True) if steps else [()] * 6
        )
        return cls(
            [*ids],
            [text or "" for text in texts],
            [*senders],
            [*recipients],
            [*customers],
            [time or 0 for time in times],
            dict(enumerate(steps)),
            sender_names=[*senders],
            campaigns=[step.campaign for step in steps],
            targets=[step.targets for step in steps],
            hosts=[step.hosts for step in steps],
        )

    def __len__(self) -> int:
        return len(self.ids)

    def step(self, row: int) -> Step:
        """Return the step at this index as a `Step` object, with its campaign and targets."""
        if step := self.objects.get(row):
            return step
        name = self.ids[row]
        step = Unlabelled(self.texts[row], name, self.senders[row])
        step.recipient, step.customer, step.sent_at = (
            self.recipients[row],
            self.customers[row],
            self.times[row],
        )
        step.campaign, step.targets, step.hosts = (
            self.campaigns[row],
            self.targets[row],
            self.hosts[row],
        )
        step.founded_with = self.founded_with.get(name)
        return step

    def rows_of_messages(self, *, counted_only: bool = False) -> Sequence[int]:
        """Return the indexes of the steps that get a verdict. Late labels and reports get none."""
        others = {
            row for row, s in self.objects.items() if s.late or (counted_only and s.is_uncounted)
        }
        rows = range(len(self))
        return [row for row in rows if row not in others] if others else rows

    def select(self, rows: Sequence[int]) -> "Steps":
        """Return a batch of only the steps at these indexes, in the order given."""
        if rows == range(len(self)):
            return self
        columns = {
            name: [*map(column.__getitem__, rows)] if column else []
            for name in self.__struct_fields__
            if isinstance(column := getattr(self, name), list)
        }
        objects = {new: self.objects[old] for new, old in enumerate(rows) if old in self.objects}
        return Steps(**columns, objects=objects, founded_with=self.founded_with)
