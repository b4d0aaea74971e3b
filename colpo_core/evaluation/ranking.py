"""The AUROC and the ROC curve, from pairs of patients that one model scored.

Each fold's model has a scale of its own, which carries the prevalence of the other folds. So a positive is ranked
against the negatives of her stratum alone: her fold, or her fold and subgroup. Strata are averaged with the
Mantel-Haenszel weights, positives * negatives / all, which give a stratum with one class no say.
"""

import numpy as np
from scipy.optimize import brentq

from colpo_core.evaluation.intervals import UNDEFINED, Estimate, Statistic, Z


class Ranking:
    """Holds the rows whose stratum has both classes. `kept` says which they are."""

    def __init__(self, positive: np.ndarray, scores: np.ndarray, strata: np.ndarray) -> None:
        stratum = np.unique(strata, return_inverse=True)[1]
        positives, sizes = np.bincount(stratum, positive), np.bincount(stratum)
        mixed = (positives > 0) & (positives < sizes)
        self.kept = mixed[stratum]
        self.positive, self._stratum = positive[self.kept], (mixed.cumsum() - 1)[stratum[self.kept]]
        positives, negatives = positives[mixed], (sizes - positives)[mixed]
        weights = positives * negatives / (positives + negatives)
        self._weights = weights / weights.sum() if mixed.any() else weights
        own_class = np.where(self.positive, positives[self._stratum], negatives[self._stratum])
        self.row_weights = self._weights[self._stratum] / own_class  # they add up to 1 in each class

        order = np.lexsort((-scores[self.kept], self._stratum))
        new = np.diff(scores[self.kept][order], prepend=np.inf) != 0
        self._tie = np.empty(len(order), int)
        self._tie[order] = (new | (np.diff(self._stratum[order], prepend=-1) != 0)).cumsum() - 1
        self._above, self._tied = self._ahead(~self.positive)

    def __bool__(self) -> bool:
        return bool(self.kept.any())

    def _ahead(self, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the shares of her stratum's `members` that score higher, and the same."""
        tied, total = np.bincount(self._tie, members), np.bincount(self._stratum, members)
        above = (tied.cumsum() - tied)[self._tie] - (total.cumsum() - total)[self._stratum]
        return above / total[self._stratum], tied[self._tie] / total[self._stratum]

    def called(self, false_positive_rate: float) -> np.ndarray:
        """Who is called positive when each stratum is cut at this rate. Those tied at the cut count in part."""
        room = false_positive_rate - self._above + 1e-12
        return np.divide(room, self._tied, out=(room >= 0).astype(float), where=self._tied > 0).clip(0, 1)

    def sensitivity(self, false_positive_rate: float) -> float:
        """A point of the ROC curve, whose area is `auroc`."""
        return min(float((self.called(false_positive_rate) * self.row_weights)[self.positive].sum()), 1.0)

    @property
    def area(self) -> float:
        return round(float(((1 - self._above - self._tied / 2) * self.row_weights)[self.positive].sum()), 12)

    def auroc(self, groups: np.ndarray, repeats: int = 1, crossed: bool = False) -> Statistic:
        """With Newcombe's score interval, which holds at 0 and 1, widened to DeLong's variance where that is larger.

        Each patient stands `repeats` times, in other strata. `crossed` says that the strata's models were trained on
        each other's patients.
        """
        if not self:
            return UNDEFINED
        groups, (above, tied) = groups[self.kept], self._ahead(self.positive)
        placements = np.where(self.positive, 1 - self._above - self._tied / 2, above + tied / 2)
        value = self.area
        m, n = (self._patients(groups, members) for members in (self.positive, ~self.positive))
        patients = np.where(self.positive, m.sum(), n.sum()) / repeats
        unbiased = np.sqrt(patients / np.maximum(patients - 1, 1))
        influence = np.bincount(groups, (placements - value) * self.row_weights * unbiased)
        per_pair = repeats * self._weights**2 / (m * n)
        pairs, shared = 1 / per_pair.sum(), per_pair @ ((m + n) / 2 - 1)

        def variance(area: float) -> float:
            return area * (1 - area) * (1 / pairs + shared * ((1 - area) / (2 - area) + area / (1 + area)))

        scale = max(1.0, float(influence @ influence) / variance(value)) if 0 < value < 1 else 1

        def beyond(area: float) -> float:
            return (area - value) ** 2 - Z**2 * scale * variance(area) * (_between_folds(area) if crossed else 1)

        def limit(end: int) -> float:
            start = min(max(value, 1e-12), 1 - 1e-12)
            if abs(value - end) < 1e-9:
                return float(end)
            return brentq(beyond, start, end)

        return Statistic(Estimate(value, limit(0), limit(1)), influence, float(pairs))

    def _patients(self, groups: np.ndarray, members: np.ndarray) -> np.ndarray:
        """Kish's effective number of groups among each stratum's `members`."""
        strata = len(self._weights)
        cells, rows = np.unique(groups[members].astype(np.int64) * strata + self._stratum[members], return_counts=True)
        return np.bincount(cells % strata, rows) ** 2 / np.bincount(cells % strata, rows**2)


def _between_folds(area: float) -> float:
    """How many times larger the variance is under cross-validation.

    A chance likeness between two folds helps each to predict the other, and so counts twice. At chance that doubles
    the variance. In simulations the excess fades as the signal grows, and is gone by an AUROC of 0.9.
    """
    return float(np.interp(area, (0.5, 0.9), (2, 1)))
