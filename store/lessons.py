"""What the log holds: lessons, changes of the whole model, and changes of the shared settings.

A worker stops at a kind of entry or a field that it does not know, so adding one needs no new
`LOG_VERSION`. Any other change does, with a migration in `migrations.py`.
"""

from typing import ClassVar

from msgspec import Struct, structs

from smsfilter.config.settings import ModelKind, Settings, byte_limit
from smsfilter.store.entries import VerdictName
from smsfilter.store.message import Label, Message
from smsfilter.store.policy.terms import Policy

LOG_VERSION = 3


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
        """Return the values that apply, with those that follow from others worked out."""
        return structs.asdict(self) | {
            "retention_bytes": byte_limit(
                self.retention_bytes, self.retention_messages, 1000, 10**9
            ),
            "max_dead_bytes": byte_limit(
                self.max_dead_bytes, self.max_dead_letters, 320, 32 * 10**6
            ),
        }


class Unlabelled(Message, tag=0, forbid_unknown_fields=True):
    """A message to score. It is in the log only if a label for it follows in the same entry."""

    id: str = ""
    campaign: str | None = None
    is_established: bool = False  # That campaign is its sender's long-running template.
    late: ClassVar[bool] = False


class Lesson(Message, tag=1, forbid_unknown_fields=True):
    """A label to learn, with its message."""

    id: str = ""
    key: int = 0  # The fingerprint of the id.
    # A late label's message has its verdict already. Any other is scored just before it is learned.
    late: bool = False
    # The verdict to grade and its score, unless the same entry of the log gives that verdict.
    published: tuple[VerdictName, float] | None = None
    first: bool = True  # The window has not seen this message before.
    replaces: Label | None = None  # What the model holds of this message so far.
    campaign: str | None = None  # As `Unlabelled` has these two, unless it is late.
    is_established: bool = False
    parties: tuple[int, ...] = ()  # Whom else `erase` finds it by, as `party_key` has them.
    unaudit: bool = False  # See `Entry.unaudit`.


class Report(Message, tag=2, forbid_unknown_fields=True):
    """A subscriber's label. Whether it teaches anything depends on the reports before it."""

    id: str = ""
    key: int = 0
    labelled: Label | None = None  # The operator's label on the same message.
    late: ClassVar[bool] = True
    campaign: ClassVar[None] = None


Scored = Unlabelled | Lesson
Step = Unlabelled | Lesson | Report


class Lessons(Struct, tag="lessons", forbid_unknown_fields=True):
    """Steps for the model to take in order. With their policy, a replay finds the same verdicts."""

    policy: Policy
    steps: list[Step]


class Reset(Struct, tag="reset", forbid_unknown_fields=True):
    """An empty model and empty metrics."""

    settings: ModelSettings


class Load(Struct, tag="load", forbid_unknown_fields=True):
    """The model in a snapshot takes over: an import or a rollback."""

    snapshot: str


class Rebuild(Struct, tag="rebuild", forbid_unknown_fields=True):
    """A new model learns what the replay memory holds."""

    settings: ModelSettings


class Configure(Struct, tag="configure", forbid_unknown_fields=True):
    """New shared settings. They outlast any change of the model."""

    settings: SharedSettings


class Held(Struct, tag="held", forbid_unknown_fields=True):
    """Messages that an earlier entry graded as `spam`, and that were published as `unsure`.

    A hold depends on unlabelled traffic, which is not in the log. So whoever publishes an entry
    tells the others, whose figures then agree with what was published.
    """

    keys: list[int]


Change = Reset | Load | Rebuild | Configure
