"""Define the request and response bodies of the HTTP API."""

from functools import cache, reduce
from operator import or_
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args, get_origin

from msgspec import Struct, structs
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    PrivateAttr,
    Tag,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    create_model,
    model_validator,
)

from smsfilter.producer.clients.answers import Answer, as_sent
from smsfilter.store.figures.metrics import Bin, Metrics
from smsfilter.store.messages.entries import BadEntryError, Entry, VerdictName, new_entry
from smsfilter.store.messages.message import (
    FIELD_TYPES,
    FIELDS,
    PRIVATE_FIELDS,
    Label,
    LateLabel,
    Message,
    Name,
    Text,
    describe_problem,
    fold_label,
)

MAX_BATCH, VARIANTS_A_PAGE = 1000, 100
REFUSALS: dict[int | str, dict[str, Any]] = {
    401: {"description": "The bearer token is missing or wrong."},
    403: {
        "description": (
            "The request needs the teaching token (`teach_token`), or a browser sent it "
            "from another site."
        )
    },
    413: {"description": "The body is too large."},
    415: {"description": "The body is not application/json."},
    503: {
        "description": (
            "Redis or the workers are unavailable. POST /v1/messages never returns this "
            "status: it answers `unsure` instead."
        )
    },
}
# The API's pydantic models are built from the fields of `Message`. `_ALL` has every field, and
# `_PRIVATE` has those that only a caller with the teaching token may read. Each maps a field's name
# to the (type, default) pair that pydantic's `create_model` takes.
_DEFAULTS = structs.asdict(Message())
_ALL: dict[str, Any] = {name: (FIELD_TYPES[name], _DEFAULTS[name]) for name in FIELDS}
_PRIVATE: dict[str, Any] = {name: (FIELD_TYPES[name], ...) for name in PRIVATE_FIELDS}

_Words = Annotated[
    Text,
    Field(strict=True, description="The message's text, at most 16 KiB in UTF-8."),
    BeforeValidator(lambda text: as_sent(text) if isinstance(text, str) else text),
]


@cache
def model_of(kind: Any) -> Any:
    """Return the type `kind`, with each msgspec struct in it replaced by a pydantic model.

    FastAPI needs pydantic models to generate the OpenAPI document.
    """
    if get_origin(kind) is list:
        return list[model_of(get_args(kind)[0])]  # type: ignore[misc]
    if isinstance(kind, UnionType):
        return reduce(or_, map(model_of, get_args(kind)))
    if not (isinstance(kind, type) and issubclass(kind, Struct)):
        return kind
    fields: dict[str, Any] = {one.name: (model_of(one.type), ...) for one in structs.fields(kind)}
    return create_model(kind.__name__, __doc__=kind.__doc__, **fields)


AnswerOut = model_of(Answer)


class BadItem(NamedTuple):
    """Stands for an invalid item of a request's list, so that the other items can still succeed."""

    given: object
    reason: str


@WrapValidator
def _or_bad_item(given: object, check: ValidatorFunctionWrapHandler) -> object:
    try:
        return check(given)
    except ValidationError as error:
        problem = without_the_input({**error.errors()[0]})
        name, words = str(problem["loc"][-1]) if problem["loc"] else "", problem["msg"]
        return BadItem(given, words if words.startswith(name) else f"{name}: {words}")


class _Checked(BaseModel):
    """Validates a request body by the rules of the input stream, and converts it to an `Entry`."""

    model_config = ConfigDict(coerce_numbers_to_str=True)
    _entry: Entry = PrivateAttr()

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = {name: value for name, value in self.__dict__.items() if name in FIELDS}
        try:
            self._entry = new_entry(Message(**given))
        except BadEntryError as error:
            raise ValueError(str(error)) from None
        return self

    @property
    def entry(self) -> Entry:
        return self._entry


_AllFields: Any = create_model("_AllFields", __base__=_Checked, **_ALL)
_PrivateFields: Any = create_model("_PrivateFields", **_PRIVATE)


class TextIn(_Checked):
    """Gives a text to score and explain. The text is not stored or counted."""

    text: _Words
    sender: Name | None = None
    recipient: Name | None = None
    customer: Name | None = None


class MessageIn(_AllFields):  # type: ignore[misc]
    """Describes a message to get a verdict for. Setting `label` needs the teaching token."""

    text: _Words
    label: Annotated[Label | None, fold_label] = None


class LabelIn(_Checked):
    """Gives a late label, which says what a previously sent message really was."""

    id: Name = Field(min_length=1)
    label: Annotated[LateLabel, fold_label]
    audit: bool = False
    scope: Literal["campaign"] | None = Field(
        None,
        description=(
            "Set to `campaign` to make the label a ruling, which applies to the "
            "message's whole variant and not only to this message."
        ),
    )


class ReportIn(_AllFields):  # type: ignore[misc]
    """Gives a subscriber's report, which labels the message with this `id` or a forwarded text."""

    label: Annotated[Label, fold_label]
    reporter: Name = Field(min_length=1)


class ReviewIn(LabelIn):
    """Gives the answer to a review question.

    Copy `audit`, `drawn_before` and `campaign` from the question.
    """

    drawn_before: list[Name] = Field([], max_length=MAX_BATCH)
    campaign: str | None = None


ONE, MANY, LABEL, REPORT = "(one)", "(many)", "(label)", "(report)"
_one_or_many = Discriminator(lambda body: MANY if isinstance(body, list) else ONE)
MessagesIn = Annotated[
    Annotated[MessageIn, Tag(ONE)]
    | Annotated[list[Annotated[MessageIn, _or_bad_item]], Field(max_length=MAX_BATCH), Tag(MANY)],
    _one_or_many,
]
_LabelOrReport = Annotated[
    Annotated[LabelIn, Tag(LABEL)] | Annotated[ReportIn, Tag(REPORT)],
    Discriminator(
        lambda body: (
            REPORT if isinstance(body, dict) and body.get("reporter") is not None else LABEL
        )
    ),
]
LabelsIn = Annotated[
    Annotated[_LabelOrReport, Tag(ONE)]
    | Annotated[
        list[Annotated[_LabelOrReport, _or_bad_item]], Field(max_length=MAX_BATCH), Tag(MANY)
    ],
    _one_or_many,
]


class RecordOut(_PrivateFields):  # type: ignore[misc]
    """Shows the stored record of a message.

    The text, sender, recipient and reporter are shown only to a caller with the teaching token.
    """

    id: str
    verdict: VerdictName | None
    score: float | None
    model: int | None
    reason: str | None
    rule: str | None
    campaign: str | None
    variant: str | None = None
    imitates: str | None = Field(
        None, description="The id of the variant that this message imitates, if any."
    )
    label: Label | None
    line: int | None = Field(
        None,
        description=(
            "Which line of the table of verdicts in docs/contract.md decided this "
            "message's verdict."
        ),
    )
    decided_by: str | None = None
    reports: dict[str, Label] | None = None
    is_released: bool = False
    was_delivered: bool = Field(
        False,
        description="True if a gateway delivered the message because no verdict came in time.",
    )


_METRICS: dict[str, Any] = {field.name: (field.type, ...) for field in structs.fields(Metrics)}
MetricsPoint = create_model("MetricsPoint", **_METRICS)
MetricsOut = create_model(
    "MetricsOut",
    __base__=MetricsPoint,
    namespace=(str, ...),
    warm_up_lessons=(int, ...),
    fewest_to_show=(int, ...),
    coverage_is_low=(bool, ...),
    notices=(list[str], ...),
    history=(list[MetricsPoint], ...),  # type: ignore[valid-type]
    spread=(dict[str, list[Bin]], ...),
)


class Refused(BaseModel):
    """Identifies an item of the request's list that was not queued, and says why."""

    index: int
    reason: str


class FoundPage(BaseModel):
    """Holds one page of the messages that match a search, newest first."""

    messages: list[RecordOut]
    before: int | None = Field(
        description=(
            "To get the next page, send this value as the query parameter `before`. It "
            "is null on the last page."
        )
    )


class EraseIn(BaseModel):
    """Names a phone number whose data is to be erased."""

    model_config = ConfigDict(extra="forbid")
    number: str
    dry_run: bool = False
    doubtful: bool = Field(
        False,
        description=(
            "If true, also erase texts that may contain the number only by chance, such "
            "as in a one-time code or a longer reference."
        ),
    )
    old_lessons: bool = Field(
        False,
        description=(
            "If true, also make the model unlearn every lesson that an earlier release "
            "stored without a sender, whoever sent the message."
        ),
    )


class Queued(BaseModel):
    """Says how many items of the request were queued in Redis, and which items were refused."""

    queued: int
    refused: list[Refused] = []


class ToReview(_PrivateFields):  # type: ignore[misc]
    """A message for a person to label."""

    id: str
    audit: bool
    drawn_before: list[str]
    label: Label | None
    why: str | None
    campaign: str | None = Field(
        description=(
            "The id of the message's campaign, if the answer will be a ruling on a whole "
            "variant. If null, the answer labels only this message."
        )
    )
    variant: str | None = Field(
        description="The id of the variant that the answer will rule on, if any."
    )
    matters: bool = Field(
        description=(
            "True if the question is worth a person's time. Such questions are listed first."
        )
    )
    at_stake: float = Field(
        description="An estimate of how many messages in the next hour the answer will decide."
    )


def without_the_input(problem: dict[str, Any]) -> dict[str, Any]:
    """Return a pydantic validation error with the field's name but without the invalid value.

    The value is left out because it may be a private message text, or very large.
    """
    place = [part for part in problem["loc"] if part not in (ONE, MANY, LABEL, REPORT)]
    is_our_rule = problem["type"] == "value_error" and bool(place) and place[-1] in FIELDS
    words = describe_problem(problem) if is_our_rule else problem["msg"]
    return {"loc": place, "msg": words.removeprefix("Value error, "), "type": problem["type"]}
