"""Calibration, agreement and the site check, against references and planted effects."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss, cohen_kappa_score

from colpo_core.evaluation.agreement import agreement
from colpo_core.evaluation.reliability import brier_score, expected_calibration_error, reliability_bins
from colpo_core.evaluation.sites import site_from_features


@pytest.mark.parametrize("classes", [2, 4])
def test_true_probabilities_are_calibrated_and_sharpened_ones_are_not(classes):
    random = np.random.default_rng(0)
    true = random.dirichlet(np.ones(classes), 10_000)
    labels = random.multinomial(1, true).argmax(1)
    assert expected_calibration_error(labels, true) < 0.02
    assert expected_calibration_error(labels, true**4 / (true**4).sum(1, keepdims=True)) > 0.1
    assert brier_score(labels, true) == pytest.approx(brier_score_loss(labels, true))


def test_the_curve_is_scikit_learns():
    random = np.random.default_rng(0)
    probabilities, labels = np.r_[random.dirichlet([1, 1], 200), np.eye(2)], random.integers(2, size=202)
    observed, stated = calibration_curve(labels == 0, probabilities[:, 0], n_bins=10)
    bins = reliability_bins(labels, probabilities, positive=0)
    np.testing.assert_allclose([bins.stated, bins.observed], [stated, observed])


@given(st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=4), min_size=1, max_size=8))
def test_kappa_is_cohens_over_pairs_with_patients_weighted_alike(patients):
    found = agreement(np.repeat(range(len(patients)), list(map(len, patients))), np.concatenate(patients), 4)
    pairs = [(*pair, 1 / len(own) / (len(own) - 1)) for own in patients for pair in permutations(own, 2)]
    if not pairs:
        assert found is None
    elif len({pair[0] for pair in pairs}) == 1:
        assert np.isnan(found.kappa) and found.same == pytest.approx(1)
    else:
        left, right, weights = zip(*pairs, strict=True)
        expected = cohen_kappa_score(left, right, labels=range(4), weights="quadratic", sample_weight=weights)
        assert found.kappa == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("site_bias", "camera"), [(0.8, 2), (0.8, 0), (0, 2)])
def test_the_site_warning_needs_both_halves(made_up, site_bias, camera):
    check = made_up(sites=("a", "b"), patients=120, signal=0, site_bias=site_bias, camera=camera).site_check
    assert check.site_predicts_label == bool(site_bias)
    assert check.confounded == bool(site_bias and camera)


def test_recognising_a_patient_is_not_recognising_her_site():
    groups = np.arange(90).repeat(5)
    vectors, sites = np.random.default_rng(0).normal(size=(90, 200))[groups], (groups % 2).astype(str)
    assert site_from_features(vectors, sites, groups) < 0.65
    assert site_from_features(vectors, sites, np.arange(len(groups))) > 0.95
