"""Read the entries that earlier releases wrote to the log: version 1 is 0.1.0's, and 3 is 0.2.0's.

`worker/upgrade/` brings everything else that they stored up to date.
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
    """An entry of an earlier release, whose model read texts a little differently.

    A replay may score its messages otherwise, so their records say what was published.
    """


class FirstReleaseLessons(EarlierLessons):
    """An entry of 0.1.0, which differs from later ones in two ways.

    Its lessons name no senders, though their messages may have had them. And its messages were put
    in the records' expiry index when they were logged, so publishing it must not index them again.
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
    """Decode an entry whose lessons say whether their senders were trusted."""
    old: _LessonsV1 | Change = _decode_v1(content)
    if not isinstance(old, _LessonsV1):
        return old
    return FirstReleaseLessons(_policy(old), [*map(_lesson, old.lessons)])


def from_version_3(content: bytes) -> Lessons | Regraded | Change:
    """Decode an entry from before there were variants."""
    old = msgpack.decode(content)
    if old["type"] == "held":
        return Regraded(dict.fromkeys(old["keys"], "unsure"))
    for step in old.get("steps", ()):
        step.pop("is_established", None)
        # These steps have no targets, so with a campaign they would count in the wrong variant.
        step.pop("campaign", None)
        if step.get("label") == "forget" and step.get("key", 0) < PARTY_KEYS:
            step["type"] = Erasure.__struct_config__.tag
    new: Lessons | Change = convert(old, Lessons | Change)
    return EarlierLessons(new.policy, new.steps) if isinstance(new, Lessons) else new


def party_erased_by(forgotten_id: str) -> int:
    """Return the `party_key` in the id of a `forget` that 0.2.0's `erase` queued, or else 0."""
    key = message_key(forgotten_id) if is_made_up(forgotten_id) else 0
    return key if key < PARTY_KEYS else 0


def _policy(old: _LessonsV1) -> Policy:
    """Return a policy that gives the verdicts of the time, when the thresholds alone decided."""
    trusted = [lesson.id for lesson in old.lessons if lesson.trusted]
    terms = Terms("block", old.spam_threshold, old.unsure_threshold, 1.0, holds="off")
    return Policy(terms, matches=dict.fromkeys(trusted, Match("ham", TRUSTED_SENDER)))


def _lesson(old: _LessonV1) -> Lesson:
    """Return a lesson that is dated now, since 0.1.0 logged no times and the counts need one."""
    fields = {name: value for name, value in structs.asdict(old).items() if name != "trusted"}
    return Lesson(**fields, sent_at=int(1000 * time.time()))
