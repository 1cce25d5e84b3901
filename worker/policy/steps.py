"""Steps as columns: the form in which a worker screens, scores and decides many at once."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Self

from msgspec import Struct

from smsfilter.store.learning.lessons import Step, Unlabelled
from smsfilter.store.variants.targets import Targets
from smsfilter.worker.campaigns.templates import Template

_as_they_came = attrgetter("id", "text", "sender", "recipient", "customer", "sent_at")


class Steps(Struct):
    """Messages and labels in the order of the stream. Row N of each column belongs to step N.

    An ordinary message is stored only as a row of the columns. A step that came from the planner or
    from the log also has a `Step` object, in `objects`.
    """

    ids: list[str]
    texts: list[str]
    senders: list[str | None]  # Screening makes these and the recipients canonical.
    recipients: list[str | None]
    customers: list[str | None]
    times: list[int]  # When each was sent, in Unix ms.
    objects: dict[int, Step] = {}  # Keyed by row, in the order of the rows.

    # Screening fills in the rest.
    templates: list[Template] = []  # Empty for steps from the log, which nobody screens again.
    sender_names: list[str | None] = []  # The senders, with one name for all phone numbers.
    campaigns: list[str | None] = []
    targets: list[Targets] = []
    hosts: list[tuple[str, ...]] = []
    founded_with: dict[str, str | None] = {}  # By id: see `Unlabelled.founded_with`.

    @classmethod
    def of(cls, steps: Sequence[Step]) -> Self:
        """Return steps as columns, keeping the campaigns, targets and hosts they already have."""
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
        """Return one screened row as an object."""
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
        """Return the rows that get a verdict: all but those of late labels and reports."""
        others = {
            row for row, s in self.objects.items() if s.late or (counted_only and s.is_uncounted)
        }
        rows = range(len(self))
        return [row for row in rows if row not in others] if others else rows

    def select(self, rows: Sequence[int]) -> "Steps":
        """Return only these rows, in this order."""
        if rows == range(len(self)):
            return self
        columns = {
            name: [*map(column.__getitem__, rows)] if column else []
            for name in self.__struct_fields__
            if isinstance(column := getattr(self, name), list)
        }
        objects = {new: self.objects[old] for new, old in enumerate(rows) if old in self.objects}
        return Steps(**columns, objects=objects, founded_with=self.founded_with)
