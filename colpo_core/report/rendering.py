"""From a document to its files: the page, the figures, the tables as CSV and the Word file."""

import csv
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2

from colpo_core.datasets.words import counted
from colpo_core.evaluation.intervals import Estimate
from colpo_core.report import wording
from colpo_core.report.document import Document, Plot, Table
from colpo_core.report.word import write_word
from colpo_core.spreadsheet import as_text

PAGE, WORD_FILE, FIGURES, TABLES = "report.html", "report.docx", "figures", "tables"


def templates(**options: Any) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("colpo_core.report"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        **options,
    )
    for word in (wording.number, wording.interval, counted, wording.listed, wording.metric_name, wording.cell_text):
        environment.filters[word.__name__] = word
    for kind in (Estimate, Table, Plot):
        environment.tests[kind.__name__.lower()] = kind.__instancecheck__
    environment.globals["disclaimer"] = wording.DISCLAIMER
    return environment


def write_page(template: str, folder: Path, **content: Any) -> None:
    (folder / PAGE).write_text(templates(autoescape=True).get_template(template).render(**content), encoding="utf-8")


def write_document(document: Document, folder: Path, template: str = "document.html", **content: Any) -> None:
    """The page holds its figures, and each is written again under `figures/`."""
    for name in (FIGURES, TABLES):
        (folder / name).mkdir(exist_ok=True)
    for block in document:
        if isinstance(block, Table):
            write_csv(folder / TABLES / f"{block.name}.csv", _csv_rows(block))
        elif isinstance(block, Plot) and block.drawn:
            (folder / FIGURES / f"{block.name}.svg").write_bytes(block.drawn.svg)
    write_word(document, folder / WORD_FILE)
    write_page(template, folder, **vars(document), **content)


def write_csv(file: Path, rows: Iterable[Sequence[object]]) -> None:
    def cell(value: object) -> object:
        if isinstance(value, float):
            return value if math.isfinite(value) else ""
        return as_text(value) if isinstance(value, str) else value

    with file.open("w", newline="", encoding="utf-8-sig") as opened:  # Excel needs the mark to read UTF-8
        csv.writer(opened).writerows(map(cell, row) for row in rows)


def _csv_rows(table: Table) -> Iterator[list[object]]:
    """A column of estimates becomes three."""
    ranged = [any(isinstance(cell, Estimate) for cell in column) for column in zip(*table.rows, strict=True)]
    yield [
        name + end
        for name, wide in zip(table.header, ranged, strict=True)
        for end in ("", " low", " high")[: 3 if wide else 1]
    ]
    for row in table.rows:
        cells = [[*vars(cell).values()] if isinstance(cell, Estimate) else [cell, "", ""] for cell in row]
        yield [part for parts, wide in zip(cells, ranged, strict=True) for part in parts[: 3 if wide else 1]]
