"""Provide a fast path for `POST /v1/messages`, which gateways call for every message.

An asyncio task, the middleware and FastAPI's routing together cost several times as much as a
verdict. So a valid request bypasses them, and is answered by a callback. An invalid request goes to
FastAPI, which reports the error.
"""

import time
from collections.abc import Callable
from typing import Any

from msgspec import DecodeError, json
from pydantic import TypeAdapter
from starlette.types import Scope

from smsfilter.config.network import access_of, has_tokens
from smsfilter.config.settings import Settings
from smsfilter.producer.clients.answers import Answer
from smsfilter.producer.clients.async_client import GatewayClient
from smsfilter.producer.exporter import Exporter
from smsfilter.store.messages.entries import BadEntryError, Entry, new_entry
from smsfilter.store.messages.message import Message
from smsfilter.web.api import reply_to_one
from smsfilter.web.guard import headers_of, refusal_of
from smsfilter.web.schemas import MAX_BATCH, MessageIn

_decode, _encode = json.Decoder(Message | list[Message]).decode, json.Encoder().encode
_validate: Any = TypeAdapter(MessageIn).validator.validate_python


class Shortcut:
    """Answers a valid `POST /v1/messages` as `api.send_messages` would, but bypasses FastAPI."""

    def __init__(self, settings: Settings, client: GatewayClient, exporter: Exporter) -> None:
        self._settings, self._client, self._exporter = settings, client, exporter
        self._has_tokens = has_tokens(settings)

    def is_for(self, scope: Scope) -> bool:
        return bool(scope["path"] == "/v1/messages" and scope["method"] == "POST")

    def take(self, scope: Scope, body: bytearray, respond: Callable[[int, bytes], None]) -> bool:
        """Start answering a request if it is valid and authorised. Otherwise return False.

        If this returns True, `respond` will be called with the status and the JSON body.
        """
        started_at, headers = time.monotonic(), headers_of(scope)
        access = access_of(self._settings, headers.get("authorization", ""))
        if not access or refusal_of(scope, headers, self._has_tokens):
            return False
        entries, is_list = _entries_in(body)
        if not entries or (access != "teach" and any(entry.label for entry in entries)):
            return False

        def on_answers(answers: list[Answer]) -> None:
            self._exporter.note(answers, started_at)
            document, status = (answers, 200) if is_list else reply_to_one(answers[0])
            respond(status, _encode(document))

        self._client.decide_then(entries, on_answers)
        return True


def _entries_in(body: bytearray) -> tuple[list[Entry], bool]:
    """Parse a request body, and return its messages as entries and whether it was a JSON list.

    Return no entries if the body or any message in it is invalid.
    """
    try:
        try:
            given = _decode(body)
        # If the strict decoder fails, try pydantic. The body may still be valid, with a field of an
        # unusual type, such as a numeric id.
        except DecodeError:
            return [_validate(json.decode(body)).entry], False
        messages = given if isinstance(given, list) else [given]
        if len(messages) <= MAX_BATCH and all(message.text for message in messages):
            return [*map(new_entry, messages)], messages is given
    except (BadEntryError, DecodeError, ValueError, RecursionError):
        pass
    return [], False
