"""Read the entries that earlier releases wrote to the log."""

from msgspec import Struct, msgpack, structs

from smsfilter.store.entries import TRUSTED_SENDER, VerdictName
from smsfilter.store.lessons import Change, Lesson, Lessons
from smsfilter.store.message import Label, LateLabel
from smsfilter.store.policy import Policy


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
    """Decode an entry of version 1.

    Its lessons do not say who sent a message, only whether they were trusted. So a stand-in is
    the sender of those, and the policy trusts it.
    """
    old: _LessonsV1 | Change = _decode_v1(content)
    if not isinstance(old, _LessonsV1):
        return old
    policy = Policy(old.spam_threshold, old.unsure_threshold, frozenset([TRUSTED_SENDER]))
    return Lessons(policy, [_lesson(lesson) for lesson in old.lessons])


def _lesson(old: _LessonV1) -> Lesson:
    fields = structs.asdict(old)
    return Lesson(sender=TRUSTED_SENDER if fields.pop("trusted") else None, **fields)
