"""Measure the SMPP proxy's latency and throughput, against a direct connection with no proxy.

The client sends at 1,000 submits a second, and then as fast as it can. Run this script with `python
benchmarks/smpp_load.py`.
"""

import asyncio
import gc
import multiprocessing
import socket
import time
from itertools import cycle

import corpora
import gsmcodecs
import httpx
import numpy as np
import pdus
import uvloop
from rig import cpu_s, warm_rig
from servers import ProxyProcess, wait_for
from tables import table

SECONDS = 20
LOADS = {
    "4 binds, 1,000/s": (4, 10, 1000),
    "4 binds with windows of 10": (4, 10, None),
    "8 binds with windows of 100": (8, 100, None),
}


class Centre(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.buffer = transport, bytearray()

    def data_received(self, data):
        self.buffer += data
        self.transport.write(b"".join(map(pdus.answer, pdus.split(self.buffer))))


def run_centre(listener):
    async def serve():
        await (
            await asyncio.get_running_loop().create_server(Centre, sock=listener)
        ).serve_forever()

    uvloop.run(serve())


class Client(asyncio.Protocol):
    """An SMPP client that submits messages and records how long each waits for its response.

    At most `window` submits may be unanswered at once, so a stall in the proxy delays the sending
    of later submits. To include that delay, a wait counts from when the submit was due to be sent.
    """

    def __init__(self, bodies, window, waits):
        self.bodies, self.room, self.waits = bodies, window, waits
        self.buffer, self.due_at, self.sent, self.made = bytearray(), {}, 1, 1
        self.is_flat_out = False

    def connection_made(self, transport):
        self.transport = transport
        transport.write(pdus.bind())

    def submit(self, count):
        now = time.perf_counter()
        self.due_at |= dict.fromkeys(range(self.made + 1, self.made + count + 1), now)
        self.made += count
        numbers = range(self.sent + 1, min(self.made, self.sent + self.room) + 1)
        self.sent, self.room = self.sent + len(numbers), self.room - len(numbers)
        if numbers:
            self.transport.write(
                b"".join(pdus.pdu(pdus.SUBMIT, n, next(self.bodies)) for n in numbers)
            )

    def data_received(self, data):
        self.buffer += data
        now, numbers = time.perf_counter(), [pdus.header(raw)[2] for raw in pdus.split(self.buffer)]
        waits = [now - self.due_at.pop(number) for number in numbers if number > 1]
        self.waits += waits
        self.room += len(waits)
        self.submit(len(waits) * self.is_flat_out)


async def load(port, bodies, binds, window, rate):
    waits, loop = [], asyncio.get_running_loop()
    clients = [Client(bodies, window, waits) for _ in range(binds)]
    for client in clients:
        await loop.create_connection(lambda client=client: client, "127.0.0.1", port)
    await asyncio.sleep(0.2)
    started_at = time.perf_counter()
    for number in range(SECONDS * (rate or 0)):
        if (early_s := started_at + number / rate - time.perf_counter()) > 0:
            await asyncio.sleep(max(early_s, 0.001))
        clients[number % binds].submit(1)
    for client in clients * (not rate):
        client.is_flat_out = True
        client.submit(window)
    await asyncio.sleep(0 if rate else SECONDS)
    for client in clients:
        client.is_flat_out = False
    while any(client.due_at for client in clients):
        await asyncio.sleep(0.01)
    for client in clients:
        client.transport.close()
    return len(waits), time.perf_counter() - started_at, 1000 * np.percentile(waits, [50, 99])


def degraded(proxy):
    page = httpx.get(proxy.metrics_url, trust_env=False).text
    return float(page.partition("\nsmsfilter_degraded_total ")[2].split()[0])


if __name__ == "__main__":
    texts = [
        gsmcodecs.Codec().encode(text, "replace")[0][:160] for text, _ in corpora.load(corpora.SMS)
    ]
    bodies = cycle(
        pdus.message(0, text, coding=0, sender=f"4477{7919 * n:08}")[16:]
        for n, text in enumerate(texts)
    )
    listener, rows = socket.create_server(("127.0.0.1", 0)), {}
    multiprocessing.get_context("fork").Process(
        target=run_centre, args=[listener], daemon=True
    ).start()
    centre = listener.getsockname()[1]
    with (
        warm_rig() as rig,
        ProxyProcess(rig.folder / "p.log", centre, redis_url=rig.server.url) as proxy,
    ):
        # The worker writes its first snapshot just after its warm-up lessons. Wait for that
        # snapshot, so that writing it does not disturb the timings.
        wait_for(lambda: rig.worker.events("snapshot"))
        gc.freeze()
        for name, shape in LOADS.items():
            for way, port in {"direct": centre, "proxy": proxy.port}.items():
                before = cpu_s(proxy.process), degraded(proxy)
                count, seconds, waits = uvloop.run(load(port, bodies, *shape))
                rows[f"{name}, {way}"] = [
                    f"{count / seconds:,.0f}",
                    *(f"{ms:.1f}" for ms in waits),
                    f"{1e6 * (cpu_s(proxy.process) - before[0]) / count:.0f}",
                    f"{degraded(proxy) - before[1]:.0f}",
                ]
    table("submit_sm", ["a second", "median ms", "99th ms", "proxy µs", "degraded"], rows)
