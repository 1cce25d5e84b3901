"""The API's bodies."""

from typing import Annotated, Any, Self

from msgspec import structs
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    PrivateAttr,
    Tag,
    create_model,
    model_validator,
)

from smsfilter.producer.message import Message
from smsfilter.store.entries import (
    MAX_NAME_BYTES,
    BadEntryError,
    Entry,
    Label,
    LateLabel,
    VerdictName,
)
from smsfilter.store.metrics import Metrics

MAX_BATCH = 1000
REFUSALS: dict[int | str, dict[str, Any]] = {
    401: {"description": "No token, or a wrong one."},
    403: {"description": "It needs the teaching token, or came from another site."},
    413: {"description": "The body is too large."},
    415: {"description": "The body is not application/json."},
    503: {"description": "Redis or the workers are unavailable. Never for POST /v1/messages."},
}
# As in the stream, a label may be in any case, and an empty one is none.
_folded = BeforeValidator(
    lambda value: value.strip().lower() or None if isinstance(value, str) else value
)


class _Checked(BaseModel):
    """A body that becomes an entry, under the stream contract's own rules."""

    model_config = ConfigDict(coerce_numbers_to_str=True)
    _entry: Entry = PrivateAttr()

    @model_validator(mode="after")
    def _check(self) -> Self:
        fields = {name: getattr(self, name, None) for name in Message.__struct_fields__}
        try:
            self._entry = Message(**fields).checked()  # type: ignore[arg-type]
        except BadEntryError as error:
            raise ValueError(str(error)) from None
        return self

    @property
    def entry(self) -> Entry:
        return self._entry


class TextIn(_Checked):
    text: str = Field(min_length=1, strict=True, description="At most 16 KiB of UTF-8.")


class MessageIn(TextIn):
    id: str | None = Field(None, description="Give one, so that a retry gets the same verdict.")
    sender: str | None = None
    label: Annotated[Label | None, _folded] = Field(None, description="Needs the teaching token.")
    audit: bool = False


class LabelIn(_Checked):
    id: str = Field(min_length=1)
    label: Annotated[LateLabel, _folded]
    audit: bool = False


class ReviewIn(LabelIn):
    drawn_before: list[Annotated[str, Field(max_length=MAX_NAME_BYTES)]] = Field(
        [], max_length=MAX_BATCH
    )


ONE, MANY = "(one)", "(many)"
_one_or_many = Discriminator(lambda body: MANY if isinstance(body, list) else ONE)
MessagesIn = Annotated[
    Annotated[MessageIn, Tag(ONE)]
    | Annotated[list[MessageIn], Field(max_length=MAX_BATCH), Tag(MANY)],
    _one_or_many,
]
LabelsIn = Annotated[
    Annotated[LabelIn, Tag(ONE)] | Annotated[list[LabelIn], Field(max_length=MAX_BATCH), Tag(MANY)],
    _one_or_many,
]


class VerdictOut(BaseModel):
    id: str
    verdict: VerdictName
    score: float | None = None
    model: int | None = None
    reason: str | None = None
    degraded: bool = Field(
        default=False, description="The filter gave no verdict. Deliver the message."
    )
    queued: bool = Field(default=True, description="Redis confirmed that it has the message.")


class RecordOut(BaseModel):
    id: str
    verdict: VerdictName | None
    score: float | None
    model: int | None
    reason: str | None
    label: Label | None
    text: str | None = Field(description="Only for the teaching token, like the sender.")
    sender: str | None


_METRICS: dict[str, Any] = {field.name: (field.type, ...) for field in structs.fields(Metrics)}
MetricsPoint = create_model("MetricsPoint", **_METRICS)
MetricsOut = create_model(
    "MetricsOut",
    __base__=MetricsPoint,
    namespace=(str, ...),
    warm_up_lessons=(int, ...),
    coverage_is_low=(bool, ...),
    history=(list[MetricsPoint], ...),  # type: ignore[valid-type]
    spread=(dict[str, list[tuple[int, int, int]]], ...),
)


class Push(BaseModel):
    text: str
    push: float = Field(description="In log-odds: above 0 is towards spam.")


class Explained(BaseModel):
    verdict: VerdictName
    score: float
    reason: str | None
    log_odds: float
    pieces: list[Push] = Field(description="Joined, the text as the model read it.")
    words: list[Push]
    signs: list[Push]


class Queued(BaseModel):
    queued: int


class ToReview(BaseModel):
    id: str
    text: str | None
    sender: str | None
    audit: bool
    drawn_before: list[str]


def describe_problem(problem: dict[str, Any]) -> dict[str, Any]:
    """Name the field, and never echo its value: that may be a message, or megabytes."""
    place = [part for part in problem["loc"] if part not in (ONE, MANY)]
    return {
        "loc": place,
        "msg": problem["msg"].removeprefix("Value error, "),
        "type": problem["type"],
    }
