"""Compute the SVG paths of the charts on the console's overview page.

Each chart is drawn in a square of 100 by 100 units, which the page stretches to fit.
"""

import math
import time
from collections.abc import Callable, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from smsfilter.producer.records.report import Volume, volumes
from smsfilter.store.figures.counts import Count
from smsfilter.store.figures.metrics import Bin, Metrics


class Chart(NamedTuple):
    """Holds a chart's SVG paths, keyed by CSS class, and the labels at the ends of its axes."""

    paths: dict[str, str]
    high: str
    low: str
    start: str
    end: str
    # `tips` has the chart's tooltips. Each is the left edge and the width of the area to hover
    # over, and the text to show.
    tips: Sequence[tuple[float, float, str]] = ()


def verdict_bars(counts: Sequence[Count], hours: int) -> Chart:
    """Chart the verdicts as stacked bars: one bar an hour, or one a day if `hours` is over 72."""
    form, step_s = ("%Y-%m-%dT%H", 3600) if hours <= 72 else ("%Y-%m-%d", 86_400)
    now = int(time.time())
    names = [
        time.strftime(form, time.gmtime(now - step_s * n)) for n in range(3600 * hours // step_s)
    ][::-1]
    found = {one.name: one for one in volumes(counts, lambda c: (c.hour or "")[: len(names[0])])}
    bars = [found.get(name, Volume(name, 0, 0, 0, 0, 0)) for name in names]
    top, width = _round_up(max(bar.messages for bar in bars)), 100 / len(bars)
    paths, tips = dict.fromkeys(("spam", "unsure", "ham"), ""), []
    for index, bar in enumerate(bars):
        edges = [100 - 100 * n / top for n in accumulate((0, bar.spam, bar.unsure, bar.ham))]
        for verdict, (low, high) in zip(paths, pairwise(edges), strict=True):
            if high < low:
                left, across = (index + 0.1) * width, 0.8 * width
                paths[verdict] += f"M{left:.2f} {low:.2f}V{high:.2f}h{across:.2f}V{low:.2f}Z"
        words = f"{_shown(bar.name)}: {bar.spam:,} blocked, {bar.unsure:,} unsure, {bar.ham:,} ham"
        tips.append((index * width, width, words))
    return Chart(paths, f"{top:,}", "0", _shown(names[0]), "now", tips)


def rate_line(points: Sequence[Metrics | None], oldest: Metrics | None) -> Chart:
    """Chart the messages scored per second.

    Each point is the mean rate since the previous point, so that a burst between two points is not
    missed.
    """
    known = [point for point in points if point]
    rates = {
        id(new): max(0, new.scored - old.scored)
        / max(1, ((new.updated_at or 0) - (old.updated_at or 0)) / 1000)
        for old, new in pairwise([oldest or known[0], *known])
    }
    top = _round_up(max(rates.values()))
    path = _line(points, lambda point: rates[id(point)] / top)
    return Chart({"line rate": path}, f"{top:,}", "0", _start_of(points), "now")


def quality_lines(points: Sequence[Metrics | None], prefix: str) -> Chart:
    """Chart precision, recall and AUC over time.

    With `prefix="audit_"`, chart the figures measured on audits (messages labelled at random).
    """
    names = ("precision", "recall", "auc")
    values = [getattr(point, prefix + name) for point in points if point for name in names]
    floor = math.floor(10 * min([0.9, *(value for value in values if value is not None)])) / 10

    def line(name: str) -> str:
        def height(point: Metrics) -> float | None:
            value: float | None = getattr(point, prefix + name)
            return None if value is None else (value - floor) / (1 - floor)

        return _line(points, height)

    known = [(_x(index, points), point.drifts) for index, point in enumerate(points) if point]
    drifts = "".join(f"M{x:.2f} 0V100" for (_, old), (x, new) in pairwise(known) if new > old)
    paths = {f"line {name}": line(name) for name in names} | {"line drift": drifts}
    return Chart(paths, "1.0", f"{floor:.1f}", _start_of(points), "now")


def roc_curve(spread: Sequence[Bin]) -> Chart | None:
    """Chart the ROC curve, or return None if the scores do not include both ham and spam.

    The x axis is the square root of the false positive rate, because low rates matter most.
    """
    ham, spam = ([0, *accumulate(row[side] for row in reversed(spread))] for side in (1, 2))
    if not (ham[-1] and spam[-1]):
        return None
    pairs = zip(ham, spam, strict=True)
    places = (
        f"{100 * math.sqrt(h / ham[-1]):.2f} {100 - 100 * s / spam[-1]:.2f}" for h, s in pairs
    )
    return Chart({"line precision": "M" + "L".join(places)}, "100%", "0%", "0%", "100%")


def _line(points: Sequence[Metrics | None], height: Callable[[Metrics], float | None]) -> str:
    """Return an SVG path through the points, with a gap at each missing point or value.

    >>> _line([Metrics(), None, Metrics()], lambda _: 1)
    'M0.00 0.00h0M100.00 0.00h0'
    """
    heights = (height(point) if point else None for point in points)
    places = (
        y is not None and f"{_x(n, points):.2f} {100 - 100 * y:.2f}" for n, y in enumerate(heights)
    )
    return "".join(
        "M" + "L".join(map(str, run)) + "h0" for known, run in groupby(places, bool) if known
    )


def _x(index: int, points: Sequence[object]) -> float:
    return 100 * index / (len(points) - 1) if len(points) > 1 else 100


def _start_of(points: Sequence[Metrics | None]) -> str:
    first = next(point.updated_at or 0 for point in points if point)
    return time.strftime("%H:%M", time.gmtime(first // 1000))


def _shown(name: str) -> str:
    day = time.strftime("%d %b", time.strptime(name[:10], "%Y-%m-%d")).lstrip("0")
    return f"{day} {name[11:]}:00" if name[11:] else day


def _round_up(value: float) -> int:
    """Round a value up to a round number, to use as the top of a chart's axis.

    >>> [_round_up(value) for value in (0, 7, 1234)]
    [1, 8, 1500]
    """
    unit: int = 10 ** math.floor(math.log10(max(value, 1)))
    return min(math.ceil(n * unit) for n in (1, 1.5, 2, 3, 4, 5, 6, 8, 10) if n * unit >= value)
