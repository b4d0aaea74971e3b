"""The report that compares several runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path

import numpy as np
import pandas as pd

from colpo_core.evaluation.intervals import Estimate
from colpo_core.evaluation.scored import Scored
from colpo_core.evaluation.scoring import in_common, majority_baseline
from colpo_core.report.cautions import Caution, cautions
from colpo_core.report.comparison_figures import COMPARED, Scores, bars, differences
from colpo_core.report.document import Block, Cell, Document, Plot, Section, Table
from colpo_core.report.drawing import drawn, styled
from colpo_core.report.findings import Findings
from colpo_core.report.methods import PAIRED, methods
from colpo_core.report.rendering import write_csv, write_document
from colpo_core.report.wording import interval, listed, metric_name, number, with_interval

OPTIMISTIC = (
    "The winner's score is optimistic.",
    "It was picked on the patients that score it. Confirm it with colpo evaluate on patients who took no part in the "
    "choice.",
)


@dataclass(frozen=True)
class Comparison:
    """Runs of one target, whose cases and fold groups are numbered alike. The first is the reference."""

    runs: Sequence[Findings]
    names: Sequence[str]
    kind: str = "run"

    @classmethod
    def of_recipes(cls, runs: Sequence[Findings]) -> "Comparison":
        """Two recipes may differ in a file alone, which is not shown."""
        names = [run.recipe_name for run in runs]
        return cls(
            runs, [f"{name} ({n})" if names.count(name) > 1 else name for n, name in enumerate(names, 1)], "recipe"
        )

    @cached_property
    def common(self) -> list[Scored]:
        """Each run's answers for the cases that all answered."""
        shared = reduce(lambda kept, run: in_common(kept, run.cases)[0], self.runs[1:], self.runs[0].cases)
        return [in_common(run.cases, shared)[0] for run in self.runs]

    @cached_property
    def metrics(self) -> list[dict[str, Estimate]]:
        return [one.metrics(self.runs[0].target.positive_number) for one in self.common]

    @cached_property
    def differences(self) -> list[dict[str, Estimate]]:
        """Each later run less the first."""
        return [one.less(self.common[0], self.runs[0].target.positive_number) for one in self.common[1:]]

    @cached_property
    def left_out(self) -> pd.DataFrame:
        """A row for each case that some run held out and another did not answer, with the first `reason`."""
        cases = pd.concat(run.first_repeat for run in self.runs).drop_duplicates("case_id")
        cases, reasons = cases[~cases.case_id.isin(self.common[0].cases)], []
        for name, run in zip(self.names, self.runs, strict=True):
            absent = np.where(cases.case_id.isin(run.predictions.case_id), "declined by", "not among the patients of")
            reasons.append(
                pd.Series([f"{why} {name}" for why in absent]).mask(cases.case_id.isin(run.cases.cases).to_numpy())
            )
        first = pd.concat(reasons, axis=1).bfill(axis=1).iloc[:, 0].fillna("answered in different repeats")
        return cases[["dataset", "site", "patient", "visit", "label"]].assign(reason=first.to_numpy())


def write_comparison(comparison: Comparison, folder: Path) -> None:
    """Write the page, the Word file, `figures/`, `tables/` and `comparison.csv` into `folder`."""
    names, runs, first = comparison.names, comparison.runs, comparison.runs[0]
    levels = {"patient": comparison.metrics}
    if all(run.answers_photos for run in runs):
        levels["image"] = [run.image_metrics for run in runs]
    exported = [
        [level, name, metric, *vars(estimate).values()]
        for level, scores in levels.items()
        for name, one in zip(names, scores, strict=True)
        for metric, estimate in one.items()
    ]
    write_csv(folder / "comparison.csv", [["level", comparison.kind, "metric", "value", "low", "high"], *exported])
    with styled():
        per_patient, *per_image = (_scores(comparison, level, scores) for level, scores in levels.items())
        sections = [per_patient, _paired(comparison), *per_image, _patients(comparison)]
    described = [f"{name}. {methods(run)}" for name, run in zip(names, runs, strict=True)]
    document = Document(
        f"comparison of {len(runs)} {comparison.kind}s",
        first.target.name,
        first.dataset,
        headline(comparison),
        list(comparison_cautions(comparison)),
        [*sections, Section("Methods", [*described, PAIRED])],
    )
    write_document(document, folder)


def headline(comparison: Comparison) -> str:
    names, gains = comparison.names, [one["auroc"] for one in comparison.differences]
    best = int(np.argmax(np.nan_to_num([one["auroc"].value for one in comparison.metrics])))
    who = comparison.runs[0].counted(comparison.common[0].case_count)
    opening = (
        f"Of {len(names)} {comparison.kind}s on the same {who}, {names[best]} has the highest AUROC: "
        f"{with_interval(comparison.metrics[best]['auroc'])}, where chance gives 0.50."
    )
    if best == 0:
        if close := [name for name, gain in zip(names[1:], gains, strict=True) if not gain.high < 0]:
            return f"{opening} It is not shown to be better than {listed(close, 'or')}."
        return f"{opening} The paired intervals put it ahead of each of the others."
    gain = gains[best - 1]
    return (
        f"{opening} The paired difference from {names[0]} is {number(gain.value, 2, True)} ({interval(gain, 2, True)})"
        f"{'' if gain.low > 0 else ', so it is not shown to be the better of the two'}."
    )


def comparison_cautions(comparison: Comparison) -> Iterator[Caution]:
    """Each run's cautions once, with the runs that they concern unless they concern all."""
    runs, concerned = comparison.runs, dict[Caution, list[str]]()
    if len(comparison.left_out):
        grounds = "Only those that all answered are compared. They may be the easier ones."
        yield f"Left out: {runs[0].counted(len(comparison.left_out))}.", grounds
    if len({None if run.random_folds else run.recipe.split for run in runs}) > 1:
        yield (
            "The runs were validated differently.",
            "Where sites or datasets were the folds, the AUROC ranks patients within them, which is often harder.",
        )
    for name, run in zip(comparison.names, runs, strict=True):
        for caution in cautions(run):
            concerned.setdefault(caution, []).append(name)
    for (claim, grounds), who in concerned.items():
        yield claim if len(who) == len(runs) else f"{claim.removesuffix('.')}: {listed(who)}.", grounds
    yield OPTIMISTIC


def _table(comparison: Comparison, names: Sequence[str], scores: Sequence[Mapping[str, Cell]]) -> tuple[list, list]:
    rows = [[name, *(one[metric] for metric in COMPARED)] for name, one in zip(names, scores, strict=True)]
    return [comparison.kind.capitalize(), *map(metric_name, COMPARED)], rows


def _scores(comparison: Comparison, level: str, scores: Sequence[Scores]) -> Section:
    first, per_image = comparison.runs[0], level == "image"
    unit, positive = "image" if per_image else first.unit, first.target.positive
    baseline = first.image_baseline if per_image else majority_baseline(comparison.common[0], first.target)
    title, note = f"Held-out metrics per {unit}.", "With 95% intervals, "
    note += "each on the images that it answered. " if per_image else f"on the {unit}s that all answered. "
    note += f"The positive class is “{positive}”." if positive else "Each is the mean over classes, but for accuracy."
    table = _table(comparison, [*comparison.names, "Majority class"], [*scores, baseline])
    return Section(
        f"Per {unit}",
        [
            Plot(drawn(bars(comparison.names, scores)), f"per_{level}", title, "With 95% intervals."),
            Table(*table, f"per_{level}", title, note, style="total"),
        ],
    )


def _paired(comparison: Comparison) -> Section:
    names, gains = comparison.names, comparison.differences
    title, note = f"Each {comparison.kind} less {names[0]}.", f"Per {comparison.runs[0].unit}, with 95% intervals."
    blocks: list[Block] = [
        "The differences are paired, so one can be clear where the intervals of the two overlap. They are not "
        "corrected for the number of comparisons.",
        Plot(drawn(differences(names, gains)), "differences", title, note),
        Table(*_table(comparison, names[1:], gains), "differences", title, note, signed=range(7)),
    ]
    return Section("Paired differences", blocks)


def _patients(comparison: Comparison) -> Section:
    first, classes = comparison.runs[0], comparison.runs[0].target.classes
    own: list[list[Cell]] = [
        [name, first.cell(run.cases.case_count), first.cell(len(run.declined_cases)), run.metrics["auroc"]]
        for name, run in zip(comparison.names, comparison.runs, strict=True)
    ]
    left: list[list[Cell]] = [
        [str(reason), *(first.cell((rows.label == name).sum()) for name in classes)]
        for reason, rows in comparison.left_out.groupby("reason")
    ]
    header = [comparison.kind.capitalize(), f"Scored {first.unit}s", "Declined", "AUROC"]
    return Section(
        "Who was compared",
        [
            Table(header, own, "scored", f"Each {comparison.kind} on all its own {first.unit}s.", style="inline"),
            Table(["Reason", *classes], left, "left_out", f"{first.unit.capitalize()}s left out of the comparison.")
            or "Nobody was left out.",
        ],
    )
