"""Measure the latency and throughput of the HTTP API, on loopback and with one worker.

The first load is a steady 200 requests a second. The second is 200 callers at full speed.
"""

import asyncio
import json
import time
from urllib.parse import urlsplit

import numpy as np
import uvloop
from rig import warm_rig
from servers import WebProcess
from tables import table

RATE, CALLERS, SECONDS = 200, 200, 20


async def post(connection, message):
    """Post one message, and return whether it got a real verdict, not a `degraded` fallback.

    The request is written to a plain socket, so that the load generator uses little CPU.
    """
    reader, writer = connection
    body = json.dumps({"text": message.text}).encode()
    head = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    writer.write(f"POST /v1/messages HTTP/1.1\r\n{head}\r\n\r\n".encode() + body)
    reply = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
    length = int(reply.partition("content-length:")[2].split()[0])
    return not json.loads(await reader.readexactly(length)).get("degraded", True)


async def load(url, messages, callers, rate):
    """Post the messages from concurrent callers, and return a table row of the results.

    The row has the requests per second, the median and 99th percentile latency in ms, and the
    number of failures. With a `rate`, latency counts from when a request was due to be sent, so a
    server stall also counts against the requests that it delayed.
    """
    results, started_at = [], time.perf_counter() + 0.5

    async def caller(number):
        connection = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
        for index in range(number, len(messages), callers):
            due_at = started_at + index / rate if rate else max(started_at, time.perf_counter())
            if due_at > time.perf_counter():
                await asyncio.sleep(due_at - time.perf_counter())
            is_good = await post(connection, messages[index])
            results.append((1000 * (time.perf_counter() - due_at), is_good))
        connection[1].close()

    await asyncio.gather(*map(caller, range(callers)))
    waits, are_good = zip(*results, strict=True)
    per_s = len(results) / (time.perf_counter() - started_at)
    return [
        f"{per_s:,.0f}",
        *(f"{ms:.1f}" for ms in np.percentile(waits, [50, 99])),
        are_good.count(False),
    ]


if __name__ == "__main__":
    with warm_rig() as rig, WebProcess(rig.folder / "serve.log", redis_url=rig.server.url) as web:
        uvloop.run(load(web.url, rig.messages(100, False), 1, None))
        rows = {
            "steady": uvloop.run(load(web.url, rig.messages(RATE * SECONDS, False), 20, RATE)),
            f"{CALLERS} callers": uvloop.run(
                load(web.url, rig.messages(40_000, False), CALLERS, None)
            ),
        }
        table(
            "POST /v1/messages", ["requests/s", "median ms", "99th ms", "errors or degraded"], rows
        )
