"""Campaigns in Redis: their signatures, what has been counted of them, and their rulings."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple
from zlib import crc32

from msgspec import Struct, json
from msgspec.structs import replace

from smsfilter.store.connection import Store
from smsfilter.store.message import Label, Message
from smsfilter.store.policy.rules import Ruling
from smsfilter.store.policy.stored import PAGE, now_ms
from smsfilter.store.scripts import Call, script

MAX_CAMPAIGNS, MAX_SIGNATURES = 10_000, 20_000  # Campaigns with a ruling are kept besides.
MAX_OWNERS, SENDER_BITS = 8, 32
MINUTE_MS, RECENT_MS = 60_000, 3_600_000
# Ends the id of the copies that a campaign's ruling does not cover: a campaign of their own.
COPIES = "-copies"

Contacts = Sequence[int]  # Hashes of a text's link hosts, and then of its phone numbers.
Shared = tuple[
    int, str, str
]  # An entry of the list of signatures: its number, campaign, signature.


class Owner(Struct, array_like=True):
    """One of a campaign's main senders."""

    first: int  # Unix ms.
    last: int
    messages: int


Owners = dict[int, Owner]  # By their `owner_key`.


class Update(Struct):
    """Some messages of one campaign, added up. The fields are as `Campaign` has them."""

    id: str
    size: int
    first_seen: int
    last_seen: int
    rate: float
    recent: float
    score: float
    blocked: float
    senders: list[str]
    from_numbers: int
    recipients: list[str]
    hosts: dict[str, int]
    customers: dict[str, int]
    verdicts: dict[str, int]
    established: int
    samples: list[tuple[str, Contacts]]  # The ids of a few, one of which may become the example.
    firsts: list[str]  # The ids of messages that came before it was founded.
    owners: dict[str, Owner]
    signature: str = ""


class Campaign(Struct):
    """A group of near-identical messages."""

    id: str
    example: str | None = None  # Absent once it has been forgotten, until another member comes.
    example_id: str | None = None
    size: int = 0
    rate: float = 0  # Messages a minute.
    recent: float = 0  # Messages in about the last hour.
    first_seen: int = 0  # Unix ms, by `sent_at`.
    last_seen: int = 0
    senders: int = 0  # Distinct ones, to within about 1%.
    recipients: int = 0
    hosts: dict[str, int] = {}
    customers: dict[str, int] = {}
    verdicts: dict[str, int] = {}
    score: float = 0  # The mean of its newest members'.
    blocked: float = 0  # The share of those that got `spam`, or would have but for shadow mode.
    at_stake: float = 0  # About how many are to come in the next hour.
    established: int = 0  # Its members that were held as that.
    suspicious: bool = False
    ruling: Label | None = None

    def describe(self) -> str:
        """Say why review asks about it."""
        parties = f" from {self.senders:,} sender{'s' * (self.senders > 1)}" * bool(self.senders)
        what = f"campaign of {self.size:,} messages{parties}."
        if self.suspicious:
            return f"A new, fast-growing {what}"
        return f"A {what}" + " Its score would block it, but it is long-running." * bool(
            self.established
        )


class Basis(Struct):
    """What a ruling needs to know of a campaign."""

    signature: str
    example_id: str | None = None
    contacts: tuple[int, ...] = ()  # The example's.
    compared: int = 0  # How many other members' contacts were compared with those,
    same: tuple[int, ...] = ()  # and for each of them, how many had the same.

    def covered(self, contacts: Contacts) -> tuple[int | None, ...]:
        """Return the contacts that a `ham` ruling covers. None is any number at all.

        A number that differs in every copy is a reference, and no number to call back.
        """
        hosts, *numbers = contacts
        return hosts, *(
            None if number and self.compared >= 3 and not self.same[place] else number
            for place, number in enumerate(numbers, 1)
        )


class Example(Struct):
    """Whose message a campaign's example is. That outlasts its record, so that `erase` finds it."""

    example_id: str | None = None
    example_sender: str | None = None
    example_recipient: str | None = None


class Updated(NamedTuple):
    """The answer to some updates."""

    owners: list[tuple[str, str]]  # Campaigns and JSON, where Redis knew more than the caller.
    suspicious: list[str]  # The campaigns that have just become so.


class Signatures(NamedTuple):
    """The answer to a proposal."""

    is_taken: bool
    written: int  # How many entries the list has ever had.
    entries: list[Shared]  # Some of those that the caller lacks.


def read_campaigns(store: Store, ids: Sequence[str] | None = None) -> list[Campaign]:
    """Return these campaigns in order, without any that are gone; or else all, busiest first."""
    stored: Iterable[Any]
    if ids is None:
        stored = dict(store.redis.hscan_iter(store.keys.campaigns, count=PAGE)).values()
    else:
        stored = filter(None, store.redis.hmget(store.keys.campaigns, ids) if ids else [])
    lag: Any = store.redis.hget(store.keys.policy_state, "lag_ms")
    now = now_ms(store) - int(lag or 0)  # A replayed day keeps its own time.
    found = [_as_of(now, campaign) for campaign in map(json.Decoder(Campaign).decode, stored)]
    if ids is None:
        found.sort(key=lambda one: (not one.suspicious, -one.recent, -one.size, one.id))
    return found


def _as_of(now: int, campaign: Campaign) -> Campaign:
    idle = max(0, now - campaign.last_seen)
    # A short burst is soon over, and a template that has run all day is not.
    resting_ms = max(RECENT_MS, campaign.last_seen - campaign.first_seen) / 4
    return replace(
        campaign,
        rate=round(campaign.rate * math.exp(-idle / MINUTE_MS), 1),
        recent=round(campaign.recent * math.exp(-idle / RECENT_MS), 1),
        at_stake=round(campaign.at_stake * math.exp(-idle / resting_ms), 1),
        suspicious=campaign.suspicious and idle < RECENT_MS,
    )


def doubtful_ids(store: Store, count: int) -> list[str]:
    """Return the suspicious campaigns, and others with no ruling and much traffic at stake."""
    ids: Any = [
        store.redis.zrange(key, 0, count - 1, desc=True)
        for key in (store.keys.suspicious, store.keys.doubtful)
    ]
    return [name.decode() for name in dict.fromkeys(ids[0] + ids[1])]


def read_examples(store: Store) -> list[Example]:
    decode = json.Decoder(Example).decode
    return [
        decode(stored) for _, stored in store.redis.hscan_iter(store.keys.campaigns, count=PAGE)
    ]


def read_basis(store: Store, campaign: str) -> Basis | None:
    stored: Any = store.redis.hget(store.keys.campaigns, campaign)
    return json.decode(stored, type=Basis) if stored else None


def read_owners(store: Store) -> dict[str, Owners]:
    decode = json.Decoder(Owners).decode
    return {
        name.decode(): decode(owner)
        for name, owner in store.redis.hscan_iter(store.keys.owners, count=PAGE)
    }


def owner_key(sender: str, contacts: Contacts) -> int:
    """Hash a canonical sender, and put that below the hash of a text's link hosts."""
    return (contacts[0] & 2**30 - 1) << SENDER_BITS | crc32(sender.encode())


def after_ruling(
    old: Ruling | None, campaign: str, basis: Basis, example: Message, contacts: Contacts
) -> Ruling:
    """Return a campaign's ruling once this member, with a canonical sender, has been labelled."""
    if example.label == "spam":
        owner = owner_key(example.sender or "", contacts)
        return Ruling(campaign, "spam", basis.signature, example.id, (tuple(contacts),), owner)
    covered = dict.fromkeys([*(old.covered if old else ()), basis.covered(contacts)])
    return Ruling(campaign, "ham", basis.signature, example.id, tuple(covered))


@script
def add_signatures(
    store: Store, *, after: int, proposed: list[tuple[str, str]], most: int
) -> Signatures:
    """Append ids and signatures to the shared list, unless it has entries that the caller lacks."""


@script
def update_campaigns(
    store: Store,
    *,
    updates: list[Update],
    most: int,
    most_owners: int,
    minute_ms: int,
    recent_ms: int,
    lag_ms: int,
    is_lag_sure: bool,
) -> Updated:
    """Add to campaigns."""


@script
def rule_on_campaign(
    store: Store,
    *,
    campaign: str,
    label: Label | Literal["undo"],
    ruling: str,
    by: str,
    labels: list[list[str]],
) -> bool:
    """Store a ruling's JSON, or "" for none, and queue these late labels. False if it was so."""


def write_ruling(
    store: Store, campaign: str, old: Ruling | None, new: Ruling | None, by: str, *, teaches: bool
) -> Call[bool]:
    """Start the script that replaces a ruling, and withdraws the old one's lesson."""
    labels = [["id", new.message, "label", new.label]] if teaches and new and new.message else []
    if old and old.message and not (new and (new.label == old.label or new.message == old.message)):
        labels.append(["id", old.message, "label", old.replaced or "undo"])
    ruling = json.encode(new).decode() if new else ""
    label: Any = new.label if new else "undo"
    return rule_on_campaign.start(
        store, campaign=campaign, label=label, ruling=ruling, by=by, labels=labels
    )
