import sys
from typing import Any

import click
from msgspec.structs import replace

from smsfilter.cli.campaign_view import campaign_view, campaigns_table, print_reach, variant_lines
from smsfilter.cli.options import (
    LabelChoice,
    example,
    json_option,
    open_store,
    ruling_dry_run_option,
    server_options,
    typed_text,
)
from smsfilter.cli.output import console, error_console, note, print_json, say
from smsfilter.producer.editors.campaigns import AmbiguousRulingError, CampaignEditor, ShownVariant
from smsfilter.producer.editors.reach import RulingLabel, reach_of
from smsfilter.producer.editors.variant_list import STANDINGS, listed, standings

_ON_A_TERMINAL = 20
_limit_option = click.option(
    "--limit", type=click.IntRange(1), metavar="N", help="[20, or with --json all]"
)
_campaign_argument = click.argument("campaign_id", metavar="ID", type=typed_text)


@click.group(epilog=example("smsfilter campaigns list"))
def campaigns() -> None:
    """List and rule on campaigns, which are groups of near-identical messages.

    A variant is a group of a campaign's messages that have the same source and the same targets
    (the domains that they link to, and the numbers to call). A ruling labels a whole variant as
    spam or as ham.
    """


@campaigns.command("list", epilog=example("smsfilter campaigns list --limit 50"))
@_limit_option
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
@click.option("--standing", type=click.Choice(STANDINGS), help="List only such variants.")
@_limit_option
@json_option
@server_options
def show(
    campaign_id: str, standing: str | None, limit: int | None, as_json: bool, **flags: Any
) -> None:
    """Show a campaign and its variants, with the largest variant first.

    ID is the id of a campaign or of a variant. A variant that you name is listed first.
    """
    with open_store(flags) as store:
        campaign = CampaignEditor(store).show(campaign_id)
    found = listed(campaign.variants, campaign_id, standing)
    shown = found[: limit or (None if as_json else _ON_A_TERMINAL)]
    if as_json:
        print_json(replace(campaign, variants=shown))
        return
    console.print(campaign_view(campaign))
    counts = (f"{count:,} {name}" for name, count in standings(campaign.variants).items())
    console.print()
    say(f"Variants: {', '.join(counts) or 'none until its next message'}", "bold")
    by_id = {one.id: one for one in campaign.variants}
    for one in shown:
        console.print(variant_lines(one, by_id), soft_wrap=True)
    if len(shown) < len(found):
        note(f"{len(shown):,} of {len(found):,} variants are shown. Add --limit or --standing.")


@campaigns.command(
    epilog=example(
        "smsfilter campaigns label 5d1f0c9a77e3-8c2e41b07f9a spam --dry-run",
        "smsfilter campaigns label 5d1f0c9a77e3 spam",
    )
)
@_campaign_argument
@click.argument("value", type=LabelChoice("spam", "ham", "undo"))
@ruling_dry_run_option
@_limit_option
@json_option
@server_options
def label(
    campaign_id: str,
    value: RulingLabel,
    dry_run: bool,
    limit: int | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Label a whole variant as spam or as ham, or undo that ruling.

    The ruling takes effect at once. The command prints which other variants the ruling also applies
    to, and which it leaves alone.

    ID is the id of a variant or of a campaign. Given a campaign's id, the command picks the variant
    that the campaign's example message belongs to. If it is unclear which variant you mean, as when
    one of several is established, the command lists the variants and asks you to choose. With no
    terminal to ask on, it fails.
    """
    with open_store(flags) as store:
        editor = CampaignEditor(store)
        try:
            campaign = editor.label(campaign_id, value, dry_run=dry_run)
        except AmbiguousRulingError as error:
            if as_json or not (sys.stdin.isatty() and sys.stderr.isatty()):
                raise
            chosen = _choose(error.variants, limit or _ON_A_TERMINAL, value)
            campaign = editor.label(chosen, value, dry_run=dry_run)
        reach = reach_of(store, campaign, value)
    if as_json:
        print_json(replace(campaign, variants=listed(campaign.variants, campaign.ruled)[:limit]))
        return
    if not dry_run:
        done = f"is ruled {value}" if reach.ruled.ruling else "no longer has a ruling"
        say(f"Variant {reach.ruled.id} {done}.")
    print_reach(reach, limit or _ON_A_TERMINAL)
    if dry_run:
        note("Nothing has been changed.")


def _choose(variants: list[ShownVariant], most: int, value: RulingLabel) -> str:
    """List a campaign's variants, and return the id of the one that the user picks."""
    by_id = {one.id: one for one in variants}
    numbered = {str(number): one for number, one in enumerate(variants[:most], 1)}
    error_console.print("This campaign has several variants:")
    for number, one in numbered.items():
        error_console.print(f"{number}.", variant_lines(one, by_id), soft_wrap=True)
    if len(variants) > most:
        note(f"And {len(variants) - most:,} more, which --limit shows.")
    asked = "Withdraw the ruling of which" if value == "undo" else f"Which one is {value}"
    while True:
        given = click.prompt(f"{asked}? Give its number or its id", err=True).strip()
        if chosen := numbered.get(given) or by_id.get(given):
            return chosen.id
        note("No variant has that number or id. Ctrl-C leaves without a ruling.")
