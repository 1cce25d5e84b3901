"""One part of a batch: its ordinary messages, and the plan for its other entries."""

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
    """A slice of a batch that two commits finish: one for labels, then one for verdicts."""

    ordinary: Batch  # New, unlabelled messages that no other entry of the batch names.
    plan: Plan  # The plan for all the entries that are not ordinary.
    steps: Steps  # The steps of the ordinary messages and of the plan, in stream order.
    policy: Policy = Policy()
    # Each campaign that this part starts, with the id of the campaign's first message.
    firsts: list[tuple[str, str]] = []

    def is_apart_from(self, entries: Batch) -> bool:
        """Return whether none of these later entries names a message of the plan."""
        planned = {*self.plan.labels.entries.values(), *self.plan.rest.entries.values()}
        return planned.isdisjoint(entries.ids)


def plan_part(
    entries: Batch, records: dict[str, Record], lineage: Lineage, taught: Mapping[str, Taught]
) -> Part:
    """Plan the entries that are not ordinary, and change `records` to what they will be."""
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
    """Return ordinary messages as steps. A send time is capped at the entry's stream time."""
    entered = [int(name[: name.index("-")]) for name in messages.entry_ids]
    if any(messages.sent_at):
        pairs = zip(messages.sent_at, entered, strict=True)
        entered = [sent if sent and sent < latest else latest for sent, latest in pairs]
    parties = messages.senders, messages.recipients, messages.customers
    return Steps(messages.ids, messages.texts, *parties, entered)


def _in_order(ordinary: Steps, objects: Sequence[Step], planned: Steps, places: list[int]) -> Steps:
    """Merge the ordinary and the planned steps into stream order.

    `places` gives the batch row of each step's entry, with the ordinary steps listed first.
    """
    columns = (
        getattr(ordinary, name) + getattr(planned, name) for name in Steps.__struct_fields__[:6]
    )
    both = Steps(*columns, dict(enumerate(objects, len(ordinary))))  # type: ignore[call-arg]
    return both.select(sorted(range(len(places)), key=places.__getitem__))
