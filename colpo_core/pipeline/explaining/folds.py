"""Which of a run's models may explain an image: one that never saw its patient."""

import pandas as pd

from colpo_core.cohorts.patients import COHORT_TABLES, grouped
from colpo_core.store.catalog import Dataset, find_dataset
from colpo_core.store.runs import read_run
from colpo_core.store.sql import query
from colpo_core.store.tables import COHORTS
from colpo_core.store.workspace import Workspace

SEEN_BY_ALL = -1
_COPIES = """
    SELECT image_id, other_image_id AS original FROM near_copies
    UNION SELECT other_image_id, image_id FROM near_copies
"""


def with_folds(workspace: Workspace, run_id: str, dataset: Dataset) -> pd.DataFrame:
    """The dataset's images, each with the `fold` of the run's first repeat that held its patient out.

    Her other photos go with her, and so do copies of them in any dataset. A patient whom the run never met has no
    fold, and the registered model explains her. One who was never held out, or is tied to two folds, is SEEN_BY_ALL.
    """
    record, rows = read_run(workspace, run_id, COHORTS)
    cohort = rows.to_pandas().query("repeat == 0").fillna({"fold": SEEN_BY_ALL})
    seen = cohort[["image_id", "fold"]]
    home = dataset if dataset.name == record.dataset else find_dataset(workspace, record.dataset, COHORT_TABLES)
    if home:
        images = grouped(home)
        by_name = images[["site", "patient", "image_id"]].merge(cohort[["site", "patient", "fold"]].drop_duplicates())
        seen = pd.concat([seen, by_name[["image_id", "fold"]]])
        seen = pd.concat([seen, _by_group(images, seen)[["image_id", "fold"]].dropna()])
    copies = query(workspace, _COPIES).to_pandas().merge(seen.rename(columns={"image_id": "original"}))
    return _by_group(grouped(dataset), pd.concat([seen, copies[["image_id", "fold"]]]))


def _by_group(images: pd.DataFrame, seen: pd.DataFrame) -> pd.DataFrame:
    folds = images[["image_id", "fold_group"]].merge(seen.drop_duplicates()).groupby("fold_group").fold
    agreed = folds.min().where(folds.nunique() == 1, SEEN_BY_ALL)
    return images.assign(fold=images.fold_group.map(agreed).astype("Int32"))
