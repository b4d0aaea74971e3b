"""Grad-CAM (Selvaraju et al., 2017) and Grad-CAM++ (Chattopadhay et al., 2018), on the maps that the head reads."""

from collections.abc import Callable

import numpy as np

from colpo_core.explanations.maps import blended, normalised
from colpo_core.explanations.subject import Attribution, Subject
from colpo_core.models.pooled import PooledClassifier

THRESHOLDS = (0.3, 0.5, 0.6)


def gradcam(subject: Subject) -> Attribution:
    return _cam(subject, lambda activations, gradients: gradients.mean(axis=(1, 2)))


def gradcam_plus_plus(subject: Subject) -> Attribution:
    return _cam(subject, _weights_of_positive_gradients)


def _weights_of_positive_gradients(activations: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    # The paper's g^2 / (2 g^2 + sum(A) g^3), with g^2 cancelled. It assumes A >= 0, which a transformer does not give.
    positive, totals = gradients.clip(min=0), activations.sum(axis=(1, 2), keepdims=True).clip(min=0)
    return (positive / (2 + totals * positive)).mean(axis=(1, 2))


def _cam(subject: Subject, weigh: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Attribution:
    """From 0 to 1."""
    grids = [np.tensordot(weigh(a, gradients), a, 1) for a, gradients in _activations_and_gradients(subject)]
    cam = blended(grids, subject.size)
    if isinstance(subject.classifier, PooledClassifier):
        # Its head was fitted to centred features, so zero means nothing: the map would be empty or full.
        cam -= cam.mean()
    return Attribution(normalised(cam.clip(min=0)), thresholds=THRESHOLDS)


def _activations_and_gradients(subject: Subject) -> list[tuple[np.ndarray, np.ndarray]]:
    import torch

    maps, rest = subject.classifier.last_maps(subject.pixels[None])
    maps = [one.detach().requires_grad_() for one in maps]
    with torch.enable_grad():
        logits = rest(maps)[0]
        gradients = torch.autograd.grad(logits @ logits.new_tensor(subject.contrast), maps)
    return [(a[0].numpy(force=True), g[0].numpy(force=True)) for a, g in zip(maps, gradients, strict=True)]
