"""Serve the console's overview page: the filter's health, what it blocked, and what to do."""

import time
from itertools import dropwhile
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Query, Request, Response

from smsfilter.producer.editors.customers import NAMED_IN_A_SUMMARY, CustomerEditor
from smsfilter.producer.records.quality import quality_table
from smsfilter.producer.records.report import total_of, volumes
from smsfilter.producer.review.audits import audits_left
from smsfilter.store.figures.counts import HOURS_KEPT, read_counts
from smsfilter.store.figures.metrics import (
    Metrics,
    oldest_point,
    read_metrics,
    read_spread,
    sample_history,
    some_customers,
    warm_up_progress,
)
from smsfilter.store.messages.dead import Dismissed
from smsfilter.store.messages.entries import WARM_UP_LESSONS
from smsfilter.store.policy.stored import read_policy
from smsfilter.store.processes.workers import has_live_worker
from smsfilter.store.server.connection import Store
from smsfilter.web.api import TheStore
from smsfilter.web.console import charts
from smsfilter.web.console.pages import render
from smsfilter.web.console.templating import titled

router = APIRouter()

_STEPS, _MAX_ROWS, _LETTERS = 120, 6, 20


class Need(NamedTuple):
    """Holds one item that needs attention, as listed on the overview, with a page to link to."""

    level: str  # `level` is the severity: "bad", "warn" or "info".
    words: str
    page: str | None = None
    # In the item about dead letters, `dead_letter` is the id of the newest one. Dismissing the
    # item dismisses that dead letter and all older ones.
    dead_letter: str | None = None


@router.get("/")
def overview(
    request: Request,
    store: TheStore,
    hours: Annotated[int, Query(ge=1, le=HOURS_KEPT)] = 24,
    minutes: Annotated[int, Query(ge=20, le=1440)] = 20,
) -> Response:
    metrics, counts = read_metrics(store), read_counts(store, hours)
    policy, is_live = read_policy(store), has_live_worker(store)
    mode, except_for = policy.terms().mode, some_customers(policy.blocking_more())
    points = [*dropwhile(lambda point: not point, sample_history(store, 60_000 * minutes, _STEPS))]
    # The last point of each chart stands for a time interval that is not over yet. So plot the
    # current metrics there, in place of the stored ones.
    if points and is_live:
        points[-1] = metrics
    prefix = "audit_" * metrics.coverage_is_low
    blocks = {
        "reason": volumes(counts, lambda count: count.reason or ""),
        "customer": volumes([c for c in counts if c.customer], lambda count: count.customer or ""),
    }
    for rows in blocks.values():
        rows[:] = sorted(
            filter(lambda r: r.spam + r.shadow, rows), key=lambda r: -r.spam - r.shadow
        )[:_MAX_ROWS]
    return render(
        request,
        "overview",
        m=metrics,
        mode=mode,
        state=_state(metrics, mode, except_for, is_live),
        needs=_needs(store, metrics, except_for, is_live),
        attention=CustomerEditor(store).needing_attention(NAMED_IN_A_SUMMARY),
        hours=hours,
        minutes=minutes,
        total=total_of(counts),
        blocks=blocks,
        bars=charts.verdict_bars(counts, hours),
        since=time.strftime("%Y-%m-%d %H:00", time.gmtime(time.time() - 3600 * (hours - 1))),
        figures=quality_table(metrics),
        rate=points and charts.rate_line(points, oldest_point(store, 60_000 * minutes)),
        quality=points and charts.quality_lines(points, prefix),
        roc=charts.roc_curve(read_spread(store)["audit" if prefix else "window"]),
        prefix=prefix,
    )


def _state(metrics: Metrics, mode: str, except_for: str, is_live: bool) -> tuple[str, str]:
    if metrics.out_of_memory:
        return "bad", "Redis is out of memory"
    if not is_live:
        return "bad", "No worker is running"
    if not metrics.ready:
        return "warn", "Warming up"
    but = f", except for {except_for}" * bool(except_for)
    if mode == "shadow":
        return "warn", f"Running in shadow mode{but}"
    if mode == "rules":
        return "warn", f"Blocking by rules and rulings only{but}"
    return ("warn", "Holding back") if metrics.holding else ("good", "Running and blocking")


def _needs(store: Store, m: Metrics, except_for: str, is_live: bool) -> list[Need]:
    needs = [Need("bad", group.describe()) for group in m.groups if group.is_stalled]
    if not is_live:
        needs.insert(0, Need("bad", "Messages get no verdicts. Start one: `smsfilter worker`"))
    if m.out_of_memory:
        needs.insert(0, Need("bad", m.out_of_memory.description))
    if m.lost:
        needs.append(Need("bad", f"Something else has trimmed {m.lost:,} messages from the input."))
    if not m.ready:
        words = (
            f"It has learned {warm_up_progress(m.spam_lessons, m.ham_lessons)}, and blocks "
            f"nothing on its score until it has {WARM_UP_LESSONS} of each. Answer in Review, or "
            "run `smsfilter produce labelled.csv`."
        )
        needs.append(Need("warn", words, "review"))
    for words in m.notices(except_for):
        page = "review" if "review" in words else "policy"
        needs.append(Need("warn", titled(words), None if words == m.retention_notice else page))
    if letters := Dismissed(store).others(_LETTERS):
        count = f"{len(letters)}" + " or more" * (len(letters) == _LETTERS)
        needs.append(Need("info", f"Entries that were refused: {count}.", "dead", letters[0]))
    if audits_left(m):
        words = (
            "Few messages have labels, so the quality is unknown. Some answers in Review will tell."
        )
        needs.append(Need("info", words, "review"))
    return needs
