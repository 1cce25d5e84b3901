from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click
import msgspec

from smsfilter.cli.file_options import (
    exit_if_skipped,
    file_options,
    open_file,
    refuse_unlabelled,
    take_read_options,
)
from smsfilter.cli.metrics_view import plain_table
from smsfilter.cli.options import (
    config_option,
    example,
    json_option,
    model_options,
    threshold_options,
)
from smsfilter.cli.output import console, figure, note, print_json, say
from smsfilter.config.settings import load_settings
from smsfilter.producer.files.results import refuse_overwriting
from smsfilter.producer.files.writer import atomic_file
from smsfilter.study.evaluate import Evaluator, Outcomes


@click.command(
    epilog=example("smsfilter evaluate labelled.csv", "smsfilter evaluate may.csv --test june.csv")
)
@click.argument("path", metavar="FILE")
@click.option("--test", metavar="FILE2", help="Learn FILE, then only score FILE2.")
@click.option("--scores", type=Path, metavar="OUT", help="Write a JSON line for each message.")
@json_option
@model_options
@threshold_options
@file_options
@config_option
def evaluate(path: str, test: str | None, scores: Path | None, as_json: bool, **flags: Any) -> None:
    """Measure the model's accuracy on the labelled messages in FILE, without Redis.

    Each message is scored first and then learned, as it would be by a worker.
    """
    options = take_read_options(flags)
    settings = load_settings(**flags)
    evaluator, tally = Evaluator(settings), Outcomes()
    with ExitStack() as stack:
        files = [stack.enter_context(open_file(name, options)) for name in (path, test) if name]
        if scores:
            refuse_overwriting(scores, *files)
        out = stack.enter_context(atomic_file(scores, "wb")) if scores else None

        # Look for repeated message ids only if the file has an id column. Without that column, the
        # file reader generates ids, which never repeat.
        has_ids = files[0].columns.by_field["id"] is not None
        results = evaluator.test_then_train((row.entry for row in files[0]), ids_may_repeat=has_ids)
        if test:
            for _ in results:
                pass
            results = evaluator.test(row.entry for row in files[1])
        for verdict, label in results:
            tally.add(verdict, label)
            if out:
                out.write(
                    msgspec.json.encode(msgspec.to_builtins(verdict) | {"label": label}) + b"\n"
                )
        for file in files[:1] if scores else files:
            if test or not tally:
                refuse_unlabelled(file)

    if unlabelled := evaluator.unlabelled + sum(file.counts["unlabelled"] for file in files[1:]):
        note(f"Messages with no label are not in the figures: {unlabelled:,}.")
    if evaluator.refused:
        note(f"Rows that a worker would refuse, as for a reused id: {evaluator.refused:,}.")
    for notice in evaluator.notices():
        note(f"At the end, a worker would say: {notice}")
    summary = tally.summary() | {"skipped": sum(file.counts["skipped"] for file in files)}
    if as_json:
        print_json(summary)
    elif str(scores) != "-":
        _print(summary, "held out" if test else "each scored before it was learned")
    exit_if_skipped(*files)


def _print(summary: dict[str, Any], method: str) -> None:
    say(f"{summary['messages']:,} messages ({summary['spam']:,} spam), {method}.")
    say(f"AUC {figure(summary['auc'], 4)}")
    table = plain_table("", "At a score of 0.5", "Spam verdicts")
    columns = summary["at_score_0.5"], summary["spam_verdicts"]
    for name in ("precision", "recall", "f1", "accuracy", "false_positive_rate"):
        table.add_row(name.replace("_", " ").capitalize(), *(figure(c[name], 4) for c in columns))
    counts = {"tp": "Spam caught", "fn": "Spam missed", "fp": "Ham flagged", "tn": "Ham passed"}
    for name, title in counts.items():
        table.add_row(title, *(f"{column[name]:,}" for column in columns))
    console.print("", table)
