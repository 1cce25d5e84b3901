"""Campaigns in Redis: their signatures, and what has been counted of them."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from msgspec import Struct, json
from msgspec.structs import replace

from smsfilter.store.messages.message import Label
from smsfilter.store.policy.stored import PAGE, now_ms
from smsfilter.store.scripts import script
from smsfilter.store.server.connection import Store

# Campaigns with a ruling are kept in addition to these limits.
MAX_CAMPAIGNS, MAX_SIGNATURES = 10_000, 20_000
MINUTE_MS, RECENT_MS = 60_000, 3_600_000

# An entry of the list of signatures: its number, its campaign and the signature.
Shared = tuple[int, str, str]


class Update(Struct):
    """Some messages of one campaign, added up. The fields are as `Campaign` has them."""

    id: str
    size: int
    first_seen: int
    last_seen: int
    rate: float
    recent: float
    score: float
    senders: list[str]
    from_numbers: int
    recipients: list[str]
    hosts: dict[str, int]
    customers: dict[str, int]
    verdicts: dict[str, int]
    shadowed: int
    samples: list[str]  # The ids of a few messages, one of which may become the campaign's example.
    firsts: list[str]  # The ids of messages that came before the campaign was founded.
    signature: str = ""
    urgent_at: int = 0  # When a variant that needs a person at once was last seen.
    is_kept: bool = False  # True if the campaign has an established variant.


class Campaign(Struct):
    """A group of near-identical messages."""

    id: str
    # An example text. After it is forgotten, this is None until another message joins the campaign.
    example: str | None = None
    example_id: str | None = None
    size: int = 0
    rate: float = 0  # Messages a minute.
    recent: float = 0  # Messages in about the last hour.
    first_seen: int = 0  # Unix ms, by `sent_at`.
    last_seen: int = 0
    senders: int = 0  # The number of distinct senders, to within about 1%.
    recipients: int = 0
    hosts: dict[str, int] = {}
    customers: dict[str, int] = {}
    verdicts: dict[str, int] = {}
    score: float = 0  # The mean score of the campaign's newest messages.
    suspicious: bool = False
    # The ruling that holds for the whole campaign, or else for its largest variant.
    ruling: Label | None = None
    has_rulings: bool = False  # True if any of the campaign's variants has a ruling.
    shadowed: int = 0  # How many of the `unsure` verdicts were blocks that only the mode prevented.
    # The ids of the messages from before the campaign had an id. Their records do not name the
    # campaign.
    first_ids: list[str] = []

    def describe(self) -> str:
        parties = f" from {self.senders:,} sender{'s' * (self.senders > 1)}" * bool(self.senders)
        return f"A campaign of {self.size:,} messages{parties}."


class Example(Struct):
    """The id, sender and recipient of a campaign's example message.

    They outlast the message's record, so that `erase` can still find the example.
    """

    example_id: str | None = None
    example_sender: str | None = None
    example_recipient: str | None = None


class Signatures(NamedTuple):
    """The reply of `add_signatures` to a worker that proposes new signatures."""

    is_taken: bool
    written: int  # How many entries the list has ever had.
    entries: list[Shared]  # Some of the list's entries that the caller does not have yet.


def read_campaigns(store: Store, ids: Sequence[str] | None = None) -> list[Campaign]:
    """Return the campaigns with these ids in order, skipping any that are gone.

    With no `ids`, return all campaigns: suspicious ones first, and then the busiest.
    """
    stored: Iterable[Any]
    if ids is None:
        stored = dict(store.redis.hscan_iter(store.keys.campaigns, count=PAGE)).values()
    else:
        stored = filter(None, store.redis.hmget(store.keys.campaigns, ids) if ids else [])
    now = traffic_now_ms(store)
    found = [_as_of(now, campaign) for campaign in map(json.Decoder(Campaign).decode, stored)]
    if ids is None:
        found.sort(key=lambda one: (not one.suspicious, -one.recent, -one.size, one.id))
    return found


def traffic_now_ms(store: Store) -> int:
    """Return the time by the traffic's own clock, which runs behind while a day is replayed."""
    lag: Any = store.redis.hget(store.keys.policy_state, "lag_ms")
    return now_ms(store) - int(lag or 0)


def _as_of(now: int, campaign: Campaign) -> Campaign:
    idle = max(0, now - campaign.last_seen)
    return replace(
        campaign,
        rate=round(campaign.rate * math.exp(-idle / MINUTE_MS), 1),
        recent=round(campaign.recent * math.exp(-idle / RECENT_MS), 1),
        suspicious=campaign.suspicious and idle < RECENT_MS,
    )


def suspicious_ids(store: Store) -> list[str]:
    ids: Any = store.redis.zrange(store.keys.suspicious, 0, PAGE, desc=True)
    return [name.decode() for name in ids]


def read_examples(store: Store) -> list[Example]:
    decode = json.Decoder(Example).decode
    return [
        decode(stored) for _, stored in store.redis.hscan_iter(store.keys.campaigns, count=PAGE)
    ]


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
    minute_ms: int,
    recent_ms: int,
    lag_ms: int,
    is_lag_sure: bool,
) -> list[str]:
    """Add to campaigns, and return those that have just become suspicious."""
