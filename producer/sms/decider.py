"""Get answers for messages as networks carry them. The SMPP proxy and `/v1/sms` both do so here."""

import asyncio
import secrets
import time
from collections.abc import Sequence

from smsfilter.producer.answers import Answer, as_sent
from smsfilter.producer.async_client import AsyncClient
from smsfilter.producer.exporter import Exporter
from smsfilter.producer.sms.coding import decode
from smsfilter.producer.sms.parts import MAX_DATA_BYTES, LongMessage, LongMessages, Place, Sms
from smsfilter.store.entries import Entry
from smsfilter.store.message import MAX_TEXT_BYTES


class SmsDecider:
    """Decides each part of a long message on the text so far. It never waits for the rest.

    Only one text of a message counts: the whole, or else the one that was refused.
    """

    def __init__(self, client: AsyncClient, exporter: Exporter, deadline_s: float) -> None:
        self._client, self._exporter, self._deadline_s = client, exporter, deadline_s
        self.long_messages = LongMessages()

    async def answers(self, batch: Sequence[Sms]) -> list[Answer]:
        """Return an answer for each. Parts that come together are decided together."""
        started_at = time.monotonic()
        decisions = [
            self._decision_on(sms, sms.place, started_at + self._deadline_s)
            if sms.place and sms.place.is_valid
            else None
            for sms in batch
        ]
        short = [
            _entry(sms, decode(sms.data[:MAX_DATA_BYTES], sms.codec))
            for sms, decision in zip(batch, decisions, strict=True)
            if not decision
        ]
        theirs = iter(await self._client.decide_many(short))
        # Another connection may wait for the same decision, so this one must not cancel it.
        answers = [await asyncio.shield(one) if one else next(theirs) for one in decisions]
        self._exporter.note(answers, started_at)
        return answers

    def _decision_on(self, part: Sms, place: Place, due_at: float) -> asyncio.Task[Answer] | None:
        message, is_new = self.long_messages.add(part, place)
        earlier = message.decision
        if not is_new and earlier and earlier.done():  # A retry. The policy may have changed.
            earlier, message.has_news = None, False
        if not message.has_news and (is_new or not earlier):
            message.has_news = True
            message.decision = asyncio.create_task(self._decide(message, part, earlier, due_at))
        return message.decision

    async def _decide(
        self, message: LongMessage, part: Sms, earlier: asyncio.Task[Answer] | None, due_at: float
    ) -> Answer:
        if earlier and (answer := await earlier).verdict == "spam":
            return answer
        message.has_news = False
        text, counts = message.text(), message.is_whole and not message.is_counted
        message.is_counted |= counts
        answer = await self._ask(_entry(part, text, so_far=not counts), due_at)
        if answer.verdict == "spam" and not message.is_counted:  # No more of it will be scored.
            message.is_counted = True
            counted = await self._ask(_entry(part, text), due_at)
            return counted if counted.verdict == "spam" else answer
        return answer

    async def _ask(self, entry: Entry, due_at: float) -> Answer:
        return (await self._client.decide_many([entry], timeout=due_at - time.monotonic()))[0]


def _entry(sms: Sms, text: str, *, so_far: bool = False) -> Entry:
    """A text beyond the limit is decided on its start: refusing to score it would let it pass."""
    if len(text) > MAX_TEXT_BYTES // 4:
        text = text.encode()[:MAX_TEXT_BYTES].decode(errors="ignore")
    return Entry(
        as_sent(text),
        secrets.token_hex(12),
        sms.sender,
        recipient=sms.recipient,
        customer=sms.customer,
        so_far=so_far,
    )
