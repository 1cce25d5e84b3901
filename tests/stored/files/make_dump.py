"""Make `v1.rdb`, a Redis dump from after the first release was sent a file without message ids.

    PYTHONPATH=benchmarks:tests python tests/stored/files/make_dump.py

Run this script with the first release installed. The messages come from the sample that smsfilter
ships, which is model-written.
"""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from servers import SMSFILTER, Server, environment
from traffic import shipped_sample

# Only 40 records are kept, so the records of the file's first 20 rows are missing from the dump.
SETTINGS = {"retention_s": 4e9, "retention_messages": 40}
TEXTS = [text for text, _ in shipped_sample()[:56]] + ["Ok"] * 4
LABELS = ["spam" if is_spam else "ham" for _, is_spam in shipped_sample()[:56]] + ["ham"] * 4
ROWS = [
    {"text": text, "label": label, "sender": f"Sender{number % 3}"}
    for number, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True))
]
WAITING = [{"text": "A row that no worker has seen", "label": "ham", "sender": "Sender0"}]
CORRECTED, FORGOTTEN = (5, 30), 31


def write(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
    return path


def fill(server):
    def run(*arguments, **settings):
        env = environment(redis_url=server.url, **SETTINGS | settings)
        subprocess.run([*SMSFILTER, *arguments], env=env, check=True, capture_output=True)

    run("produce", write(server.folder / "in.jsonl", ROWS))
    ids = [fields["id"] for _, fields in server.redis.xrange("{sms}:in")]
    for number in CORRECTED:
        run("label", ids[number], "ham" if LABELS[number] == "spam" else "spam")
    run("label", ids[FORGOTTEN], "forget")
    run("worker", "--drain", retention_messages=100)
    run("worker", "--drain")
    run("produce", write(server.folder / "more.jsonl", WAITING))
    # Delete the stream's consumers, because their names contain this machine's host name.
    for consumer in server.redis.xinfo_consumers("{sms}:in", "workers"):
        server.redis.xgroup_delconsumer("{sms}:in", "workers", consumer["name"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        fill(server)
        server.redis.save()
        shutil.copy(server.folder / "dump.rdb", Path(__file__).with_name("v1.rdb"))
