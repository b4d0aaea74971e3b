"""Classification metrics on weighted rows, so that a thousand resamples are one matrix product."""

import numpy as np

METRICS = ("auroc", "balanced_accuracy", "accuracy", "sensitivity", "specificity", "precision", "f1")


def mean_by(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The mean row of `values` for each distinct key, in the keys' sorted order."""
    _, key, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.stack([np.bincount(key, column) for column in values.T], axis=1) / counts[:, None]


def first_by(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The first value for each distinct key, in the order of `mean_by`."""
    return values[np.unique(keys, return_index=True)[1]]


def auroc(labels: np.ndarray, scores: np.ndarray) -> float:
    """One class against the rest, averaged over the classes that occur."""
    return float(np.nanmean(_auroc_by_class(labels, scores, np.ones((1, len(labels))))))


def by_class(
    labels: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Each metric of each class against the rest, as [resamples, classes]. `weights` is [resamples, rows]."""
    one_hot = np.eye(probabilities.shape[1])
    actual, called = weights @ one_hot[labels], weights @ one_hot[predicted]
    hits, total = weights @ (one_hot[labels] * one_hot[predicted]), weights.sum(1, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        sensitivity, specificity = hits / actual, 1 - (called - hits) / (total - actual)
        return {
            "auroc": _auroc_by_class(labels, probabilities, weights),
            "sensitivity": sensitivity,
            "specificity": specificity,
            "precision": np.nan_to_num(hits / called),  # a class that is never predicted scores 0
            "f1": 2 * hits / (actual + called),
        }


def overall(
    labels: np.ndarray,
    predicted: np.ndarray,
    probabilities: np.ndarray,
    weights: np.ndarray,
    positive: int | None,
) -> dict[str, np.ndarray]:
    """Each of METRICS for each resample: that of the positive class, or else the mean over classes."""
    classes = by_class(labels, predicted, probabilities, weights)
    found = {name: value.mean(1) if positive is None else value[:, positive] for name, value in classes.items()}
    found["balanced_accuracy"] = classes["sensitivity"].mean(1)
    with np.errstate(invalid="ignore"):
        found["accuracy"] = weights @ (labels == predicted) / weights.sum(1)
    return {name: found[name] for name in METRICS}


def _auroc_by_class(labels: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    areas = []
    for label, column in enumerate(scores.T):
        order = column.argsort()
        ties = np.flatnonzero(np.diff(column[order], prepend=-np.inf))
        ranked, inside = weights[:, order], labels[order] == label
        positives = np.add.reduceat(ranked * inside, ties, axis=1)
        negatives = np.add.reduceat(ranked * ~inside, ties, axis=1)
        wins = (positives * (negatives.cumsum(1) - negatives / 2)).sum(1)
        with np.errstate(invalid="ignore"):
            areas.append(wins / (positives.sum(1) * negatives.sum(1)))
    return np.stack(areas, axis=1)
