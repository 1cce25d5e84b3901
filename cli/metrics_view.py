"""The metrics, laid out for a terminal."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from smsfilter.cli.output import figure, warm_up_line
from smsfilter.store.metrics import Metrics


def metrics_view(metrics: Metrics) -> RenderableType:
    parts: list[RenderableType] = []
    if not metrics.ready:
        parts += [Text(warm_up_line(metrics.spam_lessons, metrics.ham_lessons), "yellow"), ""]
    parts.append(_figures(metrics))
    if metrics.coverage_is_low:
        parts.append(Text(_low_coverage(metrics), "yellow"))
    return Group(*parts, "", _confusion(metrics), "", _state(metrics))


def plain_table(*headings: str, left: int = 1) -> Table:
    """The first `left` columns are words; the rest are figures."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="left" if index < left else "right", overflow="fold")
    return table


def _figures(m: Metrics) -> Table:
    table = plain_table("", "precision", "recall", "F1", "AUC")
    plain = (f"Last {m.window:,} graded", m.precision, m.recall, m.f1, m.auc)
    audit = (
        f"Last {m.audit_window:,} audited",
        m.audit_precision,
        m.audit_recall,
        m.audit_f1,
        m.audit_auc,
    )
    rows = [audit, plain] if m.coverage_is_low else [plain, audit] if m.audit_window else [plain]
    for name, *values in rows:
        table.add_row(name, *map(figure, values))
    return table


def _low_coverage(metrics: Metrics) -> str:
    advice = (
        "Trust the audited figures." if metrics.audit_window else "Audit with `smsfilter review`."
    )
    return (
        f"Label coverage is low ({metrics.label_coverage:.0%}): the graded figures describe what "
        f"was reported, not the traffic. {advice}"
    )


def _confusion(m: Metrics) -> Table:
    table = plain_table("", "blocked", "let through")
    table.add_row("Really spam", f"{m.tp:,}", f"{m.fn:,}")
    table.add_row("Really ham", f"{m.fp:,}", f"{m.tn:,}")
    return table


def _state(m: Metrics) -> Table:
    table = Table.grid(padding=(0, 2))
    rates = f"accuracy {figure(m.accuracy)}, false positive rate {figure(m.false_positive_rate, 4)}"
    table.add_row("Window", f"{rates}, {m.unsure:,} unsure")
    table.add_row(
        "Totals",
        f"{m.scored:,} scored, {m.learned:,} learned, {m.duplicates:,} duplicates, "
        f"{m.dead:,} dead, {m.drifts:,} drifts" + (f", {m.lost:,} LOST" if m.lost else ""),
    )
    table.add_row("Throughput", f"{m.throughput:,.0f} messages/s")
    age = f", the oldest for {m.backlog_age_s:,.0f} s" if m.backlog else ""
    table.add_row("Backlog", f"{m.backlog:,} waiting{age}")
    workers = f"{m.workers} live" if m.workers else "none; start one with `smsfilter worker`"
    table.add_row("Workers", Text(workers, "" if m.workers else "yellow"))
    return table
