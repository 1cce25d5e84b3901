"""The API's bodies."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Discriminator, Field, PrivateAttr, Tag, model_validator

from smsfilter.producer.message import Message
from smsfilter.store.entries import BadEntryError, Entry, Label, LateLabel, VerdictName

MAX_BATCH = 1000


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
    label: Label | None = Field(None, description="Needs the teaching token.")
    audit: bool = False


class LabelIn(_Checked):
    id: str = Field(min_length=1)
    label: LateLabel
    audit: bool = False


class ReviewIn(LabelIn):
    drawn_before: list[str] = Field([], max_length=MAX_BATCH)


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
