"""Means by key, and the plain AUROC of one model's scores."""

import numpy as np

from colpo_core.evaluation.ranking import Ranking


def mean_by(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The mean row of `values` for each distinct key, in the keys' sorted order."""
    _, key, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.stack([np.bincount(key, column) for column in values.T], axis=1) / counts[:, None]


def first_by(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The first value for each distinct key, in the order of `mean_by`."""
    return values[np.unique(keys, return_index=True)[1]]


def auroc(labels: np.ndarray, scores: np.ndarray) -> float:
    """One class against the rest, averaged over the classes that occur."""
    rankings = (Ranking(labels == label, column, np.zeros(len(labels))) for label, column in enumerate(scores.T))
    areas = [ranking.area for ranking in rankings if ranking]
    return float(np.mean(areas)) if areas else np.nan
