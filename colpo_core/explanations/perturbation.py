"""SHAP and LIME over superpixels: each library's own run, and both on one set of evaluations."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import replace
from typing import Any

import numpy as np

from colpo_core.explanations.maps import normalised
from colpo_core.explanations.sampling import draw, lime_weights, shap_weights
from colpo_core.explanations.shap_internals import solve_kernel_shap
from colpo_core.explanations.subject import Attribution, Subject
from colpo_core.explanations.superpixels import Superpixels

LIME_SAMPLES, SHAP_SAMPLES, SHARED_SAMPLES = 1000, 500, 600
LIME_KERNEL_WIDTH = 0.25  # lime's default for images


def shap_map(subject: Subject) -> Attribution:
    superpixels = Superpixels(subject)
    return Attribution(superpixels.painted(shap_values(superpixels)))


def lime_map(subject: Subject) -> Attribution:
    superpixels = Superpixels(subject)
    return Attribution(superpixels.painted(lime_values(superpixels)))


def ensemble(subject: Subject) -> Attribution:
    """The consensus is the mean of the two maps, each scaled to its own strongest value."""
    superpixels = Superpixels(replace(subject, classifier=subject.classifier.quickened()))
    parts = {name: superpixels.painted(values) for name, values in shared_values(superpixels).items()}
    return Attribution(np.mean([normalised(part) for part in parts.values()], axis=0), parts)


def shap_values(superpixels: Superpixels) -> np.ndarray:
    from shap import KernelExplainer

    explainer = KernelExplainer(superpixels.scores, np.zeros((1, superpixels.count)))
    with _global_seed(superpixels.subject.seed):
        # By default shap would keep ten superpixels and call the rest zero.
        return explainer.shap_values(np.ones(superpixels.count), nsamples=SHAP_SAMPLES, l1_reg=False)


def lime_values(superpixels: Superpixels) -> np.ndarray:
    """lime switches off the pixels of a stand-in, one for each superpixel, so that both libraries hide alike."""
    from lime.lime_image import LimeImageExplainer

    explainer = LimeImageExplainer(feature_selection="none", random_state=superpixels.subject.seed)
    with redirect_stderr(io.StringIO()):  # its progress bar has no switch
        found = explainer.explain_instance(
            np.ones((1, superpixels.count, 3)),
            lambda stand_ins: superpixels.scores(stand_ins[:, 0, :, 0])[:, None],
            labels=(0,),
            top_labels=None,
            hide_color=0,
            num_samples=LIME_SAMPLES,
            batch_size=LIME_SAMPLES,
            segmentation_fn=lambda _: np.arange(superpixels.count)[None],
        )
    return _in_order(found.local_exp[0])


def shared_values(superpixels: Superpixels) -> dict[str, np.ndarray]:
    """Each superpixel's value by either library, from one pass of the model over the perturbed images."""
    shown = draw(superpixels.count, SHARED_SAMPLES, superpixels.subject.seed)
    scores = superpixels.scores(shown)
    return {"shap": solve_kernel_shap(shown, scores, shap_weights(shown[2:])), "lime": _solve_with_lime(shown, scores)}


def _solve_with_lime(shown: np.ndarray, scores: np.ndarray) -> np.ndarray:
    from lime.lime_base import LimeBase

    # Weights that sum to the usual number of samples leave its ridge penalty as strong as usual.
    weights = LIME_SAMPLES * lime_weights(shown)
    base = LimeBase(lambda distances: weights * np.exp(-((distances / LIME_KERNEL_WIDTH) ** 2) / 2))
    cosine_distances = 1 - np.sqrt(shown.mean(axis=1))
    found = base.explain_instance_with_data(shown, scores[:, None], cosine_distances, 0, None, "none")
    return _in_order(found[1])


def _in_order(ranked: list[tuple[int, Any]]) -> np.ndarray:
    return np.array([value for _, value in sorted(ranked)])


@contextmanager
def _global_seed(seed: int) -> Iterator[None]:
    """shap draws from numpy's global generator, which the user's program gets back as it was."""
    state = np.random.get_state()
    np.random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(state)
