"""The trial that fits one linear head. It is apart from its caller so that workers import little."""

import numpy as np
from threadpoolctl import threadpool_limits

from colpo_core.evaluation.head import Examples, HeadSettings, fit_head
from colpo_core.evaluation.linear import Linear


def fit_rows(
    features: np.ndarray,
    memory: float,
    threads: int,
    rows: np.ndarray,
    examples: Examples,
    settings: HeadSettings,
) -> tuple[Linear, dict[str, float | str]]:
    with threadpool_limits(threads):
        return fit_head(features[rows], examples, settings, memory)
