"""Convert the log entries that earlier releases wrote to the current format, as they are read.

Release 0.1.0 wrote log version 1, and release 0.2.0 wrote log version 3. `worker/upgrade/` converts
all the other data that those releases stored.
"""

import time

from msgspec import Struct, convert, msgpack, structs

from smsfilter.store.learning.lessons import Change, Erasure, Lesson, Lessons, Regraded
from smsfilter.store.messages.entries import TRUSTED_SENDER, VerdictName
from smsfilter.store.messages.message import Label, LateLabel
from smsfilter.store.messages.records import is_made_up, message_key
from smsfilter.store.policy.senders import PARTY_KEYS
from smsfilter.store.policy.terms import Match, Policy, Terms


class EarlierLessons(Lessons):
    """A log entry of lessons from an earlier release, whose model read texts a little differently.

    Replaying the entry may give its messages scores that differ from the original ones. So the
    rolling figures use the original verdicts and scores, which are read from the messages' records.
    """


class FirstReleaseLessons(EarlierLessons):
    """A log entry of lessons from release 0.1.0, which differs from later entries in two ways.

    Its lessons name no senders, even if their messages had senders. Also, that release added
    messages to the expiry index (the list that orders records by age) as soon as it logged them, so
    publishing the entry must not add them a second time.
    """


class _LessonV1(Struct, array_like=True):
    key: int
    id: str
    text: str
    label: LateLabel
    audit: bool = False
    trusted: bool = False
    late: bool = False
    published: tuple[VerdictName, float] | None = None
    first: bool = True
    replaces: Label | None = None


class _LessonsV1(Struct, tag="lessons"):
    spam_threshold: float
    unsure_threshold: float
    lessons: list[_LessonV1]


_decode_v1 = msgpack.Decoder(_LessonsV1 | Change).decode


def from_version_1(content: bytes) -> Lessons | Change:
    """Decode a log entry in format version 1, which release 0.1.0 wrote."""
    old: _LessonsV1 | Change = _decode_v1(content)
    if not isinstance(old, _LessonsV1):
        return old
    return FirstReleaseLessons(_policy(old), [*map(_lesson, old.lessons)])


def from_version_3(content: bytes) -> Lessons | Regraded | Change:
    """Decode a log entry in format version 3, which release 0.2.0 wrote."""
    old = msgpack.decode(content)
    if old["type"] == "held":
        return Regraded(dict.fromkeys(old["keys"], "unsure"))
    for step in old.get("steps", ()):
        step.pop("is_established", None)
        # Drop the step's campaign, so that the step is counted in no variant. Finding the right
        # variant takes the message's targets, and version 3 did not log them.
        step.pop("campaign", None)
        if step.get("label") == "forget" and step.get("key", 0) < PARTY_KEYS:
            step["type"] = Erasure.__struct_config__.tag
    new: Lessons | Change = convert(old, Lessons | Change)
    return EarlierLessons(new.policy, new.steps) if isinstance(new, Lessons) else new


def party_erased_by(forgotten_id: str) -> int:
    """Return whose data a `forget` entry from release 0.2.0 erases, or 0 for a single message.

    The person is returned as a `party_key`, the hash of their number or name. To erase a person,
    that release queued a `forget` entry with this hash encoded in place of the message id.
    """
    key = message_key(forgotten_id) if is_made_up(forgotten_id) else 0
    return key if key < PARTY_KEYS else 0


def _policy(old: _LessonsV1) -> Policy:
    """Return a policy that reproduces the verdicts of a log entry from release 0.1.0.

    In that release, only the two thresholds and the trusted senders decided a verdict.
    """
    trusted = [lesson.id for lesson in old.lessons if lesson.trusted]
    terms = Terms("block", old.spam_threshold, old.unsure_threshold, 1.0, holds="off")
    return Policy(terms, matches=dict.fromkeys(trusted, Match("ham", TRUSTED_SENDER)))


def _lesson(old: _LessonV1) -> Lesson:
    """Convert a lesson from release 0.1.0 to the current format.

    That release logged no send times. The verdict counts need a time, so the current time is used.
    """
    fields = {name: value for name, value in structs.asdict(old).items() if name != "trusted"}
    return Lesson(**fields, sent_at=int(1000 * time.time()))
