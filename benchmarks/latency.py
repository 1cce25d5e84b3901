"""Measure the time from send to verdict, and a worker's start-up time after a million lessons."""

import time
from statistics import median

import numpy as np
from rig import peak_mb, warm_rig
from servers import wait_for
from tables import table

RATE, SECONDS, RUNS = 1000, 60, 5


def send_to_verdict(rig, labelled):
    """Send one message a millisecond, and measure how long each message waits for its verdict.

    Return the median, 99th percentile and longest wait in ms, and the number of snapshots written
    meanwhile. A wait is the difference between the Redis timestamps in the stream ids of the
    message and of its verdict.
    """
    redis, sent_at = rig.server.redis, {}
    snapshots = len(rig.worker.events("snapshot written"))
    messages = rig.messages(RATE * SECONDS, labelled)
    started_at = time.perf_counter()
    while len(sent_at) < len(messages):
        due = messages[len(sent_at) : int((time.perf_counter() - started_at) * RATE)]
        pipeline = redis.pipeline(transaction=False)
        for message in due:
            pipeline.xadd(
                "{sms}:in", {"id": message.id, "text": message.text, "label": message.label or ""}
            )
        sent_at.update(zip((message.id for message in due), pipeline.execute(), strict=True))
        time.sleep(0.0002)
    wait_for(lambda: rig.verdicts() == rig.sent)
    verdicts = redis.xrevrange("{sms}:verdicts", count=len(messages))
    waits = [
        int(at.split("-")[0]) - int(sent_at[fields["id"]].split("-")[0]) for at, fields in verdicts
    ]
    percentiles = [f"{ms:.0f}" for ms in np.percentile(waits, [50, 99, 100])]
    return [*percentiles, len(rig.worker.events("snapshot written")) - snapshots]


def seconds(work):
    def once():
        started_at = time.perf_counter()
        work()
        return time.perf_counter() - started_at

    return f"{median(once() for _ in range(RUNS)):.2f}"


def main():
    with warm_rig() as rig:
        rows = {
            name: send_to_verdict(rig, name == "labelled") for name in ("unlabelled", "labelled")
        }
        table(
            f"Send to verdict at {RATE:,} messages/s, ms",
            ["median", "99th", "worst", "snapshots"],
            rows,
        )

    with warm_rig() as rig:
        runs = [rig.work_off(50_000, labelled=True) for _ in range(21)]
        # Add lessons until the next snapshot is almost due, so that a restarted worker has as many
        # lessons as possible to replay from the log.
        lessons = rig.worker.events("snapshot written")[-1]["lessons"]
        rig.work_off(max(1, lessons + 49_000 - rig.sent), labelled=True)
        rows = {
            name: [
                f"{median(getattr(run, field) for run in part):.1f}"
                for field in ("worker_us", "server_us")
            ]
            for name, part in {"around 100,000": runs[1:4], "around a million": runs[-3:]}.items()
        }
        table("CPU for a labelled message, µs", ["worker", "server"], rows)
        peak = peak_mb(rig.worker.process)

        def restart():
            rig.worker.kill()
            [message_id] = rig.client.send_many(rig.messages(1, labelled=False))
            rig.start_worker()
            rig.client.wait(message_id, timeout=60)

        rows = {
            "Start to first verdict, s": [seconds(restart)],
            "Worker's peak memory, MB": [f"{peak:.0f}"],
        }
        table("After a million lessons", [""], rows)


if __name__ == "__main__":
    main()
