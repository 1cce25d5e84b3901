import sys
from itertools import islice
from typing import Any

import click

from smsfilter.cli.asking import Asker
from smsfilter.cli.message_view import print_explanation, print_line, print_story
from smsfilter.cli.options import (
    example,
    json_option,
    open_store,
    server_options,
    together,
    typed_text,
)
from smsfilter.cli.output import note, print_json
from smsfilter.producer.records.search import Found, Query, as_shown, search
from smsfilter.producer.records.story import explained, story_of
from smsfilter.store.messages.entries import BINARY_TEXT
from smsfilter.store.server.connection import Store

_ABOUT = {
    "id": ("ID", "This one message, with why it got its verdict."),
    "sender": ("NUMBER", "In any spelling."),
    "recipient": ("NUMBER", "In any spelling."),
    "customer": ("NAME", "Whose account sent it."),
    "text": ("WORDS", "All of these, in any order and case."),
    "verdict": ("VERDICT", "spam, unsure or ham."),
    "reason": ("REASON", "Such as rule, campaign, imitation or 'new target'."),
    "label": ("LABEL", "spam or ham."),
    "campaign": ("ID", "Its members."),
    "since": ("TIME", "Such as 2h, 7d, or '2030-01-31 09:00' in UTC."),
    "until": ("TIME", "The same."),
}


def _not_empty(value: str) -> str:
    """Refuse an empty option, so that a script's unset variable cannot list every message."""
    if not value.strip():
        raise click.BadParameter("it is empty")
    return typed_text(value)


@click.command(
    epilog=example("smsfilter find --recipient +447700900123 --since 2h", "smsfilter find --id m1")
)
@together(
    *(
        click.option(f"--{name}", type=_not_empty, metavar=metavar, help=about)
        for name, (metavar, about) in _ABOUT.items()
    )
)
@click.option("--limit", type=click.IntRange(0), default=50, metavar="N", help="0 is all [50].")
@click.option("--before", type=click.IntRange(0), metavar="N", help="Go on from an earlier page.")
@json_option
@server_options
def find(limit: int, before: int | None, as_json: bool, **flags: Any) -> None:
    """List the stored messages that match all of the options, newest first, one per line."""
    query = Query(**{name: flags.pop(name) for name in _ABOUT})
    with open_store(flags) as store:
        shown: list[int] = []
        matches = (item for item in search(store, query, before) if isinstance(item, Found))
        for found in islice(matches, limit or None):
            _print(store, found, as_json, in_full=bool(query.id))
            shown.append(found.position)
    if not shown:
        note("No kept message matches.")
    elif len(shown) == limit and not query.id:
        note(f"There may be older ones: add --before {shown[-1]}")


def _print(store: Store, found: Found, as_json: bool, *, in_full: bool) -> None:
    story = story_of(store, found.id, found.record) if in_full else None
    if as_json:
        more = {"line": story.line, "decided_by": story.decided_by} if story else {}
        print_json(as_shown(found.id, found.record) | more)
    elif story:
        print_story(store, found.id, found.record, story)
        if found.record.text and found.record.text != BINARY_TEXT:
            now = explained(Asker(store), found.record)
            click.echo(f"\nThe model now scores it {now.score:.4f}:")
            print_explanation(now)
    else:
        print_line(found.id, found.record)
    sys.stdout.flush()
