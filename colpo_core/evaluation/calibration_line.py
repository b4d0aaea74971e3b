"""The calibration slope and intercept: logistic regressions of the outcome on the stated log odds."""

import warnings

import numpy as np
from scipy.special import logit
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM

from colpo_core.evaluation.intervals import UNKNOWN, Estimate
from colpo_core.evaluation.ranking import Ranking

CERTAIN = 1e-6  # probabilities are kept this far from 0 and 1


def calibration_slope(positive: np.ndarray, stated: np.ndarray, groups: np.ndarray, strata: np.ndarray) -> Estimate:
    """1 is ideal, and less means too sure. Each stratum has an intercept of its own.

    There is none where the classes do not overlap.
    """
    odds = _log_odds(stated)
    ranking = Ranking(positive, odds, strata)
    kept = ranking.kept
    stratum = np.unique(strata[kept], return_inverse=True)[1]
    if not ranking or not all(_ever_above(own, odds[kept], stratum) for own in (ranking.positive, ~ranking.positive)):
        return UNKNOWN
    inputs = np.c_[odds[kept], np.eye(stratum.max() + 1)[stratum]]
    return _first_coefficient(GLM(ranking.positive.astype(float), inputs, Binomial()), groups[kept])


def calibration_intercept(positive: np.ndarray, stated: np.ndarray, groups: np.ndarray) -> Estimate:
    """With the slope held at 1. 0 is ideal, and less means that the stated risks are too high."""
    if positive.all() or not positive.any():
        return UNKNOWN
    return _first_coefficient(
        GLM(positive.astype(float), np.ones((len(stated), 1)), Binomial(), _log_odds(stated)), groups
    )


def _log_odds(stated: np.ndarray) -> np.ndarray:
    return logit(stated.clip(CERTAIN, 1 - CERTAIN))


def _ever_above(members: np.ndarray, odds: np.ndarray, stratum: np.ndarray) -> bool:
    """Whether in some stratum a member scores higher than one of the others."""
    lowest = np.full(stratum.max() + 1, np.inf)
    np.minimum.at(lowest, stratum[~members], odds[~members])
    return bool((odds > lowest[stratum])[members].any())


def _first_coefficient(model: GLM, groups: np.ndarray) -> Estimate:
    """Where a patient has several rows, the interval is robust to that."""
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": groups}} if 1 < len(set(groups)) < len(groups) else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a fit that fails is told by `converged`
        fitted = model.fit(start_params=np.zeros(model.exog.shape[1]), method="bfgs", maxiter=500, **clustered)
    if not fitted.mle_retvals["converged"]:
        return UNKNOWN
    return Estimate(float(fitted.params[0]), *map(float, fitted.conf_int()[0]))
