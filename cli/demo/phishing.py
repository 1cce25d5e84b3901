"""Show in the demo how a bank's alerts pass, while phishing copies are blocked with no label."""

import random
import time
from collections import Counter

from msgspec import Struct

from smsfilter.cli.demo.flood import print_wave
from smsfilter.cli.output import console, say
from smsfilter.producer import Client, Message
from smsfilter.store.messages.entries import IMITATION

_ALERT = (
    "NovaBank: your code is {code}. Do not share it with anyone. We will never ask for it. "
    "Help: {host}/help"
)
_REAL, _FAKE = "novabank.example", "novabank-secure.example"
_HOURS_BEFORE, _EACH = 6, 100


class Phishing(Struct):
    """Holds the verdict counts and an example text, for the bank's alerts and for their copies."""

    verdicts: dict[str, dict[str, int]]
    examples: dict[str, str]
    # `reason` is the reason that the filter gave for the verdict of the last phishing copy.
    reason: str | None


def bank_alert(rng: random.Random, hours_ago: float = 0) -> Message:
    """Return a genuine alert, sent with the bank's own sender name and customer account."""
    text = _ALERT.format(code=rng.randrange(10**5, 10**6), host=_REAL)
    return Message(text, sender="NovaBank", customer="nova", sent_at=_time_ms(hours_ago))


def phishing_copy(rng: random.Random) -> Message:
    """Return the bank's alert with another link, sent from a reseller's phone number."""
    text = _ALERT.format(code=rng.randrange(10**5, 10**6), host=_FAKE)
    return Message(text, sender=f"+447700900{rng.randrange(1000):03}", customer="reseller")


def run_phishing(client: Client) -> Phishing:
    """Send the bank's alerts mixed with phishing copies, and return the results.

    Alerts that are backdated by some hours are sent first, so that the filter already knows the
    bank's template as legitimate.
    """
    rng = random.Random(0)
    client.send_many(bank_alert(rng, _HOURS_BEFORE * (1 - n / _EACH)) for n in range(_EACH))
    sent = {
        "alerts": [bank_alert(rng) for _ in range(_EACH)],
        "copies": [phishing_copy(rng) for _ in range(_EACH)],
    }
    ids = client.send_many(one for pair in zip(*sent.values(), strict=True) for one in pair)
    got = [client.wait(name, timeout=30) for name in ids]
    verdicts = {
        kind: {**Counter[str](v.verdict for v in got[at::2])} for at, kind in enumerate(sent)
    }
    return Phishing(
        verdicts, {kind: its[0].text or "" for kind, its in sent.items()}, got[-1].reason
    )


def print_phishing(phishing: Phishing) -> None:
    say("A bank has sent one template for hours. Now phone numbers send a copy.", "bold")
    for kind, text in phishing.examples.items():
        console.print(f"{kind.capitalize()}: {text}", markup=False, highlight=False)
    if phishing.reason == IMITATION:
        say("Nobody has labelled either. The copy is stopped as an imitation.", "bold")
    else:
        say("This model blocks the bank too. It needs some ham labels of that kind.", "yellow")
    print_wave(phishing.verdicts)


def _time_ms(hours_ago: float) -> int:
    return round(1000 * (time.time() - 3600 * hours_ago))
