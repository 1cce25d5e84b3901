"""Collect the parts of multipart messages as they arrive, and join their texts."""

import asyncio
import re
import secrets
import time
from collections import OrderedDict
from collections.abc import Hashable
from itertools import groupby
from operator import attrgetter

from smsfilter.producer.clients.answers import Answer
from smsfilter.producer.sms.coding import decode
from smsfilter.producer.sms.payload import Payload, Place, Sms
from smsfilter.store.messages.message import MAX_TEXT_BYTES

KEPT_S, KEPT_BYTES = 300, 32 * 2**20
# At most `MAX_DATA_BYTES` bytes of a message are decoded, which is twice the size limit of a text.
# More would be of no use: decoding at most halves the size, as when ASCII letters come in UCS-2.
MAX_DATA_BYTES = 2 * MAX_TEXT_BYTES
# Each stored part of a message is assumed to take `_OVERHEAD_BYTES` of memory besides its data.
_OVERHEAD_BYTES = 1000
# After a multipart message is blocked, a further part counts as belonging to it only if it comes
# within `_REFUSAL_LASTS_S` seconds of the previous part. A later part starts a new message.
_REFUSAL_LASTS_S = 10
# `_word` matches one word, host name or number, in the scripts that put spaces between words.
_word = re.compile(r"[0-9A-Za-z\u00c0-\u0dff.-]{0,80}")


class LongMessage:
    """Holds the parts of one multipart message that have arrived, and its latest verdict."""

    def __init__(self, total: int) -> None:
        # If this multipart message is blocked, its text is stored in a record with this id.
        self.id = secrets.token_hex(12)
        self.total, self.parts = total, dict[int, Payload]()
        self.began_at = self.last_part_at = time.monotonic()
        self.size = 0
        self.decision: asyncio.Task[Answer] | None = None
        self.is_counted = self.is_refused = False
        # `has_news` is true while a part has arrived that has not yet been sent for scoring.
        self.has_news = False

    @property
    def is_whole(self) -> bool:
        return len(self.parts) == self.total

    def text(self, *, whole_words: bool = False) -> str | None:
        """Return the joined text of the parts that have arrived, or None if they are all binary.

        With `whole_words`, a word next to a missing part is left out, because it may be incomplete.
        Otherwise a part that ends in the middle of `paypal.com` would match a rule on `paypal.co`.
        """
        texts, room, is_text = [], MAX_DATA_BYTES, False
        for _, pairs in groupby(enumerate(sorted(self.parts)), lambda pair: pair[1] - pair[0]):
            numbers, text = [number for _, number in pairs], ""
            # Consecutive parts are joined before decoding, because a character's bytes can be split
            # between two parts.
            for codec, run in groupby(map(self.parts.__getitem__, numbers), attrgetter("codec")):
                data = b"".join([part.data for part in run])[:room]
                decoded = decode(data, codec)
                text, room = text + (decoded or ""), room - len(data)
                is_text |= decoded is not None
            if numbers[-1] < self.total:
                text = text.removesuffix("\ufffd")
                text = _without_first_word(text[::-1])[::-1] if whole_words else text
            texts.append(_without_first_word(text) if whole_words and numbers[0] > 1 else text)
        return " ".join(texts) if is_text else None

    def takes(self, part: Payload, number: int) -> bool:
        """Return whether a part belongs to this multipart message, and not to a new message.

        A matching reference number is not enough, because some clients use the same number for
        every message. A client stops sending a message once one of its parts is blocked, so a part
        that arrives after a block may well belong to the client's next message. Such a part joins
        the blocked message only if it arrives soon, and its part number is higher than the lowest
        one received so far.
        """
        if held := self.parts.get(number):
            begins_anew = number == 1 and (self.is_whole or self.is_counted)
            return held.data == part.data and not begins_anew
        is_soon = time.monotonic() - self.last_part_at < _REFUSAL_LASTS_S
        return not self.is_refused or (is_soon and number > min(self.parts))


class LongMessages:
    """Keeps the parts of recent multipart messages in memory, within limits on age and size.

    Complete messages are kept too, because a client may send a part again.
    """

    def __init__(self, kept_s: float = KEPT_S, kept_bytes: int = KEPT_BYTES) -> None:
        self._kept_s, self._kept_bytes = kept_s, kept_bytes
        self._by_key: OrderedDict[Hashable, LongMessage] = OrderedDict()
        self.size = 0

    def add(self, sms: Sms, place: Place) -> tuple[LongMessage, bool]:
        """Store a part, and return its multipart message and whether the part is new."""
        self.expire()
        key, part = (sms.route, sms.customer, sms.sender, sms.recipient, *place[:2]), sms.payload
        message = self._by_key.get(key)
        if message and not message.takes(part, place.number):
            self.size -= self._by_key.pop(key).size
            message = None
        if not message:
            message = self._by_key[key] = LongMessage(place.total)
        elif place.number in message.parts:
            return message, False
        message.parts[place.number], message.last_part_at = part, time.monotonic()
        message.size += len(part.data) + _OVERHEAD_BYTES
        self.size += len(part.data) + _OVERHEAD_BYTES
        return message, True

    def expire(self) -> None:
        keep_from = time.monotonic() - self._kept_s
        while self._by_key:
            oldest = next(iter(self._by_key.values()))
            if oldest.began_at >= keep_from and self.size <= self._kept_bytes:
                return
            self.size -= self._by_key.popitem(last=False)[1].size


def _without_first_word(text: str) -> str:
    return _word.sub("", text, count=1)
