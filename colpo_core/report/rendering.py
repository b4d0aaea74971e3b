"""From a template to a page, and from figures and tables to files."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from colpo_core.datasets.words import counted
from colpo_core.evaluation.scoring import Estimate
from colpo_core.report import wording
from colpo_core.report.drawing import Drawn
from colpo_core.spreadsheet import as_text


def templates(**options: Any) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("colpo_core.report"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        **options,
    )
    for word in (wording.number, wording.interval, counted, wording.listed, wording.metric_name):
        environment.filters[word.__name__] = word
    environment.tests["estimate"] = lambda cell: isinstance(cell, Estimate)
    return environment


def write_page(template: str, folder: Path, figures: Mapping[str, Drawn], **content: Any) -> None:
    """Write `report.html`, which holds its figures, and each figure again under `figures/`."""
    (folder / "figures").mkdir(exist_ok=True)
    for name, figure in figures.items():
        (folder / f"figures/{name}.svg").write_bytes(figure.svg)
    page = templates(autoescape=True).get_template(template).render(figures=figures, **content)
    (folder / "report.html").write_text(page, encoding="utf-8")


def write_csv(file: Path, rows: Iterable[Sequence[object]]) -> None:
    with file.open("w", newline="", encoding="utf-8-sig") as opened:  # Excel needs the mark to read UTF-8
        csv.writer(opened).writerows([as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
