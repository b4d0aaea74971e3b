"""95% intervals that hold with few patients and at 0 and 1, with the patient as the unit.

A group is a patient, with everyone who shares a photo with her. Groups are numbered from 0.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, ndtri

Z = float(ndtri(0.975))


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})" if np.isfinite(self.value) else "n/a"


@dataclass(frozen=True)
class Statistic:
    """An estimate, with what is needed to compare it with another on the same patients."""

    estimate: Estimate
    influence: np.ndarray  # each group's part of the error; the squares add up to the variance
    size: float  # of the sample: one changed outcome moves the value by 1 / size

    @property
    def value(self) -> float:
        return self.estimate.value


UNKNOWN = Estimate(np.nan, np.nan, np.nan)
UNDEFINED = Statistic(UNKNOWN, np.zeros(0), np.nan)


def exact_interval(value: float, size: float) -> Estimate:
    """Clopper and Pearson's interval of a proportion. The counts need not be whole."""
    hits, misses = value * size, (1 - value) * size
    low = betaincinv(hits, misses + 1, 0.025) if value > 0 else 0
    high = betaincinv(hits + 1, misses, 0.975) if value < 1 else 1
    return Estimate(float(value), float(low), float(high))


def share(hits: np.ndarray, groups: np.ndarray) -> Statistic:
    """The mean of values from 0 to 1, with an exact interval.

    The sample size is Kish's effective number of groups, so more photos, visits or repeats do not narrow it.
    """
    if not len(hits):
        return UNDEFINED
    value, size = float(hits.mean()), len(hits) ** 2 / float((np.bincount(groups) ** 2).sum())
    return Statistic(exact_interval(value, size), np.bincount(groups, (hits - value) / len(hits)), size)


def average(parts: Sequence[Statistic]) -> Statistic:
    """The mean, with an interval recovered from the parts' limits and correlations (MOVER)."""
    if len(parts) == 1:
        return parts[0]
    values, lows, highs = np.array([(one.value, one.estimate.low, one.estimate.high) for one in parts]).T
    if np.isnan(values).any():
        return UNDEFINED
    influences = _aligned(parts)
    covariance = influences @ influences.T
    errors = np.sqrt(covariance.diagonal())
    correlation = (covariance / np.maximum(np.outer(errors, errors), 1e-30)).clip(0, 1)
    np.fill_diagonal(correlation, 1)
    down, up = (float(np.sqrt(arm @ correlation @ arm)) / len(parts) for arm in (values - lows, highs - values))
    value, size = float(values.mean()), len(parts) / np.linalg.norm([1 / one.size for one in parts])
    return Statistic(Estimate(value, value - down, value + up), influences.mean(0), float(size))


def paired(first: Statistic, second: Statistic) -> Estimate:
    """The first less the second, on the same patients.

    For proportions this is Bonett and Price's interval, which adds one disagreement each way. For AUROCs it is
    DeLong's. A value of 0 or 1 shows no variance, so there the two intervals are combined.
    """
    value, size = first.value - second.value, min(first.size, second.size)
    if np.isnan(value) or {first.value, second.value} & {0, 1}:
        return unpaired(first.estimate, second.estimate)
    variance = (np.subtract(*_aligned([first, second])) ** 2).sum()
    centre, disagreements = value * size / (size + 2), size**2 * variance + size * value**2 + 2
    arm = Z * np.sqrt((disagreements / (size + 2) - centre**2) / (size + 2))
    return Estimate(value, float(max(centre - arm, -1)), float(min(centre + arm, 1)))


def unpaired(first: Estimate, second: Estimate) -> Estimate:
    """The first less the second, on different patients, by Newcombe's method of squaring and adding."""
    value = first.value - second.value
    down = np.hypot(first.value - first.low, second.high - second.value)
    up = np.hypot(first.high - first.value, second.value - second.low)
    return Estimate(value, float(value - down), float(value + up))


def _aligned(parts: Sequence[Statistic]) -> np.ndarray:
    groups = max(len(one.influence) for one in parts)
    return np.stack([np.pad(one.influence, (0, groups - len(one.influence))) for one in parts])
