"""Print messages, explanations of their scores, and previews of policy or rule changes."""

import click
from msgspec.structs import asdict
from rich.text import Text

from smsfilter.cli.asking import Asker
from smsfilter.cli.metrics_view import named_values, plain_table
from smsfilter.cli.output import COLOURS, console, note, print_json, say
from smsfilter.config.terminal import printable, shown_time
from smsfilter.producer.records.preview import in_words
from smsfilter.producer.records.story import Story
from smsfilter.store.messages.lines import reason_in_short
from smsfilter.store.messages.records import Record, read_records
from smsfilter.store.processes.probes import Explained, Preview, previewed
from smsfilter.store.server.connection import Store
from smsfilter.store.variants.stored import read_variants

# A piece of text is coloured if it moves the score by at least `_NOTICEABLE`, and is shown in
# reverse video if it moves the score by at least `_STRONG`. Both are in log-odds.
_NOTICEABLE, _STRONG = 0.05, 0.5
_SHOWN_LENGTH = 200


def print_line(message_id: str, record: Record) -> None:
    verdict = click.style(f"{record.verdict or 'report':6}", COLOURS.get(record.verdict or ""))
    parties = f"{record.sender or '-'} > {record.recipient or '-'}"
    text = (record.text or "(forgotten)")[:_SHOWN_LENGTH]
    if record.verdict == "unsure":
        verdict += f"  ({reason_in_short(record.verdict, record.reason)})"
    verdict += "  (delivered)" * record.was_delivered
    click.echo(
        f"{shown_time(record.time_ms)}  {verdict}  {printable(f'{message_id}  {parties}  {text}')}"
    )


def print_story(store: Store, message_id: str, record: Record, story: Story) -> None:
    campaign = story.campaign
    facts = {
        "Id": message_id,
        "Sent": shown_time(record.time_ms),
        "From": record.sender,
        "To": record.recipient,
        "Customer": record.customer,
        "Text": record.text or "(forgotten)",
        "Verdict": record.verdict and f"{record.verdict}, score {record.score:.4f}",
        "Delivered": record.was_delivered
        and "yes: the filter was down, so the verdict came too late",
        "Why": story.decided_by,
        "Campaign": campaign and f"{campaign.id}. {campaign.describe()}",
        "Variant": _variant(store, record.variant),
        "Imitates": _variant(store, record.imitates),
        "Labels": " ".join(story.labels) or "none",
    }
    console.print(named_values({name: value for name, value in facts.items() if value}))


def _variant(store: Store, variant_id: str | None) -> str | None:
    for one in read_variants(store, [variant_id] if variant_id else []):
        return f"{one.id}, {one.describe()}, ruling: {one.ruled or 'none'}"
    return variant_id


def print_explanation(found: Explained) -> None:
    line = Text()
    for piece in found.pieces:
        colour = COLOURS["spam" if piece.push > 0 else "ham"]
        style = f"reverse {colour}" if abs(piece.push) >= _STRONG else colour
        line.append(printable(piece.text), style if abs(piece.push) >= _NOTICEABLE else "")
    console.print("", line, "", sep="\n")
    for label in ("spam", "ham"):
        table = plain_table(f"Towards {label}", "log-odds")
        for one in found.towards(label):
            table.add_row(printable(one.text), f"{one.push:+.2f}")
        if table.rows:
            console.print(table)


def print_preview(store: Store, change: Preview, as_json: bool) -> None:
    found = previewed(Asker(store), change)
    if as_json:
        print_json(asdict(found))
        return
    for line in in_words(change, found):
        say(line)
    ids = found.blocked.examples + found.delivered.examples
    for name, record in zip(ids, read_records(store, ids), strict=True):
        if record:
            print_line(name, record)
    note("Nothing has been changed.")
