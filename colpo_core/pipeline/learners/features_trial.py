"""The trial that fits one model to stored features. It is apart from its caller so that workers import little."""

from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from colpo_core.heads.inner_folds import Examples, HeldOut, InnerFolds
from colpo_core.models.classifier import State
from colpo_core.models.pooled import PooledClassifier
from colpo_core.pipeline.compute.trials import trial_threads

_ROWS_FOR_THREADS = 1000  # on smaller matrices threads gain nothing, and beside a busy process they wait for each other


def fit_rows(
    model: PooledClassifier,
    recipe: Any,
    features: np.ndarray,
    memory: float,
    rows: tuple[np.ndarray, np.ndarray],
    examples: Examples,
    inner: InnerFolds,
) -> tuple[State, HeldOut, np.ndarray, dict[str, Any]]:
    """`rows` are those to train on and those to score. Returns the first fields of a `Learned`."""
    training, testing = rows
    with threadpool_limits(trial_threads() if len(training) > _ROWS_FOR_THREADS else 1):
        state, held_out, choices = model.fit(features[training], examples, recipe, inner, memory)
        return state, held_out, model.with_state(state).score_features(features[testing]), choices
