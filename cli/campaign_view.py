"""Campaigns, laid out for a terminal."""

from collections.abc import Sequence

from rich.table import Table

from smsfilter.cli.metrics_view import named_values, plain_table
from smsfilter.cli.output import COLOURS, console
from smsfilter.config.terminal import printable, shown_time
from smsfilter.store.campaigns import Campaign

_FIGURES_WIDTH, _SHORTEST_EXAMPLE = 60, 20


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


def _ruling(campaign: Campaign) -> str:
    return campaign.ruling or ("suspicious" if campaign.suspicious else "-")


def _counted(counts: dict[str, int]) -> str:
    ranked = sorted(counts.items(), key=lambda pair: -pair[1])
    return ", ".join(f"{name} ({count:,})" for name, count in ranked) or "-"
