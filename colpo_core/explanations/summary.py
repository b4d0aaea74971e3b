"""Scores of many images, by method: always on the same images as the random and the centre map."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from colpo_core.evaluation.intervals import share

BASELINES = ("random", "centre")


@dataclass(frozen=True)
class MethodScores:
    """Means over images."""

    method: str
    images: int
    peak_inside: float
    peak_low: float  # an exact 95% interval, with patients as the unit
    peak_high: float
    overlap: float
    pixel_auroc: float
    deletion: float
    randomised: float  # how much the map resembles that of a scrambled model: 0 not at all, 1 fully
    deletion_curve: list[float]


@dataclass(frozen=True)
class Verdicts:
    """A row of the first paper's Table 8, by its own lenient rule and by the peak."""

    technique: str
    correct: int
    incorrect: int
    performance: float
    by_peak: float


def method_scores(rows: pd.DataFrame) -> list[MethodScores]:
    """`rows` are scored rows of `explanations`, with a `fold_group`."""
    by_method = dict(list(rows.groupby("method")))
    return [_means(name, by_method[name]) for name in sorted(by_method, key=lambda name: (name in BASELINES, name))]


def table_8(rows: pd.DataFrame) -> list[Verdicts]:
    """From each library's own run if there are both, and else from the ensemble's. Empty if there is neither.

    Trying one method, and the other where it fails, succeeds on the same images in either order. So collective I
    and II are equal, and what they have to beat is two guesses: the centre, and else a random map.
    """
    present = set(rows.method)
    pairs = [pair for pair in (["shap", "lime"], ["ensemble/shap", "ensemble/lime"]) if present.issuperset(pair)]
    if not pairs:
        return []
    shap, lime = pairs[0]
    techniques = {
        "independent SHAP": [shap],
        "independent LIME": [lime],
        "collective I (LIME, else SHAP)": [lime, shap],
        "collective II (SHAP, else LIME)": [shap, lime],
        "random": ["random"],
        "centre": ["centre"],
        "centre, else random": ["centre", "random"],
    }
    verdicts = []
    for technique, tried in techniques.items():
        found = rows[rows.method.isin(tried)].groupby("path")[["touches", "peak_inside"]].any()
        correct, means = int(found.touches.sum()), found.mean().tolist()
        verdicts.append(Verdicts(technique, correct, len(found) - correct, *means))
    return verdicts


def _means(method: str, rows: pd.DataFrame) -> MethodScores:
    numbers = rows[["peak_inside", "overlap", "pixel_auroc", "deletion", "randomised"]].astype(float)
    inside = share(numbers.peak_inside.to_numpy(), pd.factorize(rows.fold_group)[0]).estimate
    peak, overlap, auroc, deletion, randomised = numbers.assign(randomised=numbers.randomised.abs()).mean().tolist()
    curve = np.mean(rows.deletion_curve.tolist(), axis=0).tolist()
    return MethodScores(method, len(rows), peak, inside.low, inside.high, overlap, auroc, deletion, randomised, curve)
