"""Generate two days of an SMS aggregator's traffic from real texts.

The volumes and the senders are simulated. Half of the messages are businesses' templates, 30% are
chat, 15% are scams, and 5% are phishing copies of templates, with another host in the link. Some
texts are sent far more often than others: the texts of each kind are shuffled, and the text at
position n is sent in proportion to 1 / (n + 10).

Each message gets new digits and new link paths. This module finds links with its own regular
expression and not with smsfilter's, so that even a link that smsfilter misses gets a new path.
"""

import random
import re
import string
from collections import defaultdict
from typing import NamedTuple

import corpora
from day import number
from replay import DAY_MS, HOUR_MS, Sent

MESSAGES, END_MS = 80_000, 2 * DAY_MS
TEMPLATE, CHAT, SCAM = "template", "chat", "scam"
OUTSIDE_COPY, INSIDE_COPY = "copy from outside", "copy from inside"
RESELLERS = ("reseller-1", "reseller-2", "reseller-3", "reseller-4")
POOL_SIZE, MESSAGES_A_HOST, COPY_RUNS, GENERIC_USERS = 40, 30, 60, 15
GENERIC_WORDINGS = (
    "Your {name} verification code is 482913. Do not share it with anyone.",
    "{name}: your order 5820417 has been dispatched and will arrive tomorrow. Track it at {link}",
    "Reminder from {name}: your appointment is on 14/03 at 10:30. Reply C to confirm.",
)
SCAM_ENDINGS = ("com", "com", "com", "net", "info", "co", "top", "xyz", "online", "site")
LURES = ("secure", "verify", "login", "help", "alerts", "online", "support", "account")
# `LINK` matches a host name as a link if the host has a scheme, a `www.`, a path, or a common
# top-level domain such as `.com`.
LINK = re.compile(
    r"""(?<![\w@.-]) (?P<scheme>https?://)?
    (?P<host>
        (?<=://) [\w-]+(?:\.[\w-]+)+
        | www(?:\.[\w-]+){2,}
        | (?:[a-z0-9-]+\.)+ (?: [a-z]{2,10}(?=/\w)
            | (?:com|net|org|info|biz|top|xyz|online|site|club|link|co|ly|io|uk|ae|(?-i:us|me|in))
              (?![\w@-]) )
    ) (?P<path>/[!-~]*[a-z0-9])?""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)


class Customer(NamedTuple):
    """A simulated business that has an account at the aggregator.

    The business sends either under its own name or from a set of phone numbers.
    """

    name: str
    senders: list[str]
    joins_ms: int

    @property
    def account(self):
        return self.name.lower()

    def link(self):
        return f"https://{self.account}.com/abcdef"


class Run(NamedTuple):
    """A text that is sent repeatedly over a span of time, with the account and senders it uses."""

    kind: str
    traits: tuple[str, ...]
    text: str
    # `account` is the sending customer. If it is None, each message comes from a random reseller.
    account: str | None
    # `senders` lists the possible senders. If it is None, each message comes from a new number.
    senders: list[str] | None
    span: tuple[int, int]


def two_days(seed, total=MESSAGES, *, is_chat_even=False):
    """Return the messages of both simulated days, in order of time.

    With `is_chat_even`, every chat text is equally likely. Otherwise a few are much more frequent.
    """
    rng = random.Random(seed)
    owned = templates(rng)
    customers = [*{owner.name: owner for owner, _ in owned}.values()]
    return sorted(
        [
            *messages([run for _, run in owned], total * 50 // 100, rng),
            *messages(chat(), total * 30 // 100, rng, is_even=is_chat_even),
            *messages(scams(customers, rng), total * 15 // 100, rng),
            *messages(copies(owned, rng), total * 5 // 100, rng),
        ]
    )


def templates(rng):
    """Return the businesses' legitimate templates, as pairs of a `Customer` and a `Run`.

    The `Run` holds the template's text, its senders and the span of time in which it is sent.
    """
    texts = defaultdict(list)
    for row in corpora.rows("banks"):
        texts[row["sender"]].append((row["text"], "bank"))
    # The SmishX corpus names no senders, so each of its ham texts gets a made-up business. Texts
    # that link to the same host share a business, and a text with no link has its own.
    names = defaultdict(lambda: made_up_name(rng))
    for text, is_spam in corpora.load("smishx"):
        if not is_spam:
            link = LINK.search(text)
            texts[names[link["host"].lower() if link else text]].append((text, "smishx"))
    for wording in GENERIC_WORDINGS:
        users = [rng.choice([*texts]), *(made_up_name(rng) for _ in range(GENERIC_USERS))]
        for name in users:
            texts[name].append((wording, "generic"))

    owned = []
    for name, own_texts in texts.items():
        senders = pool(rng) if rng.random() < 0.15 else [name]
        joins_ms = rng.randrange(DAY_MS, END_MS - HOUR_MS) if rng.random() < 0.08 else 0
        owner = Customer(name, senders, joins_ms)
        owned += [(owner, template(owner, text, origin, rng)) for text, origin in own_texts]
    return owned


def template(owner, text, origin, rng):
    if origin == "generic":
        text = text.format(name=owner.name, link=owner.link())
    if not LINK.search(text) and rng.random() < 0.4:
        text = f"{text} {owner.link()}"
    [timing] = rng.choices(["burst", "late", "steady"], [15, 10, 75])
    hour = an_hour(rng, owner.joins_ms)
    span = {"burst": hour, "late": (hour[0], END_MS), "steady": (owner.joins_ms, END_MS)}[timing]
    traits = (
        origin,
        timing,
        "pool" if len(owner.senders) > 1 else "named",
        "new customer" if owner.joins_ms else "old customer",
        "link" if LINK.search(text) else "no link",
    )
    return Run(TEMPLATE, traits, text, owner.account, owner.senders, span)


def chat():
    texts = [text for text, is_spam in corpora.load(corpora.SMS) if not is_spam]
    return [Run(CHAT, (), text, None, None, (0, END_MS)) for text in texts]


def scams(customers, rng):
    runs, old_customers = [], [customer for customer in customers if not customer.joins_ms]
    for text, _ in corpora.load("smishtank"):
        [source] = rng.choices(["pool", "new account", "customer's account"], [65, 20, 15])
        if source == "pool":
            account, senders = rng.choice(RESELLERS), pool(rng)
        elif source == "new account":
            name = made_up_name(rng)
            account, senders = name.lower(), [name]
        else:
            customer = rng.choice(old_customers)
            account, senders = customer.account, customer.senders
        timing, span = ("burst", an_hour(rng)) if rng.random() < 0.8 else ("steady", (0, END_MS))
        hosts = rng.choice(["changing host", "one host"]) if LINK.search(text) else "no link"
        runs.append(Run(SCAM, (source, timing, hosts), text, account, senders, span))
    return runs


def copies(owned, rng):
    """Make phishing copies of the businesses' templates, and return each copy as a `Run`.

    Only templates that are sent throughout both days are copied. Each copy has a scammer's host in
    its link, and is sent for one hour.
    """
    steady = [pair for pair in owned if {"steady", "old customer", "link"} <= {*pair[1].traits}]
    sources = ["pool", "pool", "owner's name", "owner's name", "owner's account"]
    runs = []
    for index in range(COPY_RUNS):
        owner, real = rng.choice(steady)
        source, has_brand = sources[index % len(sources)], index % 2
        if source == "pool":
            kind, account, senders = OUTSIDE_COPY, rng.choice(RESELLERS), pool(rng)
        elif source == "owner's name":
            kind, account, senders = OUTSIDE_COPY, made_up_name(rng).lower(), [owner.name]
        else:
            kind, account, senders = INSIDE_COPY, owner.account, owner.senders
        traits = (
            source,
            "brand in host" if has_brand else "no brand in host",
            "pooled owner" if "pool" in real.traits else "named owner",
            f"of {real.traits[0]}",
        )
        text = with_host(real.text, scam_host(rng, owner.account if has_brand else None))
        runs.append(Run(kind, traits, text, account, senders, an_hour(rng)))
    return runs


def messages(runs, total, rng, *, is_even=False):
    """Yield `total` messages, each made from a text that is picked at random from `runs`.

    Each item of `runs` is a text with its senders and the time span in which it is sent. A few of
    the texts are picked much more often than the rest, unless `is_even` is set.
    """
    ranked, times = rng.sample(runs, len(runs)), defaultdict(list)
    weights = None if is_even else [1 / (rank + 10) for rank in range(len(ranked))]
    for rank in rng.choices(range(len(ranked)), weights, k=total):
        times[rank].append(rng.randrange(*ranked[rank].span))
    for rank, own_times in times.items():
        run, text = ranked[rank], ranked[rank].text
        for count, at_ms in enumerate(sorted(own_times)):
            if count and count % MESSAGES_A_HOST == 0 and "changing host" in run.traits:
                text = with_host(run.text, scam_host(rng))
            yield Sent(
                at_ms,
                renewed(text, rng),
                rng.choice(run.senders) if run.senders else number(rng),
                is_spam=run.kind not in (TEMPLATE, CHAT),
                recipient=number(rng),
                customer=run.account or rng.choice(RESELLERS),
                kind=run.kind,
                traits=run.traits,
                run=f"{run.kind} {rank}",
            )


def renewed(text, rng):
    """Return the text with random new digits and link paths. The links' hosts are not changed."""

    def with_new_digits(words):
        return re.sub("[0-9]", lambda _: rng.choice(string.digits), words)

    parts, end = [], 0
    for link in LINK.finditer(text):
        parts += [with_new_digits(text[end : link.start()]), text[link.start() : link.end("host")]]
        if link["path"]:
            parts += ["/", *rng.choices(string.ascii_letters, k=len(link["path"]) - 1)]
        end = link.end()
    return "".join(parts) + with_new_digits(text[end:])


def with_host(text, host):
    return LINK.sub(lambda link: f"{link['scheme'] or ''}{host}{link['path'] or ''}", text)


def scam_host(rng, brand=None):
    lure, other = rng.choice(LURES), made_up_name(rng).lower()
    if brand:
        names = [f"{brand}-{lure}", f"{lure}-{brand}", f"{brand}{lure}", f"{brand}.{other}"]
    else:
        names = [other, f"{other}-{lure}", "".join(rng.choices(string.ascii_lowercase, k=7))]
    return f"{rng.choice(names)}.{rng.choice(SCAM_ENDINGS)}"


def made_up_name(rng):
    return "".join(rng.choice("bcdfgklmnprstvz") + rng.choice("aeiou") for _ in range(4)).title()


def pool(rng):
    return [number(rng) for _ in range(POOL_SIZE)]


def an_hour(rng, from_ms=0):
    start_ms = rng.randint(from_ms, END_MS - HOUR_MS)
    return start_ms, start_ms + HOUR_MS
