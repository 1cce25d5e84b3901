"""Format the metrics as tables for a terminal."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from smsfilter.cli.output import COLOURS, figure, warm_up_line
from smsfilter.config.terminal import printable
from smsfilter.producer.records.quality import QualityTable, quality_table
from smsfilter.store.figures.counts import Count
from smsfilter.store.figures.metrics import Metrics, shown_threshold

_MAX_ROWS = 10


def metrics_view(
    metrics: Metrics,
    counts: Sequence[Count] = (),
    notices: Sequence[str] | None = None,
    hours: int = 0,
) -> RenderableType:
    """Return the metrics as tables for a terminal, with the warnings in `notices` above them.

    If `notices` is None, the warnings come from `metrics.notices()`.
    """
    parts: list[RenderableType] = []
    if metrics.out_of_memory:
        parts += [Text(printable(metrics.out_of_memory.description), "red"), ""]
    if not metrics.ready:
        parts += [Text(warm_up_line(metrics.spam_lessons, metrics.ham_lessons), "yellow"), ""]
    for notice in metrics.notices() if notices is None else notices:
        parts += [Text(printable(notice), "yellow"), ""]
    parts += [Text(printable(g.describe()), "red") for g in metrics.groups if g.is_stalled]
    parts.append(_quality(quality := quality_table(metrics)))
    parts += ["", Text(quality.advice, "yellow") if quality.advice else _confusion(metrics)]
    if counts:
        span = f"Last {hours:,} h"
        parts += ["", _counts(f"{span}, by reason", counts, lambda c: c.reason or "the score")]
        if any(count.customer for count in counts):
            parts += ["", _counts(f"{span}, by customer", counts, lambda c: c.customer or "(none)")]
    return Group(*parts, "", _state(metrics))


def plain_table(*headings: str, left: int = 1) -> Table:
    """Return a borderless table. Its first `left` columns align left, and the rest right."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="left" if index < left else "right", overflow="fold")
    return table


def named_values(values: Mapping[str, object]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column()
    table.add_column(overflow="fold")
    for name, value in values.items():
        table.add_row(name, printable(str(value)))
    return table


def _quality(quality: QualityTable) -> Table:
    table = plain_table(quality.title, "", "95% interval", "messages")
    for row in quality.rows:
        table.add_row(*row)
    return table


def _confusion(m: Metrics) -> Table:
    table = plain_table("", "blocked", "let through")
    table.add_row("Really spam", f"{m.tp:,}", f"{m.fn:,}")
    table.add_row("Really ham", f"{m.fp:,}", f"{m.tn:,}")
    return table


def _counts(title: str, counts: Sequence[Count], name_of: Callable[[Count], str]) -> Table:
    rows: dict[str, Counter[str]] = {}
    for count in counts:
        rows.setdefault(name_of(count), Counter())[count.verdict] += count.messages
    ranked = sorted(rows.items(), key=lambda row: -row[1].total())
    if rest := ranked[_MAX_ROWS:]:
        ranked[_MAX_ROWS:] = [(f"{len(rest):,} more", sum((row for _, row in rest), Counter()))]
    table = plain_table(title, *COLOURS)
    for name, row in ranked:
        table.add_row(printable(name), *(f"{row[verdict]:,}" for verdict in COLOURS))
    return table


def _state(m: Metrics) -> Table:
    table = Table.grid(padding=(0, 2))
    if not m.coverage_is_low:
        table.add_row("Window", f"accuracy {figure(m.accuracy)}, {m.unsure:,} unsure")
    if m.spam_threshold is not None:
        spam_from = shown_threshold(m.spam_threshold)
        table.add_row("Thresholds", f"spam from {spam_from}, unsure from {m.unsure_threshold}")
    table.add_row(
        "Totals",
        f"{m.scored:,} scored, {m.learned:,} learned, {m.duplicates:,} duplicates, "
        f"{m.dead:,} dead, {m.drifts:,} drifts"
        + (f", {m.reports:,} reports" if m.reports else "")
        + (f", {m.lost:,} LOST" if m.lost else ""),
    )
    table.add_row("Throughput", f"{m.throughput:,.0f} messages/s")
    age = f", the oldest for {m.backlog_age_s:,.0f} s" if m.backlog else ""
    table.add_row("Backlog", f"{m.backlog:,} waiting{age}")
    for group in m.groups:
        table.add_row("Unread", printable(f"{group.unread:,} by {group.name} on {group.stream}"))
    if m.memory_max_bytes and m.memory_used_bytes:
        used, most = m.memory_used_bytes / 2**20, m.memory_max_bytes / 2**20
        table.add_row("Redis", f"{used:,.0f} of {most:,.0f} MB in use")
    workers = f"{m.workers} live" if m.workers else "none; start one with `smsfilter worker`"
    table.add_row("Workers", Text(workers, "" if m.workers else "yellow"))
    return table
