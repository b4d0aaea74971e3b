"""Fitting a registered model to a new camera, as a new version."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import pandas as pd

from colpo_core.cohorts.cohort import NO_OTHER_VIEW, Cohort
from colpo_core.cohorts.experiment import Experiment, require_patients
from colpo_core.cohorts.patients import count_patients, grouped, is_reserved
from colpo_core.cohorts.selection import RESERVED, Question, cohort_for_model
from colpo_core.errors import UserError
from colpo_core.evaluation.intervals import Estimate
from colpo_core.evaluation.scoring import in_common, scored
from colpo_core.models.classifier import Classifier
from colpo_core.models.clinical import clinical_scores
from colpo_core.pipeline.compute import cluster
from colpo_core.pipeline.extraction.extract import Extracted
from colpo_core.pipeline.learners.adaptation import Adapter
from colpo_core.pipeline.learners.readings import reader_for
from colpo_core.pipeline.training.train import Trained, registered
from colpo_core.recipes.loading import Settings, load_recipe
from colpo_core.recipes.schema import Recipe
from colpo_core.registry.loading import Loaded, open_model
from colpo_core.registry.runs import start_run
from colpo_core.report.options import StudyOptions
from colpo_core.report.redact import model_without_path
from colpo_core.runs.outcome import Reporting
from colpo_core.runs.predictions import with_answers
from colpo_core.runs.record import model_name_for, reachable_tracking
from colpo_core.runs.training_photos import SEEN, require_unseen, seen_by
from colpo_core.store.catalog import read_dataset
from colpo_core.store.workspace import WorkspaceLike, open_workspace
from colpo_core.validation.cross_validation import Validated, validate
from colpo_core.validation.findings import study_of, validated_outcome

LEAST_PATIENTS, LEAST_IN_A_CLASS = 20, 5
SETTINGS = ("sensitivity", "balance", "folds", "repeats", "seed")
_MORE = "Label more patients; those that the model has seen and those that are reserved are left out."


@dataclass(frozen=True)
class Adapted(Trained):
    parent: str
    column: str  # that held the labels
    before: dict[str, Estimate]  # of the parent, on the patients that both models answered
    after: dict[str, Estimate]  # of the adapted model, on those
    overlap: int  # patients left out because the parent had seen them


@cluster.session()
def adapt(
    model: str,
    dataset: str,
    *,
    target: str | None = None,
    where: str | None = None,
    classes: Sequence[str] = (),
    patient_label: Literal["worst", "drop"] | None = None,
    grade: str | None = None,
    settings: Settings = (),
    model_name: str | None = None,
    anonymous: bool = False,
    study: StudyOptions | None = None,
    workspace: WorkspaceLike = None,
) -> Adapted:
    """Correct a model's weights on a dataset's labelled patients, and set its calibration, threshold and rule for
    declining anew. This is cross-validated by patient, and needs none of the photos that the model was trained on.
    """
    opened, reporting = open_workspace(workspace), Reporting(anonymous, study or StudyOptions())
    catalog = read_dataset(opened, dataset)
    with open_model(opened, model) as parent:
        recipe, images = _recipe(parent, settings), grouped(opened, [catalog])
        barred = {SEEN: seen_by(opened, parent, catalog, images), RESERVED: is_reserved(opened, images)}
        require_unseen(barred[SEEN], images, dataset)
        question = Question(target or parent.classifier.target.name, where, classes, None, patient_label, grade)
        cohort = cohort_for_model(opened, catalog, images, question, parent.classifier.target, barred)
        cohort = replace(cohort, reserved=count_patients(images[barred[RESERVED]]))
        cohort = _with_usable_values(cohort.in_views(parent.classifier.views, NO_OTHER_VIEW), parent.classifier)
        _require_enough(cohort)
        experiment = Experiment.plan(cohort, recipe)
        inherited = parent.uri.split("/")[1] if parent.uri.startswith("models:/") else None
        name, _ = model_name_for(cohort, model_name or inherited), study_of(cohort, reporting)

        tracking, photos = reachable_tracking(cohort), cohort.images.drop_duplicates("image_id")
        reader = reader_for(parent.classifier, cohort.sources[dataset], photos)
        with start_run(tracking, dataset, f"adaptation of {cohort.target.name}") as run:
            adapter = Adapter(parent.classifier, experiment.cohort, recipe, reader.read(photos), photos.image_id)
            validated = validate(adapter, experiment)
            before, overlap = _before(parent.classifier, validated), count_patients(images[barred[SEEN]])
            more = {"before": before, "overlap": overlap, "remarks": [_remark(parent)]}
            outcome = validated_outcome(validated, reporting, **more)
            outcome = replace(outcome, parent=parent, feature_sets=[one.id for one in reader.feature_sets])
            extracted = Extracted(dataset, [], reader.extracted, len(cohort.images) - reader.extracted, 0)
            trained = registered(run, outcome, name, extracted)
    assert outcome.findings
    both = in_common(scored(before, cohort.target), outcome.findings.cases)
    old, new = (one.metrics(cohort.target.positive_number) for one in both)
    return Adapted(**vars(trained), parent=parent.uri, column=cohort.label_name, before=old, after=new, overlap=overlap)


def _recipe(parent: Loaded, settings: Settings) -> Recipe:
    """The parent's, on five random folds and with its views, and with those of the user's settings that can apply."""
    old = load_recipe(
        parent.class_recipe(), {"split": "folds", "folds": 5, "repeats": 1, "views": parent.classifier.views}
    )
    new = load_recipe(old, settings)
    if fixed := [key for key, value in new if key not in SETTINGS and value != getattr(old, key, None)]:
        raise UserError(f"Adapting cannot change `{fixed[0]}`. It takes {', '.join(SETTINGS)}; or use `colpo train`.")
    return new


def _with_usable_values(cohort: Cohort, parent: Classifier) -> Cohort:
    """Without the images that the model would decline for a clinical value, such as a category that it never saw."""
    values = cohort.cases([column.name for column in parent.clinical]).clinical
    faults = pd.Series(clinical_scores(parent.clinical, values, parent.state)[1], cohort.images.index, object)
    return cohort.keeping(faults.isna(), "a clinical value that the model cannot use")


def _require_enough(cohort: Cohort) -> None:
    groups, needs = cohort.images.fold_group, f"adapting needs {LEAST_PATIENTS} in all, and"
    require_patients(cohort.labels, groups.to_numpy(), cohort.target, LEAST_IN_A_CLASS, needs, _MORE, LEAST_PATIENTS)


def _before(parent: Classifier, validated: Validated) -> pd.DataFrame:
    """The parent's answers, in the same folds as the adapted model's."""
    experiment, inputs = validated.experiment, validated.inputs
    image_ids = experiment.cohort.images.image_id
    positions = pd.Index(inputs.keys.image_id).get_indexer(image_ids[~image_ids.isin(inputs.unusable)])
    cases = experiment.cohort.cases([column.name for column in parent.clinical])
    answers = parent.conclude(inputs.readings(image_ids, positions, inputs.values[positions]), cases)
    return with_answers(experiment.dealt, answers * len(experiment.folds))


def _remark(parent: Loaded) -> str:
    corrected = "A ridge regression on what its scores left unexplained corrected its weights, and its"
    return (
        f"That describes the parent model ({model_without_path(parent.uri)}), which was adapted to these patients. "
        f"{corrected if parent.classifier.is_linear else 'Its weights were kept. Its'} calibration, threshold and rule "
        "for declining were set anew, within each training fold."
    )
