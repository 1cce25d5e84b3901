"""Show in the demo how one ruling blocks a flood of scams, while one-time codes still pass."""

import random
import time
from collections import Counter

from msgspec import Struct

from smsfilter.cli.campaign_view import campaigns_table
from smsfilter.cli.demo.stage import Stage
from smsfilter.cli.metrics_view import plain_table
from smsfilter.cli.output import console, say
from smsfilter.config.errors import SmsFilterError
from smsfilter.producer import Client, Message
from smsfilter.store.server.backoff import Backoff
from smsfilter.store.variants.campaigns import Campaign

_SCAM = (
    "Hi {name}, it's me, I've changed phones. Are you home tonight? I need a favour before {n}pm"
)
_CODE = "Your verification code is {n}. Do not share it with anyone."
_NAMES = ("Mum", "Dad", "Sam", "Priya", "Tom", "Grandma", "Alex")
_SCAMS, _CODES, _NUMBERS = 1000, 200, 200


class Flood(Struct):
    """Holds the results of the demo's flood of scams.

    The scams are mixed with legitimate one-time codes. `before` and `after` count the verdicts of
    each kind ("scams" and "codes"), before and after the scams are ruled spam. `noticed` is the
    campaign that the filter marked as suspicious.
    """

    before: dict[str, dict[str, int]]
    noticed: Campaign
    after: dict[str, dict[str, int]]


def run_flood(stage: Stage, client: Client) -> Flood:
    rng, polls = random.Random(0), Backoff(0.05, 0.05, 30)
    before = _wave(client, rng)
    while not (suspicious := [one for one in client.campaigns.list() if one.suspicious]):
        stage.check_worker()
        if not polls.wait():
            raise SmsFilterError("the demo's flood went unnoticed")
    client.campaigns.label(suspicious[0].id, "spam", by="the demo")
    return Flood(before, suspicious[0], _wave(client, rng))


def print_flood(flood: Flood, pause_s: float) -> None:
    say(f"A flood begins: {_SCAMS:,} scams from {_NUMBERS} numbers, among one-time codes.", "bold")
    print_wave(flood.before)
    time.sleep(pause_s)
    say("It is noticed, raises an alert and goes to the top of review.", "bold")
    console.print(campaigns_table([flood.noticed]), "", sep="\n")
    time.sleep(pause_s)
    say(f"One ruling settles it: smsfilter campaigns label {flood.noticed.id} spam", "bold")
    print_wave(flood.after)


def _wave(client: Client, rng: random.Random) -> dict[str, dict[str, int]]:
    def scam() -> Message:
        text = _SCAM.format(name=rng.choice(_NAMES), n=rng.randint(5, 11))
        return Message(text, sender=f"+447700900{rng.randrange(_NUMBERS):03}")

    def code() -> Message:
        return Message(_CODE.format(n=rng.randrange(10**5, 10**6)), sender="MyBank")

    kinds = ["scams"] * _SCAMS + ["codes"] * _CODES
    rng.shuffle(kinds)
    ids = client.send_many(scam() if kind == "scams" else code() for kind in kinds)
    found = {"scams": Counter[str](), "codes": Counter[str]()}
    for kind, name in zip(kinds, ids, strict=True):
        found[kind][client.wait(name, timeout=30).verdict] += 1
    return {kind: dict(verdicts) for kind, verdicts in found.items()}


def print_wave(wave: dict[str, dict[str, int]]) -> None:
    table = plain_table("", "blocked", "delivered")
    for kind, verdicts in wave.items():
        blocked = verdicts.get("spam", 0)
        table.add_row(kind.capitalize(), f"{blocked:,}", f"{sum(verdicts.values()) - blocked:,}")
    console.print(table, "", sep="\n")
