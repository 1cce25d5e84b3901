"""Read and write campaigns in Redis: each campaign's counts, and the list of their signatures."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from msgspec import Struct, json
from msgspec.structs import replace

from smsfilter.store.messages.message import Label
from smsfilter.store.policy.stored import PAGE, now_ms
from smsfilter.store.scripts import script
from smsfilter.store.server.connection import Store

# Redis keeps at most `MAX_CAMPAIGNS` campaigns and `MAX_SIGNATURES` signatures. Campaigns that have
# a ruling are kept in addition to these limits.
MAX_CAMPAIGNS, MAX_SIGNATURES = 10_000, 20_000
MINUTE_MS, RECENT_MS = 60_000, 3_600_000

# `Shared` is one entry of the list of signatures that all workers share. It holds the entry's
# sequence number, a campaign's id and that campaign's signature.
Shared = tuple[int, str, str]


class Update(Struct):
    """Holds the totals of a campaign's recent messages, which a worker adds to the stored campaign.

    The fields mean the same as those of `Campaign` with the same names, except that `senders` and
    `recipients` list the parties instead of counting them.
    """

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
    # `samples` has the ids of a few messages, one of which may become the campaign's example.
    samples: list[str]
    # `firsts` has the ids of the campaign's earliest messages. They had no campaign when they
    # arrived, because a campaign is created only when a text is seen for the second time.
    firsts: list[str]
    signature: str = ""
    # `urgent_at` is when the campaign last had a message in a variant that urgently needs review,
    # in Unix ms.
    urgent_at: int = 0
    is_kept: bool = False  # True if the campaign has an established variant.


class Campaign(Struct):
    """Describes a campaign, which is a group of near-identical messages, as Redis stores it."""

    id: str
    # `example` is the text of one of the campaign's messages. If that message is forgotten,
    # `example` is None until another message joins the campaign.
    example: str | None = None
    example_id: str | None = None
    size: int = 0
    rate: float = 0  # `rate` is the campaign's current number of messages per minute.
    recent: float = 0  # `recent` is the number of the campaign's messages in about the last hour.
    # `first_seen` and `last_seen` are the `sent_at` times of the campaign's first and last
    # messages, in Unix ms.
    first_seen: int = 0
    last_seen: int = 0
    senders: int = 0  # `senders` is the number of distinct senders, to within about 1%.
    recipients: int = 0
    hosts: dict[str, int] = {}
    customers: dict[str, int] = {}
    verdicts: dict[str, int] = {}
    score: float = 0  # `score` is the mean score of the campaign's newest messages.
    suspicious: bool = False
    # `ruling` is `spam` if a spam ruling blocks the whole campaign. Otherwise it is the ruling on
    # the campaign's largest variant, if there is one.
    ruling: Label | None = None
    has_rulings: bool = False  # True if any of the campaign's variants has a ruling.
    # `shadowed` counts the `unsure` verdicts that would have been `spam` if the policy's mode were
    # `block`.
    shadowed: int = 0
    # `first_ids` has the ids of the campaign's earliest messages. They came before the campaign had
    # an id, so their records do not name the campaign.
    first_ids: list[str] = []

    def describe(self) -> str:
        parties = f" from {self.senders:,} sender{'s' * (self.senders > 1)}" * bool(self.senders)
        return f"A campaign of {self.size:,} messages{parties}."


class Example(Struct):
    """Holds the id, sender and recipient of a campaign's example message.

    These are kept after the message's record has expired, so that the `erase` command can still
    find the example by its sender or recipient.
    """

    example_id: str | None = None
    example_sender: str | None = None
    example_recipient: str | None = None


class Signatures(NamedTuple):
    """Holds the reply of `add_signatures` to a worker that proposed new campaign signatures."""

    is_taken: bool
    written: int  # `written` is how many entries have ever been added to the list of signatures.
    # `entries` has the next entries of the list of signatures that the calling worker lacks.
    entries: list[Shared]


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
    """Return the `sent_at` that a message arriving now would probably have, in Unix ms.

    That is Redis's time, minus how far `sent_at` times now lag behind it. If yesterday's traffic is
    being replayed, the lag is a day, and the result is a time yesterday.
    """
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
    """Append campaigns' ids and signatures to the list of signatures that all workers share.

    `after` is how many of the list's entries the caller has read. If the list has grown beyond
    that, nothing is appended, and the reply has the next entries for the caller to read.
    """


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
    """Add new counts to the stored campaigns.

    Return the ids of the campaigns that have just become suspicious.
    """
