"""A message or a late label on its way to the stream."""

import secrets
from uuid import UUID

from msgspec import Struct

from smsfilter.store.entries import BadEntryError, Entry, parse_entry


class Message(Struct, gc=False):
    """With no text, it is a late label for the message with this id."""

    text: str | None = None
    id: str | None = None
    sender: str | None = None
    label: str | None = None
    audit: bool = False

    def checked(self) -> Entry:
        """Apply the worker's own rules now. An id is made up here, so that a retry is harmless."""
        given = {b"text": self.text, b"id": self.id, b"sender": self.sender, b"label": self.label}
        fields = {
            name: _as_bytes(name, value) for name, value in given.items() if value is not None
        }
        if self.text and not fields.get(b"id"):
            fields[b"id"] = secrets.token_hex(12).encode()
        if self.audit:
            fields[b"audit"] = b"1"
        return parse_entry("", fields)


def _as_bytes(name: bytes, value: object) -> bytes:
    if isinstance(value, bytes):
        return value
    # An id or a phone number may well be an int. A NaN from a data frame is no message.
    if isinstance(value, str) or (name != b"text" and isinstance(value, int | UUID)):
        return str(value).encode(errors="surrogatepass")
    raise BadEntryError(f"{name.decode()} must be a string, not {type(value).__name__}")


def stream_fields(entry: Entry) -> list[str]:
    fields = ["id", entry.id]
    if entry.text:
        fields += ("text", entry.text)
    if entry.sender:
        fields += ("sender", entry.sender)
    if entry.label:
        fields += ("label", entry.label)
    if entry.audit:
        fields += ("audit", "1")
    return fields
