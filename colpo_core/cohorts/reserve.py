"""Keeping test patients out of the reach of `train`, `compare` and `audit`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from colpo_core.cohorts.patients import (
    COHORT_TABLES,
    count_patients,
    grouped,
    is_reserved,
    label_columns,
    label_name,
    matching,
    patient_hashes,
)
from colpo_core.errors import UserError
from colpo_core.evaluation.splits import assign_folds
from colpo_core.store.catalog import Dataset, read_dataset
from colpo_core.store.reserved import add_reserved, release_reserved
from colpo_core.store.workspace import WorkspaceLike, open_workspace


@dataclass(frozen=True)
class Reservation:
    dataset: str
    reserved: int  # patients
    remaining: int


def reserve(
    dataset: str,
    *,
    share: float | None = None,
    where: str | None = None,
    target: str | None = None,
    seed: int = 0,
    release: bool = False,
    workspace: WorkspaceLike = None,
) -> Reservation:
    """Reserve a random `share` of the patients, alike in `target`, or those with an image that meets `where`.

    With neither, this only counts. `evaluate` scores reserved patients, since the model has not seen them.
    """
    opened = open_workspace(workspace)
    found = read_dataset(opened, dataset, COHORT_TABLES)
    images = grouped(opened, [found])
    if (share is not None) + (where is not None) + release > 1 or not 0 < (0.5 if share is None else share) < 1:
        raise UserError("Give one of --share (between 0 and 1), --where and --release.")
    if release:
        release_reserved(opened, dataset)
    elif share or where:
        if share and is_reserved(opened, images).any():
            raise UserError(f"{dataset} has reserved patients already. Add to them with --where, or --release them.")
        if where:
            chosen = images.path.isin(matching(opened, found, where)).to_numpy()
        else:
            chosen = _sample(_strata(found, images, target), images.fold_group.to_numpy(), share or 0, seed)
        taken = images[images.fold_group.isin(images.fold_group[chosen])]
        add_reserved(opened, dataset, patient_hashes(opened, taken).to_numpy().ravel(), taken.image_id)
    reserved = count_patients(images[is_reserved(opened, images)])
    return Reservation(dataset, reserved, count_patients(images) - reserved)


def _strata(dataset: Dataset, images: pd.DataFrame, target: str | None) -> np.ndarray:
    if target is None:
        return np.zeros(len(images), int)
    columns = label_columns(dataset)
    return pd.factorize(images.path.map(columns[label_name(target, columns, dataset.name)]), use_na_sentinel=False)[0]


def _sample(strata: np.ndarray, groups: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Evenly spaced patients from the order in which folds are dealt."""
    place = assign_folds(strata, groups, len(groups), seed)
    return np.floor((place + 1) * share + 0.5) > np.floor(place * share + 0.5)
