"""Work out what the model must score and learn, and what to write, for one slice of a batch.

New, unlabelled messages take a fast path. All other entries go through `planner.py`.
"""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from smsfilter.store.learning.lessons import Step
from smsfilter.store.messages.records import Record, Taught
from smsfilter.store.policy.terms import Policy
from smsfilter.worker.ingest.batch import Batch
from smsfilter.worker.ingest.plan import Plan
from smsfilter.worker.ingest.planner import make_plan
from smsfilter.worker.learning.lineage import Lineage
from smsfilter.worker.policy.steps import Steps


class Part(Struct):
    """A slice of a batch, which is written to Redis in two commits: labels first, then verdicts."""

    # `ordinary` holds the new, unlabelled messages whose ids no other entry of the batch mentions.
    ordinary: Batch
    # `plan` covers the entries that are not plain new messages, such as labels and duplicates.
    plan: Plan
    # `steps` holds all of the slice's messages to score and lessons to learn, in stream order.
    steps: Steps
    policy: Policy = Policy()
    # `firsts` pairs each campaign that starts in this slice with the id of its first message.
    firsts: list[tuple[str, str]] = []

    def is_apart_from(self, entries: Batch) -> bool:
        """Return whether a later slice has no id in common with this slice's unusual entries.

        The unusual entries are those in `self.plan`, such as labels and duplicates.
        """
        planned = {*self.plan.labels.entries.values(), *self.plan.rest.entries.values()}
        return planned.isdisjoint(entries.ids)


def plan_part(
    entries: Batch, records: dict[str, Record], lineage: Lineage, taught: Mapping[str, Taught]
) -> Part:
    """Return the work to do for a slice of a batch, and apply its changes to `records` in memory.

    Only labels, duplicates and other unusual entries go through the planner.
    """
    span = entries.entry_ids[0], entries.entry_ids[-1]
    if not entries.others:
        return Part(entries, Plan(span, lineage.since), _as_steps(entries))
    plan = make_plan([*entries.others.values()], records, lineage, taught)
    plan.span = span
    for step in plan.steps if plan.so_far else ():
        step.is_uncounted = not step.late and step.id in plan.so_far
    rows = [row for row in range(len(entries)) if row not in entries.others]
    ordinary, planned = entries.select(rows), Steps.of(plan.steps)
    if not rows:
        return Part(ordinary, plan, planned)
    other_rows = [*entries.others]
    places = rows + [other_rows[number] for number in plan.step_entries]
    return Part(ordinary, plan, _in_order(_as_steps(ordinary), plan.steps, planned, places))


def _as_steps(messages: Batch) -> Steps:
    """Return plain, unlabelled messages as steps for the model to score.

    A step's time is the message's `sent_at`. If `sent_at` is missing, or is later than the time
    when the message entered the stream, the time of entering is used instead.
    """
    entered = [int(name[: name.index("-")]) for name in messages.entry_ids]
    if any(messages.sent_at):
        pairs = zip(messages.sent_at, entered, strict=True)
        entered = [sent if sent and sent < latest else latest for sent, latest in pairs]
    parties = messages.senders, messages.recipients, messages.customers
    return Steps(messages.ids, messages.texts, *parties, entered)


def _in_order(ordinary: Steps, objects: Sequence[Step], planned: Steps, places: list[int]) -> Steps:
    """Merge two lists of steps into one, in the order of the input stream.

    `ordinary` holds the steps for new, unlabelled messages, and `planned` holds all other steps.
    `objects` holds the same steps as `planned`, as objects instead of columns. `places` gives each
    step's row in the batch: first for the steps in `ordinary`, and then for those in `planned`.
    """
    columns = (
        getattr(ordinary, name) + getattr(planned, name) for name in Steps.__struct_fields__[:6]
    )
    both = Steps(*columns, dict(enumerate(objects, len(ordinary))))  # type: ignore[call-arg]
    return both.select(sorted(range(len(places)), key=places.__getitem__))
