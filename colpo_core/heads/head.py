"""Fitting a ridge or SVM head to one training fold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from colpo_core.heads.inner_folds import Examples, HeldOut, InnerFolds, cross_fit
from colpo_core.heads.linear import Linear
from colpo_core.heads.ridge import Ridge
from colpo_core.heads.scaling import Scaling, scale_in_place

if TYPE_CHECKING:
    from colpo_core.heads.svm import GramSvm, PrimalSvm

MOST_LEFT_OUT = 4000  # examples, whose square matrix is inverted


@dataclass(frozen=True)
class HeadSettings:
    model: Literal["svm", "ridge"]
    candidates: Sequence[float]  # values of C, or penalties
    scaling: Scaling
    inner_folds: int
    seed: int
    ordered: bool
    inner_repeats: int = 1
    exact: bool = False  # a small ridge with nothing to choose leaves out each patient in turn, and deals no folds


@dataclass(frozen=True)
class Head:
    linear: Linear  # on raw features, and not yet calibrated
    held_out: HeldOut
    choices: dict[str, float | str]


def fit_head(features: np.ndarray, examples: Examples, settings: HeadSettings, memory: float = np.inf) -> Head:
    """Choose among the candidates on inner folds, and fit the best to all rows. `features` is scaled in place."""
    scaler = scale_in_place(features, settings.scaling)
    solver = _solver(features, examples, settings, memory)
    simplest_first = sorted(settings.candidates, reverse=settings.model == "ridge")
    inner = InnerFolds(settings.inner_folds, settings.seed, settings.inner_repeats)
    if settings.exact and isinstance(solver, Ridge) and len(simplest_first) == 1 and len(features) <= MOST_LEFT_OUT:
        best, rows = simplest_first[0], np.flatnonzero(examples.original)
        held_out = HeldOut(rows, solver.leave_each_out(examples.groups, best)[rows])
    else:
        best, held_out = cross_fit(solver.fit, features, examples, simplest_first, inner)
    [head] = solver.fit(np.arange(len(features)), [best])
    choices: dict[str, float | str] = {"C" if settings.model == "svm" else "penalty": best, "solver": solver.name}
    return Head(scaler.on_raw_features(head), held_out, choices)


def _solver(
    features: np.ndarray, examples: Examples, settings: HeadSettings, memory: float
) -> Ridge | GramSvm | PrimalSvm:
    if settings.model == "ridge":
        return Ridge(features, examples.labels, examples.cases, settings.ordered, examples.grades)
    from colpo_core.heads.svm import svm_for  # scikit-learn takes a second to import

    return svm_for(features, examples.labels, memory)
