"""One set of perturbations that serves both SHAP and LIME.

LIME tosses a coin for each superpixel, so it hides about half; SHAP mostly hides nearly none or nearly all. But both
then fit a weighted regression, and either can use the other's draws if each number of hidden superpixels gets the
total weight that the library's own sampling would give it.
"""

from functools import lru_cache

import numpy as np
from scipy.stats import binom

_CANDIDATES = 32


@lru_cache(maxsize=32)
def draw(count: int, samples: int, seed: int) -> np.ndarray:
    """Rows with a 1 for each superpixel that is shown. The first shows all of them, and the second none.

    Each row comes with its complement, which cancels the noise from pairs of superpixels acting together.
    Every superpixel is shown alone once, since SHAP leans on those rows most. Each further row is, of several
    candidates, the one that the rows so far say least about.
    """
    rng = np.random.default_rng(seed)
    rows, uncertainty = [np.ones(count, bool), *np.eye(count, dtype=bool)], np.eye(count)
    for size in rng.permutation(_sizes(count, samples // 2 - len(rows))):
        candidates = rng.random((_CANDIDATES, count)).argsort(axis=1) < size
        centred = candidates - size / count
        best = ((centred @ uncertainty) * centred).sum(axis=1).argmax()
        learned = uncertainty @ centred[best]
        uncertainty -= np.outer(learned, learned) / (1 + learned @ centred[best])
        rows.append(candidates[best])
    return np.stack([rows, np.logical_not(rows)], axis=1).reshape(-1, count).astype(float)


def shap_weights(shown: np.ndarray) -> np.ndarray:
    """The Shapley kernel, for rows that neither show nor hide everything."""
    sizes = shown.sum(axis=1)
    return _shared_among_equals(1 / (sizes * (shown.shape[1] - sizes)), sizes)


def lime_weights(shown: np.ndarray) -> np.ndarray:
    """The chance that LIME's coins would show so many."""
    sizes = shown.sum(axis=1)
    return _shared_among_equals(binom.pmf(sizes, shown.shape[1], 0.5), sizes)


def _shared_among_equals(weights: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return weights / np.bincount(sizes.astype(int))[sizes.astype(int)]


def _sizes(count: int, rows: int) -> np.ndarray:
    """How many superpixels to show: half of the rows as LIME would draw it, and half as SHAP would."""
    sizes = np.arange(2, count - 1)
    kernel = 1 / (sizes * (count - sizes))
    cumulative = np.cumsum(binom.pmf(sizes, count, 0.5) + kernel / kernel.sum())
    return sizes[np.searchsorted(cumulative / cumulative[-1], (np.arange(rows) + 0.5) / rows)]
