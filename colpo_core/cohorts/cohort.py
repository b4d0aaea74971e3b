"""The images that take part in a run, with their classes, their grades, and who must share a fold."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from colpo_core.cohorts.patients import label_name
from colpo_core.cohorts.photos import Photos
from colpo_core.errors import UserError
from colpo_core.evaluation.target import Target
from colpo_core.models.cases import Cases
from colpo_core.models.views import counts
from colpo_core.store.workspace import Workspace

COLUMNS = ["dataset", "path", "image_id", "patient", "visit", "view", "site", "case_id", "fold_group", "label", "grade"]
OTHER_VIEWS = "Choose with --set views=NAME or all."
NO_OTHER_VIEW = "The model was trained on no other."


@dataclass(frozen=True)
class Cohort:
    sources: Mapping[str, Photos]  # the files of each dataset
    target: Target
    images: pd.DataFrame  # COLUMNS. A case is a patient, or her visit; a fold group is one woman.
    left_out: dict[str, int]  # images, by reason
    columns: pd.DataFrame = field(default_factory=pd.DataFrame)  # the labels, by dataset and path
    reserved: int = 0  # test patients who were kept out
    extra: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=COLUMNS))  # graded, and never scored
    grades: tuple[str, ...] = ()  # the columns that `grade` was read from
    grade_was_asked: bool = False
    notices: tuple[tuple[str, str], ...] = ()  # what a report must say of the labels
    label_column: str | None = None  # where it is not named as the target
    left_out_cases: dict[str, int] = field(default_factory=dict)  # by reason, those that lost their last image to it

    @property
    def workspace(self) -> Workspace:
        return next(iter(self.sources.values())).workspace

    @property
    def datasets(self) -> list[str]:
        """Those whose patients are scored."""
        return [name for name in self.sources if name in set(self.images.dataset.unique())]

    @property
    def name(self) -> str:
        return "+".join(self.datasets or self.sources)

    @property
    def label_name(self) -> str:
        return self.label_column or self.target.name

    @property
    def scored_target(self) -> Target:
        """The target, named after the column that held the labels."""
        return replace(self.target, name=self.label_name)

    @property
    def synthetic(self) -> bool:
        return any(photos.description.synthetic for photos in self.sources.values())

    @property
    def labels(self) -> np.ndarray:
        return self.target.numbers(self.images.label)

    @property
    def everyone(self) -> pd.DataFrame:
        return pd.concat([self.images, self.extra], ignore_index=True) if len(self.extra) else self.images

    @property
    def fingerprint(self) -> str:
        """Equal for the same photos, labels and grouping, wherever the files lie."""
        graded = ["grade"] * bool(self.everyone.grade.notna().any())
        rows = self.everyone[["image_id", "case_id", "fold_group", "label", *graded]]
        return hashlib.sha256(rows.to_csv(index=False).encode()).hexdigest()

    def column(self, name: str) -> pd.Series:
        """Another label of each image, to use as an input or as its fold."""
        if (stored := label_name(name, self.columns, self.name)) == self.label_name:
            raise UserError(f'"{name}" is the target, so it cannot also be an input or the fold. Name another column.')
        values = self.columns[stored].reindex(pd.MultiIndex.from_frame(self.images[["dataset", "path"]]))
        return values.set_axis(self.images.index)

    def cases(self, clinical: Sequence[str]) -> Cases:
        """The images as a model is asked about them, with these clinical columns."""
        values = pd.DataFrame({name: self.column(name) for name in clinical})
        return Cases.of(len(self.images), self.images.case_id, self.images.view, values)

    def keeping(self, kept: pd.Series, reason: str) -> Cohort:
        if kept.all():
            return self
        images = self.images[kept].reset_index(drop=True)
        lost = self.images.case_id.nunique() - images.case_id.nunique()
        return replace(
            self,
            images=images,
            left_out=self.left_out | {reason: self.left_out.get(reason, 0) + int((~kept).sum())},
            left_out_cases=self.left_out_cases | {reason: self.left_out_cases.get(reason, 0) + lost},
        )

    def in_views(self, views: Sequence[str], remedy: str = OTHER_VIEWS, recognised: bool = False) -> Cohort:
        """Leave out the images of other views. Those with no view stay, until `recognised` says that all were tried."""

        def wanted(images: pd.DataFrame) -> pd.Series:
            known = images.view.isin([view for view in images.view.dropna().unique() if counts(view, views)])
            return known | (images.view.isna() & (not recognised or counts(None, views)))

        if len(self.images) and not wanted(self.images).any():
            found = ", ".join(sorted(self.images.view.fillna("photos with no view").unique()))
            raise UserError(f"No image has the view {' or '.join(views)}; there are {found}. {remedy}")
        kept = self.keeping(wanted(self.images), "recognised as another view" if recognised else "another view")
        return replace(kept, extra=self.extra[wanted(self.extra)])

    def with_views(self, recognised: pd.Series) -> Cohort:
        """Fill in the views that were not stated, by `image_id`."""

        def filled(images: pd.DataFrame) -> pd.DataFrame:
            view = images.view.astype(object)
            return images.assign(view=view.where(view.notna(), images.image_id.map(recognised)))

        return replace(self, images=filled(self.images), extra=filled(self.extra))

    def without_grades(self) -> Cohort:
        return replace(self, images=self.images.assign(grade=np.nan), grades=())
