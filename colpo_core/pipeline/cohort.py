"""Which images of a dataset take part, with what label, and who must share a fold."""

from __future__ import annotations

import difflib
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from colpo_core.datasets.targets import resolve_target
from colpo_core.datasets.words import column_name
from colpo_core.errors import UserError
from colpo_core.evaluation.splits import link
from colpo_core.evaluation.target import Target
from colpo_core.pipeline.photos import Photos
from colpo_core.store.catalog import Dataset, read_dataset
from colpo_core.store.sql import query
from colpo_core.store.tables import IMAGES, LABELS, NEAR_COPIES, REJECTED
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

    @property
    def labels(self) -> np.ndarray:
        return self.target.numbers(self.images.label)

    @property
    def fingerprint(self) -> str:
        """Equal for the same photos, labels and grouping, wherever the files lie."""
        rows = self.images[["image_id", "case_id", "fold_group", "label"]]
        return hashlib.sha256(rows.to_csv(index=False).encode()).hexdigest()

    def keeping(self, kept: pd.Series, reason: str) -> Cohort:
        dropped = {reason: self.left_out.get(reason, 0) + int((~kept).sum())} if not kept.all() else {}
        return replace(self, images=self.images[kept].reset_index(drop=True), left_out=self.left_out | dropped)

    def in_views(self, views: Sequence[str]) -> Cohort:
        """Images of these views, and those of patients whose views are not known."""
        if "all" in views:
            return self
        view = self.images.view
        kept = view.isin(views) | ~view.notna().groupby(self.images.case_id).transform("any")
        if not kept.any():
            raise UserError(
                f"No image has the view {' or '.join(views)}; there are {', '.join(sorted(view.dropna().unique()))}. "
                "Choose with --set views=NAME, or --set views=all."
            )
        return self.keeping(kept, "another view")


def resolve_cohort(workspace: Workspace, dataset: str, question: Question) -> Cohort:
    """Every labelled image that the question selects, in an order that does not depend on file names."""
    found = read_dataset(workspace, dataset, (IMAGES, LABELS, NEAR_COPIES, REJECTED))
    images = grouped(found)
    labels = found[LABELS].to_pandas().pivot(index="path", columns="target", values="value")
    name = _target_name(question.target, list(labels.columns), dataset)
    selected = images.path.isin(_matching(workspace, found, labels, question.where) if question.where else images.path)
    values = images.path.map(labels[name])
    if not values[selected].notna().any():
        raise UserError(f'No image with a value for "{name}" meets the condition {question.where}. Loosen --where.')
    counts, declared = values[selected].value_counts().to_dict(), found.description.targets.get(name)
    target, class_of = resolve_target(name, counts, declared, question.classes, question.positive)

    rejected = {"rejected at ingest": len(found[REJECTED])} if len(found[REJECTED]) else {}
    images = images.assign(label=values.map(class_of), value=values, selected=selected)
    cohort = Cohort(Photos(workspace, dataset, found.description), target, images, rejected)
    cohort = cohort.keeping(cohort.images.selected, "excluded by --where")
    cohort = cohort.keeping(cohort.images.value.notna(), "no label")
    cohort = cohort.keeping(cohort.images.label.notna(), "a value that is in no class")
    cohort = _one_label_each(cohort, question.patient_label)
    return replace(cohort, images=cohort.images[COLUMNS])


def grouped(dataset: Dataset) -> pd.DataFrame:
    """The dataset's images with `case_id` and `fold_group`.

    Every image counts here, since an unlabelled or iodine photo shows just as well that two patients are one.
    """
    images = dataset[IMAGES].to_pandas().sort_values(["image_id", "patient", "path"], ignore_index=True)
    who = ["patient"] if dataset.description.options.get("shared_ids") else ["site", "patient"]
    images["case_id"] = images.groupby([*who, "visit"], dropna=False, sort=False).ngroup()
    patients = images.groupby(who, dropna=False, sort=False).ngroup().to_numpy()
    photos, contents = pd.factorize(images.image_id)
    near = dataset[NEAR_COPIES]
    copies = np.stack([contents.get_indexer(near[side].to_pandas()) for side in ("image_id", "other_image_id")], axis=1)
    # Photos are the first nodes of the graph, and patients the rest.
    pairs = np.concatenate([np.stack([photos, len(contents) + patients], axis=1), copies[(copies >= 0).all(1)]])
    images["fold_group"] = link(len(contents) + len(images), pairs)[photos]
    return images


def _target_name(asked: str, known: list[str], dataset: str) -> str:
    if column_name(asked) in known:
        return column_name(asked)
    near = "".join(f' Did you mean "{name}"?' for name in difflib.get_close_matches(asked, known, 1))
    remedy = f"Its targets are: {', '.join(known)}." if known else "It has no labels: ingest it with --labels SHEET."
    raise UserError(f'The dataset {dataset} has no target "{asked}".{near} {remedy}')


def _matching(workspace: Workspace, dataset: Dataset, labels: pd.DataFrame, where: str) -> list[str]:
    images = dataset[IMAGES].to_pandas().assign(dataset=dataset.name)
    columns = images.join(labels[[name for name in labels if name.lower() not in images]], on="path")
    extra = {"selecting": pa.Table.from_pandas(columns, preserve_index=False)}
    return query(workspace, f"SELECT path FROM selecting AS images WHERE (\n{where}\n)", extra)["path"].to_pylist()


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
