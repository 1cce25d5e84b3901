"""Write a study's files: evaluation.csv, the plots and report.html."""

import base64
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined
from sklearn.metrics import classification_report

from smsfilter.producer.files.writer import atomic_file, row_writer
from smsfilter.study.compare import Study
from smsfilter.study.online_models import OURS
from smsfilter.study.plots import draw_all

_MISTAKES = 10


def write_files(study: Study, source: str, folder: Path) -> None:
    with row_writer(folder / "evaluation.csv", list(study.rows[0]), is_ascii=True) as write_row:
        for row in study.rows:
            write_row([float(f"{v:.6g}") if isinstance(v, float) else v for v in row.values()])
    plots = draw_all(study)
    for name, png in plots.items():
        with atomic_file(folder / f"{name}.png", "wb") as file:
            file.write(png)

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["figure"] = lambda value: "–" if value is None else f"{value:.4f}"
    environment.filters["count"] = "{:,.0f}".format
    template = files("smsfilter.study").joinpath("report.html").read_text(encoding="utf-8")
    page = environment.from_string(template).render(
        study=study,
        source=Path(source).name,
        ours=OURS,
        best=max(study.rows[::-1], key=lambda row: row["f1"]),
        plots={name: base64.b64encode(png).decode() for name, png in plots.items()},
        classes={name: _per_class(study, name) for name in study.predictions},
        mistakes={"ham": _worst_mistakes(study, False), "spam": _worst_mistakes(study, True)},
    )
    with atomic_file(folder / "report.html", encoding="utf-8", errors="replace") as file:
        file.write(page)


def _per_class(study: Study, name: str) -> Any:
    return classification_report(
        study.test.is_spam,
        study.predictions[name].flagged,
        target_names=["ham", "spam"],
        output_dict=True,
        zero_division=0,
    )


def _worst_mistakes(study: Study, is_spam: bool) -> list[tuple[float, str]]:
    scores, flagged = study.predictions[OURS]
    wrong = np.flatnonzero((study.test.is_spam == is_spam) & (flagged != is_spam))
    found = {study.test.texts[row]: float(scores[row]) for row in wrong}
    return sorted(((score, text) for text, score in found.items()), reverse=not is_spam)[:_MISTAKES]
