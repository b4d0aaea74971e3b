"""What a run found: all that its report and its MLflow record are written from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from colpo_core.evaluation.scoring import Estimate, Scored, majority_baseline, repeats, score
from colpo_core.evaluation.sites import SiteCheck, label_from_site, site_from_features
from colpo_core.evaluation.target import Target
from colpo_core.recipes.schema import Recipe
from colpo_core.report.redact import name_without_paths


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
    clinical_only: pd.DataFrame | None = None  # held-out predictions from the clinical columns without the images
    reserved: int = 0  # patients in a reserved test set, untouched
    notices: tuple[tuple[str, str], ...] = ()  # cautions that the predictions do not show: each claim and its grounds

    @cached_property
    def metrics(self) -> dict[str, Estimate]:
        return score(self.predictions, self.target)

    @cached_property
    def image_metrics(self) -> dict[str, Estimate]:
        return score(self.predictions, self.target, "image")

    @cached_property
    def baseline(self) -> dict[str, float]:
        return majority_baseline(self.predictions, self.target)

    @cached_property
    def image_baseline(self) -> dict[str, float]:
        return majority_baseline(self.predictions, self.target, "image")

    @cached_property
    def scored(self) -> list[Scored]:
        """Each repeat's patients."""
        return repeats(self.predictions, self.target, "patient")

    @cached_property
    def scored_images(self) -> list[Scored]:
        return repeats(self.predictions, self.target, "image")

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
        visits = self.images.dropna(subset="visit").groupby(["site", "patient"], dropna=False).case_id.nunique()
        return "visit" if (visits > 1).any() else "patient"

    @property
    def threshold(self) -> float | None:
        """The model's own, if a sensitivity was asked for. Each fold had another."""
        if self.evaluated:
            return float(self.predictions.threshold.iloc[0]) if self.recipe.sensitivity else None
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
        told = np.nan
        if known and known.sites is not None and known.groups is not None:
            told = site_from_features(known.vectors, known.sites, known.groups)
        return SiteCheck(told, *label_from_site(*(patients[c].to_numpy() for c in ("label", "site", "fold_group"))))

    @property
    def declined(self) -> dict[str, int]:
        """Images with no answer, by their true class."""
        rows = self.predictions[self.predictions.predicted.isna()].drop_duplicates("path")
        return {name: int((rows.label == name).sum()) for name in self.target.classes}
