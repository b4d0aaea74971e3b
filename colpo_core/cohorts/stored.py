"""A run's cohort as the workspace keeps it: writing its rows, and reading them back."""

from dataclasses import replace

import pandas as pd
import pyarrow as pa

from colpo_core.cohorts.cohort import COLUMNS, Cohort
from colpo_core.cohorts.experiment import NEVER_HELD_OUT, Experiment
from colpo_core.cohorts.patients import label_columns
from colpo_core.cohorts.photos import Photos
from colpo_core.errors import UserError
from colpo_core.evaluation.target import Target
from colpo_core.recipes.schema import RECIPE
from colpo_core.store.catalog import Dataset, read_dataset
from colpo_core.store.runs import RunRecord, read_run
from colpo_core.store.tables import COHORTS, IMAGES, LABELS
from colpo_core.store.workspace import Workspace


def cohort_table(experiment: Experiment) -> pa.Table:
    """The rows of `cohorts`. Patients who only help to train have neither a fold nor a label."""
    rows, extra = experiment.dealt, experiment.cohort.extra
    rows = pd.concat([rows, extra.assign(repeat=0, fold=NEVER_HELD_OUT)]) if len(extra) else rows
    rows = rows.assign(fold=rows.fold.astype("Int32").replace(NEVER_HELD_OUT, pd.NA))
    return pa.Table.from_pandas(rows, COHORTS.stored, preserve_index=False).replace_schema_metadata()


def stored_experiment(workspace: Workspace, run_id: str) -> tuple[RunRecord, Experiment]:
    record, table = read_run(workspace, run_id, COHORTS)
    rows = table.to_pandas()
    if lost := set(record.datasets or [record.dataset]) - set(rows.dataset.unique()):
        raise UserError(
            f"Run {run_id} has no cohort left in {', '.join(sorted(lost))}: the dataset was deleted, or a repair "
            "dropped it."
        )
    datasets = [read_dataset(workspace, name, [IMAGES, LABELS]) for name in rows.dataset.unique()]
    for dataset in datasets:
        own = rows.dataset == dataset.name
        rows.loc[own, "path"] = _paths_now(rows[own], dataset)
    rows, extra = rows[rows.label.notna()], rows[rows.label.isna()]
    cohort = Cohort(
        {one.name: Photos(workspace, one.name, one.description) for one in datasets},
        Target.from_json(record.target),
        rows.loc[rows.repeat == 0, COLUMNS].reset_index(drop=True),
        record.left_out,
        pd.concat({one.name: label_columns(one) for one in datasets}, names=["dataset"]),
    )
    notices = tuple((claim, grounds) for claim, grounds in record.label_notices)
    cohort = replace(
        cohort,
        reserved=record.reserved,
        extra=extra[COLUMNS],
        grades=tuple(record.grades),
        notices=notices,
        left_out_cases=record.left_out_cases or {},
    )
    folds = rows.fold.fillna(NEVER_HELD_OUT).to_numpy(int).reshape(-1, len(cohort.images))
    return record, Experiment(cohort, RECIPE.validate_python(record.recipe), folds)


def _paths_now(rows: pd.DataFrame, dataset: Dataset) -> pd.Series:
    """A file may have been renamed since the run."""
    now = dataset[IMAGES].select(["image_id", "path"]).to_pandas()
    moved = ~pd.MultiIndex.from_frame(rows[["image_id", "path"]]).isin(pd.MultiIndex.from_frame(now))
    renamed = rows.image_id.map(now.drop_duplicates("image_id").set_index("image_id").path)
    return rows.path.mask(moved & renamed.notna(), renamed)
