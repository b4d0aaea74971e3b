"""From the fits of a cross-validation to its findings and its outcome."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from colpo_core.cohorts.cohort import Cohort
from colpo_core.cohorts.experiment import Experiment
from colpo_core.datasets.words import counted
from colpo_core.report.findings import Embeddings, Findings, FoldSummary
from colpo_core.report.labels import load_study
from colpo_core.report.study import Study
from colpo_core.report.wording import listed
from colpo_core.runs.outcome import Outcome, Reporting, outcome_of
from colpo_core.runs.predictions import require_answers, with_answers
from colpo_core.validation.cross_validation import Fit, Validated

MOST_EMBEDDED = 2000  # points in a PCA plot


def held_out_predictions(experiment: Experiment, fits: list[Fit]) -> pd.DataFrame:
    size, tested = len(experiment.cohort.images), [fit for fit in fits if fit.split.fold is not None]
    rows = np.concatenate([fit.split.repeat * size + fit.split.testing.row.to_numpy() for fit in tested])
    answers = [answer for fit in tested for answer in fit.answers]
    return with_answers(experiment.dealt.iloc[np.sort(rows)], [answers[n] for n in rows.argsort()])


def study_of(cohort: Cohort, reporting: Reporting) -> Study:
    """The patients' other labels. Asking early finds a mistyped option before the work is done."""
    return load_study(cohort.workspace, cohort.images, cohort.scored_target, reporting.study, *cohort.grades[:1])


def findings_of(experiment: Experiment, predictions: pd.DataFrame, reporting: Reporting, **more: Any) -> Findings:
    """`more` are further fields of the findings."""
    cohort = experiment.cohort
    found = Findings(
        cohort.name,
        cohort.synthetic,
        cohort.scored_target,
        experiment.recipe,
        experiment.dealt,
        cohort.left_out,
        predictions,
        more.pop("folds", []),
        more.pop("embeddings", None),
        anonymous=reporting.anonymous,
        reserved=cohort.reserved,
        study=study_of(cohort, reporting),
        left_out_cases=cohort.left_out_cases,
        **more,
    )
    return replace(found, notices=(*cohort.notices, *found.notices))


def validated_outcome(validated: Validated, reporting: Reporting, **more: Any) -> Outcome:
    experiment, fits, model = validated.experiment, validated.fits, validated.fits[-1].model
    require_answers(predictions := held_out_predictions(experiment, fits))
    findings = findings_of(
        experiment,
        predictions,
        reporting,
        folds=[FoldSummary(fit.split.repeat, fit.split.fold, _choices(fit), fit.learned.history) for fit in fits],
        embeddings=_embeddings(validated),
        notices=model.notices,
        remarks=(*more.pop("remarks", ()), *_remarks(experiment.cohort)),
        **more,
    )
    states = {(fit.split.repeat, fit.split.fold): fit.model.state for fit in fits if fit.split.fold is not None}
    return outcome_of(experiment, findings, model, states)


def _choices(fit: Fit) -> dict[str, Any]:
    return fit.learned.choices | ({} if fit.model.threshold is None else {"threshold": fit.model.threshold})


def _remarks(cohort: Cohort) -> Iterator[str]:
    if cohort.grades:
        yield f"It was fitted to the grade beneath the classes ({listed(cohort.grades)}), which was never an input."
    if len(cohort.extra):
        yield (
            f"{counted(cohort.extra.case_id.nunique(), 'further case')} of {listed(cohort.extra.dataset.unique())}, "
            "with grades of their own, helped to train every fold and were never scored."
        )
    if cohort.everyone.dataset.nunique() > 1 and (cohort.grades or len(cohort.extra)):
        yield "Grades were standardised within each dataset, on the training patients."


def _embeddings(validated: Validated) -> Embeddings:
    """Each fold's network has a space of its own, so the first fold stands for them. Frozen features have one."""
    inputs, own = validated.inputs, validated.fits[0].learned.embeddings
    fits = validated.fits[:1] if own is not None else [fit for fit in validated.fits if fit.split.repeat == 0]
    tested = pd.concat(fit.split.testing for fit in fits)
    tested = tested[~tested.image_id.isin(inputs.unusable)]
    chosen = np.argsort(tested.image_id.to_numpy())[:MOST_EMBEDDED]  # by hash, so at random
    positions = np.concatenate([fit.positions for fit in fits])[chosen]
    examples, vectors = tested.iloc[chosen], inputs.features[positions] if own is None else own[chosen]
    sites = validated.experiment.cohort.images.site.to_numpy(object, na_value=None)[examples.row]
    return Embeddings(vectors, examples.label.to_numpy(), sites, examples.fold_group.to_numpy())
