"""From what the user asks of some datasets to a cohort."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from colpo_core.cohorts.cohort import COLUMNS, Cohort
from colpo_core.cohorts.grades import asked_grades, grades_beneath
from colpo_core.cohorts.identity import is_known
from colpo_core.cohorts.patients import (
    COHORT_TABLES,
    count_patients,
    grouped,
    is_reserved,
    label_columns,
    label_name,
    matching,
)
from colpo_core.cohorts.photos import Photos
from colpo_core.datasets.rows import NONE
from colpo_core.datasets.severity import in_order
from colpo_core.datasets.targets import GROUPING, resolve_target
from colpo_core.datasets.words import column_name, counted, quoted, value_key
from colpo_core.errors import UserError
from colpo_core.evaluation.target import Target
from colpo_core.store.catalog import Dataset, read_dataset
from colpo_core.store.tables import REJECTED
from colpo_core.store.verdicts import standing_revisions
from colpo_core.store.workspace import Workspace

MASKS = ("lesion_mask", "cervix_mask")
RESERVED = "reserved for testing"
_MASKED = "with a mask"
# From a label's name and the count of each value, to the target and the class of each value.
ClassesOf = Callable[[str, dict[str, int]], tuple[Target, dict[str, str]]]


@dataclass(frozen=True)
class Question:
    """What the user asks of the datasets."""

    target: str
    where: str | None = None  # a SQL condition on the columns of `images` and on the labels
    classes: Sequence[str] = ()  # each NAME=VALUE,VALUE or VALUE, in order
    positive: str | None = None
    patient_label: Literal["worst", "drop"] | None = None  # for a patient whose images disagree
    grade: str | None = None  # COLUMN, COLUMN=VALUE,VALUE or "none"
    also: Sequence[str] = ()  # each DATASET:COLUMN, of patients who only help to train
    verdicts: bool = False  # apply the corrections that were made in `colpo review`


def resolve_cohort(workspace: Workspace, datasets: str | Sequence[str], question: Question) -> Cohort:
    """Every labelled image that the question selects and training may use."""
    names = dict.fromkeys([datasets] if isinstance(datasets, str) else datasets)
    found = [read_dataset(workspace, name, COHORT_TABLES) for name in names]
    images = grouped(workspace, found)
    reserved = is_reserved(workspace, images)

    if column_name(question.target) in MASKS:
        cohort = _masked(_candidates(workspace, found, images, question, {RESERVED: reserved}), question)
    else:
        cohort = labelled(
            workspace, found, images, question, partial(asked_classes, found, question), {RESERVED: reserved}
        )
    for option in question.also:
        cohort = _with_extra(cohort, option)
    return replace(cohort, reserved=count_patients(images[reserved]))


def asked_classes(
    datasets: Sequence[Dataset], question: Question, name: str, counts: dict[str, int]
) -> tuple[Target, dict[str, str]]:
    """The classes that the question names, or else those that a dataset declares or the values suggest."""
    declared = next(filter(None, (one.description.targets.get(name) for one in datasets)), None)
    return resolve_target(name, counts, declared, question.classes, question.positive)


def cohort_for_model(
    workspace: Workspace,
    dataset: Dataset,
    images: pd.DataFrame,
    question: Question,
    target: Target,
    barred: dict[str, pd.Series],
) -> Cohort:
    """The labelled images of a dataset in the classes of a trained model."""
    name = label_name(question.target, label_columns(dataset), dataset.name, " Choose one with --target.")
    classes_of = partial(_model_classes, target, question.classes)
    return labelled(workspace, [dataset], images, replace(question, target=name), classes_of, barred)


def labelled(
    workspace: Workspace,
    datasets: Sequence[Dataset],
    images: pd.DataFrame,
    question: Question,
    classes_of: ClassesOf,
    barred: dict[str, pd.Series],
) -> Cohort:
    """Those of the `grouped` images that have a class, less those that are barred for the given reasons."""
    columns = {one.name: label_columns(one) for one in datasets}
    [name] = {label_name(question.target, labels, dataset) for dataset, labels in columns.items()}
    images = images.assign(value=_looked_up(images, {dataset: labels[name] for dataset, labels in columns.items()}))
    revised, notices = pd.Series(False, images.index), ()
    if question.verdicts:
        images, revised, unusable, notices = _with_verdicts(workspace, images, name)
        barred = barred | {"marked as unusable in review": unusable}
    images = images.assign(selected=_selected(workspace, datasets, images, question.where))
    if not images.value[images.selected].notna().any():
        raise UserError(f'No image with a value for "{name}" meets the condition {question.where}. Loosen --where.')
    target, class_of = classes_of(name, images.value[images.selected].value_counts().to_dict())

    own = replace(target, name=name, grouping=class_of)
    grades = {one.name: grades_beneath(one, columns[one.name], own, question.grade) for one in datasets}
    graded = {dataset: values for dataset, values in grades.items() if values is not None}
    images = images.assign(
        label=images.value.map(class_of), grade=_looked_up(images, graded).astype(float).mask(revised)
    )
    cohort = replace(
        _candidates(workspace, datasets, images, question, barred),
        target=target,
        columns=pd.concat(columns, names=["dataset"]),
        grades=tuple(dict.fromkeys(str(values.name) for values in graded.values())),
        label_column=name,
        notices=notices,
        grade_was_asked=question.grade not in (None, NONE),
    )
    if question.grade and cohort.grade_was_asked:
        label_name(question.grade.partition("=")[0], cohort.columns, cohort.name)
    cohort = cohort.keeping(cohort.images.value.notna(), "no label")
    classless = quoted(sorted(set(cohort.images.value[cohort.images.label.isna()])), 5)
    cohort = cohort.keeping(cohort.images.label.notna(), f"a value that is in no class ({classless})")
    cohort = _one_label_each(cohort, question.patient_label)
    _require_common_classes(cohort)
    return replace(cohort, images=cohort.images[COLUMNS])


def _with_verdicts(
    workspace: Workspace, images: pd.DataFrame, column: str
) -> tuple[pd.DataFrame, pd.Series, pd.Series, Any]:
    """Apply the reviewers' corrections. Return the images, the relabelled and the unusable ones, and the notice."""
    found = {name: standing_revisions(workspace, name, column) for name in images.dataset.unique()}
    values = _looked_up(images, {name: pd.Series(one.labels, dtype=object) for name, one in found.items()})
    unusable, disputed = (
        _looked_up(images, {name: pd.Series(True, list(getattr(one, kind))) for name, one in found.items()}).notna()
        for kind in ("unusable", "disputed")
    )
    revised = values.notna()
    if not (revised.any() or unusable.any()):
        raise UserError(f'No verdict changes "{column}" or marks a photo as unusable. Leave --verdicts out.')
    grounds = (
        f"Reviewers changed the label of {counted(images.case_id[revised].nunique(), 'case')} and set aside "
        f"{counted(int(unusable.sum()), 'photo')}; {counted(images.case_id[disputed].nunique(), 'case')} on which they "
        "disagree kept their label. Errors get more scrutiny than correct answers, so the scores are optimistic."
    )
    notices = (("Labels were revised after a model's errors were seen.", grounds),)
    return images.assign(value=values.where(revised, images.value)), revised, unusable, notices


def _candidates(
    workspace: Workspace,
    datasets: Sequence[Dataset],
    images: pd.DataFrame,
    question: Question,
    barred: dict[str, pd.Series],
) -> Cohort:
    """The images that are neither barred nor excluded by --where, with no classes yet."""
    sources = {one.name: Photos(workspace, one.name, one.description) for one in datasets}
    rejected = sum(len(one[REJECTED]) for one in datasets)
    selected = images.selected if "selected" in images else _selected(workspace, datasets, images, question.where)
    cohort = Cohort(sources, Target(question.target, ()), images, {"rejected at ingest": rejected} if rejected else {})
    left = pd.Series(True, images.index)
    for reason, dropped in (barred | {"excluded by --where": ~selected}).items():
        cohort, left = cohort.keeping(~dropped[left].reset_index(drop=True), reason), left & ~dropped
    return cohort


def _selected(workspace: Workspace, datasets: Sequence[Dataset], images: pd.DataFrame, where: str | None) -> pd.Series:
    if not where:
        return pd.Series(True, images.index)
    return _looked_up(images, {one.name: pd.Series(True, matching(workspace, one, where)) for one in datasets}).notna()


def _looked_up(images: pd.DataFrame, values: dict[str, pd.Series]) -> pd.Series:
    """A value for each image, from its dataset's values by path."""
    found = pd.Series(np.nan, images.index, object)
    for dataset, by_path in values.items():
        own = images.dataset == dataset
        found[own] = images.path[own].map(by_path).astype(object)
    return found


def _masked(cohort: Cohort, question: Question) -> Cohort:
    """The images that have the mask. They are of one class until their masks have been read."""
    mask = column_name(question.target)
    if replace(question, classes=tuple(question.classes), also=tuple(question.also)) != Question(
        question.target, question.where
    ):
        raise UserError(
            f"{mask} is a mask and has no classes. Of the options that choose patients, give --where alone."
        )
    images = cohort.images.assign(label=_MASKED, grade=np.nan, mask=cohort.images[mask])[[*COLUMNS, "mask"]]
    if images.empty:
        raise UserError("Every image is reserved or excluded. Loosen --where.")
    if images["mask"].isna().all():
        raise UserError(
            f"No selected image of {cohort.name} has a {mask}. Name the mask files in a sheet's column "
            f"{' or '.join(MASKS)}, and ingest it again."
        )
    columns = {name: label_columns(read_dataset(cohort.workspace, name, COHORT_TABLES)) for name in cohort.sources}
    cohort = replace(
        cohort, target=Target(mask, (_MASKED,)), images=images, columns=pd.concat(columns, names=["dataset"])
    )
    return cohort.keeping(images["mask"].notna(), "no mask")


def _with_extra(cohort: Cohort, option: str) -> Cohort:
    """Add the graded patients of DATASET:COLUMN, but for women who are scored or reserved."""
    workspace, (name, _, column) = cohort.workspace, option.partition(":")
    if not column or name in set(cohort.extra.dataset):
        raise UserError(f"--also {option}: write DATASET:COLUMN, once for each dataset, such as --also atlas:swede.")
    dataset = read_dataset(workspace, name, COHORT_TABLES)
    images, taken = grouped(workspace, [dataset]), cohort.everyone
    images["grade"] = images.path.map(asked_grades(dataset, label_columns(dataset), column, f"--also {option}"))
    images = images[images.grade.notna() & ~is_reserved(workspace, images) & ~is_known(workspace, taken, images)]
    if images.grade.nunique() < 2:
        raise UserError(
            f"--also {option} leaves fewer than two grades, once the women who are scored or reserved are taken out. "
            "Name a dataset of other patients."
        )
    numbers = {
        key: pd.factorize(images[key])[0] + taken[key].to_numpy().max(initial=0) + 1
        for key in ("case_id", "fold_group")
    }
    images = images.assign(label=None, **numbers)[COLUMNS]
    sources = {**cohort.sources, name: Photos(workspace, name, dataset.description)}
    return replace(cohort, sources=sources, extra=pd.concat([cohort.extra, images]) if len(cohort.extra) else images)


def _require_common_classes(cohort: Cohort) -> None:
    held = cohort.images.groupby("dataset").label.unique().map(set)
    if (
        len(held) > 1
        and held.map(len).max() > 1
        and not any(len(one & other) for n, one in enumerate(held) for other in held.iloc[:n])
    ):
        lines = "; ".join(f"{dataset} has {quoted(sorted(labels))}" for dataset, labels in held.items())
        raise UserError(f'The datasets word "{cohort.target.name}" differently: {lines}. Join them with {GROUPING}.')


def _model_classes(
    target: Target, classes: Sequence[str], name: str, counts: dict[str, int]
) -> tuple[Target, dict[str, str]]:
    """Values are grouped as they were in training, unless the user groups them."""
    meant = {
        value_key(value): group for value, group in [*((one, one) for one in target.classes), *target.grouping.items()]
    }
    if classes:
        asked, groups = resolve_target(name, counts, None, classes)
        named = {value_key(one): one for one in target.classes}
        if strange := [one for one in asked.classes if value_key(one) not in named]:
            raise UserError(f"The model has no class {quoted(strange)}. Name its classes: {quoted(target.classes)}.")
        return target, {value: named[value_key(group)] for value, group in groups.items()}
    class_of = {value: meant[value_key(value)] for value in counts if value_key(value) in meant}
    if set(class_of.values()) != set(target.classes):
        raise UserError(
            f'The model tells {quoted(target.classes)}, but "{name}" has {quoted(in_order(counts))} here. '
            f"Say which values are which class with {GROUPING}."
        )
    return target, class_of


def _one_label_each(cohort: Cohort, rule: Literal["worst", "drop"] | None) -> Cohort:
    images, target = cohort.images, cohort.target
    by_case = pd.Series(cohort.labels).groupby(images.case_id)
    agreed = by_case.transform("nunique") == 1
    if rule == "worst":
        if not (target.ordered or agreed.all()):
            raise UserError(f'--patient-label worst needs the order of "{target.name}". Give it with {GROUPING}.')
        worst = np.array(target.classes, dtype=object)[by_case.transform("max")]
        return replace(cohort, images=images.assign(label=worst, grade=images.grade.where(images.label == worst)))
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
