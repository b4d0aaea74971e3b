"""Running an old run again from its stored cohort."""

from collections.abc import Sequence

from colpo_core.cohorts.selection import MASKS
from colpo_core.cohorts.stored import stored_experiment
from colpo_core.errors import UserError
from colpo_core.pipeline.compute import cluster
from colpo_core.pipeline.learners.learner import learner_for
from colpo_core.pipeline.training.train import Trained, conduct
from colpo_core.progress import say
from colpo_core.report.options import StudyOptions
from colpo_core.runs.outcome import Reporting
from colpo_core.store.features import FeatureSet, feature_ledger
from colpo_core.store.workspace import Workspace, WorkspaceLike, open_workspace


@cluster.session()
def repeat(
    run_id: str,
    *,
    model_name: str | None = None,
    anonymous: bool = False,
    study: StudyOptions | None = None,
    workspace: WorkspaceLike = None,
) -> Trained:
    """Train again on a run's images, labels, folds and feature sets, whatever the datasets have become since."""
    record, experiment = stored_experiment(open_workspace(workspace), run_id)
    if record.target["name"] in MASKS:
        raise UserError(f"Run {run_id} trained a segmentation head, whose masks are not stored. Use `colpo train`.")
    if not record.trained:
        raise UserError(
            f"Run {run_id} scored {record.model or 'predictions'} and trained nothing. Use `colpo evaluate`."
        )
    if record.parent:
        raise UserError(f"Run {run_id} adapted another model. Use `colpo adapt`.")
    now = learner_for(experiment.cohort, experiment.recipe).feature_sets
    sets = [one.id for one in now]
    if sets != record.feature_sets and _only_requantised(experiment.cohort.workspace, record.feature_sets, now):
        say(f"Run {run_id} used an earlier int8 network of the same weights. Its vectors are computed anew.")
    elif sets != record.feature_sets:
        raise UserError(
            f"Run {run_id} used the feature sets {', '.join(record.feature_sets)}, but its recipe now gives "
            f"{', '.join(sets)}: the weights or the preprocessing have changed. "
            "Restore the weights, or use `colpo train`."
        )
    return conduct(experiment, model_name or record.model.split("/")[1], Reporting(anonymous, study or StudyOptions()))


def _only_requantised(workspace: Workspace, used: Sequence[str], now: Sequence[FeatureSet]) -> bool:
    weights = [(feature_ledger(workspace, one).snapshot().about or {}).get("weights_sha256") for one in used]
    return any(one.precision == "int8" for one in now) and weights == [one.weights.sha256 for one in now]
