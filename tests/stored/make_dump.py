"""Make `NAME.rdb`, a Redis dump of the installed release's data, and `NAME.json` beside it.

    PYTHONPATH=benchmarks python tests/stored/make_dump.py tests/stored/NAME

Run this script with 0.1.0 installed. `make_v3.py` extends it for 0.2.0, and each later release that
changes a stored format needs such a script too. A few of the messages are made up. The others come
from the sample that smsfilter ships, which is model-written.

The JSON file records the results that the installed release gave when it continued from the dump.
`test_stored.py` expects the same results from every later release.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from servers import SMSFILTER, Server, WorkerProcess, environment, wait_for
from traffic import shipped_sample

# The time limits are over a century, so that the dump's records, and its label that waits for a
# message, have not expired when a test loads the dump years later.
SETTINGS = {"retention_s": 4e9, "early_label_wait_s": 4e9, "trusted_senders": "MyBank"}
ROWS = [
    {"id": f"m{number}", "text": text, "label": "spam" if is_spam else "ham"}
    for number, (text, is_spam) in enumerate(shipped_sample()[:120])
]
PRIZE = "WINNER! Claim your FREE £900 prize now, call 09098790000"
DIES_AFTER_ITS_COMMIT = (
    sys.executable,
    "-c",
    "import os; from smsfilter.worker.model import model; from smsfilter.cli.main import main\n"
    "clean = model.clean\n"
    "model.clean = lambda texts: os._exit(9) if 'Lunch at one?' in texts else clean(texts)\n"
    "main()",
)
AFTERWARDS = [
    {"id": "unlabelled", "label": "spam"},
    {"id": "awaited", "text": "Your parcel is held, pay the fee at parcel-fee.example/pay"},
    {"id": "m0", "label": "undo"},
    *ROWS,
]


def send(server, entries):
    for entry in entries:
        server.redis.xadd("{sms}:in", entry)


def run(server, *arguments, command=SMSFILTER):
    env = environment(redis_url=server.url, **SETTINGS)
    subprocess.run([*command, *arguments], env=env, check=True, capture_output=True)


def fill(server, command=SMSFILTER, dying_command=DIES_AFTER_ITS_COMMIT, add_more=lambda: None):
    """Fill Redis with the kinds of data that every release stores.

    `add_more` is called while the last worker is still running, so that it can add further data.
    """
    send(server, ROWS[:80])
    run(server, "worker", "--drain", command=command)
    run(server, "model", "rebuild", command=command)
    run(server, "worker", "--drain", command=command)

    # The next worker is made to crash, so that its lessons are in the log but in no snapshot.
    log = server.folder / "worker.log"
    with WorkerProcess(log, command=dying_command, redis_url=server.url, **SETTINGS) as w:
        for entries in (
            ROWS[80:],
            [{"id": "unlabelled", "text": PRIZE, "sender": "+447700900123"}],
            [{"id": "corrected", "text": "Free tickets for you tonight, love", "label": "spam"}],
            [{"id": "corrected", "label": "ham"}],
            [{"id": "forgotten", "text": "My address is 1 Example Road", "label": "ham"}],
            [{"id": "forgotten", "label": "forget"}],
            [{"id": "audited", "text": "On my way home now"}],
            [{"id": "audited", "label": "ham", "audit": 1}],
            [{"id": "trusted", "text": PRIZE, "sender": "MyBank", "label": "spam"}],
            [{"id": "awaited", "label": "spam"}],
            [{"id": "refused", "text": "See you soon", "label": "maybe"}],
        ):
            send(server, entries)
            wait_for(lambda: not server.redis.xlen("{sms}:in"))
        add_more()
        send(
            server,
            [{"id": "unpublished", "text": "Lunch at one?", "sender": "MyBank", "label": "ham"}],
        )
        assert w.process.wait(60) == 9

    send(server, [{"id": "held", "text": "Call me when you land"}])
    server.redis.xreadgroup("workers", "a-worker-that-died", {"{sms}:in": ">"})
    send(server, [{"id": "queued", "text": "Claim your cash reward today, text WIN to 80085"}])
    # Delete the workers' names from Redis, because they contain this machine's host name.
    for name in server.redis.zrange("{sms}:workers", 0, -1):
        server.redis.zrem("{sms}:workers", name)
        server.redis.xgroup_delconsumer("{sms}:in", "workers", name)


def go_on(server):
    """Run workers on the dump's data, and then on the `AFTERWARDS` entries, one entry per batch.

    Return the records, verdicts, dead letters and metrics that a user would then see.
    """
    run(server, "worker", "--drain")
    send(server, AFTERWARDS)
    run(server, "worker", "--drain", "--batch-size", "1")
    shown = ("text", "sender", "label", "verdict", "score", "model", "reason")
    records = {name: json.loads(r) for name, r in server.redis.hgetall("{sms}:records").items()}
    metrics = server.redis.hgetall("{sms}:metrics")
    counted = "scored learned duplicates dead lost tp fp tn fn window audit_window spam_lessons"
    return {
        "records": {
            name: {field: record[field] for field in shown if field in record}
            for name, record in sorted(records.items())
        },
        "verdicts": [fields["id"] for _, fields in server.redis.xrange("{sms}:verdicts")],
        "dead": [fields["id"] for _, fields in server.redis.xrange("{sms}:dead")],
        "metrics": {name: int(metrics[name]) for name in [*counted.split(), "ham_lessons"]},
    }


def write(server, target):
    """Save the server's data as `target`.rdb, and the expected results as `target`.json.

    The expected results are those that the installed release gives when it continues from the dump.
    """
    server.redis.save()
    shutil.copy(server.folder / "dump.rdb", target.with_suffix(".rdb"))
    seen = json.dumps(go_on(server), ensure_ascii=False, separators=(",", ":"))
    target.with_suffix(".json").write_text(seen.replace("},", "},\n") + "\n", encoding="utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        fill(server)
        write(server, Path(sys.argv[1]))
