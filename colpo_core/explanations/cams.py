"""Grad-CAM (Selvaraju et al., 2017), on the maps that the head reads."""

import numpy as np

from colpo_core.explanations.maps import blended, normalised
from colpo_core.explanations.subject import Attribution, Subject

THRESHOLDS = (0.3, 0.5, 0.6)


def gradcam(subject: Subject) -> Attribution:
    """From 0 to 1."""
    grids = []
    for activations, gradients in subject.classifier.gradients(subject.pixels, subject.contrast):
        grid = np.tensordot(gradients.mean(axis=(1, 2)), activations, 1)
        grids.append(_as_pooled(grid, gradients) if subject.classifier.centred else grid)
    return Attribution(normalised(blended(grids, subject.size).clip(min=0)), thresholds=THRESHOLDS)


def _as_pooled(grid: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """Centre the grid, and weigh each cell as the pooling does, which the gradients show.

    The head was fitted to centred features, so zero means nothing: the map would be empty or full.
    """
    cells = np.abs(gradients).sum(axis=0) + 1e-30
    return (grid - np.average(grid, weights=cells)) * cells / cells.mean()
