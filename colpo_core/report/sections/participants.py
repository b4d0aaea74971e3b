"""Who took part: the flow from files to scored patients, and what the patients were like."""

import numpy as np
import pandas as pd

from colpo_core.evaluation.scoring import answered
from colpo_core.report.columns import as_numbers
from colpo_core.report.document import Cell, Plot, Section, Table
from colpo_core.report.drawing import drawn
from colpo_core.report.findings import Findings
from colpo_core.report.flow import Step, flow, reasons_declined
from colpo_core.report.groups import HIDDEN_CELL, NOT_RECORDED, SMALL_CELL
from colpo_core.report.study import MOST_UNBANDED
from colpo_core.report.study_figures import flow_diagram


def participants(findings: Findings) -> Section:
    steps, unit = flow(findings), findings.unit
    note = f"An exclusion counts the {unit}s that lost their last image to it{findings.in_first_repeat}."
    if steps[0].cases is None:
        note += f" This run recorded only the images that were left out, and not their {unit}s."
    rows = [[step.words, *_counts(findings, step.images, step.cases)] for step in steps]
    return Section(
        "Participants",
        [
            Plot(drawn(flow_diagram(_stages(findings, steps))), "flow", f"From files to scored {unit}s.", note),
            Table(["Step", "Images", f"{unit.capitalize()}s"], rows, "flow", "The flow in numbers.", style="narrow"),
            "Some patients came more than once. Scores go by visit, and folds and intervals by patient."
            * (unit == "visit"),
            f"Left out because the model had seen them: {findings.counted(findings.overlap, 'patient')}."
            * bool(findings.overlap),
            f"Reserved as a test set, and not touched: {findings.counted(findings.reserved, 'patient')}."
            * bool(findings.reserved),
            cohort(findings),
            declined(findings),
            characteristics(findings),
        ],
    )


def _counts(findings: Findings, images: int, cases: int | None) -> list[Cell]:
    """Images, and their patients. A few patients' images would give their number away."""
    shown = HIDDEN_CELL if findings.hides(cases or 0) and not findings.hides(images) else findings.cell(images)
    return [shown, "" if cases is None else findings.cell(cases)]


def _stages(findings: Findings, steps: list[Step]) -> list[tuple[list[str], list[str]]]:
    stages: list[tuple[list[str], list[str]]] = []
    for step in steps:
        parts = [findings.counted(step.images, "image")] * (step.images > 0 and not findings.hides(step.cases or 0))
        counts = ", ".join(parts + [findings.counted(step.cases or 0)] * bool(step.cases))
        if step.excluded:
            stages[-1][1].append(f"{step.words} ({counts})")
        else:
            stages.append(([step.words, counts], []))
    return stages


def cohort(findings: Findings) -> Table:
    images, scored, unit = findings.images, answered(findings.first_repeat), findings.unit
    rows: list[list[Cell]] = []
    for number, name in [*enumerate(findings.target.classes), (None, "All")]:
        own, photos = (one if number is None else one[one.label == name] for one in (images, scored))
        cases = len(findings.first_cases) if number is None else int((findings.first_cases.labels == number).sum())
        counts = [
            *_counts(findings, len(own), own.case_id.nunique())[::-1],
            *_counts(findings, len(photos), cases)[::-1],
        ]
        rows.append([name, *counts])
    header = ["Class", f"{unit.capitalize()}s", "Images", f"Scored {unit}s", "Scored images"]
    note = f"Scored are those that were held out and answered{findings.in_first_repeat}."
    return Table(header, rows, "cohort", "Who took part.", note, style="total")


def declined(findings: Findings) -> Table:
    images = findings.first_repeat
    sizes, reasons = images.label.value_counts(), reasons_declined(images, findings)
    found = (
        images.loc[reasons.index].assign(reason=reasons).groupby(["label", "reason"]).case_id.agg(["size", "nunique"])
    )
    rows: list[list[Cell]] = [
        [name, reason, *([HIDDEN_CELL] * 2 if findings.hides(cases) else [int(count), float(count / sizes[name])])]
        for (name, reason), (count, cases) in zip(found.index, found.to_numpy(), strict=True)
    ]
    rows.sort(key=lambda row: findings.target.classes.index(str(row[0])))
    header, note = ["Class", "Reason", "Declined images", "Share of the class"], "No score includes them."
    return Table(header, rows, "declined", "Images declined.", note, text=(0, 1))


def characteristics(findings: Findings) -> Table:
    rows: list[list[Cell]] = []
    for name in findings.study.characteristics:
        values = findings.study.columns[name]
        numbers = as_numbers(values) if values.nunique() > MOST_UNBANDED and name not in ("site", "dataset") else None
        groups = findings.groups(values if numbers is None else numbers.notna().map({True: "", False: None}))
        own: list[list[Cell]] = [
            [level, *map(_with_share, cells, groups.counts.sum(0))]
            for level, cells in zip(groups.names, groups.cells, strict=True)
        ]
        if numbers is not None:
            own = [["median (quartiles)", *_quartiles(findings, numbers)], *(r for r in own if r[0] == NOT_RECORDED)]
        rows += [["" if n else name, *row] for n, row in enumerate(own)]
    sizes = [
        *np.bincount(findings.first_cases.labels, minlength=len(findings.target.classes)),
        len(findings.first_cases),
    ]
    everyone: list[Cell] = [f"{findings.unit.capitalize()}s", "", *map(findings.cell, sizes)]
    return Table(
        ["Characteristic", "Value", *findings.target.classes, "All"],
        [everyone, *rows] if rows else [],
        "characteristics",
        f"The scored {findings.unit}s, by {findings.target.name}.",
        "Counts, with their share of the column.",
        text=(0, 1),
        style="grouped",
    )


def _with_share(count: int | str, total: int) -> str:
    return count if isinstance(count, str) else f"{count:,} ({count / max(total, 1):.0%})"


def _quartiles(findings: Findings, numbers: pd.Series) -> list[str]:
    cases = findings.first_cases
    values, found = numbers.reindex(cases.cases), []
    for own in [*(values[cases.labels == n].dropna() for n in range(len(findings.target.classes))), values.dropna()]:
        low, middle, high = (f"{one:.5g}" for one in own.quantile([0.25, 0.5, 0.75]))
        found.append(SMALL_CELL if findings.hides(len(own)) else f"{middle} ({low} to {high})" if len(own) else "n/a")
    return found
