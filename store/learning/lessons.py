"""What the log holds: lessons, changes of the whole model, and changes of the shared settings.

A worker stops at a kind of entry or a field that it does not know, so adding one needs no new
`LOG_VERSION`. Any other change does, with a migration in `migrations.py`.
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
    """The settings that belong to a namespace. Each is a limit: a lower value keeps less."""

    window: int = 1000
    retention_messages: int = 1_000_000
    retention_s: float = 7 * 24 * 3600
    retention_bytes: int = 0  # Unset, like `max_dead_bytes`.
    retention_rows: int = 1_000_000
    early_label_wait_s: float = 3600
    max_early_labels: int = 100_000
    max_dead_letters: int = 100_000
    max_dead_bytes: int = 0

    def limits(self) -> dict[str, float]:
        """Return the limits that apply. An unset limit in bytes is derived from its count limit."""
        return structs.asdict(self) | {
            "retention_bytes": byte_limit(
                self.retention_bytes, self.retention_messages, 1000, 10**9
            ),
            "max_dead_bytes": byte_limit(
                self.max_dead_bytes, self.max_dead_letters, 320, 32 * 10**6
            ),
        }


class _Step(Message, forbid_unknown_fields=True):
    """A message or a label, with what screening has found out about its text."""

    id: str = ""
    campaign: str | None = None
    targets: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()  # The hosts of the text's links.
    # If this message founded its campaign, this is the id of the text's first copy.
    founded_with: str | None = None
    # True for a text that is only being tried out, or for the first parts of a long message.
    is_uncounted: bool = False


class Unlabelled(_Step, tag=0):
    """A message to score. It is in the log only if a label for it follows in the same entry."""

    late: ClassVar[bool] = False


class Lesson(_Step, tag=1):
    """A label to learn, with its message."""

    key: int = 0  # The fingerprint of the id.
    # A late label's message has its verdict already. Any other is scored just before it is learned.
    late: bool = False
    # The verdict to grade and its score, unless the same entry of the log gives that verdict.
    published: tuple[VerdictName, float] | None = None
    odds: float = 1  # The `Verdict.odds` of the verdict in `published`.
    first: bool = True  # The window has not seen this message before.
    replaces: Label | None = None  # The label that the model has learned for this message so far.
    # The `party_key` of each further person by whom `erase` can find this lesson.
    parties: tuple[int, ...] = ()
    unaudit: bool = False  # See `Entry.unaudit`.
    off_budget: bool = False  # See `Entry.off_budget`.


class Report(_Step, tag=2):
    """A subscriber's label. Whether it teaches anything depends on the reports before it."""

    key: int = 0
    labelled: Label | None = None  # The operator's label on the same message.
    # If True, the report raises a question for review, and teaches nothing.
    is_of_real_template: bool = False
    late: ClassVar[bool] = True


class Erasure(Lesson, tag=3):
    """An order to unlearn every lesson and report of one person. Its `key` is their `party_key`."""

    label: LateLabel | None = "forget"
    late: bool = True


Step = Unlabelled | Lesson | Report | Erasure


class Lessons(Struct, tag="lessons", forbid_unknown_fields=True):
    """Steps for the model to take in order. With their policy, a replay finds the same verdicts."""

    policy: Policy
    steps: list[Step]


class Reset(Struct, tag="reset", forbid_unknown_fields=True):
    """An order to start again with an empty model and empty metrics."""

    settings: ModelSettings


class Load(Struct, tag="load", forbid_unknown_fields=True):
    """An order to replace the model with a snapshot's, for an import or a rollback."""

    snapshot: str


class Rebuild(Struct, tag="rebuild", forbid_unknown_fields=True):
    """An order to train a new model on the lessons in the replay memory."""

    settings: ModelSettings


class Configure(Struct, tag="configure", forbid_unknown_fields=True):
    """New shared settings. They outlast any change of the model."""

    settings: SharedSettings


class Regraded(Struct, tag="regraded", forbid_unknown_fields=True):
    """The verdicts that some labelled messages really got, by message key.

    Workers grade a message by the verdict that follows from the log alone. But variants and holds
    are not in the log, and can change a verdict. A worker that publishes a different verdict logs
    this entry, so that all workers' figures agree.
    """

    verdicts: dict[int, VerdictName]


Change = Reset | Load | Rebuild | Configure
