"""Time CLI commands from start to exit, while a worker is running.

The commands that read a file are timed at two file sizes, and `inspect` on each file format. Run
this script with `python benchmarks/commands.py`.
"""

import json
import subprocess
import time
from itertools import islice
from statistics import median

import corpora
import formats
import traffic
from rig import warm_rig
from servers import SMSFILTER, environment
from tables import table

# `SIZES` are the numbers of rows in the files. They stay under 65,536, the limit of an xls sheet.
SIZES = (6000, 60_000)


def objects(rows):
    return [{"label": label, "text": text} for label, text in rows[1:]]


FORMATS = {
    "CSV": formats.table,
    "CSV in a zip": lambda rows: formats.zipped({"sms.csv": formats.table(rows)}),
    "JSON Lines": lambda rows: "\n".join(map(json.dumps, objects(rows))),
    "JSON array": lambda rows: json.dumps(objects(rows)),
    "xlsx": formats.workbook,
    "xls": formats.xls,
    "ods": formats.ods,
    "Parquet": formats.parquet,
    "A phone's backup": lambda rows: formats.backup(text for _, text in rows[1:]),
    "Kannel's log": lambda rows: "".join(formats.kannel_line(text) for _, text in rows[1:]),
}


def seconds(rig, *arguments, runs=3):
    def once():
        started_at, env = time.perf_counter(), environment(redis_url=rig.server.url)
        command = [*SMSFILTER, *arguments]
        subprocess.run(command, env=env, cwd=rig.folder, check=True, capture_output=True)
        return time.perf_counter() - started_at

    return f"{median(once() for _ in range(runs)):.2f}"


def on_a_file(rig, content, *arguments, runs=3):
    (rig.folder / "file").write_bytes(content if isinstance(content, bytes) else content.encode())
    return seconds(rig, *arguments, "file", runs=runs)


def with_heading(rows):
    return [("label", "text"), *((("ham", "spam")[spam], text) for text, spam in rows)]


def main(rig):
    sms = corpora.load(corpora.SMS)
    rows = {
        " ".join(command): [seconds(rig, *command, runs=7)]
        for command in (["--help"], ["check", "hello"], ["model", "info"], ["metrics"])
    }
    rows["evaluate"] = [on_a_file(rig, formats.table(with_heading(sms)), "evaluate", runs=7)]
    table("Commands", ["s"], rows)

    printable = [row for row in sms if row[0].isprintable()]
    files = [with_heading(islice(traffic.endless(printable, size), size)) for size in SIZES]
    rows = {
        f"inspect: {name}": [on_a_file(rig, write(file), "inspect") for file in files]
        for name, write in FORMATS.items()
    }
    for command in (["evaluate"], ["produce", "--wait"]):
        rows[" ".join(command)] = [
            on_a_file(rig, formats.table(file), *command, runs=1) for file in files
        ]
    rules = (
        [
            ("action", "kind", "value"),
            *(("block", "domain", f"a{n}-{size}.com") for n in range(size)),
        ]
        for size in SIZES
    )
    rows["rules import"] = [
        on_a_file(rig, formats.table(file), "rules", "import", runs=1) for file in rules
    ]
    table("Seconds by rows", [f"{size:,}" for size in SIZES], rows)


if __name__ == "__main__":
    with warm_rig() as warm:
        main(warm)
