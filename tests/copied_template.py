"""A bank's template with its copies, for the tests of what an operator sees."""

import time

from smsfilter.producer import Message

CODE = "Your MyBank statement for this month is ready. Sign in to read it at https://{host}/s/{n}"
SOURCES = {
    "bank": ("MyBank", "bank", "mybank.com"),
    "copy": ("+447700900001", "reseller", "mybank-login.top"),
    "next": ("+447700900002", "reseller", "mybank-secure.top"),
    "inside": ("MyBank", "bank", "statements.top"),
}


def message(kind, n, hours_ago=0):
    sender, customer, host = SOURCES[kind]
    text, sent_at = CODE.format(host=host, n=1000 + n), time.time() - 3600 * hours_ago
    return Message(text, f"{kind}{n}", sender, customer=customer, sent_at=sent_at)


def send_template_and_copies(site):
    """Return the ids of the campaign and its variants. Only the bank's own is established.

    Two imitations come from one reseller's numbers, and a new target from the bank's own account.
    """
    site.client.policy.set("spam_threshold", 1)  # So that no score blocks the template.
    site.client.send_many(message("bank", n, 5 - n / 2) for n in range(10))
    site.drain()
    sizes = {"copy": 5, "next": 3, "inside": 2}
    site.client.send_many(message(kind, n) for kind, size in sizes.items() for n in range(size))
    site.drain()
    ids = {kind: site.record(f"{kind}1")["variant"] for kind in SOURCES}
    return ids | {"campaign": site.record("bank1")["campaign"]}


def rulings(site, ids):
    found = {one.id: one.ruling for one in site.client.campaigns.show(ids["campaign"]).variants}
    return {kind: found[ids[kind]] for kind in SOURCES if found[ids[kind]]}
