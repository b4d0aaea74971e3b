"""Label columns cross-validated without the images, on a run's own folds and patients."""

from dataclasses import replace

import numpy as np
import pandas as pd

from colpo_core.evaluation.columns_alone import predict_from_columns
from colpo_core.evaluation.scored import Scored
from colpo_core.evaluation.splits import assign_folds
from colpo_core.evaluation.target import Target
from colpo_core.report.columns import as_numbers

OWN_FOLDS = 5


def columns_alone(
    columns: pd.DataFrame,
    cohort: pd.DataFrame,
    model: Scored,
    target: Target,
    sensitivity: float = 0,
    balance: bool = False,
) -> Scored:
    """What `columns`, indexed by case, answer for the rows of `model`.

    Where the run has no training patients, as with a frozen model, they get folds of their own.
    """
    inputs = pd.DataFrame(
        {name: found if (found := as_numbers(one)) is not None else one for name, one in columns.items()}
    )
    probabilities, thresholds = np.zeros_like(model.probabilities), np.full(len(model), np.nan)
    strata, fitted = np.zeros(len(model), int), 0
    for repeat in np.unique(model.repeat):
        cases = cohort[cohort.repeat == repeat].drop_duplicates("case_id")
        labels, groups, folds = target.numbers(cases.label), cases.fold_group.to_numpy(), cases.fold.to_numpy()
        if len(np.unique(folds)) == 1:
            folds = assign_folds(labels, groups, OWN_FOLDS, seed=0)
        rows = np.flatnonzero(model.repeat == repeat)
        places, own = pd.Index(cases.case_id).get_indexer(model.cases[rows]), inputs.reindex(cases.case_id)
        for fold in np.unique(folds[places]):
            held = folds[places] == fold
            found = predict_from_columns(own, labels, groups, np.flatnonzero(folds != fold), places[held])
            known, width = labels[found.learned_from], found.probabilities.shape[1]
            priors = np.bincount(known, minlength=width).clip(1) if balance else np.ones(width)
            outer, inner = (one / priors / (one / priors).sum(1)[:, None] for one in (found.probabilities, found.inner))
            probabilities[rows[held], :width], strata[rows[held]], fitted = outer, fitted, fitted + 1
            if sensitivity and (positives := known == target.positive_number).any():
                scores = inner[positives, target.positive_number]
                thresholds[rows[held]] = np.quantile(scores, 1 - sensitivity, method="lower")
    predicted = target.decide(probabilities, thresholds)
    return replace(model, predicted=predicted, probabilities=probabilities, strata=strata)
