"""Define the kinds of log entry: lessons, changes of the whole model, and new shared settings.

Adding a kind of entry or a field needs no new `LOG_VERSION`. An older worker cannot misread such an
entry, because it stops when it meets a kind or a field that it does not know. Any other change to
the format needs a new `LOG_VERSION`, and a migration in `migrations.py`.
"""

from typing import ClassVar

from msgspec import Struct, structs

from smsfilter.config.settings import ModelKind, Settings, byte_limit
from smsfilter.store.messages.entries import VerdictName
from smsfilter.store.messages.message import Label, LateLabel, Message
from smsfilter.store.policy.terms import Policy

LOG_VERSION = 4


class ModelSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The settings that are stored with a model."""

    model: ModelKind = "two-stage"
    half_life: int = 100_000
    replay_memory: int = 20_000

    def overridden_by(self, settings: Settings) -> "ModelSettings":
        return ModelSettings(
            settings.model or self.model,
            settings.half_life or self.half_life,
            settings.replay_memory or self.replay_memory,
        )


class SharedSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The settings that all workers of a namespace share.

    Each setting limits how much data is kept, so lowering a value can delete data.
    """

    window: int = 1000
    retention_messages: int = 1_000_000
    retention_s: float = 7 * 24 * 3600
    # A value of 0 in `retention_bytes` or `max_dead_bytes` means that the limit is not set.
    retention_bytes: int = 0
    retention_rows: int = 1_000_000
    early_label_wait_s: float = 3600
    max_early_labels: int = 100_000
    max_dead_letters: int = 100_000
    max_dead_bytes: int = 0

    def limits(self) -> dict[str, float]:
        """Return the value of every limit, by name.

        If `retention_bytes` is not set, it is derived from `retention_messages`. Likewise,
        `max_dead_bytes` is derived from `max_dead_letters`.
        """
        return structs.asdict(self) | {
            "retention_bytes": byte_limit(
                self.retention_bytes, self.retention_messages, 1000, 10**9
            ),
            "max_dead_bytes": byte_limit(
                self.max_dead_bytes, self.max_dead_letters, 320, 32 * 10**6
            ),
        }


class _Step(Message, forbid_unknown_fields=True):
    """The base class of all steps: a message, with the campaign and targets found for its text."""

    id: str = ""
    campaign: str | None = None
    targets: tuple[str, ...] = ()
    # `hosts` lists the host names of the links in the text.
    hosts: tuple[str, ...] = ()
    # A campaign starts when a text is seen for the second time. If this message started one,
    # `founded_with` is the id of the earlier message with that text.
    founded_with: str | None = None
    # `is_uncounted` is True if the message is scored but left out of all counts. That is the case
    # for a text that a user is only trying out, and for an incomplete multipart message.
    is_uncounted: bool = False


class Unlabelled(_Step, tag=0):
    """A step that asks the model to score a message that has no label.

    The step is written to the log only if a label for the message follows in the same log entry.
    """

    late: ClassVar[bool] = False


class Lesson(_Step, tag=1):
    """A step that asks the model to learn a label. It includes the message that was labelled."""

    # `key` is a hash of the message's id. It identifies the message in the model, and in the window
    # of recent labels from which the rolling figures are computed.
    key: int = 0
    # `late` is True if the label arrived after its message was given a verdict. If the label came
    # with its message, the message is scored just before the label is learned.
    late: bool = False
    # `published` is the verdict and the score that the labelled message got, which the rolling
    # figures compare with the label. It is None if there is no verdict to compare with. It is also
    # None if the message has yet to be scored, by the log entry that holds this lesson.
    published: tuple[VerdictName, float] | None = None
    # `odds` is the factor by which the message's source and targets raised its odds of being spam
    # when the message got its verdict.
    odds: float = 1
    # `first` is True if the message has not been graded before. The message must then be added to
    # the window of recent labels from which the rolling figures are computed.
    first: bool = True
    # `replaces` is the label that the model learned earlier for this message, and must unlearn.
    replaces: Label | None = None
    # `parties` holds the hashed names (`party_key`) of the people who reported the message, so that
    # erasing one of those people also finds this lesson.
    parties: tuple[int, ...] = ()
    # If `unaudit` is True, the message is removed from the audit figures, and keeps its label.
    unaudit: bool = False
    # `off_budget` is True for an audit label that is left out when the share of blocked ham is
    # compared with the budget. See `Entry.off_budget` for the reason.
    off_budget: bool = False


class Report(_Step, tag=2):
    """A step that holds a subscriber's report of a message as spam or ham.

    The model learns the report only if enough earlier reports agree with it.
    """

    key: int = 0
    # `labelled` is the label that the operator has given to the reported message, if any.
    labelled: Label | None = None
    # `is_of_real_template` is True if the reported text is a known legitimate template. Such a
    # report raises a question for review, but the model does not learn it.
    is_of_real_template: bool = False
    late: ClassVar[bool] = True


class Erasure(Lesson, tag=3):
    """A step that tells the model to unlearn every lesson and report that involves one person.

    `key` is the hash of the person's number or name, as `party_key` computes it.
    """

    label: LateLabel | None = "forget"
    late: bool = True


Step = Unlabelled | Lesson | Report | Erasure


class Lessons(Struct, tag="lessons", forbid_unknown_fields=True):
    """A log entry that lists steps for the model to take in order.

    The entry includes the policy that applied to the steps, so that replaying the log later gives
    the same verdicts.
    """

    policy: Policy
    steps: list[Step]


class Reset(Struct, tag="reset", forbid_unknown_fields=True):
    """A log entry that tells workers to start again with an empty model and empty metrics."""

    settings: ModelSettings


class Load(Struct, tag="load", forbid_unknown_fields=True):
    """A log entry that tells workers to load a snapshot's model, for an import or a rollback."""

    snapshot: str


class Rebuild(Struct, tag="rebuild", forbid_unknown_fields=True):
    """A log entry that tells workers to train a new model on the lessons in the replay memory."""

    settings: ModelSettings


class Configure(Struct, tag="configure", forbid_unknown_fields=True):
    """A log entry that sets the shared settings. They stay in force when the model is replaced."""

    settings: SharedSettings


class Regraded(Struct, tag="regraded", forbid_unknown_fields=True):
    """A log entry that corrects the verdicts by which some labelled messages are graded.

    For the rolling figures, every worker recomputes a labelled message's verdict from the log. The
    verdict that was really published can differ, because it also depends on variants and holds,
    which are not in the log. In that case the publishing worker appends this entry, so that all
    workers grade the real verdict. `verdicts` maps the hash of each message's id to that verdict.
    """

    verdicts: dict[int, VerdictName]


Change = Reset | Load | Rebuild | Configure
