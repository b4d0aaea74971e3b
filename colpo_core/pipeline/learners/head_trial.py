"""The trial that fits one linear head. It is apart from its caller so that workers import little."""

import numpy as np
from threadpoolctl import threadpool_limits

from colpo_core.heads.head import Examples, Head, HeadSettings, fit_head


def fit_rows(
    features: np.ndarray,
    memory: float,
    threads: int,
    rows: np.ndarray,
    examples: Examples,
    settings: HeadSettings,
) -> Head:
    with threadpool_limits(threads):
        return fit_head(features[rows], examples, settings, memory)
