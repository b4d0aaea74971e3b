"""From the fits of a cross-validation to its findings and its rows in the store."""

import numpy as np
import pandas as pd
import pyarrow as pa

from colpo_core.evaluation.target import Target
from colpo_core.pipeline.experiment import NEVER_HELD_OUT, Experiment
from colpo_core.pipeline.learner import Validated
from colpo_core.recipes.schema import Recipe
from colpo_core.report.findings import Embeddings, Findings, FoldSummary
from colpo_core.store.tables import COHORTS, PREDICTIONS, Table

MOST_EMBEDDED = 2000  # points in a PCA plot


def findings_of(experiment: Experiment, recipe: Recipe, validated: Validated) -> Findings:
    cohort = experiment.cohort
    dealt = [
        cohort.images.assign(repeat=n, fold=folds, dataset=cohort.photos.dataset)
        for n, folds in enumerate(experiment.folds)
    ]
    rows = pd.concat(dealt, ignore_index=True)
    return Findings(
        cohort.photos.dataset,
        cohort.photos.description.synthetic,
        cohort.target,
        recipe,
        rows,
        cohort.left_out,
        _predictions(rows, len(cohort.images), cohort.target, validated),
        [
            FoldSummary(s.repeat, s.fold, fit.choices, fit.history)
            for s, fit in zip(validated.splits, validated.fits, strict=True)
        ],
        _embeddings(validated),
    )


def stored(findings: Findings) -> dict[Table, pa.Table]:
    cohort = findings.cohort.assign(fold=findings.cohort.fold.astype("Int32").replace(NEVER_HELD_OUT, pd.NA))
    return {
        COHORTS: _arrow(cohort, COHORTS),
        PREDICTIONS: stored_predictions(findings.predictions, findings.target),
    }


def stored_predictions(predictions: pd.DataFrame, target: Target) -> pa.Table:
    named = [
        None if row is None else list(zip(target.classes, row.tolist(), strict=True))
        for row in predictions.probabilities
    ]
    return _arrow(predictions.assign(probabilities=named), PREDICTIONS)


def _arrow(rows: pd.DataFrame, table: Table) -> pa.Table:
    return pa.Table.from_pandas(rows, table.stored, preserve_index=False).replace_schema_metadata()


def _predictions(rows: pd.DataFrame, images: int, target: Target, validated: Validated) -> pd.DataFrame:
    probabilities, predicted = np.full(len(rows), None), np.full(len(rows), None)
    for split, fit in zip(validated.splits, validated.fits, strict=True):
        for row, found in zip(split.repeat * images + split.testing.row, fit.probabilities, strict=True):
            probabilities[row], predicted[row] = found, target.classes[target.decide(found)]
    reasons = [validated.declined.get(image_id) for image_id in rows.image_id]
    predictions = rows.assign(predicted=predicted, probabilities=probabilities, reason=reasons)
    return predictions[predictions.fold != NEVER_HELD_OUT].reset_index(drop=True)


def _embeddings(validated: Validated) -> Embeddings:
    """Each fold's network has a space of its own, so the first fold stands for them. Frozen features have one."""
    first, own = validated.splits[0], validated.fits[0].embeddings
    if own is not None:
        return Embeddings(own[:MOST_EMBEDDED], first.testing.label.to_numpy()[:MOST_EMBEDDED])
    examples = pd.concat(split.testing for split in validated.splits if split.repeat == 0).sort_values("row")[
        :MOST_EMBEDDED
    ]
    return Embeddings(validated.inputs[examples.position.to_numpy()], examples.label.to_numpy())
