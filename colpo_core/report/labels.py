"""Reading the labels of a cohort's patients from the workspace, for its report."""

from typing import Any

import pandas as pd

from colpo_core.cohorts.patients import label_columns
from colpo_core.evaluation.target import Target
from colpo_core.report.options import StudyOptions
from colpo_core.report.study import Study, make_study
from colpo_core.store.catalog import Dataset, read_dataset
from colpo_core.store.tables import IMAGES, LABELS
from colpo_core.store.verdicts import blind_readings
from colpo_core.store.workspace import Workspace


def load_study(
    workspace: Workspace,
    images: pd.DataFrame,
    target: Target,
    options: StudyOptions | None = None,
    grade: str | None = None,
) -> Study:
    """The study of a cohort, whose `images` have a `dataset` column. Call it before training: it checks the options."""
    images = images.drop_duplicates(["dataset", "path"]).reset_index(drop=True)
    declared: dict[str, Any] = {}
    labels = []
    for name, rows in images.groupby("dataset"):
        dataset = read_dataset(workspace, str(name), (IMAGES, LABELS))
        declared = dataset.description.targets | declared
        columns, readings = label_columns(dataset), blind_readings(workspace, str(name), target.name)
        columns = columns.join(readings.drop(columns=columns.columns, errors="ignore"))
        labels.append(columns.reindex(_present_paths(dataset, rows)).set_axis(rows.index))
    return make_study(images, pd.concat(labels).sort_index(), declared, target, options or StudyOptions(), grade)


def _present_paths(dataset: Dataset, rows: pd.DataFrame) -> pd.Series:
    """A file that was renamed since the run is found by its content and its patient."""
    keys = ["image_id", "patient"]
    now = dataset[IMAGES].select(["path", *keys]).to_pandas()
    found = rows[keys].merge(now.drop_duplicates(keys), how="left").path.set_axis(rows.index)
    unchanged = rows[["path", "patient"]].merge(now[["path", "patient"]], how="left", indicator=True)
    return rows.path.where(unchanged["_merge"].eq("both").to_numpy(), found)
