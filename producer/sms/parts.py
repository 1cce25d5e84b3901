"""The parts of long messages: how they are marked, and those that have come so far."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Hashable
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from smsfilter.producer.answers import Answer
from smsfilter.producer.sms.coding import decode
from smsfilter.store.message import MAX_TEXT_BYTES

KEPT_S, KEPT_BYTES = 300, 32 * 2**20
MAX_DATA_BYTES = 2 * MAX_TEXT_BYTES  # More than this never fits in a text, even as UCS-2.
_OVERHEAD_BYTES = 1000  # Of a part in memory.
_REFERENCE_BYTES = {0x00: 1, 0x08: 2}  # By the header's element that marks a part.


class Place(NamedTuple):
    """Which part of which long message something is."""

    reference: int
    total: int
    number: int  # From 1.

    @property
    def is_valid(self) -> bool:
        """A phone shows any other as a message by itself."""
        return self.total > 1 and 1 <= self.number <= self.total


class Sms(Struct, gc=False):
    """One short message, or one part of a long one."""

    data: bytes  # Without its header.
    codec: str
    place: Place | None
    sender: str | None
    recipient: str | None
    customer: str | None
    route: Hashable = None  # Parts are joined only if this is equal, like their parties.


def split_header(data: bytes, marked: Place | None) -> tuple[bytes, Place | None]:
    r"""Take off a user data header, and return the place that it gives, or else the `marked` one.

    >>> split_header(b"\x05\x00\x03\x07\x02\x01Hello", None)
    (b'Hello', Place(reference=7, total=2, number=1))
    """
    if not data or data[0] >= len(data):
        return data, marked  # No header is that long. Dropping it would hide the text.
    at, end = 1, data[0] + 1
    while at + 2 <= end:
        kind, value = data[at], data[at + 2 : min(end, at + 2 + data[at + 1])]
        if _REFERENCE_BYTES.get(kind) == len(value) - 2:
            marked = Place(int.from_bytes(value[:-2]), *value[-2:])
        at += 2 + data[at + 1]
    return data[end:], marked


class LongMessage:
    """The parts that have come of one message, and the latest decision on them."""

    def __init__(self, total: int) -> None:
        self.total, self.parts = total, dict[int, Sms]()
        self.began_at, self.size = time.monotonic(), 0
        self.decision: asyncio.Task[Answer] | None = None
        self.is_counted = False
        self.has_news = False  # Some part has yet to be sent to the filter.

    @property
    def is_whole(self) -> bool:
        return len(self.parts) == self.total

    def text(self) -> str:
        """Join the bytes and then decode them, since a character can be split between parts."""
        texts, room = [], MAX_DATA_BYTES
        in_order = (self.parts[number] for number in sorted(self.parts))
        for codec, run in groupby(in_order, attrgetter("codec")):
            data = b""
            for part in run:
                data += part.data[: room - len(data)]
            texts.append(decode(data, codec))
            room -= len(data)
        return "".join(texts) if self.is_whole else "".join(texts).removesuffix("\ufffd")


class LongMessages:
    """The newest long messages. Finished ones are kept too, since a part may be sent again."""

    def __init__(self, kept_s: float = KEPT_S, kept_bytes: int = KEPT_BYTES) -> None:
        self._kept_s, self._kept_bytes = kept_s, kept_bytes
        self._by_key: OrderedDict[Hashable, LongMessage] = OrderedDict()
        self.size = 0

    def add(self, part: Sms, place: Place) -> tuple[LongMessage, bool]:
        """Return the part's message, and whether the part is new to it and no retry."""
        self.expire()
        key = (part.route, part.customer, part.sender, part.recipient, *place[:2])
        message = self._by_key.get(key)
        if message and (held := message.parts.get(place.number)):
            # References are used again, by some clients for every message.
            begins_anew = place.number == 1 and (message.is_whole or message.is_counted)
            if held.data == part.data and not begins_anew:
                return message, False
            self.size -= self._by_key.pop(key).size
            message = None
        if not message:
            message = self._by_key[key] = LongMessage(place.total)
        message.parts[place.number] = part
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
