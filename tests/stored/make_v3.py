"""Make the Redis dump `v3.rdb` and its expected results `v3.json`. Run with 0.2.0 installed.

    PYTHONPATH=benchmarks:tests python -m stored.make_v3

The dump has everything that `make_dump.py` stores. It also has rulings, long-running templates,
rules, policy values, reports, and a `Held` entry in the log, which lists labelled messages that a
hold changed from `spam` to `unsure`. The added texts are made up.

`test_stored.py` loads the dump and checks the verdicts of new messages. Those tests also pass with
0.2.0 installed.
"""

import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from servers import Server, WorkerProcess, wait_for
from stored import make_dump
from support import SAMPLE, foreign, labelled

from smsfilter.producer import Client, Message

# The campaigns' messages are dated January 2025, so that they are already old when the dump is
# made.
START_MS, HOUR_MS = 1_736_150_400_000, 3_600_000
BY = "an operator"


class Traffic(NamedTuple):
    """A generator of messages that have one wording and one source.

    If `sender` is None, each message comes from a different phone number.
    """

    wording: str
    host: str | None = None
    sender: str | None = None
    customer: str | None = None

    def message(self, count, **fields):
        text = self.wording.format(n=104_729 + 7919 * count, link=f"https://{self.host}/a{count}")
        sender = self.sender or f"+447700900{200 + count}"
        return Message(text, sender=sender, customer=self.customer, **fields)

    def copy(self, host):
        """Return a phishing copy of this traffic, which has the same wording but links to `host`.

        The copy is sent through a reseller, from changing phone numbers.
        """
        return Traffic(self.wording, host, customer="reseller")


PAYEE = "A new payee was added to your account today, ref {n}. If this was not you, see {link}"
CARD = "Your card ending {n} was used abroad this morning. You can review the payment at {link}"
PHOTOS = "Hi Mum, it's me, I have changed phones. Are you home tonight? Photos {n} at {link}"
TOLL = "Unpaid road toll {n}: settle it before midnight to avoid a penalty notice, at {link}"
JOB = "We saw your CV and have easy work from home for you, 300 a day. Quote {n} at {link}"
GYM = "Your gym class is booked for tomorrow evening, booking {n}. Please bring a towel."
CLUB = "Thanks for coming to the book club. The notes from meeting {n} are in your inbox."
VISIT = "Your appointment is tomorrow morning, see you there. To move booking {n}, go to {link}"
ORDER = "Your order {n} is ready, and you can pick it up on your way home. The map is at {link}"
BUS = "The school bus is running about ten minutes late this morning, sorry. Route {n}"
METER = "Thanks, we have got your meter reading of {n} and there is nothing more to do."
DRAW = "WINNER! Claim your FREE £900 cash prize now, you have won draw {n}. Reply WIN to claim"
BONUS = "URGENT! You have been selected for a FREE £500 bonus reward. Text CLAIM {n} now to win"

# `RULED` names each group of messages that gets a ruling, and gives the ruling's label. If a name
# starts with "expired", the records of that group's messages are missing from the dump.
RULED = {
    "bank": (Traffic(PAYEE, "northbank.com", "NorthBank", "north"), "ham"),
    "bank-copies": (Traffic(PAYEE).copy("northbank-help.top"), "spam"),
    "flood": (Traffic(PHOTOS).copy("my-new-pics.com"), "spam"),
    "streamed": (Traffic(JOB).copy("easy-home-work.net"), "spam"),
    "relabelled": (Traffic(GYM, None, "CityGym", "gym"), "ham"),
    "expired-bank": (Traffic(CARD, "southbank.com", "SouthBank", "south"), "ham"),
    "expired-bank-copies": (Traffic(CARD).copy("card-review.xyz"), "spam"),
    "expired-flood": (Traffic(TOLL).copy("toll-settle.info"), "spam"),
    "expired-streamed": (Traffic(CLUB, None, "BookClub", "club"), "ham"),
}
LONG_RUNNING = {
    "shared-1": Traffic(VISIT, "elmdental.com", "ElmDental", "elm"),
    "shared-2": Traffic(VISIT, "oakvets.com", "OakVets", "oak"),
    "shared-3": Traffic(VISIT, "ashopticians.com", "AshOptician", "ash"),
    "no-customer": Traffic(BUS, None, "HillSchool"),
    "promotion": Traffic(DRAW, None, "Lottery", "lottery"),
    "expired-shared-1": Traffic(ORDER, "redshop.com", "RedShop", "red"),
    "expired-shared-2": Traffic(ORDER, "blueshop.com", "BlueShop", "blue"),
    "expired-shared-3": Traffic(ORDER, "greenshop.com", "GreenShop", "green"),
    "expired-no-customer": Traffic(METER, None, "WaterCo"),
    "expired-promotion": Traffic(BONUS, None, "Casino", "casino"),
}
# `RELABELLED_ID` is the message that its campaign shows as an example. The message is labelled
# `spam` before the campaign is ruled `ham`.
RELABELLED_ID = "relabelled-1"
REPORTED = "Your television licence could not be renewed, so reply with your sort code today"
RULES = [
    {"action": "block", "kind": "domain", "value": "blocked-host.com", "note": "Phishing"},
    {"action": "block", "kind": "phrase", "value": "miracle slimming tea", "customer": "north"},
    {"action": "block", "kind": "number", "value": "+447700900999"},
    {"action": "block", "kind": "sender", "value": "+4470*", "expires_at": 4_102_444_800_000},
    {"action": "allow", "kind": "recipient", "value": "+447700900001"},
]


def command(code=""):
    """Return a command line that runs the Python source `code` and then smsfilter.

    The command also fakes the host name, so that this machine's name stays out of the dump.
    """
    anonymous = "import os, socket; socket.gethostname = lambda: 'example'"
    return sys.executable, "-c", f"{anonymous}\n{code}\nfrom smsfilter.cli.main import main\nmain()"


DIES_AFTER_ITS_COMMIT = command(
    "from smsfilter.worker.policy.filter import Filter\n"
    "take = Filter.take\n"
    "Filter.take = lambda self, steps, *more, **named: (os._exit(9) "
    "if any(step.id == 'unpublished' for step in steps) else take(self, steps, *more, **named))"
)


def settle(client):
    wait_for(lambda: client.metrics().backlog == 0)
    time.sleep(1)  # Campaigns' counts are written a moment after the verdicts.


def send(client, traffic_by_name, count, every_ms):
    client.send_many(
        traffic.message(
            n, id=f"{name}-{n}", recipient=f"+447700900{500 + n}", sent_at=START_MS + n * every_ms
        )
        for n in range(count)
        for name, traffic in traffic_by_name.items()
    )
    settle(client)


def add_campaigns(client, *, expired):
    """Send the messages of the test campaigns, and make the rulings on them.

    If `expired` is true, add only the campaigns whose names start with "expired", whose records are
    deleted afterwards. Otherwise add only the other campaigns.
    """
    chosen = {name for name in RULED | LONG_RUNNING if name.startswith("expired") == expired}
    send(client, {name: t for name, t in LONG_RUNNING.items() if name in chosen}, 6, 2 * HOUR_MS)
    for name, (traffic, label) in RULED.items():
        if name not in chosen:
            continue
        send(client, {name: traffic}, 12 if name.endswith("flood") else 5, 60_000)
        campaign = client.campaigns.show(client.verdict(f"{name}-1").campaign)
        assert campaign.id.endswith("-copies") == name.endswith("-copies")
        if name == "relabelled":
            assert campaign.example_id == RELABELLED_ID
            client.label(RELABELLED_ID, "spam")
            settle(client)
        if name.endswith("streamed"):
            client.label(f"{name}-2", label, scope="campaign")
        else:
            client.campaigns.label(campaign.id, label, by=BY)
        settle(client)


def add_expired_campaigns(server, client):
    settings = {"redis_url": server.url, "command": command(), **make_dump.SETTINGS}
    with WorkerProcess(server.folder / "first.log", **settings) as worker:
        add_campaigns(client, expired=True)
        client.classify("Good night", id="last-of-the-old")
        assert worker.stop() == 0
    for most in (1, 1_000_000):
        log = server.folder / "expiring.log"
        with WorkerProcess(log, "--drain", retention_messages=most, **settings) as worker:
            assert worker.process.wait(60) == 0
    assert server.redis.hkeys("{sms}:records") == ["last-of-the-old"]


def add_policy_and_reports(client):
    client.policy.set("region", "GB", by=BY)
    client.policy.set("mode", "shadow", customer="cautious", by=BY)
    client.policy.set("spam_threshold", 0.99, customer="lenient", by=BY)
    client.rules.add_many(RULES, by=BY)
    client.send("Have a look at blocked-host.com/a", id="blocked-by-rule", customer="north")
    # Two subscribers report the text, which is one fewer than it takes to make a lesson.
    for n in range(2):
        client.send(REPORTED, id=f"report-{n}", label="spam", reporter=f"+44770090010{n}")
    client.label("unlabelled", "spam", reporter="+447700900102")
    settle(client)


def add_held_lessons(client):
    """Start a hold by sending unfamiliar texts, then send labelled ones until the hold ends.

    The log then has lessons from messages that came during a hold.
    """
    client.send_many(labelled(SAMPLE[len(make_dump.ROWS) :], "later"))
    is_held = False
    for n, text in enumerate(foreign(300)):
        verdict = client.classify(text, id=f"foreign-{n}", label="spam" if is_held else None)
        if is_held and verdict.reason is None and not client.metrics().holding:
            return
        is_held |= verdict.reason == "unfamiliar"
    raise AssertionError("the hold has not begun and ended")


def fill(server, client):
    def add_more():
        add_held_lessons(client)
        add_campaigns(client, expired=False)
        add_policy_and_reports(client)

    add_expired_campaigns(server, client)
    make_dump.fill(server, command(), DIES_AFTER_ITS_COMMIT, add_more)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder) as server,
        Client(server.url) as client,
    ):
        fill(server, client)
        make_dump.write(server, Path(__file__).with_name("v3"))
