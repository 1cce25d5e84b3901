"""Format campaigns and variants for a terminal, and list the variants that a ruling affects."""

from collections.abc import Mapping, Sequence

from rich.table import Table
from rich.text import Text

from smsfilter.cli.metrics_view import named_values, plain_table
from smsfilter.cli.output import COLOURS, console, say
from smsfilter.config.terminal import printable, shown_time
from smsfilter.producer.editors.campaigns import ShownVariant
from smsfilter.producer.editors.reach import Reach
from smsfilter.producer.editors.variant_list import age
from smsfilter.store.variants.campaigns import Campaign

_FIGURES_WIDTH, _SHORTEST_EXAMPLE = 60, 20
_STYLES = {"established": "green", "reached": "red", "imitation": "red", "new target": "yellow"}


def campaigns_table(campaigns: Sequence[Campaign]) -> Table:
    table = plain_table("Campaign", "Ruling", "Size", "A minute", "Senders", left=2)
    table.add_column(
        "Example", no_wrap=True, max_width=max(_SHORTEST_EXAMPLE, console.width - _FIGURES_WIDTH)
    )
    for one in campaigns:
        figures = (f"{figure:,.0f}" for figure in (one.size, one.rate, one.senders))
        style = "bold yellow" if one.suspicious else COLOURS.get(one.ruling or "")
        table.add_row(one.id, _ruling(one), *figures, printable(one.example or "-"), style=style)
    return table


def campaign_view(one: Campaign) -> Table:
    return named_values(
        {
            "Campaign": one.id,
            "Example": one.example or "(forgotten)",
            "Its id": one.example_id or "-",
            "Ruling": _ruling(one),
            "Size": f"{one.size:,}, now {one.rate:,.0f} a minute",
            "Seen": f"from {shown_time(one.first_seen)} to {shown_time(one.last_seen)}",
            "Parties": f"{one.senders:,} senders, {one.recipients:,} recipients",
            "Link hosts": _counted(one.hosts),
            "Customers": _counted(one.customers),
            "Verdicts": _counted(one.verdicts),
            "Score": f"{one.score:.3f}",
        }
    )


def variant_lines(one: ShownVariant, among: Mapping[str, ShownVariant]) -> Text:
    """Describe a variant in a few lines of text.

    A table is not used, because its columns would cut or wrap the variant's id and targets.
    """
    standing = "reached by a ruling" if one.standing == "reached" else one.standing
    state = f"{standing}, " + (
        f"ruled {one.ruling}"
        if one.ruling
        else "no ruling" + " of its own" * (one.standing == "reached")
    )
    style = COLOURS[one.ruling] if one.ruling else _STYLES.get(one.standing, "")
    lines = [
        one.description,
        f"{_messages(one)} in {age(one.first_seen, one.last_seen)}, "
        f"about {one.recent:,.0f} in the last hour",
    ]
    if one.imitates:
        imitated = among.get(one.imitates)
        lines.append(f"imitates {one.imitates}" + (f", {imitated.description}" if imitated else ""))
    rest = "".join(f"\n    {printable(line)}" for line in lines)
    return Text.assemble((one.id, "bold"), "  ", (state, style), rest)


def print_reach(reach: Reach, most: int = 20) -> None:
    """Print which other variants a ruling also applies to, and which it leaves alone.

    At most `most` variants are listed under each heading.
    """
    say(reach.summary(), "yellow" if reach.cuts_off else None)
    for heading, variants in reach.groups():
        say(f"{heading}:", "bold")
        for one in variants[:most]:
            state = f"ruled {one.ruling}" if one.ruling else one.standing
            about = _messages(one) + f", {state}" * (heading == "Spares")
            say(f"  {one.id}  {one.description}: {about}")
        if len(variants) > most:
            say(f"  and {len(variants) - most:,} more")


def _messages(variant: ShownVariant) -> str:
    return f"{variant.size:,} message{'s' * (variant.size != 1)}"


def _ruling(campaign: Campaign) -> str:
    return "suspicious" if campaign.suspicious else campaign.ruling or "-"


def _counted(counts: dict[str, int]) -> str:
    ranked = sorted(counts.items(), key=lambda pair: -pair[1])
    return ", ".join(f"{name} ({count:,})" for name, count in ranked) or "-"
