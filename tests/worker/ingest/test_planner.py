"""What entries mean, with no Redis and no model."""

from itertools import count

import pytest

from smsfilter.store.learning.lessons import Unlabelled
from smsfilter.store.messages.entries import ID_TAKEN, Entry, Verdict
from smsfilter.store.messages.records import UNPUBLISHED, fingerprint
from smsfilter.worker.ingest.batch import Refusal
from smsfilter.worker.ingest.planner import FORGOTTEN, make_plan
from smsfilter.worker.learning.lineage import Lineage

numbers = count(1)


def message(label=None, text="hello", **fields):
    return Entry(text, "a", label=label, entry_id=f"{next(numbers)}-0", **fields)


def late(label, **fields):
    return message(label, text=None, **fields)


class Namespace:
    def __init__(self):
        self.records, self.lineage, self.position = {}, Lineage(), 0

    def plan(self, *batch):
        """Plan a batch, and go on as if it had been committed with the verdict `spam`."""
        plan = make_plan([*batch], self.records, self.lineage)
        self.position += 1
        for step in plan.steps:
            if not step.late:
                self.records[step.id].keep(Verdict(step.id, "spam", 0.95, 100))
        for record in self.records.values():
            if record.taught_at == UNPUBLISHED:
                record.taught_at = self.position
        return plan


@pytest.fixture
def sms():
    return Namespace()


def labels(plan):
    return [(step.label, step.late, step.replaces) for step in plan.steps]


def test_an_unlabelled_message_needs_no_log_and_only_the_second_commit(sms):
    entry = message(sender="Bob")
    plan = sms.plan(entry)
    assert plan.steps == [Unlabelled("hello", "a", "Bob", sent_at=1)]
    assert (plan.logged_steps(), plan.labels.ids) == ([], [])
    assert plan.rest.entries == {entry.entry_id: "a"}
    assert (sms.records["a"].text, sms.records["a"].sender) == ("hello", "Bob")


def test_a_labelled_message_is_one_lesson_and_needs_only_the_first_commit(sms):
    plan = sms.plan(message("spam", audit=True))
    [lesson] = plan.logged_steps()
    assert (lesson.key, lesson.text, lesson.audit) == (fingerprint("a"), "hello", True)
    assert (labels(plan), plan.rest.entries) == ([("spam", False, None)], {})
    assert (sms.records["a"].label, sms.records["a"].arrived_with) == ("spam", "spam")


def test_a_late_label_carries_the_stored_message_and_its_published_verdict(sms):
    sms.plan(message(sender="Bob"))
    [lesson] = sms.plan(late("ham")).steps
    assert (lesson.text, lesson.sender, lesson.published) == ("hello", "Bob", ("spam", 0.95))


def test_a_label_in_its_messages_batch_takes_the_message_into_the_log(sms):
    plan = sms.plan(message(), late("ham"))
    assert [step.label for step in plan.logged_steps()] == [None, "ham"]
    assert (len(plan.labels.entries), plan.rest.entries) == (2, {})


def test_a_forget_in_its_messages_batch_puts_no_text_in_the_log(sms):
    entry = message(sender="Bob")
    plan = sms.plan(entry, late("forget"))
    assert [(step.text, step.sender) for step in plan.logged_steps()] == [(None, None)]
    assert (plan.steps[0].text, [*plan.rest.entries]) == ("hello", [entry.entry_id])
    assert (sms.records["a"].text, sms.records["a"].sender) == (None, None)
    assert plan.labels.forgotten == [str(fingerprint("a"))]


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        (lambda: late("spam"), []),
        (lambda: late("spam", audit=True), [("spam", True, "spam")]),
        (lambda: late("ham"), [("ham", True, "spam")]),
        (lambda: late("undo"), [("undo", True, "spam")]),
        (lambda: message(), []),
        (lambda: message("spam"), []),
        (lambda: message("ham"), [("ham", True, "spam")]),
    ],
)
def test_what_follows_a_message_labelled_spam(sms, entry, expected):
    sms.plan(message("spam"))
    assert labels(sms.plan(entry())) == expected


def test_an_unchanged_copy_is_a_duplicate_and_undoes_no_correction(sms):
    sms.plan(message("spam"), late("ham"))
    plan = sms.plan(message("spam"), message())
    assert (plan.steps, plan.labels.duplicates, plan.rest.duplicates) == ([], 1, 1)
    assert sms.records["a"].label == "ham"


def test_the_later_label_in_the_stream_holds_whichever_is_planned_first(sms):
    first, earlier, later = message(), late("spam"), late("ham")
    sms.plan(first, later)
    assert sms.plan(earlier).steps == []


def test_an_early_label_waits_and_is_learned_after_its_message_is_scored(sms):
    plan = sms.plan(late("spam"))
    assert (plan.steps, plan.labels.waiting, sms.records["a"].early) == ([], ["a"], "spam")
    plan = sms.plan(message())
    assert [step.label for step in plan.logged_steps()] == [None, "spam"]
    assert (plan.labels.no_longer_waiting, sms.records["a"].early) == (["a"], None)


def test_no_later_label_overrules_a_forget_that_waits(sms):
    sms.plan(late("forget"), late("spam"), message())
    assert (sms.records["a"].text, sms.records["a"].label) == (None, None)


def test_refusals_keep_their_order_and_change_no_record(sms):
    sms.plan(message(), late("forget"))
    batch = [message(text="hello again"), Refusal("0-1", "no text"), late("spam")]
    plan = sms.plan(*batch)
    assert [reason for _, reason in plan.rest.refused] == [ID_TAKEN, "no text", FORGOTTEN]
    assert (plan.steps, plan.labels.ids, len(plan.rest.entries)) == ([], [], 3)


def test_after_a_reset_a_copy_is_taught_again_and_graded_as_new(sms):
    sms.plan(message("spam"))
    sms.lineage, sms.position = Lineage(since=2, reset_at=2), 2
    plan = sms.plan(message("spam"), message("spam"))
    assert (labels(plan), plan.steps[0].first) == ([("spam", True, None)], True)


@pytest.mark.parametrize(("kept", "replaces"), [([fingerprint("a")], "spam"), ([], None)])
def test_after_a_rebuild_an_undo_subtracts_only_what_that_kept(sms, kept, replaces):
    sms.plan(message("spam"))
    sms.lineage, sms.position = sms.lineage.rebuilt(kept, at=2), 2
    assert labels(sms.plan(message("spam"), late("undo"))) == [("undo", True, replaces)]


def test_a_later_copys_label_holds_though_another_worker_had_that_copy_first(sms):
    first, correction, copy = message(), late("spam"), message("ham")
    sms.plan(copy)
    assert labels(sms.plan(first, correction)) == []
    assert sms.records["a"].label == "ham"


@pytest.mark.parametrize("waiting", [{"reporter": "+447700900001"}, {"scope": "campaign"}])
def test_a_message_whose_record_the_first_commit_writes_is_in_the_log(sms, waiting):
    """Or a crash between the commits would leave a record whose label has no verdict to grade."""
    sms.plan(late("spam", **waiting))
    plan = sms.plan(message())
    assert "a" in plan.labels.ids
    assert isinstance(plan.logged_steps()[0], Unlabelled)
    assert plan.rest.entries == {}
