"""Send a bank's template and phishing copies of it, for tests of what an operator is shown."""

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
    """Send a bank's template and three phishing copies, and return the campaign and variant ids.

    Only the bank's real variant is established. Two of the copies come from one reseller's phone
    numbers. The third comes from the bank's own account, but links to a new domain.
    """
    # The threshold is raised to 1, so that the bank's template is not blocked for its score.
    site.client.policy.set("spam_threshold", 1)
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
