"""Forward the PDUs of one direction of an SMPP connection in their original order.

While a message waits for its verdict, the PDUs behind it wait in a queue.
"""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from smsfilter.gateways.smpp.pdu import ENQUIRE_LINK, MESSAGES, RESPONSE, UNBIND, Pdu

_OVERTAKE_S = 0.1
_MAX_WAITING_BYTES, _PDU_OVERHEAD_BYTES = 2**20, 500
_MAX_UNANSWERED = 10_000


class Peer:
    """Wraps the proxy's connection to one peer: a client, or the upstream message centre."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self._writer, self._is_ended = reader, writer, False
        # The proxy answers some requests itself, such as those that carry spam. `_replied` counts
        # the bytes of such responses to this peer, and `drain_replies` resets it after a wait.
        self._replied = 0

    def write(self, data: bytes) -> None:
        if data and not (self._is_ended or self._writer.is_closing()):
            self._writer.write(data)

    def reply(self, data: bytes) -> None:
        """Send an SMPP response that the proxy made itself, such as a refusal, and count it."""
        self._replied += len(data)
        self.write(data)

    async def drain_replies(self) -> None:
        """After every 1 MiB of responses that the proxy made itself, wait until they are read.

        Waiting after every response could deadlock. The proxy reads nothing from the connection
        while it waits, and some peers do not read until they have finished writing.
        """
        if self._replied > _MAX_WAITING_BYTES:
            await self.drain()
            self._replied = 0

    async def drain(self) -> None:
        """Wait until the peer has read most of the data in the write buffer.

        Errors are ignored here, because a lost connection is also noticed by the code that reads
        from the peer.
        """
        with suppress(OSError, RuntimeError):
            await self._writer.drain()

    def end(self) -> None:
        """Stop writing, and close only the writing half of the connection where that is possible.

        A full close could reset the connection and lose data that was already written.
        """
        was_ended, self._is_ended = self._is_ended, True
        if not self._writer.can_write_eof():  # A TLS connection cannot be half-closed.
            self._writer.close()
        elif not (was_ended or self._writer.is_closing()):
            self._writer.write_eof()

    def abort(self) -> None:
        self._writer.transport.abort()


@dataclass(eq=False, slots=True)
class _Run:
    """Holds a batch of PDUs that arrived together, and the task that decides which to drop."""

    pdus: list[Pdu]
    # `stopped` is a task that returns the `id()` of each PDU to drop. PDUs are identified by `id()`
    # and not by value, because a client may send two identical PDUs.
    stopped: asyncio.Task[set[int]] | None
    size: int
    timer: asyncio.TimerHandle | None = None


class Lane:
    """Forwards PDUs in order from one peer to the other, once their messages have verdicts.

    Keep-alives and responses skip the queue if they have waited for `_OVERTAKE_S` seconds.
    """

    def __init__(self, source: Peer, target: Peer) -> None:
        self.source, self.target = source, target
        # `unanswered` holds the sequence numbers of the forwarded messages that the receiving peer
        # has not yet responded to.
        self.unanswered: OrderedDict[int, None] = OrderedDict()
        self._runs: deque[_Run] = deque()
        self._size = 0
        self._moved = asyncio.Event()

    @property
    def is_empty(self) -> bool:
        return not self._runs

    def add(self, pdus: list[Pdu], deciding: Coroutine[Any, Any, set[int]] | None = None) -> None:
        """Queue `pdus` to be forwarded after all earlier PDUs.

        `deciding`, if given, is a coroutine that returns the `id()` of each PDU that must be
        dropped.
        """
        if not (deciding or self._runs):
            self._forward(pdus)
            return
        size = sum([len(pdu.raw) + _PDU_OVERHEAD_BYTES for pdu in pdus])
        run = _Run(pdus, asyncio.create_task(deciding) if deciding else None, size)
        self._runs.append(run)
        self._size += size
        if run.stopped:
            run.stopped.add_done_callback(self._move_on)
        if any(map(_may_overtake, pdus)):
            run.timer = asyncio.get_running_loop().call_later(_OVERTAKE_S, self._overtake, run)

    async def until_room(self) -> None:
        """Wait until the queue of PDUs and both peers' write buffers have room for more.

        The caller reads nothing meanwhile, so TCP flow control slows down the peer that is sending.
        """
        await self._until(lambda: self._size <= _MAX_WAITING_BYTES)
        await self.target.drain()
        await self.source.drain_replies()

    async def until_empty(self) -> None:
        await self._until(lambda: not self._runs)

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._moved.clear()
            await self._moved.wait()

    def _move_on(self, decided: asyncio.Task[set[int]]) -> None:
        if decided.cancelled():
            # Forward nothing more if the task that gets the verdicts was cancelled, which happens
            # only at shutdown.
            return
        ready: list[Pdu] = []
        while self._runs and not (self._runs[0].stopped and not self._runs[0].stopped.done()):
            run = self._runs.popleft()
            self._size -= run.size
            if run.timer:
                run.timer.cancel()
            stopped = run.stopped.result() if run.stopped else ()
            ready += [pdu for pdu in run.pdus if id(pdu) not in stopped]
        self._forward(ready)
        self._moved.set()

    def _overtake(self, run: _Run) -> None:
        self._forward([*filter(_may_overtake, run.pdus)])
        run.pdus = [pdu for pdu in run.pdus if not _may_overtake(pdu)]

    def _forward(self, pdus: list[Pdu]) -> None:
        self.target.write(b"".join([pdu.raw for pdu in pdus]))
        self.unanswered.update({pdu.sequence: None for pdu in pdus if pdu.command in MESSAGES})
        while len(self.unanswered) > _MAX_UNANSWERED:
            self.unanswered.popitem(last=False)


def _may_overtake(pdu: Pdu) -> bool:
    return pdu.command == ENQUIRE_LINK or (
        pdu.command >= RESPONSE and pdu.command != UNBIND | RESPONSE
    )
