"""A message's fields, and the rules for their values.

The fields are listed only here. Entries, records and lessons are subclasses of `Message`, and the
client, the HTTP API and the file reader get the fields from `FIELDS`. Add a new field at the end of
`Message`.
"""

import hashlib
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from operator import attrgetter
from typing import Annotated, Any, Literal, get_args, get_type_hints

from msgspec import Struct
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    OnErrorOmit,
    TypeAdapter,
    WrapValidator,
)
from typing_extensions import TypedDict

MAX_TEXT_BYTES = 16 * 1024
MAX_NAME_BYTES = 512

Label = Literal["spam", "ham"]
# The late label `undo` withdraws a message's label. `forget` also erases the message's text.
LateLabel = Literal["spam", "ham", "undo", "forget"]

# `LENIENT` annotates a field whose invalid values are ignored when an input entry is parsed,
# instead of making the entry a dead letter.
LENIENT = "lenient"
_NOT_UTF_8 = "is not valid UTF-8"


def _at_most(limit: int) -> AfterValidator:
    def check(value: str) -> str:
        try:
            size = len(value.encode())
        except UnicodeEncodeError:
            raise ValueError(_NOT_UTF_8) from None
        if size > limit:
            raise ValueError(f"is too long: {size:,} bytes, and the limit is {limit:,}")
        return value

    return AfterValidator(check)


@BeforeValidator
def fold_label(value: object) -> object:
    """Lower-case and strip a label. A blank label becomes None."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    return value.strip().lower() or None if isinstance(value, str) else value


@WrapValidator
def _or_absent(value: object, check: Callable[[object], object]) -> object:
    """Turn a field's invalid value into None, instead of refusing the message.

    Release 0.1.0 accepted any value in the fields that use this validator, and messages that it
    accepted must still be accepted.
    """
    try:
        return check(value)
    except (ValueError, OverflowError):
        return None


@WrapValidator
def _or_its_hash(value: object, check: Callable[[object], object]) -> object:
    """Replace an invalid reporter with its hash.

    An invalid reporter cannot simply be dropped, because a label with no reporter counts as an
    operator's label rather than as a subscriber's report.
    """
    try:
        return check(value)
    except ValueError:
        return hashlib.sha256(ascii(value).encode()).hexdigest()


@BeforeValidator
def _as_unix_ms(value: object) -> object:
    """Convert Unix seconds, a datetime or ISO 8601 text to Unix ms. The default zone is UTC."""
    if isinstance(value, bytes | str):
        text = value.decode() if isinstance(value, bytes) else value
        value = datetime.fromisoformat(text) if "-" in text else float(text)
    if isinstance(value, datetime):
        value = 1000 * value.replace(tzinfo=value.tzinfo or UTC).timestamp()
    # A number from 10**9 to 10**10 is taken as Unix seconds, because as milliseconds it would be a
    # time in early 1970.
    if isinstance(value, int | float) and 10**9 <= value < 10**10:
        value *= 1000
    return round(value) if isinstance(value, float) else value


Text = Annotated[str, _at_most(MAX_TEXT_BYTES)]
Name = Annotated[str, _at_most(MAX_NAME_BYTES)]
_UnixMs = Annotated[int, Field(gt=0, lt=2**53), _as_unix_ms]


class Message(Struct, omit_defaults=True, gc=False):
    """An SMS and its metadata. If it has no text, it is a late label for the message with `id`."""

    text: Annotated[Text | None, Field(description="At most 16 KiB of UTF-8.")] = None
    id: Annotated[Name | None, Field(description="With one, a retry gets the same verdict.")] = None
    sender: Name | None = None
    label: Annotated[LateLabel | None, fold_label] = None
    audit: Annotated[bool, LENIENT, Field(description="It was picked at random.")] = False
    recipient: Annotated[Name | None, _or_absent] = None
    customer: Annotated[Name | None, _or_absent, Field(description="Whose account sent it.")] = None
    sent_at: Annotated[_UnixMs | None, _or_absent, Field(description="Unix ms.")] = None
    reporter: Annotated[
        Name | None, _or_its_hash, Field(description="The subscriber whose word the label is.")
    ] = None
    scope: Annotated[
        Literal["campaign"] | None, fold_label, _or_absent, Field(description="Of a late label.")
    ] = None


FIELDS = Message.__struct_fields__
FIELD_TYPES: dict[str, Any] = get_type_hints(Message, include_extras=True)
# `PRIVATE_FIELDS` names a message's text, parties, customer and send time. A `forget` erases these
# fields. The HTTP API shows them only to callers with `teach_token`, the token that may also label.
PRIVATE_FIELDS = tuple(name for name in FIELDS if name not in ("id", "label", "audit", "scope"))

# `field_values` returns a message's values in field order, for copying them into another subclass
# of `Message`: `Record(*field_values(entry))`.
field_values = attrgetter(*FIELDS)


def validator(types: Mapping[str, Any]) -> Callable[[Mapping[str, object]], dict[str, Any]]:
    """Return a function that validates raw fields, given as text or bytes, against `types`.

    The function returns the values converted to their types, and drops fields that `types` lacks.
    """
    in_the_stream = {
        name: OnErrorOmit[kind] if LENIENT in get_args(kind) else kind  # type: ignore[misc, valid-type]
        for name, kind in types.items()
    }
    by_name = TypedDict("by_name", in_the_stream, total=False)  # type: ignore[misc]
    return TypeAdapter(by_name).validator.validate_python


def erase_private_fields(message: Message) -> None:
    for name in PRIVATE_FIELDS:
        setattr(message, name, None)


def describe_problem(problem: Mapping[str, Any]) -> str:
    """Describe a pydantic validation error in plain words, without quoting the field's value."""
    name, error = problem["loc"][-1], problem.get("ctx", {}).get("error")
    if problem["type"] == "string_unicode":
        return f"{name} {_NOT_UTF_8}"
    if problem["type"] == "string_type":
        return f"{name} must be a string, not {type(problem['input']).__name__}"
    return f"{name} {error}" if error else f"{name}: {problem['msg']}"
