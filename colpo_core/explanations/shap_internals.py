"""The one use of shap's private interface. It takes no samples from outside, so pyproject.toml caps its version."""

import numpy as np


def solve_kernel_shap(shown: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Shapley values, by putting shap's explainer in the state that its own sampling leaves.

    The first row of `shown` shows everything, and the second nothing. `weights` are those of the other rows.
    """
    from shap import KernelExplainer

    count = shown.shape[1]
    explainer = KernelExplainer(lambda _: scores[1:2], np.zeros((1, count)))
    explainer.M, explainer.fx, explainer.l1_reg = count, scores[:1], False
    explainer.maskMatrix, explainer.ey, explainer.kernelWeights = shown[2:], scores[2:, None], weights
    return explainer.solve(fraction_evaluated=0, dim=0)[0]
