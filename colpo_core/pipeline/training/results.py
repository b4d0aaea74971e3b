"""From the fits of a cross-validation to its findings and its rows in the store."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from colpo_core.cohorts.experiment import NEVER_HELD_OUT, Experiment
from colpo_core.datasets.words import few
from colpo_core.errors import UserError
from colpo_core.evaluation.scoring import with_mean_of_case
from colpo_core.evaluation.target import Target
from colpo_core.models.classifier import Answer
from colpo_core.pipeline.learners.validation import Fit, Validated
from colpo_core.recipes.schema import Recipe
from colpo_core.report.findings import Embeddings, Findings, FoldSummary
from colpo_core.store.tables import COHORTS, PREDICTIONS, Table

MOST_EMBEDDED = 2000  # points in a PCA plot


def findings_of(experiment: Experiment, recipe: Recipe, validated: Validated, anonymous: bool = False) -> Findings:
    cohort, done = experiment.cohort, list(zip(validated.splits, validated.fits, strict=True))
    dealt = [cohort.images.assign(repeat=n, fold=folds) for n, folds in enumerate(experiment.folds)]
    rows = pd.concat(dealt, ignore_index=True).assign(dataset=cohort.photos.dataset)
    answers = [Answer(None, None, validated.inputs.unusable.get(image_id)) for image_id in rows.image_id]
    thresholds, clinical = np.full(len(rows), np.nan), np.full((len(rows), len(cohort.target.classes)), np.nan)
    for split, fit in done:
        where = split.repeat * len(cohort.images) + split.testing.row.to_numpy()
        thresholds[where] = fit.state.get("threshold", np.nan)
        clinical[where] = np.nan if fit.clinical_only is None else fit.clinical_only
        for row, answer in zip(where, fit.answers, strict=True):
            answers[row] = answer
    held_out = rows.fold != NEVER_HELD_OUT
    predictions = with_answers(rows, answers, thresholds)[held_out]
    alone = predictions.assign(probabilities=list(clinical[held_out]), threshold=np.nan) if recipe.clinical else None
    return Findings(
        cohort.photos.dataset,
        cohort.photos.description.synthetic,
        cohort.target,
        recipe,
        rows,
        cohort.left_out,
        predictions.reset_index(drop=True),
        [FoldSummary(split.repeat, split.fold, _choices(fit), fit.learned.history) for split, fit in done],
        _embeddings(cohort.images, validated),
        anonymous=anonymous,
        clinical_only=alone,
        reserved=cohort.reserved,
    )


def _choices(fit: Fit) -> dict[str, Any]:
    return fit.learned.choices | ({"threshold": float(fit.state["threshold"])} if "threshold" in fit.state else {})


def with_answers(rows: pd.DataFrame, answers: Sequence[Answer], threshold: np.ndarray | float) -> pd.DataFrame:
    """Rows of a cohort as predictions, in the form that evaluation/scoring.py takes."""
    if not any(answer.label for answer in answers):
        reasons = few(list(dict.fromkeys(answer.reason for answer in answers if answer.reason)), 3)
        raise UserError(f"The model declined every image, so there is nothing to score: {reasons}.")
    rows = rows.assign(
        predicted=[answer.label for answer in answers],
        probabilities=[answer.probabilities and np.array(list(answer.probabilities.values())) for answer in answers],
        threshold=threshold,
        reason=[answer.reason for answer in answers],
    )
    return with_mean_of_case(rows)


def stored(findings: Findings) -> dict[Table, pa.Table]:
    cohort = findings.cohort.assign(fold=findings.cohort.fold.astype("Int32").replace(NEVER_HELD_OUT, pd.NA))
    return {COHORTS: _arrow(cohort, COHORTS), PREDICTIONS: stored_predictions(findings.predictions, findings.target)}


def stored_predictions(predictions: pd.DataFrame, target: Target) -> pa.Table:
    def named(column: pd.Series) -> list:
        return [None if row is None else list(zip(target.classes, row.tolist(), strict=True)) for row in column]

    columns = {name: named(predictions[name]) for name in ("probabilities", "case_probabilities")}
    return _arrow(predictions.assign(**columns), PREDICTIONS)


def _arrow(rows: pd.DataFrame, table: Table) -> pa.Table:
    return pa.Table.from_pandas(rows, table.stored, preserve_index=False).replace_schema_metadata()


def _embeddings(images: pd.DataFrame, validated: Validated) -> Embeddings:
    """Each fold's network has a space of its own, so the first fold stands for them. Frozen features have one."""
    own = validated.fits[0].learned.embeddings
    if own is None:
        examples = pd.concat(split.testing for split in validated.splits if split.repeat == 0)
        examples = examples.sort_values("image_id")[:MOST_EMBEDDED]  # a hash, so this is a random sample
        vectors = validated.inputs.values[examples.position.to_numpy()]
    else:
        examples, vectors = validated.splits[0].testing[:MOST_EMBEDDED], own[:MOST_EMBEDDED]
    sites = images.site.to_numpy(object, na_value=None)[examples.row]
    return Embeddings(vectors, examples.label.to_numpy(), sites, examples.fold_group.to_numpy())
