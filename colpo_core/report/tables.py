"""The tables of one run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from colpo_core.datasets.words import counted
from colpo_core.evaluation.agreement import agreement
from colpo_core.evaluation.intervals import Estimate
from colpo_core.evaluation.reliability import brier_score, brier_score_of_shares, expected_calibration_error
from colpo_core.evaluation.scored import Scored
from colpo_core.evaluation.scoring import answered, score, with_mean_of_case
from colpo_core.evaluation.target import Target
from colpo_core.report.findings import Findings
from colpo_core.report.wording import metric_name

MOST_SUBSETS = 30
SUBSET_METRICS = ("auroc", "balanced_accuracy", "accuracy", "sensitivity", "specificity")
Cell = str | int | float | Estimate


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""

    def __bool__(self) -> bool:
        return bool(self.rows)


EMPTY = Table((), ())


def cohort(findings: Findings) -> Table:
    images, held_out, unit = findings.images, findings.first_repeat, findings.unit

    def counts(images: pd.DataFrame, held_out: pd.DataFrame) -> list[Cell]:
        scored = answered(held_out)
        return [images.case_id.nunique(), len(images), scored.case_id.nunique(), len(scored)]

    rows: list[list[Cell]] = [
        [name, *counts(images[images.label == name], held_out[held_out.label == name])]
        for name in findings.target.classes
    ]
    header = ["Class", f"{unit.capitalize()}s", "Images", f"Scored {unit}s", "Scored images"]
    return Table(header, [*rows, ["All", *counts(images, held_out)]])


def left_out(findings: Findings) -> Table:
    return Table(["Reason", "Images"], [[reason, int(count)] for reason, count in findings.left_out.items()])


def declined(findings: Findings) -> Table:
    images = findings.predictions.drop_duplicates("path")
    sizes, unanswered = images.label.value_counts(), images[images.predicted.isna()]
    counts = unanswered.fillna({"reason": "no reason given"}).groupby(["label", "reason"]).size()
    rows: list[list[Cell]] = [
        [name, reason, int(count), count / sizes[name]] for (name, reason), count in counts.items()
    ]
    rows.sort(key=lambda row: findings.target.classes.index(str(row[0])))
    return Table(["Class", "Reason", "Declined images", "Share of the class"], rows)


def overall(findings: Findings) -> Table:
    columns: list[Mapping[str, Cell]] = [
        findings.metrics,
        findings.baseline,
        findings.image_metrics,
        findings.image_baseline,
    ]
    return Table(
        ["Metric", f"Per {findings.unit}", "Majority class", "Per image", "Majority class"],
        [[metric_name(name), *(column[name] for column in columns)] for name in findings.metrics],
    )


def by_class(findings: Findings) -> dict[str, Table]:
    """Each class against the rest, per patient and per image."""
    target, tables = findings.target, {}
    for level, scored in (("patient", findings.cases), ("image", findings.photos)):
        rows: list[list[Cell]] = []
        for n, name in enumerate(target.classes):
            rates = [
                scored.of_class(m, n).value for m in ("auroc", "sensitivity", "specificity", "precision", "npv", "f1")
            ]
            rows.append([name, int((scored.labels[scored.repeat == 0] == n).sum()), *rates])
        count = f"{findings.unit.capitalize()}s" if level == "patient" else "Images"
        tables[level] = Table(["Class", count, "AUROC", "Sensitivity", "Specificity", "PPV", "NPV", "F1"], rows)
    return tables


def by_fold(findings: Findings) -> Table:
    """The folds of the first repeat, with what was chosen inside each."""
    choices = {one.fold: one.choices for one in findings.folds if one.repeat == 0}
    rows = [
        [str(fold), *_scores(part, findings.target), _settings(choices.get(fold, {}))]
        for fold, part in findings.first_repeat.groupby("fold")
    ]
    return Table([*_header("Fold", findings), "Chosen in training"], rows) if len(rows) > 1 else EMPTY


def by_repeat(findings: Findings) -> Table:
    rows = [[str(n), *_scores(part, findings.target)] for n, part in findings.predictions.groupby("repeat")]
    return Table(_header("Repeat", findings), rows) if len(rows) > 1 else EMPTY


def by_column(findings: Findings, column: str) -> Table:
    """By site or view, the largest first. A patient is scored on her images of that kind alone."""
    values = findings.predictions[column].astype(object).fillna("not recorded")
    names = values.value_counts().index
    if len(names) < 2:
        return EMPTY
    rows = [
        [name, *_scores(with_mean_of_case(findings.predictions[values == name]), findings.target)]
        for name in names[:MOST_SUBSETS]
    ]
    note = f"These are the largest {len(rows)} of {counted(len(names), column)}." if len(names) > len(rows) else ""
    return Table(_header(column.capitalize(), findings), rows, note)


def trust(findings: Findings) -> Table:
    positive = findings.target.positive_number

    def column(one: Scored) -> list[float]:
        return [
            one.statistic("precision", positive).value,
            one.statistic("npv", positive).value,
            brier_score(one.labels, one.probabilities),
            brier_score_of_shares(one.labels, len(findings.target.classes)),
            expected_calibration_error(one.labels, one.probabilities, positive),
        ]

    names = [
        "Positive predictive value",
        "Negative predictive value",
        "Brier score",
        "Brier score of the class shares",
        "Expected calibration error",
    ]
    rows = list(zip(names, column(findings.cases), column(findings.photos), strict=True))
    return Table(["Measure", f"Per {findings.unit}", "Per image"], rows)


def consistency(findings: Findings) -> Table:
    target = findings.target
    each = [
        agreement(rows.case_id.to_numpy(), target.numbers(rows.predicted), len(target.classes))
        for _, rows in answered(findings.predictions).groupby("repeat")
    ]
    if not (found := [one for one in each if one]):
        return EMPTY
    return Table(
        ["Agreement", "Value"],
        [
            [f"{findings.unit.capitalize()}s with several images", found[0].patients],
            ["Pairs of images with the same answer", f"{_mean([one.same for one in found]):.1%}"],
            ["Quadratic weighted kappa", _mean([one.kappa for one in found])],
        ],
    )


def clinical(findings: Findings) -> Table:
    """What the images add to the clinical columns."""
    if not (findings.clinical_cases and (alone := findings.clinical_metrics)):
        return EMPTY
    gain, names = findings.cases.less(findings.clinical_cases, findings.target.positive_number), list(alone)
    return Table(
        ["Metric", "Clinical columns alone", "With the images", "What the images add"],
        [[metric_name(name), alone[name], findings.metrics[name], gain[name]] for name in names],
    )


def _header(kind: str, findings: Findings) -> list[str]:
    return [kind, f"{findings.unit.capitalize()}s", *map(metric_name, SUBSET_METRICS)]


def _scores(predictions: pd.DataFrame, target: Target) -> list[Cell]:
    found = score(predictions, target)
    return [answered(predictions).case_id.nunique(), *(found[name] for name in SUBSET_METRICS)]


def _settings(choices: Mapping[str, object]) -> str:
    return "; ".join(
        f"{name.replace('_', ' ')}: {f'{value:.3g}' if isinstance(value, float) else value}"
        for name, value in choices.items()
    )


def _mean(values: Sequence[float]) -> float:
    return float(np.mean(values))
