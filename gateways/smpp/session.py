"""Relay one SMPP client's traffic over a separate connection to the upstream message centre."""

import asyncio
import time
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, field

import structlog
from prometheus_client import Counter

from smsfilter.gateways.smpp import pdu as smpp
from smsfilter.gateways.smpp.lane import Lane, Peer
from smsfilter.gateways.smpp.options import ProxyOptions
from smsfilter.gateways.smpp.pdu import Framer, MalformedError, Pdu, Status, read_content
from smsfilter.producer.sms.decider import SmsDecider
from smsfilter.producer.sms.payload import Sms

log = structlog.get_logger()

_READ_BYTES = 2**16
_BIND_S, _LINGER_S, _CHECK_S = 30, 2, 0.02
# When a session or the proxy is closing, it allows `GRACE_S` extra seconds for outstanding
# responses to arrive.
GRACE_S = 10
_MAX_CODINGS = 10_000


@dataclass
class Shared:
    """Holds the options and the state that all client sessions of one proxy share."""

    options: ProxyOptions
    decider: SmsDecider
    # `outcomes` is the Prometheus counter of message PDUs, labelled by direction and by outcome.
    outcomes: Counter
    # `codings` maps the message id of each recently submitted message to its data_coding (its text
    # encoding). The default, 0, is not stored. A replace_sm PDU has no data_coding field, so its
    # text is decoded with the data_coding of the message that it replaces.
    codings: OrderedDict[str, int] = field(default_factory=OrderedDict)
    is_stopping: bool = False


class Session:
    """Relays PDUs in both directions between one client and the upstream message centre.

    The session itself responds only to the PDUs that it does not forward, such as spam.
    """

    def __init__(self, client: Peer, upstream: Peer, shared: Shared) -> None:
        self._shared, self._options = shared, shared.options
        self._outgoing, self._incoming = Lane(client, upstream), Lane(upstream, client)
        # `customer` is the system_id that the client logged in with, or None until a bind succeeds.
        self.customer: str | None = None
        # `_bind` is the client's bind request, while the message centre has not yet answered it.
        self._bind: Pdu | None = None
        self._bind_answered = asyncio.Event()
        # `_has_sent_others` says whether the client has sent any request that is neither a bind nor
        # a message, such as an enquire_link.
        self._has_sent_others = False
        # `_codings` maps the sequence number of each unanswered submit to its data_coding. When the
        # response gives the message's id, the value moves to `Shared.codings`.
        self._codings: dict[int, int] = {}
        self._began_at = self._heard_at = time.monotonic()

    async def run(self) -> str:
        """Relay PDUs until the session ends, close both connections, and return why it ended."""
        lanes = self._outgoing, self._incoming
        relays = [asyncio.create_task(self._relay(lane)) for lane in lanes]
        watch = asyncio.create_task(self._watch())
        try:
            done, _ = await asyncio.wait([*relays, watch], return_when=asyncio.FIRST_COMPLETED)
            for lane in lanes if watch in done else ():
                lane.target.end()
            # Wait longer before closing if a peer has stopped sending but still has unanswered
            # messages. That peer may have closed only its writing half, and can still read
            # responses.
            is_owed = any(la.unanswered and r in done for la, r in zip(lanes, relays, strict=True))
            await asyncio.wait(relays, timeout=GRACE_S if is_owed else _LINGER_S)
            return done.pop().result()
        finally:
            for task in (*relays, watch):
                task.cancel()
            for lane in lanes:
                lane.source.abort()

    async def finish(self) -> None:
        """Wait until every message in progress has its verdict and its response, and then close."""
        lanes = self._outgoing, self._incoming
        while any(lane.unanswered or not lane.is_empty for lane in lanes):
            await asyncio.sleep(_CHECK_S)
        for lane in lanes:
            lane.target.end()

    async def _watch(self) -> str:
        idle_s = self._options.idle_s
        while True:
            now = time.monotonic()
            if now - self._heard_at >= idle_s:
                return "the client was idle"
            if self.customer is None and now - self._began_at >= _BIND_S:
                return "no bind succeeded in time"
            await asyncio.sleep(min(_BIND_S, self._heard_at + idle_s - now))

    async def _relay(self, lane: Lane) -> str:
        framer, is_client = Framer(self._options.max_pdu_bytes), lane is self._outgoing
        with suppress(OSError):
            while not framer.broken and (data := await lane.source.reader.read(_READ_BYTES)):
                await self._take(lane, framer.feed(data))
                await lane.until_room()
        await lane.until_empty()
        if framer.broken:
            lane.source.reply(framer.broken.nack())
        lane.target.end()
        ending = "sent a PDU of an impossible length" if framer.broken else "closed"
        return f"the {'client' if is_client else 'upstream'} {ending}"

    async def _take(self, lane: Lane, pdus: list[Pdu]) -> None:
        is_client, onward, to_score = lane is self._outgoing, list[Pdu](), list[tuple[Pdu, Sms]]()
        if is_client and pdus:
            self._heard_at = time.monotonic()
        for pdu in pdus:
            if is_client and self._bind and self._needs_the_bind(pdu):
                # The client has sent a bind (a login) that the message centre has not yet answered,
                # so hold this PDU until it does. The proxy scores messages only after a successful
                # bind. A message forwarded now would go unscored, yet the message centre might
                # accept it.
                self._pass_on(lane, onward, to_score)
                onward, to_score = [], []
                await self._bind_answered.wait()
            if pdu.command in smpp.MESSAGES:
                found = self._examine(lane, pdu)
                if isinstance(found, bytes):
                    lane.source.reply(found)
                    continue
                to_score += [(pdu, sms) for sms in found]
            elif pdu.command >= smpp.RESPONSE:
                self._note_response(lane, pdu)
            elif is_client and pdu.command in smpp.BINDS:
                self._bind = pdu
                self._bind_answered.clear()
            else:
                self._has_sent_others |= is_client
            onward.append(pdu)
        self._pass_on(lane, onward, to_score)

    def _needs_the_bind(self, pdu: Pdu) -> bool:
        return pdu.command in smpp.BINDS or (pdu.command in smpp.MESSAGES and self.customer is None)

    def _pass_on(self, lane: Lane, pdus: list[Pdu], to_score: list[tuple[Pdu, Sms]]) -> None:
        if pdus:
            lane.add(pdus, self._stop_spam(lane, to_score) if to_score else None)

    def _examine(self, lane: Lane, pdu: Pdu) -> list[Sms] | bytes:
        """Return the messages to score from a PDU, with one `Sms` for each recipient.

        An empty list means that the PDU is forwarded without a score. If the PDU must be rejected,
        return the bytes of the error response in place of a list.
        """
        is_client = lane is self._outgoing
        if self._shared.is_stopping:
            self._count(lane, "postponed")
            return pdu.reply(Status.SUBMIT_LATER if is_client else Status.DELIVER_LATER)
        if self.customer is None:
            self._count(lane, "unbound")
            return pdu.reply(Status.NOT_BOUND) if is_client else []
        try:
            is_replacing = pdu.command == smpp.REPLACE_SM
            replaced = self._shared.codings.get(pdu.first_field(), 0) if is_replacing else 0
            content = read_content(pdu, self._options.alphabet, replaced)
        except MalformedError:
            self._count(lane, "malformed")
            # Reject a malformed PDU from a client, but forward one from the message centre. The
            # message centre would not resend a rejected PDU, so a message that the client might
            # have been able to read would be lost.
            return pdu.nack() if is_client else []
        # Delivery receipts are forwarded without a score. A message that a client submits is always
        # scored, even if it is marked as a receipt.
        if content.is_receipt and (not is_client or pdu.command == smpp.DELIVER_SM):
            self._count(lane, "unscored")
            return []
        if content.data_coding and is_client and not is_replacing:
            if len(self._codings) >= _MAX_CODINGS:
                # `_codings` keeps the text encoding of each submit until it is answered. It is
                # full, so assume that those answers will never come, and empty it to save memory.
                self._codings.clear()
            self._codings[pdu.sequence] = content.data_coding
        return [
            Sms(content.payload, content.sender, recipient, self.customer, is_client)
            for recipient in dict.fromkeys(content.recipients or [None])
        ]

    async def _stop_spam(self, lane: Lane, messages: list[tuple[Pdu, Sms]]) -> set[int]:
        """Get the messages' verdicts, and respond to the sender of each PDU that carries spam.

        Return the `id()`s of those PDUs, so that they are not forwarded. The proxy never edits a
        PDU, so a PDU that is spam for any of its recipients is dropped for all of them.
        """
        pdus = {id(pdu): pdu for pdu, _ in messages}
        try:
            answers = await self._shared.decider.answers([sms for _, sms in messages])
        # Log only the exception's type, because the exception's text could quote a private SMS.
        except Exception as error:
            log.error("passing messages unscored", error=type(error).__name__)
            self._count(lane, "degraded", len(pdus))
            return set()
        pairs = [(id(pdu), answer) for (pdu, _), answer in zip(messages, answers, strict=True)]
        spam = {key: pdus[key] for key, answer in pairs if answer.verdict == "spam"}
        degraded = {key for key, answer in pairs if answer.degraded and key not in spam}
        status = Status.REFUSED if lane is self._outgoing else Status.OK
        lane.source.reply(b"".join([pdu.reply(status) for pdu in spam.values()]))
        self._count(lane, "blocked", len(spam))
        self._count(lane, "degraded", len(degraded))
        self._count(lane, "passed", len(pdus) - len(spam) - len(degraded))
        return {*spam}

    def _note_response(self, lane: Lane, pdu: Pdu) -> None:
        if lane is self._outgoing:
            self._incoming.unanswered.pop(pdu.sequence, None)
            return
        self._outgoing.unanswered.pop(pdu.sequence, None)
        if data_coding := self._codings.pop(pdu.sequence, None):
            codings = self._shared.codings
            codings[pdu.first_field()] = data_coding
            if len(codings) > _MAX_CODINGS:
                codings.popitem(last=False)
        # Decide whether this response refuses the client's pending bind (its login). A generic_nack
        # does not say what kind of request it refuses. It is taken to refuse the bind only if the
        # client has sent nothing but binds and messages. Otherwise a client could provoke a nack
        # with another request, and then send a second bind under someone else's system_id. When the
        # first bind succeeded, the proxy would accept that unchecked system_id as the customer.
        is_nack = pdu.command == smpp.GENERIC_NACK and not self._has_sent_others
        if self._bind and (is_nack or pdu.command ^ smpp.RESPONSE in smpp.BINDS):
            if pdu.status == Status.OK and not is_nack:
                self.customer = self._bind.first_field()
                log.info("bound", customer=self.customer)
            self._bind = None
            self._bind_answered.set()

    def _count(self, lane: Lane, outcome: str, amount: int = 1) -> None:
        if amount:
            direction = "outgoing" if lane is self._outgoing else "incoming"
            self._shared.outcomes.labels(direction, outcome).inc(amount)
