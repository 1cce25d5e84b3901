"""Run the `smsfilter` program: find the requested command, and print any error as one line."""

import codecs
import gc
import io
import os
import re
import sys
from importlib import import_module

import click

from smsfilter.config.errors import SmsFilterError

# Each command's one-line summary is kept in this table, so that `smsfilter --help` does not have to
# import the commands. Importing them would also import numba, which is slow.
COMMANDS = {
    "Try it": {
        "demo": "Watch a real filter learn and stop a flood, in throw-away storage.",
        "evaluate": "Measure the model on a labelled file, with no Redis.",
        "compare": "Study which model and threshold suit a file.",
        "inspect": "Show how a file is understood.",
    },
    "Run it": {
        "worker": "Score messages and learn from labels: the daemon.",
        "serve": "Answer over HTTP, and show the console.",
        "smpp": "Stand in front of a message centre, as an SMPP proxy.",
        "produce": "Send a file of messages or late labels.",
        "metrics": "Show precision, recall, AUC and the backlog.",
        "verdicts": "List or follow the verdicts.",
        "check": "Score one text, and store nothing.",
    },
    "Teach it": {
        "label": "Say what a message really was.",
        "learn": "Teach a text directly.",
        "review": "Answer the most useful questions, one key each.",
        "campaigns": "List runs of near-identical messages, and rule on their variants.",
    },
    "Look into it": {
        "find": "Search the kept messages, or see why one got its verdict.",
        "customers": "See what each customer sends, and which need attention.",
        "report": "Report on a week, in the terminal or as one HTML file.",
        "export": "Write the labelled messages to a file.",
        "erase": "Erase everything of one phone number.",
    },
    "Control it": {
        "policy": "Show or change the mode and the thresholds, live.",
        "rules": "Block customers, senders, recipients, domains and more, live.",
    },
    "Look after it": {
        "model": "Export, import, roll back or rebuild the model.",
        "dead": "List or requeue dead letters.",
        "reset": "Start again with an empty model and empty metrics.",
        "health": "Exit with 0 if a worker on this host is live.",
        "url": "Print the server's address, for other clients.",
        "stop": "Stop the embedded server.",
    },
}
INTERRUPTED = 130


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in COMMANDS.values() for name in section]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = getattr(
            import_module(f"smsfilter.cli.commands.{cmd_name}"), cmd_name
        )
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:9}", summary) for name, summary in section.items()])


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Example: smsfilter demo",
)
@click.version_option(package_name="smsfilter")
def cli() -> None:
    """A streaming SMS spam filter that learns from your labels as they come."""


def main() -> None:
    # Limit OpenBLAS to one thread. By default each worker would start a thread for every core, and
    # smsfilter gains nothing from those threads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Run the garbage collector less often than by default. Otherwise it keeps scanning the many
    # objects that imported modules and batches of messages create.
    gc.set_threshold(50_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=_in_utf_8(stream.encoding), errors="backslashreplace")
    try:
        status = cli(prog_name="smsfilter", standalone_mode=False)
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = error.exit_code
    except click.ClickException as error:
        # Replace click's list of unexpected extra arguments with advice to use quotes. Such
        # arguments are most likely the words of a message that was typed without quotes.
        words = re.sub(
            r"(extra arguments?) \(.*",
            r"\1; put a text in quotes",
            error.format_message(),
            flags=re.S,
        )
        status = _fail(words, error.exit_code)
    except SmsFilterError as error:
        status = _fail(str(error), 1)
    except (click.Abort, KeyboardInterrupt):
        status = INTERRUPTED
    except OSError as error:
        # Point standard output at /dev/null to discard any unwritten output. Otherwise the write
        # error would occur again when Python flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        # A broken pipe is not reported, because it is normal in `smsfilter verdicts | head`.
        is_quiet = isinstance(error, BrokenPipeError)
        status = 1 if is_quiet else _fail(str(error), 1)
    # Exit faster: `gc.freeze` stops the garbage collector from scanning every object at exit.
    gc.freeze()
    sys.exit(status)


def _in_utf_8(encoding: str) -> str:
    """Return "utf-8" if `encoding` is ASCII, and otherwise return `encoding` unchanged.

    An ASCII locale, as in cron or a bare container, usually means that nobody chose a locale, and
    not that the output must be ASCII.
    """
    return "utf-8" if codecs.lookup(encoding).name == "ascii" else encoding


def _fail(message: str, status: int) -> int:
    line = "".join(character for character in " ".join(message.split()) if character.isprintable())
    click.echo(f"smsfilter: {line}", err=True)
    return status
