"""One client's connection, with its own connection to the upstream."""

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
GRACE_S = 10  # For responses that are under way when something closes.
_MAX_CODINGS = 10_000


@dataclass
class Shared:
    """What the sessions of one proxy have in common."""

    options: ProxyOptions
    decider: SmsDecider
    outcomes: Counter  # By direction and outcome.
    # The data_coding of recent submits, by message id, unless it is 0. A replace_sm has no
    # data_coding of its own, so it is looked up here.
    codings: OrderedDict[str, int] = field(default_factory=OrderedDict)
    is_stopping: bool = False


class Session:
    """Relays PDUs both ways. It sends its own response only to a message that it stops."""

    def __init__(self, client: Peer, upstream: Peer, shared: Shared) -> None:
        self._shared, self._options = shared, shared.options
        self._outgoing, self._incoming = Lane(client, upstream), Lane(upstream, client)
        self.customer: str | None = None  # The system_id, once a bind has succeeded.
        self._bind: Pdu | None = None  # The bind that the upstream has yet to answer.
        self._bind_answered = asyncio.Event()
        # Whether the client has sent any request other than binds and messages.
        self._has_sent_others = False
        # The data_coding of unanswered submits, by sequence number. See `Shared.codings`.
        self._codings: dict[int, int] = {}
        self._began_at = self._heard_at = time.monotonic()

    async def run(self) -> str:
        """Relay until either side closes, close the other, and return why."""
        lanes = self._outgoing, self._incoming
        relays = [asyncio.create_task(self._relay(lane)) for lane in lanes]
        watch = asyncio.create_task(self._watch())
        try:
            done, _ = await asyncio.wait([*relays, watch], return_when=asyncio.FIRST_COMPLETED)
            for lane in lanes if watch in done else ():
                lane.target.end()
            # A peer that has closed only its writing end can still read the responses that it is
            # owed.
            is_owed = any(la.unanswered and r in done for la, r in zip(lanes, relays, strict=True))
            await asyncio.wait(relays, timeout=GRACE_S if is_owed else _LINGER_S)
            return done.pop().result()
        finally:
            for task in (*relays, watch):
                task.cancel()
            for lane in lanes:
                lane.source.abort()

    async def finish(self) -> None:
        """Wait for the verdicts and the responses that are under way, and then close."""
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
                # Wait for the bind's response. Otherwise a message could reach the upstream
                # unscored, just after the bind succeeds.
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
        """Return a PDU's message once for each recipient, or a reply that stops it.

        With no message to decide, the PDU is forwarded.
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
            # A malformed PDU from the upstream is forwarded: the message centre would not resend it
            # after a refusal, and the client may well understand it.
            return pdu.nack() if is_client else []
        # No client's submit is a receipt, whatever it claims.
        if content.is_receipt and (not is_client or pdu.command == smpp.DELIVER_SM):
            self._count(lane, "unscored")
            return []
        if content.data_coding and is_client and not is_replacing:
            if len(self._codings) >= _MAX_CODINGS:  # The upstream never answered these submits.
                self._codings.clear()
            self._codings[pdu.sequence] = content.data_coding
        return [
            Sms(content.payload, content.sender, recipient, self.customer, is_client)
            for recipient in dict.fromkeys(content.recipients or [None])
        ]

    async def _stop_spam(self, lane: Lane, messages: list[tuple[Pdu, Sms]]) -> set[int]:
        """Respond to the PDUs that carry spam, and return their `id()`s so that they are dropped.

        A PDU is never changed, so one that is spam for any of its recipients is stopped for all.
        """
        pdus = {id(pdu): pdu for pdu, _ in messages}
        try:
            answers = await self._shared.decider.answers([sms for _, sms in messages])
        # Log only the error's type, because its text could quote a message.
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
        # A generic_nack answers the bind only if the client has sent no other kind of request.
        # Otherwise a second bind could be credited with the first bind's success.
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
