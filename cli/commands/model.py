from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click
import msgspec

from smsfilter.cli.asking import Asker
from smsfilter.cli.metrics_view import named_values, plain_table
from smsfilter.cli.options import example, json_option, model_options, open_store, server_options
from smsfilter.cli.output import console, note, print_json, say
from smsfilter.config.errors import SmsFilterError
from smsfilter.config.logs import configure_logging
from smsfilter.producer.files.writer import atomic_file
from smsfilter.store.learning.snapshots import list_snapshots
from smsfilter.store.processes.probes import Describe

# The modules that implement the model take a second to import, so each command below imports the
# modules that it needs inside its own function.


@click.group(epilog=example("smsfilter model export backup.model"))
def model() -> None:
    """Inspect, export, import, roll back or rebuild the model.

    An import, a rollback or a rebuild takes effect on every running worker.
    """
    configure_logging("warning")


@model.command(epilog=example("smsfilter model info --json"))
@json_option
@server_options
def info(as_json: bool, **flags: Any) -> None:
    """Show the model's settings and how much it has learned."""
    with open_store(flags) as store:
        facts = msgspec.json.decode(Asker(store)(Describe()))
    if as_json:
        print_json(facts)
    else:
        console.print(named_values({n.replace("_", " ").capitalize(): v for n, v in facts.items()}))


@model.command(epilog=example("smsfilter model export backup.model"))
@click.argument("path", metavar="FILE", type=Path)
@json_option
@server_options
def export(path: Path, as_json: bool, **flags: Any) -> None:
    """Write the model to FILE.

    The file is readable only by your user, because the model contains the newest labelled texts.
    """
    from smsfilter.worker.current import current_state, describe
    from smsfilter.worker.model.model import Model
    from smsfilter.worker.snapshots import file_format

    with open_store(flags) as store:
        stored = current_state(store).for_export()
    current = Model.from_state(stored.model)
    with atomic_file(path, "wb", private=True) as file:
        file.write(file_format.encode(stored))
    if as_json:
        print_json(describe(current) | {"file": str(path)})
    else:
        (note if str(path) == "-" else say)(f"Exported {current.lessons:,} lessons to {path}.")


@model.command("import", epilog=example("smsfilter model import backup.model"))
@click.argument("path", metavar="FILE", type=Path)
@json_option
@server_options
def import_(path: Path, as_json: bool, **flags: Any) -> None:
    """Replace the model with the model in FILE.

    A snapshot of the current model is saved first.
    """
    from smsfilter.cli.model_changes import report_change
    from smsfilter.worker import admin
    from smsfilter.worker.snapshots import file_format

    try:
        if path.stat().st_size > file_format.MAX_BYTES:
            raise SmsFilterError(f"{path} is not an smsfilter model: it is larger than 2 GB")
        stored = file_format.decode(path.read_bytes(), str(path))
    except OSError as error:
        raise SmsFilterError(f"cannot read {path}: {error.strerror}") from None
    with open_store(flags) as store:
        report_change("Imported", admin.import_model(store, stored), as_json)


@model.command(epilog=example("smsfilter model snapshots"))
@json_option
@server_options
def snapshots(as_json: bool, **flags: Any) -> None:
    """List the snapshots in Redis, newest first."""
    with open_store(flags) as store:
        found = list_snapshots(store)
    if as_json:
        print_json([msgspec.to_builtins(manifest) for manifest in found])
        return
    table = plain_table("Snapshot", "Taken (UTC)", "Why", "Lessons", "MB", left=3)
    for manifest in found:
        taken = f"{datetime.fromtimestamp(manifest.created_at, UTC):%Y-%m-%d %H:%M}"
        size = f"{manifest.size / 1e6:.1f}"
        table.add_row(manifest.name, taken, manifest.reason, f"{manifest.lessons:,}", size)
    console.print(table if found else "There are no snapshots yet.")


@model.command(epilog=example("smsfilter model rollback 20260301-120000-9f3a"))
@click.argument("snapshot")
@json_option
@server_options
def rollback(snapshot: str, as_json: bool, **flags: Any) -> None:
    """Go back to the model in SNAPSHOT.

    The totals in the metrics are not changed. Labels that were learned after the snapshot are
    dropped, and can be taught again by sending the same files.
    """
    from smsfilter.cli.model_changes import report_change
    from smsfilter.worker import admin

    with open_store(flags) as store:
        report_change("Rolled back", admin.rollback(store, snapshot), as_json)


@model.command(
    epilog=example("smsfilter model rebuild", "smsfilter model rebuild --model multinomial")
)
@json_option
@model_options
@server_options
def rebuild(as_json: bool, **flags: Any) -> None:
    """Train a new model on the labelled texts that the model has kept.

    Use this after correcting many wrong labels, or to change the model's settings. The model keeps
    only a limited number of labelled texts (the replay memory), so what it learned from any other
    text is lost.
    """
    from smsfilter.cli.model_changes import report_change
    from smsfilter.worker import admin

    with open_store(flags) as store:
        report_change("Rebuilt", admin.rebuild(store), as_json)
