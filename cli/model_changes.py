"""Print the result of a `model` or `reset` command that has changed the model."""

from smsfilter.cli.output import print_json, say
from smsfilter.worker.admin import Changed
from smsfilter.worker.current import describe


def report_change(done: str, changed: Changed, as_json: bool) -> None:
    model, before = changed
    if as_json:
        print_json(describe(model) | {"snapshot_before": before and before.name})
        return
    say(f"{done}: the model has {model.lessons:,} lessons.")
    if before:
        say(f"To get the earlier one back: smsfilter model rollback {before.name}")
