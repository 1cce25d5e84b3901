"""Build the table of precision and recall that `smsfilter metrics` and the console show first."""

from typing import NamedTuple

from msgspec.structs import asdict

from smsfilter.store.figures.metrics import FEWEST_TO_SHOW, Metrics


class Row(NamedTuple):
    """One row of the quality table: a figure such as precision, formatted for display."""

    name: str
    figure: str
    interval: str = ""
    counts: str = ""


class QualityTable(NamedTuple):
    """The quality figures to display, with a title and optional advice on how to read them."""

    title: str
    rows: list[Row]
    advice: str | None


def quality_table(metrics: Metrics) -> QualityTable:
    """Return the quality table, computed from either all labelled messages or only the audits.

    Audits (randomly drawn messages) are used if few messages get a label. In that case most labels
    are corrections of wrong verdicts, so they do not represent the traffic.
    """
    is_audited = metrics.coverage_is_low
    prefix = "audit_" * is_audited
    m = {name.removeprefix(prefix): v for name, v in asdict(metrics).items() if prefix in name}
    tp, fp, fn, tn = m["tp"], m["fp"], m["fn"], m["tn"]

    def row(name: str, rests_on: int, counts: str) -> Row:
        value, low, high = m[name], m[f"{name}_low"], m[f"{name}_high"]
        is_known = rests_on >= FEWEST_TO_SHOW and value is not None
        ends = "" if low is None else f"{low:.2f} to {high:.2f}"
        return Row(name, f"{value:.3f}" if is_known else "too few", ends, counts)

    if is_audited:
        recall = row("recall", fn + tn, f"{fn:,} spam in {fn + tn:,} delivered")
    else:
        recall = row("recall", tp + fn, f"{tp:,} of {tp + fn:,}")
    rows = [row("precision", tp + fp, f"{tp:,} of {tp + fp:,}" + " blocked" * is_audited), recall]
    if all(one.figure != "too few" for one in rows):
        rows += [
            Row(name.upper(), f"{m[name]:.3f}") for name in ("f1", "auc") if m[name] is not None
        ]
        if (share := m["false_positive_rate"]) is not None:
            rows.append(Row("ham blocked", f"{share:.2%}", "", f"{fp:,} found"))
    title = f"Last {m['window']:,} {'audited' if is_audited else 'graded'}"
    return QualityTable(title, rows, _advice(metrics) if is_audited else None)


def _advice(metrics: Metrics) -> str:
    words = (
        f"Label coverage is low ({metrics.label_coverage:.0%}), so these figures come from "
        "audits: the messages that `smsfilter review` draws at random."
    )
    if metrics.fp or metrics.fn:
        words += (
            f" Among the last {metrics.window:,} labelled messages are {metrics.fp:,} ham that "
            f"counted as blocked, and {metrics.fn:,} missed spam."
        )
    return words
