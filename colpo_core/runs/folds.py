"""Which of a run's models may explain an image: one that never saw its patient."""

from dataclasses import replace

import pandas as pd

from colpo_core.cohorts.identity import among_known
from colpo_core.cohorts.patients import grouped
from colpo_core.models.classifier import Classifier
from colpo_core.models.saving import decode_state
from colpo_core.runs.training_photos import training_rows
from colpo_core.store.catalog import Dataset
from colpo_core.store.runs import fold_file
from colpo_core.store.workspace import Workspace

SEEN_BY_ALL = -1


def with_folds(workspace: Workspace, run_id: str, dataset: Dataset) -> pd.DataFrame:
    """The dataset's images, each with the `fold` of the run's first repeat that held its patient out.

    A woman whom the run never met has no fold, and the registered model explains her. One who was never held out, or
    is tied to two folds, is SEEN_BY_ALL.
    """
    known, images = training_rows(workspace, run_id), grouped(workspace, [dataset])
    trained, women = among_known(workspace, known, images)
    folds = known.fold.astype(float).fillna(SEEN_BY_ALL).groupby(trained)
    agreed = folds.min().where(folds.nunique() == 1, SEEN_BY_ALL)
    return images.assign(fold=pd.Series(women, images.index).map(agreed).astype("Int32"))


def fold_model(workspace: Workspace, run_id: str, registered: Classifier, fold: int | None) -> Classifier:
    """The model of the run's first repeat that held out this fold, or with None the registered one."""
    if fold is None:
        return registered
    return replace(registered, state=decode_state(fold_file(workspace, run_id, 0, fold).read()))
