from dataclasses import replace

import numpy as np
import pytest

from colpo_core.evaluation.target import Target
from colpo_core.heads.head import HeadSettings, fit_head
from colpo_core.heads.inner_folds import Examples
from colpo_core.imaging.preprocess import Preprocessing
from colpo_core.imaging.synthetic import synthetic_photo
from colpo_core.models.pooled import PooledClassifier
from colpo_core.networks.descriptors import selected
from colpo_core.networks.fetch import fetch_weights
from colpo_core.networks.hardware import best_precision

TARGET = Target("finding", ("normal", "lesion"), "lesion")


@pytest.fixture(scope="session")
def fitted():
    """Makes a ridge head on these backbones that tells generated lesions."""

    def fit(backbones, size, descriptor="cbf", photos=80):
        weights = tuple(map(fetch_weights, backbones))
        model = PooledClassifier(TARGET, Preprocessing(size), best_precision("cpu"), {}, weights, descriptor)
        each = np.arange(photos)
        pixels = np.stack([synthetic_photo(seed, seed % 2 == 1, (size, size)).pixels for seed in range(photos)])
        features = np.hstack([part for one in model.backbones for part in selected(one.pool(pixels), descriptor)])
        settings = HeadSettings("ridge", [1.0], "z-score", inner_folds=2, seed=0, ordered=False)
        head = fit_head(features, Examples(each % 2, each, each, each >= 0), settings).linear
        return replace(model, state={"weight": head.weight, "bias": head.bias})

    return fit


@pytest.fixture(scope="session")
def small_model(fitted, seeded):
    return fitted([seeded("resnet18")], 64)


@pytest.fixture(scope="session")
def planted():
    """Makes photos that no model here was fitted to, each with a lesion away from the centre."""
    return lambda count, size: [synthetic_photo(1000 + n, True, (size, size)) for n in range(count)]
