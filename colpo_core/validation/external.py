"""Making a run of predictions from elsewhere, such as a vendor's device or a colleague's notebook."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from colpo_core.cohorts.experiment import Experiment
from colpo_core.cohorts.patients import COHORT_TABLES, grouped
from colpo_core.cohorts.selection import Question, asked_classes, labelled
from colpo_core.datasets.rows import NONE
from colpo_core.errors import UserError
from colpo_core.evaluation.scoring import with_mean_of_case
from colpo_core.evaluation.target import Target
from colpo_core.files import Location
from colpo_core.recipes.loading import load_recipe
from colpo_core.registry.runs import start_run
from colpo_core.report.options import StudyOptions
from colpo_core.runs.outcome import Reporting, outcome_of
from colpo_core.runs.record import reachable_tracking, record_run
from colpo_core.store.catalog import read_dataset
from colpo_core.store.runs import run_folder
from colpo_core.store.tables import REJECTED
from colpo_core.store.workspace import WorkspaceLike, open_workspace
from colpo_core.validation.external_sheet import read_predictions
from colpo_core.validation.findings import findings_of
from colpo_core.validation.stored import Reported


def score(
    sheet: str | os.PathLike[str],
    dataset: str,
    *,
    target: str,
    threshold: float | None = None,
    model_name: str = "external",
    where: str | None = None,
    classes: Sequence[str] = (),
    positive: str | None = None,
    patient_label: Literal["worst", "drop"] | None = None,
    grade: str | None = None,
    study: StudyOptions | None = None,
    anonymous: bool = False,
    workspace: WorkspaceLike = None,
) -> Reported:
    """Score a sheet of probabilities against a dataset's labels, and record that as a run with the usual report.

    The sheet has `patient` or `path`, and `probability` or a column for each class. A blank is a declined answer.
    Of two classes, the positive one is answered from `threshold` on, by default 0.5.
    """
    opened = open_workspace(workspace)
    catalog = read_dataset(opened, dataset, COHORT_TABLES)
    images, question = grouped(opened, [catalog]), Question(target, where, classes, positive, patient_label, NONE)
    cohort = labelled(opened, [catalog], images, question, partial(asked_classes, [catalog], question), {})
    cut = _threshold(threshold, cohort.target)
    given = read_predictions(Location.of(sheet), images, catalog[REJECTED].to_pandas(), cohort.target)
    cohort = cohort.keeping(cohort.images.path.isin(given.index), "no prediction in the sheet")
    given = given.loc[cohort.images.path].reset_index(drop=True)
    if given.probabilities.isna().all():
        raise UserError(
            f'The sheet gives no probability for any patient of {dataset} who has a value for "{cohort.target.name}"'
            f"{' and meets --where' * bool(where)}. Check the sheet and the target."
        )
    # A run has a recipe. This one only gives it a name.
    recipe = load_recipe("default").model_copy(update={"name": model_name, "sensitivity": 0, "balance": False})
    experiment = Experiment(replace(cohort, grades=(grade,) if grade else ()), recipe, given.fold.to_numpy()[None])
    predictions = _with_answers(experiment.dealt, given.probabilities, cohort.target, cut)
    findings = findings_of(experiment, predictions, Reporting(anonymous, study or StudyOptions()), external=True)
    with start_run(reachable_tracking(cohort), dataset, f"{cohort.target.name}, {findings.recipe_name}") as run:
        record_run(run, outcome_of(experiment, findings))
    return Reported.of(run.id, run_folder(opened, run.id), findings)


def _threshold(asked: float | None, target: Target) -> float:
    if asked is not None and (target.positive is None or not 0 <= asked <= 1):
        raise UserError(
            f"--threshold {asked:g}: a threshold is a probability from 0 to 1, for a target of two classes. "
            "Correct it, or leave it out."
        )
    return np.nan if target.positive is None else 0.5 if asked is None else asked


def _with_answers(rows: pd.DataFrame, probabilities: pd.Series, target: Target, threshold: float) -> pd.DataFrame:
    known = probabilities.dropna()
    called = np.array(target.classes, object)[target.decide(np.stack(known.to_list()), threshold)]
    reasons = pd.Series("blank in the sheet", rows.index, object).where(probabilities.isna(), None)
    answers = {"probabilities": probabilities, "predicted": pd.Series(called, known.index), "reason": reasons}
    return with_mean_of_case(rows.assign(**answers, threshold=threshold))
