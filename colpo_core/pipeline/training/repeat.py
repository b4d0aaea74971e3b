"""Running an old run again from its stored cohort."""

import pandas as pd

from colpo_core.cohorts.cohort import COLUMNS, Cohort
from colpo_core.cohorts.experiment import NEVER_HELD_OUT, Experiment
from colpo_core.cohorts.patients import label_columns
from colpo_core.cohorts.photos import Photos
from colpo_core.errors import UserError
from colpo_core.evaluation.target import Target
from colpo_core.pipeline.compute import cluster
from colpo_core.pipeline.learners.choose import learner_for
from colpo_core.pipeline.training.region_train import REGION_TARGETS
from colpo_core.pipeline.training.train import Trained, conduct
from colpo_core.recipes.schema import RECIPE
from colpo_core.store.catalog import read_dataset
from colpo_core.store.runs import RunRecord, read_run
from colpo_core.store.tables import COHORTS, IMAGES, LABELS
from colpo_core.store.workspace import Workspace, WorkspaceLike, open_workspace


@cluster.session()
def repeat(
    run_id: str, *, model_name: str | None = None, anonymous: bool = False, workspace: WorkspaceLike = None
) -> Trained:
    """Train again on a run's images, labels, folds and feature sets, whatever the dataset has become since."""
    record, experiment = stored_experiment(open_workspace(workspace), run_id)
    if record.target["name"] in REGION_TARGETS:
        raise UserError(f"Run {run_id} trained a region head, whose masks are not stored. Use `colpo train`.")
    if not record.trained:
        raise UserError(f"Run {run_id} evaluated {record.model} and trained nothing. Use `colpo evaluate`.")
    sets = [one.id for one in learner_for(experiment.cohort, experiment.recipe).feature_sets]
    if sets != record.feature_sets:
        raise UserError(
            f"Run {run_id} used the feature sets {', '.join(record.feature_sets)}, but its recipe now gives "
            f"{', '.join(sets)}: the weights or the preprocessing have changed. "
            "Restore the weights, or use `colpo train`."
        )
    return conduct(experiment, model_name or record.model.split("/")[1], anonymous)


def stored_experiment(workspace: Workspace, run_id: str) -> tuple[RunRecord, Experiment]:
    record, table = read_run(workspace, run_id, COHORTS)
    if not len(table):
        raise UserError(f"Run {run_id} has no cohort left: its dataset was deleted, or a repair dropped it.")
    dataset, rows = read_dataset(workspace, record.dataset, [IMAGES, LABELS]), table.to_pandas()
    images = rows.loc[rows.repeat == 0, COLUMNS].reset_index(drop=True)
    # A file may have been renamed since.
    now = dataset[IMAGES].select(["image_id", "path"]).to_pandas()
    moved = ~pd.MultiIndex.from_frame(images[["image_id", "path"]]).isin(pd.MultiIndex.from_frame(now))
    renamed = images.image_id.map(now.drop_duplicates("image_id").set_index("image_id").path)
    images["path"] = images.path.mask(moved & renamed.notna(), renamed)
    cohort = Cohort(
        Photos(workspace, record.dataset, dataset.description),
        Target.from_json(record.target),
        images,
        record.left_out,
        label_columns(dataset),
    )
    recipe = RECIPE.validate_python(record.recipe)
    folds = rows.fold.fillna(NEVER_HELD_OUT).to_numpy(int).reshape(recipe.repeats, len(images))
    return record, Experiment(cohort, recipe, folds)
