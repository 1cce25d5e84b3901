"""Get verdicts for raw SMS payloads, including the parts of multipart messages.

The SMPP proxy and the HTTP route `/v1/sms` both use this module.
"""

import asyncio
import secrets
import time
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from smsfilter.producer.clients.answers import Answer, as_sent
from smsfilter.producer.clients.async_client import GatewayClient
from smsfilter.producer.exporter import Exporter
from smsfilter.producer.sms.coding import decode
from smsfilter.producer.sms.parts import MAX_DATA_BYTES, LongMessage, LongMessages
from smsfilter.producer.sms.payload import Place, Sms
from smsfilter.producer.sms.throttle import MAX_IN_FLIGHT, Throttle
from smsfilter.store.messages.entries import BINARY_TEXT, Entry
from smsfilter.store.messages.message import MAX_TEXT_BYTES

# A message waits at most `LONGEST_WAIT_S` seconds for its verdict while the workers are busy but
# making progress. The limit is well under a minute, because SMPP clients send a message again if
# they have had no answer for a minute.
LONGEST_WAIT_S = 30
# Each customer may have only a limited number of messages awaiting verdicts. Towards that limit, a
# message counts as one, plus one for every full `_SHORT_BYTES` bytes of its payload. So a payload
# of 450 bytes counts as three messages.
_SHORT_BYTES = 200


class SmsDecider:
    """Gets verdicts for raw SMS payloads, including the parts of multipart messages.

    Each part gets its verdict from the text that has arrived so far, without waiting for the
    remaining parts. A multipart message is recorded and counted only once: when it is complete, or
    when one of its parts is blocked.
    """

    def __init__(self, client: GatewayClient, exporter: Exporter) -> None:
        self._client, self._exporter, self._throttle = client, exporter, Throttle()
        self.long_messages = LongMessages()

    async def answers(self, batch: Sequence[Sms], wait_s: float = LONGEST_WAIT_S) -> list[Answer]:
        """Return an answer for each message in `batch`. The messages must all be from one customer.

        Parts of a multipart message that are in the same batch are scored together. The wait for a
        verdict is normally limited by the setting `deadline_s`. While the workers are busy with
        earlier messages, this method waits longer, for up to `wait_s` seconds.
        """
        started_at, answers = time.monotonic(), list[Answer]()
        for run, size in _runs(batch):
            async with self._throttle.admit(run[0].customer, size):
                answers += await self._answer_run(run, time.monotonic() + wait_s)
        self._exporter.note(answers, started_at)
        return answers

    async def _answer_run(self, run: Sequence[Sms], due_at: float) -> list[Answer]:
        decisions = [
            self._decision_on(sms, place, due_at)
            if (place := sms.payload.place) and place.is_valid
            else None
            for sms in run
        ]
        short = [
            _entry(sms, decode(sms.payload.data[:MAX_DATA_BYTES], sms.payload.codec))
            for sms, decision in zip(run, decisions, strict=True)
            if not decision
        ]
        theirs = iter(await self._ask(short, due_at))
        # The task that gets a multipart message's verdict is shielded from cancellation, because
        # another connection may be waiting for the same task.
        return [await asyncio.shield(one) if one else next(theirs) for one in decisions]

    def _decision_on(self, part: Sms, place: Place, due_at: float) -> asyncio.Task[Answer] | None:
        message, is_new = self.long_messages.add(part, place)
        earlier = message.decision
        if not is_new and earlier and earlier.done():
            # The client has resent a part that already has a verdict. Get a new verdict, because
            # the policy may have changed since.
            earlier, message.has_news = None, False
        if not message.has_news and (is_new or not earlier):
            message.has_news = True
            message.decision = asyncio.create_task(self._decide(message, part, earlier, due_at))
        return message.decision

    async def _decide(
        self, message: LongMessage, part: Sms, earlier: asyncio.Task[Answer] | None, due_at: float
    ) -> Answer:
        answer = await earlier if earlier else None
        message.has_news = False
        if answer and answer.verdict == "spam":
            return await self._keep_refused(message, part, answer, due_at)
        counts = message.is_whole and not message.is_counted
        message.is_counted |= counts
        entry = _entry(part, message.text(whole_words=True))
        entry.so_far = not counts
        [answer] = await self._ask([entry], due_at)
        message.is_refused = answer.verdict == "spam"
        if message.is_refused and not message.is_counted:
            message.is_counted = True
            return await self._keep_refused(message, part, answer, due_at)
        return answer

    async def _keep_refused(
        self, message: LongMessage, part: Sms, refusal: Answer, due_at: float
    ) -> Answer:
        """Store the text received so far of a blocked multipart message, and return `spam` for it.

        The text of all the parts goes into one record. If it cannot be stored, the returned answer
        lets the current part be delivered instead. Otherwise that part's text would be lost for
        good.
        """
        entry = _entry(part, message.text())
        entry.id, entry.grows = message.id, True
        [kept] = await self._ask([entry], due_at)
        return replace(refusal, id=message.id) if kept.queued or not kept.degraded else kept

    async def _ask(self, entries: list[Entry], due_at: float) -> list[Answer]:
        return await self._client.decide_patiently(entries, due_at - time.monotonic())


def _runs(batch: Sequence[Sms]) -> Iterator[tuple[Sequence[Sms], int]]:
    """Split a batch into chunks of about `MAX_IN_FLIGHT` messages, and yield each with its size.

    The size is a number of messages, in which a long message counts as several.
    """
    start = size = 0
    for end, sms in enumerate(batch, 1):
        size += 1 + len(sms.payload.data) // _SHORT_BYTES
        if size >= MAX_IN_FLIGHT or end == len(batch):
            yield batch[start:end], size
            start, size = end, 0


def _entry(sms: Sms, text: str | None) -> Entry:
    """Build the input entry for an SMS, truncating a text that is over the size limit.

    Without truncation, the filter would refuse the entry, and the SMS would be delivered unscored.
    """
    if text is None:
        text = BINARY_TEXT
    elif len(text) > MAX_TEXT_BYTES // 4:
        text = text.encode()[:MAX_TEXT_BYTES].decode(errors="ignore")
    return Entry(
        as_sent(text),
        secrets.token_hex(12),
        sms.sender,
        recipient=sms.recipient,
        customer=sms.customer,
    )
