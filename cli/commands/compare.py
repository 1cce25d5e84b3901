import math
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from smsfilter.cli.file_options import exit_if_skipped, file_options, open_file, take_read_options
from smsfilter.cli.metrics_view import plain_table
from smsfilter.cli.options import Command, example, json_option
from smsfilter.cli.output import console, figure, note, print_json, say
from smsfilter.config.errors import SmsFilterError
from smsfilter.producer.files.options import ReadOptions
from smsfilter.producer.files.reader import MessageFile
from smsfilter.study.options import StudyOptions

_DEFAULTS = StudyOptions()
_SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)
_TABLES = (
    {
        "accuracy": "accuracy",
        "precision": "precision",
        "recall": "recall",
        "f1": "F1",
        "auc": "AUC",
    },
    {
        "balanced_accuracy": "balanced",
        "true_positive_rate": "TPR",
        "false_positive_rate": "FPR",
        "true_negative_rate": "TNR",
        "false_negative_rate": "FNR",
    },
    {"cv_f1_mean": "5-fold F1", "cv_f1_std": "its spread", "mcnemar_p": "McNemar p"},
)


def _option(name: str, kind: Any, text: str) -> Callable[[Command], Command]:
    default = getattr(_DEFAULTS, name.replace("-", "_"))
    return click.option(f"--{name}", type=kind, default=default, show_default=True, help=text)


@click.command(epilog=example("smsfilter compare labelled.csv --out study"))
@click.argument("path", metavar="FILE")
@click.option("--out", type=Path, required=True, metavar="DIR", help="Where the report goes.")
@_option("train-size", _SHARE, "The share to train on.")
@_option("seed", click.IntRange(0, 2**32 - 1), "For the split and the folds.")
@_option("alpha", click.FloatRange(1e-10), "Smoothing, for the classic naive Bayes models.")
@_option("spam-prior", _SHARE, "The class prior; 0.5 is uniform. By default it is learned.")
@_option("binarize", click.FloatRange(0, 1), "The TF-IDF above which Bernoulli sees a word.")
@click.option("--stop-words", metavar="english|FILE", help="Words to drop; a file has one a line.")
@_option("ngrams", click.IntRange(1, 3), "The longest run of words to count.")
@click.option("--tune", is_flag=True, help="Grid-search the batch models within the training part.")
@_option("max-blocked-ham", click.FloatRange(0, 1, max_open=True), "The rate for the threshold.")
@json_option
@file_options
def compare(path: str, out: Path, as_json: bool, **flags: Any) -> None:
    """Compare models on the labelled messages in FILE, and suggest a threshold.

    The command writes an HTML report, plots and a CSV file to the folder that --out names.
    """
    options = _study_options(flags)
    try:
        from smsfilter.study import compare as study_of
        from smsfilter.study.dataset import Messages
        from smsfilter.study.report import write_files
    except ModuleNotFoundError as error:
        raise SmsFilterError(
            f"compare needs {error.name}: in smsfilter's folder, run pip install '.[study]'"
        ) from None

    with open_file(path, take_read_options(flags)) as file:
        messages = Messages.of(row.entry for row in file)
    if out.exists() and not out.is_dir():
        raise SmsFilterError(f"--out needs a folder, and {out} is a file")
    study = study_of.compare(messages, options, note)
    out.mkdir(parents=True, exist_ok=True)
    write_files(study, file.source.name, out)

    sizes = {"train": len(study.train), "test": len(study.test), "test_in_train": study.repeated}
    threshold = study.threshold
    if as_json:
        print_json(
            sizes | {"models": study.rows, "tuned": study.tuned, "threshold": threshold._asdict()}
        )
    else:
        say(f"Trained on {len(study.train):,} messages and tested on {len(study.test):,}.")
        say(f"Test texts that also occur in training: {study.repeated:,}.")
        _print_tables(study.rows)
        shares = f"{100 * options.max_blocked_ham:g}% of ham, and {threshold.recall:.1%} of spam"
        say(f"To block at most {shares}: SMSFILTER_SPAM_THRESHOLD={threshold.value}")
        say(f"Report: {out / 'report.html'}")
    exit_if_skipped(file)


def _study_options(flags: dict[str, Any]) -> StudyOptions:
    chosen = {field.name: flags.pop(field.name) for field in fields(StudyOptions)}
    for name, value in chosen.items():
        if isinstance(value, float) and not math.isfinite(value):
            raise click.BadParameter(
                "it must be a number", param_hint=f"--{name.replace('_', '-')}"
            )
    if chosen["stop_words"] not in (None, "english"):
        with MessageFile(chosen["stop_words"], ReadOptions(plain=True)) as words:
            chosen["stop_words"] = [row.cells[0].strip().lower() for row in words]
    return StudyOptions(**chosen)


def _print_tables(rows: list[dict[str, Any]]) -> None:
    for columns in _TABLES:
        table = plain_table("model", *columns.values())
        for row in rows:
            style = "bold" if row["model"] == "smsfilter" else None
            table.add_row(row["model"], *(figure(row[name], 4) for name in columns), style=style)
        console.print("", table)
    console.print()
