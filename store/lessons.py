"""What the log holds: lessons, and changes of the whole model."""

from msgspec import Struct

from smsfilter.config.settings import ModelKind, Settings
from smsfilter.store.entries import Label, LateLabel, VerdictName


class ModelSettings(Struct, frozen=True):
    model: ModelKind = "two-stage"
    half_life: int = 100_000
    replay_memory: int = 20_000

    def overridden_by(self, settings: Settings) -> "ModelSettings":
        return ModelSettings(
            settings.model or self.model,
            settings.half_life or self.half_life,
            settings.replay_memory or self.replay_memory,
        )


class Lesson(Struct, array_like=True, omit_defaults=True, gc=False):
    key: int  # The fingerprint of the message's id.
    id: str
    text: str
    label: LateLabel
    audit: bool = False
    trusted: bool = False
    # A late label's message has its verdict already. Any other is scored just before it is learned.
    late: bool = False
    published: tuple[VerdictName, float] | None = None  # The verdict to grade, and its score.
    first: bool = True  # The window has not seen this message before.
    replaces: Label | None = None  # What the model was taught before.


class Lessons(Struct, tag="lessons"):
    # The thresholds travel with the lessons, so that a replay finds the published verdicts.
    spam_threshold: float
    unsure_threshold: float
    lessons: list[Lesson]


class Reset(Struct, tag="reset"):
    """An empty model and empty metrics."""

    settings: ModelSettings


class Load(Struct, tag="load"):
    """The model in a snapshot takes over: an import or a rollback."""

    snapshot: str


class Rebuild(Struct, tag="rebuild"):
    """A new model learns what the replay memory holds."""

    settings: ModelSettings


Change = Reset | Load | Rebuild
