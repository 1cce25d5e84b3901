"""Time the `find`, `export`, `report` and `erase` commands on 100,000 and on a million records.

The script also measures how long live messages wait for their verdicts while each command runs. Run
it with `python benchmarks/records.py`.
"""

import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
from rig import warm_rig
from servers import SMSFILTER, environment, wait_for
from tables import table

from smsfilter.producer import Client

SIZES, RARE = (100_000, 1_000_000), "+447700900123"
COMMANDS = {
    "nothing": (),
    "`find`, the first 50": ("find", "--verdict", "spam"),
    "`find --recipient`, to the end": ("find", "--recipient", "07700 900123"),
    "`find --text`, to the end": ("find", "--text", "no such words"),
    "`export`": ("export", "out.csv"),
    "`report`": ("report",),
    "`erase`": ("erase", RARE, "--yes"),
}


def fill(rig, total, rng):
    """Send messages until `total` have been sent in all, so that Redis has records to search.

    One message in ten is labelled. One in 20,000 goes to `RARE`, the phone number that the timed
    commands look for.
    """
    while rig.sent < total:
        messages = rig.messages(min(20_000, total - rig.sent), labelled=True)
        for message in messages:
            message.sender, message.recipient = (f"4479{rng.randrange(10**8):08}" for _ in range(2))
            message.label = message.label if rng.random() < 0.1 else None
        messages[0].recipient = RARE
        rig.client.send_many(messages)
        wait_for(lambda: rig.verdicts() >= rig.sent)
    wait_for(lambda: not rig.server.redis.info("persistence")["aof_rewrite_in_progress"], 300)
    # Let the worker finish writing any snapshot and the campaigns' counts before timing starts.
    time.sleep(5)


def live_waits(url, done):
    client, waits = Client(url), []
    while not done.wait(0.005):
        started_at = time.perf_counter()
        client.decide("See you at six")
        waits.append(1000 * (time.perf_counter() - started_at))
    return waits


def timed(rig, arguments):
    done, url = Event(), rig.server.url
    with ThreadPoolExecutor() as pool:
        waits, started_at = pool.submit(live_waits, url, done), time.perf_counter()
        try:
            command = [*SMSFILTER, *arguments] if arguments else ["sleep", "5"]
            subprocess.run(
                command,
                env=environment(redis_url=url),
                cwd=rig.folder,
                check=True,
                capture_output=True,
            )
        finally:
            done.set()
        seconds = time.perf_counter() - started_at
    return f"{seconds:.1f} s", "{:.0f}, {:.0f}".format(*np.percentile(waits.result(), [99, 100]))


if __name__ == "__main__":
    rows = {name: [] for name in COMMANDS}
    with warm_rig() as rig:
        rig.client.policy.set("region", "GB")
        for size in SIZES:
            fill(rig, size, random.Random(size))
            for name, arguments in COMMANDS.items():
                rows[name] += timed(rig, arguments)
            rig.sent = rig.verdicts()
    headings = [heading for size in SIZES for heading in (f"{size:,}", "live ms: 99th, worst")]
    table("Whole commands", headings, rows)
