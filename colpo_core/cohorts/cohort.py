"""Which images of a dataset take part, with what label, and who must share a fold."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from colpo_core.cohorts.patients import (
    COHORT_TABLES,
    count_patients,
    grouped,
    label_columns,
    label_name,
    matching,
    reserved_groups,
)
from colpo_core.cohorts.photos import Photos
from colpo_core.datasets.targets import resolve_target
from colpo_core.datasets.words import quoted
from colpo_core.errors import UserError
from colpo_core.evaluation.target import Target
from colpo_core.store.catalog import Dataset, read_dataset
from colpo_core.store.tables import REJECTED
from colpo_core.store.workspace import Workspace

COLUMNS = ["path", "image_id", "patient", "visit", "view", "site", "case_id", "fold_group", "label"]


@dataclass(frozen=True)
class Question:
    """What the user asks of a dataset."""

    target: str
    where: str | None = None  # a SQL condition on the columns of `images` and on the labels
    classes: Sequence[str] = ()  # each NAME=VALUE,VALUE or VALUE, in order
    positive: str | None = None
    patient_label: Literal["worst", "drop"] | None = None  # for a patient whose images disagree


@dataclass(frozen=True)
class Cohort:
    photos: Photos
    target: Target
    images: pd.DataFrame  # COLUMNS. A case is a patient, or her visit; a fold group joins patients who share a photo.
    left_out: dict[str, int]  # images, by reason
    columns: pd.DataFrame = field(default_factory=pd.DataFrame)  # the dataset's labels, by path
    reserved: int = 0  # test patients who were kept out

    @property
    def labels(self) -> np.ndarray:
        return self.target.numbers(self.images.label)

    @property
    def fingerprint(self) -> str:
        """Equal for the same photos, labels and grouping, wherever the files lie."""
        rows = self.images[["image_id", "case_id", "fold_group", "label"]]
        return hashlib.sha256(rows.to_csv(index=False).encode()).hexdigest()

    @property
    def files(self) -> pa.Table:
        return pa.table({name: pa.array(self.images[name], pa.string()) for name in ("path", "image_id")})

    def column(self, name: str) -> pd.Series:
        """Another label of each image, to use as an input or as its fold."""
        if (stored := label_name(name, self.columns, self.photos.dataset)) == self.target.name:
            raise UserError(f'"{name}" is the target, so it cannot also be an input or the fold. Name another column.')
        return self.images.path.map(self.columns[stored]).rename(stored)

    def values(self, names: Sequence[str]) -> list[dict[str, Any]]:
        columns = {name: self.column(name).tolist() for name in names}
        return [{name: columns[name][row] for name in names} for row in range(len(self.images))]

    def keeping(self, kept: pd.Series, reason: str) -> Cohort:
        dropped = {reason: self.left_out.get(reason, 0) + int((~kept).sum())} if not kept.all() else {}
        return replace(self, images=self.images[kept].reset_index(drop=True), left_out=self.left_out | dropped)

    def in_views(self, views: Sequence[str], remedy: str = "Choose with --set views=NAME or all.") -> Cohort:
        """Images of these views, and those of patients whose views are not known."""
        if "all" in views or self.images.empty:
            return self
        view = self.images.view
        kept = view.isin(views) | ~view.notna().groupby(self.images.case_id).transform("any")
        if not kept.any():
            raise UserError(
                f"No image has the view {' or '.join(views)}; there are {', '.join(sorted(view.dropna().unique()))}. "
                + remedy
            )
        return self.keeping(kept, "another view")


def resolve_cohort(workspace: Workspace, dataset: str, question: Question) -> Cohort:
    """Every labelled image that the question selects and training may use."""
    found = read_dataset(workspace, dataset, COHORT_TABLES)
    images = grouped(found)
    reserved = images.fold_group.isin(reserved_groups(workspace, dataset, images))

    def classes_of(name: str, counts: dict[str, int]) -> tuple[Target, dict[str, str]]:
        return resolve_target(name, counts, found.description.targets.get(name), question.classes, question.positive)

    cohort = labelled(workspace, found, images, question, classes_of, (reserved, "reserved for testing"))
    return replace(cohort, reserved=count_patients(images[reserved]))


def labelled(
    workspace: Workspace,
    dataset: Dataset,
    images: pd.DataFrame,
    question: Question,
    classes_of: Callable[[str, dict[str, int]], tuple[Target, dict[str, str]]],
    barred: tuple[pd.Series, str],
) -> Cohort:
    """Those of the `grouped` images that have a class, less those that are barred for the given reason."""
    columns = label_columns(dataset)
    name = label_name(question.target, columns, dataset.name)
    selected = images.path.isin(matching(workspace, dataset, question.where) if question.where else images.path)
    values = images.path.map(columns[name])
    if not values[selected].notna().any():
        raise UserError(f'No image with a value for "{name}" meets the condition {question.where}. Loosen --where.')
    target, class_of = classes_of(name, values[selected].value_counts().to_dict())

    rejected = {"rejected at ingest": len(dataset[REJECTED])} if len(dataset[REJECTED]) else {}
    images = images.assign(label=values.map(class_of), value=values, selected=selected)
    cohort = Cohort(Photos(workspace, dataset.name, dataset.description), target, images, rejected, columns)
    cohort = cohort.keeping(~barred[0], barred[1])
    cohort = cohort.keeping(cohort.images.selected, "excluded by --where")
    cohort = cohort.keeping(cohort.images.value.notna(), "no label")
    classless = quoted(sorted(set(cohort.images.value[cohort.images.label.isna()])), 5)
    cohort = cohort.keeping(cohort.images.label.notna(), f"a value that is in no class ({classless})")
    cohort = _one_label_each(cohort, question.patient_label)
    return replace(cohort, images=cohort.images[COLUMNS])


def _one_label_each(cohort: Cohort, rule: Literal["worst", "drop"] | None) -> Cohort:
    images, target = cohort.images, cohort.target
    by_case = pd.Series(cohort.labels).groupby(images.case_id)
    agreed = by_case.transform("nunique") == 1
    if rule == "worst":
        worst = np.array(target.classes, dtype=object)[
            by_case.transform("min" if target.positive_number == 0 else "max")
        ]
        return replace(cohort, images=images.assign(label=worst))
    if rule == "drop" or agreed.all():
        return cohort.keeping(agreed, "the patient's images disagree")
    cases = images[~agreed].groupby("case_id")
    lines = [
        f'Patient "{rows.patient.iloc[0]}" has these values for "{target.name}": {", ".join(sorted(set(rows.label)))}.'
        for _, rows in list(cases)[:10]
    ]
    raise UserError(
        "\n".join(lines) + f"\n{cases.ngroups} in all. Correct the sheet or give it a `visit` column, or pass "
        "--patient-label worst to use her highest grade, or --patient-label drop to leave her out."
    )
