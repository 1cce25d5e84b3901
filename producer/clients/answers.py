"""Define the answer that a gateway gets for each message, even when the filter fails."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from smsfilter.store.messages.entries import BadEntryError, Entry, VerdictName, new_entry
from smsfilter.store.messages.message import FIELDS, Message

Sendable = Message | Mapping[str, Any] | str

# When the filter fails to give a verdict, the answer's `reason` is one of the `FAULTS` below. An
# invalid message gets no verdict either, but that is not a fault, so it has a different reason.
TOO_LATE = "no verdict in time"
NO_WORKER = "no worker is running"
NO_REDIS = "Redis is unavailable"
NO_ROOM = "the backlog is full"
NO_MEMORY = "Redis is out of memory"
FAULTS = (TOO_LATE, NO_WORKER, NO_REDIS, NO_ROOM, NO_MEMORY)


class Answer(Struct, gc=False):
    """Holds the verdict that a caller gets for one message.

    If the filter gave no verdict, `verdict` is `unsure` and `degraded` is true, and the caller
    should deliver the message. `queued` is true if Redis has confirmed that it stored the message,
    so the message has a verdict or will get one.
    """

    id: str
    verdict: VerdictName
    score: float | None = None
    model: int | None = None
    reason: str | None = None
    campaign: str | None = None
    degraded: bool = False
    queued: bool = True


def degraded(message_id: str, reason: str, *, queued: bool = False) -> Answer:
    return Answer(message_id, "unsure", reason=reason, degraded=True, queued=queued)


def refused(given: object, reason: str) -> Answer:
    """Return the answer for an invalid message, with `reason` saying what is wrong with it.

    The answer's verdict is `unsure`, and its `degraded` flag is set to show that the filter gave no
    real verdict. The answer has the message's id if that id is valid, and otherwise an empty id.
    """
    name = given.get("id") if isinstance(given, Mapping) else getattr(given, "id", None)
    try:
        return degraded(new_entry(Message(id=name, label="undo")).id, reason)
    except BadEntryError:
        return degraded("", reason)


def as_message(message: Sendable) -> Message:
    if isinstance(message, Mapping):
        return Message(**{name: message[name] for name in FIELDS if name in message})
    return message if isinstance(message, Message) else Message(message)


def as_sent(text: str) -> str:
    r"""Repair a text that phones really send but that the input stream would refuse.

    An empty text, as in a picture message, becomes a space. Half an emoji, left where a text was
    cut short, becomes the Unicode replacement character.

    >>> as_sent(""), as_sent("Hello \ud83d"), as_sent("Hello \ud83d\ude00")
    (' ', 'Hello �', 'Hello 😀')
    """
    if text.isascii():
        return text or " "
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def entry_or_answer(given: Sendable) -> Entry | Answer:
    """Convert a message to an entry for the input stream. If it is invalid, return an `Answer`.

    That answer has the verdict `unsure`, and says what is wrong with the message. An `Entry` is
    returned unchanged, because it has been checked already.
    """
    if isinstance(given, Entry):
        return given
    message = as_message(given)
    try:
        if message.text is None:
            raise BadEntryError("no text")
        is_text = isinstance(message.text, str)
        return new_entry(replace(message, text=as_sent(message.text)) if is_text else message)
    except BadEntryError as error:
        return refused(given, str(error))
