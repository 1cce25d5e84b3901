from typing import Any, Literal

import click

from smsfilter.cli.campaign_view import campaign_view, campaigns_table
from smsfilter.cli.options import (
    LabelChoice,
    example,
    json_option,
    open_store,
    server_options,
    typed_text,
)
from smsfilter.cli.output import console, note, print_json, say
from smsfilter.producer.campaigns import CampaignEditor

_ON_A_TERMINAL = 20
_campaign_argument = click.argument("campaign_id", metavar="ID", type=typed_text)


@click.group(epilog=example("smsfilter campaigns list"))
def campaigns() -> None:
    """Campaigns: runs of near-identical messages. One ruling settles all of one."""


@campaigns.command("list", epilog=example("smsfilter campaigns list --limit 50"))
@click.option("--limit", type=click.IntRange(1), metavar="N", help="[20, or with --json all]")
@json_option
@server_options
def list_(limit: int | None, as_json: bool, **flags: Any) -> None:
    """List the campaigns: the suspicious ones first, and then the busiest."""
    with open_store(flags) as store:
        found = CampaignEditor(store).list()
    shown = found[: limit or (None if as_json else _ON_A_TERMINAL)]
    if as_json:
        print_json(shown)
    elif shown:
        console.print(campaigns_table(shown))
    if not as_json and (len(shown) < len(found) or not found):
        note(
            f"{len(shown):,} of {len(found):,} campaigns are shown."
            if found
            else "No text has come twice yet."
        )


@campaigns.command(epilog=example("smsfilter campaigns show 5d1f0c9a77e3"))
@_campaign_argument
@json_option
@server_options
def show(campaign_id: str, as_json: bool, **flags: Any) -> None:
    """Show all that is known of a campaign."""
    with open_store(flags) as store:
        campaign = CampaignEditor(store).show(campaign_id)
    if as_json:
        print_json(campaign)
    else:
        console.print(campaign_view(campaign))


@campaigns.command(epilog=example("smsfilter campaigns label 5d1f0c9a77e3 spam"))
@_campaign_argument
@click.argument("value", type=LabelChoice("spam", "ham", "undo"))
@json_option
@server_options
def label(
    campaign_id: str, value: Literal["spam", "ham", "undo"], as_json: bool, **flags: Any
) -> None:
    """Rule on a campaign. It decides the later members at once, and teaches the example.

    `ham` does not cover a copy with another link host or phone number than the example has.
    """
    with open_store(flags) as store:
        campaign = CampaignEditor(store).label(campaign_id, value)
    if as_json:
        print_json(campaign)
    else:
        say(
            f"Campaign {campaign.id} "
            + (f"is ruled {value}." if campaign.ruling else "has no ruling.")
        )
