"""What a run found: all that its report and its MLflow record are written from."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from colpo_core.datasets.words import column_name, counted
from colpo_core.evaluation.intervals import Estimate
from colpo_core.evaluation.readers import Reader
from colpo_core.evaluation.scored import Scored
from colpo_core.evaluation.scoring import majority_baseline, scored
from colpo_core.evaluation.sites import SiteCheck, label_from_site, site_from_features
from colpo_core.evaluation.target import Target
from colpo_core.recipes.schema import Recipe
from colpo_core.report.baselines import columns_alone
from colpo_core.report.groups import SMALL_CELL, SMALLEST_SHOWN, Groups
from colpo_core.report.redact import name_without_paths
from colpo_core.report.study import Study
from colpo_core.report.subgroups import Subgroups


@dataclass(frozen=True)
class FoldSummary:
    repeat: int
    fold: int | None  # None for the registered model
    choices: dict[str, Any]
    history: list[dict[str, Any]]


@dataclass(frozen=True)
class Embeddings:
    """Held-out images in one space, for PCA."""

    vectors: np.ndarray
    labels: np.ndarray  # class numbers
    sites: np.ndarray | None = None  # each image's site, None where it has none
    groups: np.ndarray | None = None  # each image's unit of splitting, so that no patient is on both sides of a fold


@dataclass(frozen=True)
class Findings:
    dataset: str
    synthetic: bool
    target: Target
    recipe: Recipe
    cohort: pd.DataFrame  # the columns of the `cohorts` table
    left_out: dict[str, int]
    predictions: pd.DataFrame  # see evaluation/scoring.py
    folds: list[FoldSummary]
    embeddings: Embeddings | None
    anonymous: bool = False  # no photo, path or identifier goes into the report or to MLflow
    evaluated: str | None = None  # the URI of a frozen model; then there are no folds
    overlap: int = 0  # patients left out because the frozen model had seen them
    reserved: int = 0  # patients in a reserved test set, untouched
    notices: tuple[tuple[str, str], ...] = ()  # cautions that the predictions do not show: each claim and its grounds
    study: Study = field(default_factory=Study)  # from `load_study`
    remarks: tuple[str, ...] = ()  # further sentences for the methods
    before: pd.DataFrame | None = None  # of an adapted model: its parent's predictions for the same patients
    left_out_cases: dict[str, int] | None = None  # by reason, the cases that lost their last image to it
    external: bool = False  # the predictions were made elsewhere, and the recipe says nothing of them
    site_probe: float = np.nan  # how well the features told the sites apart, where they are no longer at hand

    @cached_property
    def cases(self) -> Scored:
        """The answered patients or visits, of all repeats."""
        return scored(self.predictions, self.target)

    @cached_property
    def photos(self) -> Scored:
        return scored(self.predictions, self.target, "image")

    @cached_property
    def first_cases(self) -> Scored:
        """Those of the first repeat, for counts."""
        return self.cases[self.cases.repeat == 0]

    @cached_property
    def metrics(self) -> dict[str, Estimate]:
        return self.cases.metrics(self.target.positive_number)

    @cached_property
    def image_metrics(self) -> dict[str, Estimate]:
        """What the threshold gives for one photo alone."""
        return self.photos.metrics(self.target.positive_number)

    @cached_property
    def baseline(self) -> dict[str, float]:
        return majority_baseline(self.cases, self.target)

    @cached_property
    def image_baseline(self) -> dict[str, float]:
        return majority_baseline(self.photos, self.target)

    @cached_property
    def by_dataset(self) -> dict[str, dict[str, Estimate]]:
        """Empty for one dataset."""
        names = self.of_cases(self.images.groupby("case_id").dataset.first()).to_numpy()
        found = self.images.dataset.unique() if self.images.dataset.nunique() > 1 else ()
        return {name: self.cases[names == name].metrics(self.target.positive_number) for name in found}

    @cached_property
    def clinical_cases(self) -> Scored | None:
        """The answers of the recipe's clinical columns without the images, row for row as `cases`."""
        names = [column_name(name) for name in self.recipe.clinical]
        if not names or not set(names) <= set(self.study.columns):
            return None
        columns, recipe = self.study.columns[names], self.recipe
        return columns_alone(columns, self.cohort, self.cases, self.target, recipe.sensitivity, recipe.balance)

    @cached_property
    def clinical_metrics(self) -> dict[str, Estimate] | None:
        return self.clinical_cases.metrics(self.target.positive_number) if self.clinical_cases else None

    @cached_property
    def unverified(self) -> np.ndarray:
        """For each row of `cases`, whether it is a negative that had no reference test."""
        if self.study.unverified is None:
            return np.zeros(len(self.cases), bool)
        return self.of_cases(self.study.unverified).eq(True).to_numpy() & (self.cases.labels == self.negative)

    @property
    def negative(self) -> int:
        """The number of the negative class, or of the mildest."""
        return int(self.target.positive_number == 0)

    @cached_property
    def declined_cases(self) -> pd.DataFrame:
        """A row for each case that got no answer, in the first repeat."""
        rows = self.first_repeat
        return rows[~rows.case_id.isin(self.first_cases.cases)].drop_duplicates("case_id")

    @cached_property
    def subgroups(self) -> dict[str, Subgroups]:
        columns = self.study.columns
        return {
            name: Subgroups(self.groups(one), columns_alone(columns[[one.name]], self.cohort, self.cases, self.target))
            for name, one in self.study.subgroups.items()
        }

    @cached_property
    def readers(self) -> dict[str, Reader]:
        """Each on the patients that she read: none, if they are too few to be shown."""
        found, positive = {}, self.target.positive_number
        for name, reading in self.study.readers.items():
            scores, calls = (
                None if one is None else self.of_cases(one).to_numpy(float) for one in (reading.scores, reading.calls)
            )
            reader = Reader.of(self.cases, scores, calls, positive, by_fold=not self.random_folds)
            if any(map(self.hides, np.bincount(reader.model.labels[reader.model.repeat == 0]))):
                reader = Reader.of(self.cases, np.full(len(self.cases), np.nan), None, positive, by_fold=False)
            found[name] = reader
        return found

    @cached_property
    def grades(self) -> Groups | None:
        return None if self.study.grade is None else self.groups(self.study.grade)

    @property
    def declined_grades(self) -> pd.Series:
        return (pd.Series() if self.study.grade is None else self.study.grade).reindex(self.declined_cases.case_id)

    def groups(self, values: pd.Series) -> Groups:
        return Groups.of(self.cases, values, self.target.positive_number, self.anonymous)

    def of_cases(self, values: pd.Series) -> pd.Series:
        """Values that are indexed by case, for each row of `cases`."""
        return values.reindex(self.cases.cases)

    def hides(self, count: int) -> bool:
        return self.anonymous and 0 < int(count) < SMALLEST_SHOWN

    def cell(self, count: int) -> int | str:
        """A number of patients or visits for a table."""
        return SMALL_CELL if self.hides(count) else int(count)

    def counted(self, count: int, noun: str = "") -> str:
        """A number of patients or visits in words."""
        noun = noun or self.unit
        return f"fewer than {SMALLEST_SHOWN} {noun}s" if self.hides(count) else counted(int(count), noun)

    @property
    def random_folds(self) -> bool:
        """Whether the folds are alike, and not sites, datasets or the user's own."""
        return bool(self.evaluated or self.external) or self.recipe.split in ("folds", "holdout")

    @property
    def in_first_repeat(self) -> str:
        """To follow a count in a sentence."""
        return ", in the first repeat" * bool(self.cases.repeat.any())

    @cached_property
    def answers_photos(self) -> bool:
        """False where predictions from elsewhere gave one answer for all of a patient's photos."""
        answers = pd.DataFrame(self.photos.probabilities).assign(case=self.photos.cases)
        return not self.external or len(answers.drop_duplicates()) > len(self.cases)

    @cached_property
    def several_models(self) -> bool:
        return self.first_repeat.fold.nunique() > 1

    @cached_property
    def images(self) -> pd.DataFrame:
        """The cohort with each image once."""
        return self.cohort[self.cohort.repeat == 0]

    @cached_property
    def first_repeat(self) -> pd.DataFrame:
        return self.predictions[self.predictions.repeat == 0]

    @cached_property
    def unit(self) -> str:
        """What a score goes by."""
        visits = self.images.dropna(subset="visit").drop_duplicates("case_id")
        return "visit" if visits.duplicated(["dataset", "site", "patient"]).any() else "patient"

    @property
    def threshold(self) -> float | None:
        """The model's own, if a sensitivity was asked for. Each fold had another."""
        if self.evaluated or self.external:
            known = self.predictions.get("threshold", pd.Series()).dropna()
            return float(known.iloc[0]) if len(known) else None
        return next((one.choices.get("threshold") for one in self.folds if one.fold is None), None)

    @property
    def recipe_name(self) -> str:
        return name_without_paths(self.recipe.name)

    @cached_property
    def site_check(self) -> SiteCheck | None:
        """None where there are not several sites."""
        patients, known = self.images.drop_duplicates(["fold_group", "site", "label"]), self.embeddings
        if patients.site.nunique() < 2:
            return None
        told = self.site_probe
        if known and known.sites is not None and known.groups is not None:
            told = site_from_features(known.vectors, known.sites, known.groups)
        alone, p_value = label_from_site(*(patients[c].to_numpy() for c in ("label", "site", "fold_group")))
        if "site" in self.subgroups:  # a page gives one figure for it
            alone = self.subgroups["site"].aurocs["alone"].value
        return SiteCheck(told, alone, p_value)

    @property
    def declined(self) -> dict[str, int]:
        """Images with no answer, by their true class."""
        rows = self.predictions[self.predictions.predicted.isna()].drop_duplicates(["dataset", "path"])
        return {name: int((rows.label == name).sum()) for name in self.target.classes}
