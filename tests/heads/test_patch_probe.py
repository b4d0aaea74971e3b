import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from colpo_core.heads.patch_probe import fit_probe, moments


def patches_and_masks(images, seed=0):
    random = np.random.default_rng(seed)
    inside = (random.random((images, 50)) < 0.15).astype(np.float32)
    patches = (random.normal(size=(images, 50, 6)) + inside[..., None] * 0.7) * np.arange(1, 7) + 3
    return patches.astype(np.float32), inside


@given(st.integers(1, 9), st.sampled_from([0.1, 1, 10]))
def test_sums_in_any_two_parts_give_scikit_learns_ridge(cut, penalty):
    (patches, inside), weights = patches_and_masks(10), np.linspace(0.2, 1, 10)
    sums = sum(moments(patches[part], inside[part], weights[part]) for part in (slice(cut), slice(cut, None)))
    rows, each = patches.reshape(-1, 6), weights.repeat(50) / 50
    scaler = StandardScaler().fit(rows, sample_weight=each)
    expected = Ridge(6 * penalty).fit(scaler.transform(rows), inside.ravel(), each).coef_ / scaler.scale_
    (found,) = fit_probe(sums.astype(float), penalty)["weight"]
    np.testing.assert_allclose(found / found[0], expected / expected[0], rtol=1e-3)


def test_probabilities_are_calibrated_and_the_threshold_is_best_for_dice():
    state = fit_probe(moments(*patches_and_masks(400), np.ones(400)).astype(float), 1)
    patches, inside = patches_and_masks(400, seed=1)
    found = expit(patches @ state["weight"][0] + state["bias"][0])
    for low in (0, 0.2, 0.4, 0.6):
        among = (found >= low) & (found < low + 0.2)
        assert abs(found[among].mean() - inside[among].mean()) < 0.05

    def dice(threshold):
        return 2 * inside[found >= threshold].sum() / ((found >= threshold).sum() + inside.sum())

    assert dice(state["threshold"]) > max(map(dice, np.linspace(0.05, 0.95, 19))) - 0.01


def test_constant_features_change_nothing():
    patches, inside = patches_and_masks(40)
    padded = np.dstack([patches, np.zeros_like(inside), np.full_like(inside, 7.3)])
    found = []
    for features in (patches, padded):
        state = fit_probe(moments(features, inside, np.ones(40)).astype(float), 1)
        found.append(expit(features @ state["weight"][0] + state["bias"][0]))
    np.testing.assert_allclose(*found, atol=0.01)
