"""Build a report on the last few days: volumes, blocks, campaigns, corrections and quality."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct
from msgspec.structs import astuple

from smsfilter.producer.records.own_campaigns import OwnCampaign
from smsfilter.store.figures.counts import (
    CUSTOMER_LENGTH,
    OTHER_CUSTOMERS,
    Count,
    hour_name,
    read_counts,
)
from smsfilter.store.figures.metrics import LOW_COVERAGE
from smsfilter.store.figures.shares import Confusion, quality_of
from smsfilter.store.messages.entries import SHADOW, WARM_UP
from smsfilter.store.messages.records import Record, is_made_up, pages_back
from smsfilter.store.server.connection import Store
from smsfilter.store.variants.campaigns import Campaign, read_campaigns

_TOP, _HOUR_MS, _ROUNDING = 10, 3_600_000, 1e-6
# A `_Kind` is a key under which messages are counted for the quality figures. It is a tuple of a
# group's name, the label, and whether the message was blocked: ("audited", "spam", True).
_Kind = tuple[str, str, bool]


class Volume(Struct):
    """Counts of the messages with each verdict, for one day, one reason or one customer.

    `shadow` counts the messages that only shadow mode kept from being blocked. They are included in
    `unsure`.
    """

    name: str
    messages: int
    spam: int  # `spam` counts the messages that were actually blocked.
    unsure: int
    ham: int
    shadow: int
    # `delivered` counts the messages whose verdict was `spam`, but which a gateway had already
    # delivered because the verdict did not come in time.
    delivered: int = 0


class Share(Struct):
    """A quality figure such as precision, with its counts and its 95% confidence interval."""

    name: str
    part: int
    whole: int
    # `share` is the figure's value, normally `part` divided by `whole`. A figure that comes from
    # audits is weighted instead, because blocked messages are audited more often than delivered
    # ones.
    share: float | None
    low: float | None
    high: float | None

    def shown(self) -> tuple[str, str, str]:
        """Return the figure, its confidence interval and its counts, as strings for display."""
        if self.share is None:
            return "–", "–", "none"
        ends = f"{self.low:.1%} to {self.high:.1%}"
        is_weighted = abs(self.share * self.whole - self.part) > _ROUNDING
        counts = f"{self.part:,} of {self.whole:,}" + ", weighted" * is_weighted
        return f"{self.share:.1%}", ends, counts


class Summary(Struct):
    """Holds a report of what the filter did in the last `days` days, for one customer or all."""

    namespace: str
    days: int
    customer: str | None
    made_at: int  # `made_at` is when the report was made, in Unix ms.
    total: Volume
    by_day: list[Volume]
    by_reason: list[Volume]
    by_customer: list[Volume]
    campaigns: list[Campaign]
    # `records` is how many of the period's messages still have records. The report's corrections
    # and quality figures are computed from those records only.
    records: int
    # `blocked_ham` and `missed_spam` count the messages whose late label contradicts the verdict.
    blocked_ham: int
    missed_spam: int
    # `fair_quality` has figures such as precision and recall, measured only on the messages that
    # arrived with a label or were drawn at random for an audit. Other labels are often corrections
    # of wrong verdicts, and would bias the figures.
    fair_quality: list[Share]
    # `quality` has the figures for all labelled messages.
    quality: list[Share]
    # `volumes_from_records` is True if the report counted verdicts from the messages' records, and
    # not from the stored hourly counts. The hourly counts cut long customer names short, and put
    # some customers together as "(other)", so they may mix the report's customer with others.
    volumes_from_records: bool
    # `is_audited` is True if the figures in `fair_quality` come from audits alone, without the
    # messages that arrived with a label. That is done when under half of the messages have
    # labels, provided that there are any audits.
    is_audited: bool

    @property
    def quality_title(self) -> str:
        return "Audited" if self.is_audited else "Audited, or labelled on arrival"

    def customers_in_short(self, most: int) -> list[Volume]:
        """Return the rows of the first `most` customers, and one row that sums all the others."""
        rest = self.by_customer[most:]
        sums = map(sum, zip(*(astuple(one)[1:] for one in rest), strict=True))
        return self.by_customer[:most] + ([Volume(f"{len(rest):,} more", *sums)] if rest else [])


def make_report(store: Store, days: int, customer: str | None) -> Summary:
    """Return the report on the last `days` days, for one customer or for all customers.

    A report for one customer contains no data about any other customer.
    """
    now_ms = round(1000 * time.time())
    since_ms, tally, kept = now_ms - days * 86_400_000, Counter[_Kind](), 0
    shared, own = {one.id: one for one in read_campaigns(store)}, dict[str, OwnCampaign]()
    shares_counts = len(customer or "") >= CUSTOMER_LENGTH or customer == OTHER_CUSTOMERS
    by_hour = Counter[tuple[int, str, str | None, bool]]()
    for name, record in _kept_messages(store, since_ms, customer):
        kept += 1
        tally.update(_graded(name, record))
        if shares_counts:
            is_late = record.verdict == "spam" and record.was_delivered
            by_hour[record.time_ms // _HOUR_MS, record.verdict or "", record.reason, is_late] += 1
        if customer is not None and (campaign := record.campaign):
            if campaign not in own:
                own[campaign] = OwnCampaign(campaign, shared.get(campaign), now_ms)
            own[campaign].add(name, record)

    if shares_counts:
        counts = [
            Count(hour_name(hour), verdict, reason, customer, amount, amount * is_late)
            for (hour, verdict, reason, is_late), amount in reversed(by_hour.items())
        ]
    else:
        counts = read_counts(store, 24 * days, customer)
    if customer is None:
        campaigns = [one for one in shared.values() if one.last_seen >= since_ms]
    else:
        campaigns = [one.total() for one in own.values()]
    groups = Counter[str]()
    for (group, _, _), amount in tally.items():
        groups[group] += amount
    is_audited = bool(groups["audited"]) and groups["all"] < LOW_COVERAGE * groups["traffic"]
    return Summary(
        store.settings.namespace,
        days,
        customer,
        now_ms,
        total=total_of(counts),
        by_day=volumes(counts, lambda count: (count.hour or "")[:10]),
        by_reason=_most_blocked(volumes(counts, lambda count: count.reason or "the score")),
        by_customer=_most_blocked(volumes(counts, lambda count: count.customer or "(none)")),
        campaigns=sorted(campaigns, key=lambda one: -one.size)[:_TOP],
        records=kept,
        blocked_ham=tally["late", "ham", True],
        missed_spam=tally["late", "spam", False],
        fair_quality=_quality(tally, "audited" if is_audited else "fair"),
        quality=_quality(tally, "all"),
        volumes_from_records=shares_counts,
        is_audited=is_audited,
    )


def _kept_messages(
    store: Store, since_ms: int, customer: str | None
) -> Iterator[tuple[str, Record]]:
    """Yield the ids and records of a customer's messages, or of everyone's, newest first."""
    for page in pages_back(store, since_ms=since_ms):
        for name, record in zip(page.ids[::-1], page.records[::-1], strict=True):
            is_theirs = record and record.verdict and customer in (None, record.customer)
            if record and is_theirs and not record.is_so_far and record.time_ms >= since_ms:
                yield name, record


def volumes(counts: Iterable[Count], name_of: Callable[[Count], str]) -> list[Volume]:
    found: dict[str, Volume] = {}
    for count in counts:
        volume = found.setdefault(name := name_of(count), Volume(name, 0, 0, 0, 0, 0))
        for kind in ("messages", count.verdict, *["shadow"] * (count.reason == SHADOW)):
            setattr(volume, kind, getattr(volume, kind) + count.messages)
        volume.spam -= count.delivered
        volume.delivered += count.delivered
    return [*found.values()]


def total_of(counts: Iterable[Count]) -> Volume:
    return (volumes(counts, lambda _: "In all") or [Volume("In all", 0, 0, 0, 0, 0)])[0]


def _most_blocked(found: list[Volume]) -> list[Volume]:
    return sorted(found, key=lambda one: (-one.spam - one.shadow, -one.messages))


def _graded(message_id: str, record: Record) -> list[_Kind]:
    """Return the keys under which a message is counted for the report's quality figures.

    Each key is a tuple of a group, the label, and whether the message was blocked. The groups are:

    - "traffic": every message, with or without a label.
    - "all": every labelled message.
    - "audited": labelled messages that were drawn at random for an audit.
    - "fair": labelled messages that were audited, or that arrived with a label.
    - "late": messages whose label was added or changed after they arrived.
    """
    if not record.verdict or record.reason == WARM_UP:
        return []
    # Leave out a message that the model had learned before scoring it, because its verdict is not a
    # fair test of the model.
    if record.is_revived or is_made_up(message_id):
        return []
    blocked = record.counts_as_blocked
    if not record.label:
        return [("traffic", "", blocked)]
    groups = ["all", *["fair"] * bool(record.audit or record.label_on_arrival)]
    groups += ["audited"] * record.audit
    groups += ["late"] * (record.label != record.label_on_arrival)
    return [("traffic", "", blocked)] + [
        (group, record.label, blocked and not (group == "late" and record.was_delivered))
        for group in groups
    ]


def _quality(tally: Counter[_Kind], group: str) -> list[Share]:
    tp, fn, fp, tn = (tally[group, label, b] for label in ("spam", "ham") for b in (True, False))
    blocked_share = None
    if group != "all" and any(kind[0] == "audited" for kind in tally):
        blocked, delivered = tally["traffic", "", True], tally["traffic", "", False]
        blocked_share = blocked / (blocked + delivered)
    shares = {"Precision": (tp, tp + fp), "Recall": (tp, tp + fn), "Ham blocked": (fp, fp + tn)}
    found = zip(shares.items(), quality_of(Confusion(tp, fp, fn, tn), blocked_share), strict=True)
    return [Share(name, *counts, *estimate) for (name, counts), estimate in found]
