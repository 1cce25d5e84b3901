"""Read the entries that earlier releases wrote to the log."""

from msgspec import Struct, convert, msgpack, structs

from smsfilter.config.settings import fold_sender
from smsfilter.store.entries import TRUSTED_SENDER, VerdictName
from smsfilter.store.lessons import Change, Lesson, Lessons, Regraded, Step
from smsfilter.store.message import Label, LateLabel
from smsfilter.store.policy.terms import Match, Policy, Terms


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


class _PolicyV2(Struct):
    spam_threshold: float
    unsure_threshold: float
    trusted_senders: frozenset[str] = frozenset()


class _LessonsV2(Struct, tag="lessons"):
    policy: _PolicyV2
    steps: list[Step]


_decode_v1 = msgpack.Decoder(_LessonsV1 | Change).decode
_decode_v2 = msgpack.Decoder(_LessonsV2 | Change).decode


def from_version_1(content: bytes) -> Lessons | Change:
    """Decode an entry whose lessons say whether their senders were trusted."""
    old: _LessonsV1 | Change = _decode_v1(content)
    if not isinstance(old, _LessonsV1):
        return old
    trusted = [lesson.id for lesson in old.lessons if lesson.trusted]
    return Lessons(_policy(old, trusted), [*map(_lesson, old.lessons)])


def from_version_2(content: bytes) -> Lessons | Change:
    """Decode an entry whose policy names the trusted senders."""
    old: _LessonsV2 | Change = _decode_v2(content)
    if not isinstance(old, _LessonsV2):
        return old
    senders = old.policy.trusted_senders
    trusted = [step.id for step in old.steps if fold_sender(step.sender or "") in senders]
    return Lessons(_policy(old.policy, trusted), old.steps)


def from_version_3(content: bytes) -> Lessons | Regraded | Change:
    """Decode an entry from before there were variants."""
    old = msgpack.decode(content)
    if old["type"] == "held":
        return Regraded(dict.fromkeys(old["keys"], "unsure"))
    for step in old.get("steps", ()):
        step.pop("is_established", None)
        step.pop("campaign", None)  # With no targets, it would count in the wrong variant.
    new: Lessons | Change = convert(old, Lessons | Change)
    return new


def _policy(old: _LessonsV1 | _PolicyV2, trusted: list[str]) -> Policy:
    """Return a policy that gives the verdicts of the time, when the thresholds alone decided."""
    terms = Terms("block", old.spam_threshold, old.unsure_threshold, 1.0, holds="off")
    return Policy(terms, matches=dict.fromkeys(trusted, Match("ham", TRUSTED_SENDER)))


def _lesson(old: _LessonV1) -> Lesson:
    return Lesson(**{name: v for name, v in structs.asdict(old).items() if name != "trusted"})
