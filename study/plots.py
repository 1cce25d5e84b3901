"""Draw the study's plots as PNG. No plot shows message text, so no special font is needed."""

import io
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from sklearn.metrics import precision_recall_curve, roc_curve

from smsfilter.study.compare import Study
from smsfilter.study.online_models import OURS


def draw_all(study: Study) -> dict[str, bytes]:
    plots = {
        "roc": _roc,
        "precision_recall": _precision_recall,
        "confusion_matrices": _confusion_matrices,
        "learning_curves": _learning_curves,
        "threshold": _threshold,
    }
    return {name: _png(draw(study)) for name, draw in plots.items()}


def _roc(study: Study) -> Figure:
    figure, axes = _axes("ROC curves", "Ham flagged (false positive rate)", "Spam caught (recall)")
    for name, (scores, _) in study.predictions.items():
        axes.plot(*roc_curve(study.test.is_spam, scores)[:2], **_style(name))
    # The x axis is logarithmic, to enlarge the part of the ROC curve that matters: the far left,
    # where hardly any ham is flagged.
    axes.set_xscale("symlog", linthresh=0.001)
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    axes.legend(loc="lower right")
    return figure


def _precision_recall(study: Study) -> Figure:
    figure, axes = _axes("Precision and recall", "Recall", "Precision")
    for name, (scores, _) in study.predictions.items():
        precision, recall, _ = precision_recall_curve(study.test.is_spam, scores)
        axes.step(recall, precision, where="post", **_style(name))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower left")
    return figure


def _confusion_matrices(study: Study) -> Figure:
    figure = Figure(figsize=(12, 6), layout="constrained")
    for axes, row in zip(figure.subplots(2, 4).flat, study.rows, strict=True):
        counts = np.array([[row["tn"], row["fp"]], [row["fn"], row["tp"]]])
        shares = counts / counts.sum(axis=1, keepdims=True)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (y, x), count in np.ndenumerate(counts):
            colour = "white" if shares[y, x] > 0.5 else "black"
            axes.text(
                x, y, f"{count:,}\n{shares[y, x]:.1%}", ha="center", va="center", color=colour
            )
        axes.set_xticks([0, 1], ["called ham", "called spam"])
        axes.set_yticks([0, 1], ["ham", "spam"])
        axes.set_title(row["model"])
    return figure


def _learning_curves(study: Study) -> Figure:
    figure, axes = _axes("Learning curves", "Training messages", "Error")
    for index, (name, points) in enumerate(study.curves.items()):
        sizes, training, held_out = zip(*points, strict=True)
        axes.plot(sizes, held_out, "o-", color=f"C{index}", label=f"{name}, held out")
        axes.plot(sizes, training, ".--", color=f"C{index}", label=f"{name}, training")
    axes.set_xscale("log")
    axes.legend()
    return figure


def _threshold(study: Study) -> Figure:
    figure, axes = _axes(f"{OURS} by threshold, held out", "Threshold", "Share of the class")
    scores, is_spam = study.predictions[OURS].scores, study.test.is_spam
    thresholds = np.linspace(0.01, 0.999, 300)
    axes.plot(
        thresholds, [(scores[is_spam] < t).mean() for t in thresholds], label="spam let through"
    )
    axes.plot(thresholds, [(scores[~is_spam] >= t).mean() for t in thresholds], label="ham blocked")
    axes.axvline(study.threshold.value, color="black", linestyle=":", label="suggested")
    axes.legend()
    return figure


def _axes(title: str, x: str, y: str) -> tuple[Figure, Any]:
    figure = Figure(figsize=(6.4, 4.8), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel=x, ylabel=y)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    return figure, axes


def _style(name: str) -> dict[str, Any]:
    return {"label": name} | (
        {"color": "black", "linewidth": 2} if name == OURS else {"linewidth": 1}
    )


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return buffer.getvalue()
