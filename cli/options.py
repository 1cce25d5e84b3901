"""Define the options and the helper functions that several commands share."""

import gc
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click

from smsfilter.cli.output import note
from smsfilter.config.settings import load_settings
from smsfilter.producer.sending.input_writer import InputWriter
from smsfilter.store.server.backoff import Backoff
from smsfilter.store.server.connection import REDIS_ERRORS, Store

Result = TypeVar("Result")
Command = TypeVar("Command", bound=Callable[..., Any])


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def example(*lines: str) -> str:
    return "\b\nExample:\n" + "\n".join(f"  {line}" for line in lines)


def confirmed(question: str) -> bool:
    """Ask a yes-or-no question on standard error. Return False if nobody can answer."""
    try:
        return click.confirm(question, err=True)
    except click.Abort:
        return False


def typed_text(value: str) -> str:
    """Decode a command-line argument as UTF-8, which Python does not do in an ASCII locale."""
    return value.encode(errors="surrogateescape").decode(errors="surrogateescape")


def _somebody(value: str) -> str:
    """Return the value of `--reporter`, and raise an error if it is empty.

    A label with no reporter counts as the operator's own, so an empty value would turn a
    subscriber's report into an operator's label.
    """
    if not value.strip():
        raise click.BadParameter("it is empty; for a withheld number, give a word such as withheld")
    return typed_text(value)


def outlive_the_terminal() -> None:
    """Ignore SIGHUP, so that a daemon keeps running after its terminal is closed.

    The daemons do not use SIGHUP to reload their settings.
    """
    signal.signal(signal.SIGHUP, signal.SIG_IGN)


def tune_for_serving() -> None:
    """Tune Python's garbage collector and thread switching to keep a daemon's latency low.

    Call this function after everything has been imported.
    """
    # Exclude all existing objects, mostly those of imported libraries, from garbage collection.
    gc.freeze()
    # Switch threads every millisecond, so that the thread that talks to Redis gets the GIL soon.
    sys.setswitchinterval(0.001)


class LabelChoice(click.Choice[str]):
    """Parses a label, such as `spam` or `ham`, on the command line.

    The error for an invalid label does not quote the value, because the value may be the private
    text of a message that was typed in the wrong position.
    """

    def __init__(self, *labels: str) -> None:
        super().__init__(labels, case_sensitive=False)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        try:
            return super().convert(value, param, ctx)
        except click.BadParameter:
            self.fail(f"it must be one of {', '.join(self.choices)}", param, ctx)


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Only show what it would have done to the newest messages."
)
ruling_dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Only say which variants the ruling would reach and spare."
)
customer_option = click.option(
    "--customer", type=typed_text, metavar="NAME", help="Only for this customer's messages."
)
reporter_option = click.option(
    "--reporter", type=_somebody, metavar="NUMBER", help="It is this subscriber's word, not yours."
)
config_option = click.option(
    "--config", type=Path, metavar="FILE", help="A TOML file of settings [./smsfilter.toml]."
)
data_dir_option = click.option(
    "--data-dir", metavar="DIR", help="Where the embedded server keeps its data."
)
server_options = together(
    click.option("--redis-url", metavar="URL", help="Use this server, not the embedded one."),
    click.option("--namespace", metavar="NAME", help="The tenant, with its own model [sms]."),
    data_dir_option,
    config_option,
)
address_options = together(
    click.option("--host", default="127.0.0.1", show_default=True, help="Where to listen."),
    click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True),
)
model_options = together(
    click.option("--model", metavar="KIND", help="two-stage [default], or multinomial."),
    click.option("--half-life", metavar="N", help="Lessons after which evidence counts half."),
    click.option("--replay-memory", metavar="N", help="Lessons of each class kept as texts."),
)
threshold_options = together(
    click.option("--spam-threshold", metavar="SCORE", help="`spam` from this score [0.9]."),
    click.option("--unsure-threshold", metavar="SCORE", help="`unsure` from this score [0.5]."),
    click.option(
        "--max-blocked-ham", metavar="SHARE", help="Raise the first to keep to it [0.5%]."
    ),
)


@contextmanager
def open_store(flags: dict[str, Any]) -> Iterator[Store]:
    store = Store(load_settings(**flags))
    with store.plain_errors():
        # Connect to Redis before printing its address, so that a failure to connect prints only the
        # error. If a failover is in progress, this call waits for it to finish.
        InputWriter(store).patiently(lambda: None)
        kind = "" if store.settings.redis_url else " (embedded)"
        note(f"Redis {store.address.name}{kind}, namespace {store.settings.namespace}")
        yield store


def patiently(store: Store, read: Callable[[], Result]) -> Result:
    """Retry `read` until Redis answers, so that a command survives a restart of Redis."""
    backoff, has_said = Backoff(0.1, 1), False
    while True:
        try:
            return read()
        except REDIS_ERRORS as error:
            store.disconnect()
            if not has_said:
                note(f"Waiting: {store.describe(error)}")
            has_said = True
            backoff.wait()


rule_options = together(
    customer_option,
    click.option("--for", "expires_in", metavar="TIME", help="Until then: 30m, 24h, 7d and so on."),
    click.option("--note", "remark", type=typed_text, metavar="TEXT", help="Why it is there."),
)
