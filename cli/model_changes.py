"""What `model` and `reset` say about a model."""

import msgspec

from smsfilter.cli.output import print_json, say
from smsfilter.worker.admin import Changed
from smsfilter.worker.model.model import Model
from smsfilter.worker.snapshots.file_format import FORMAT_VERSION


def describe(model: Model) -> dict[str, object]:
    return msgspec.structs.asdict(model.settings) | {
        "lessons": model.lessons,
        "spam_lessons": model.spam_lessons,
        "ham_lessons": model.ham_lessons,
        "remembered": len(model.memory),
        "ready": model.ready,
        "checksum": model.checksum(),
        "format_version": FORMAT_VERSION,
    }


def report_change(done: str, changed: Changed, as_json: bool) -> None:
    model, before = changed
    if as_json:
        print_json(describe(model) | {"snapshot_before": before and before.name})
        return
    say(f"{done}: the model has {model.lessons:,} lessons.")
    if before:
        say(f"To get the earlier one back: smsfilter model rollback {before.name}")
