"""The contract's entries: what goes into `{sms}:in`, and the verdicts that come out."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct, json

from smsfilter.config.errors import SmsFilterError

MAX_TEXT_BYTES = 16 * 1024
MAX_NAME_BYTES = 512  # For an id and for a sender.

Label = Literal["spam", "ham"]
# `undo` withdraws a label; `forget` also erases the text.
LateLabel = Literal["spam", "ham", "undo", "forget"]
VerdictName = Literal["ham", "unsure", "spam"]

WARM_UP_LESSONS = 20
WARM_UP = "warm-up"
ID_TAKEN = "this id was used for another text"
TRUSTED_SENDER = "trusted sender"

_encode = json.Encoder().encode
_LABELS: dict[bytes, LateLabel] = {
    b"spam": "spam",
    b"ham": "ham",
    b"undo": "undo",
    b"forget": "forget",
}


class BadEntryError(SmsFilterError):
    """An entry breaks the contract. The message is its dead letter's reason."""


class Entry(Struct, gc=False):
    """A message or, with no text, a late label."""

    entry_id: str
    id: str
    text: str | None
    sender: str | None
    label: LateLabel | None
    audit: bool


class Verdict(Struct, omit_defaults=True, gc=False):
    id: str
    verdict: VerdictName
    score: float
    model: int
    reason: str | None = None


def parse_entry(entry_id: str, fields: Mapping[bytes, bytes]) -> Entry:
    """Check an entry against the contract. An empty field counts as absent.

    >>> parse_entry("1-0", {b"text": b"hi", b"label": b"Ham"})
    Entry(entry_id='1-0', id='1-0', text='hi', sender=None, label='ham', audit=False)
    """
    get = fields.get
    text = _decode("text", raw, MAX_TEXT_BYTES) if (raw := get(b"text")) else None
    own_id = _decode("id", raw, MAX_NAME_BYTES) if (raw := get(b"id")) else None
    sender = _decode("sender", raw, MAX_NAME_BYTES) if (raw := get(b"sender")) else None
    label = None
    if raw := get(b"label"):
        label = _LABELS.get(raw.strip().lower())
        if label is None or (text and label not in ("spam", "ham")):
            known = "spam or ham" if text else "spam, ham, undo or forget"
            raise BadEntryError(f"unknown label: expected {known}")
    if text is None and not (own_id and label):
        raise BadEntryError("no text, and no id for its label" if label else "no text")
    audit = label is not None and get(b"audit") in (b"1", b"true")
    return Entry(entry_id, own_id or entry_id, text, sender, label, audit)


def _decode(name: str, raw: bytes, limit: int) -> str:
    if len(raw) > limit:
        raise BadEntryError(f"{name} is too long: {len(raw):,} bytes, and the limit is {limit:,}")
    try:
        return raw.decode()
    except UnicodeDecodeError:
        raise BadEntryError(f"{name} is not valid UTF-8") from None


def verdict_fields(verdict: Verdict) -> tuple[str, ...]:
    """Its values in the order that the scripts take: Lua would round a score given as a number."""
    return (
        verdict.id,
        verdict.verdict,
        _encode(verdict.score).decode(),  # Several times faster than repr.
        str(verdict.model),
        verdict.reason or "",
    )


def entry_order(entry_id: str) -> tuple[int, int]:
    milliseconds, _, sequence = entry_id.partition("-")
    return int(milliseconds), int(sequence)
