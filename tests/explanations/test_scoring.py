import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from colpo_core.explanations.maps import blended, in_frame
from colpo_core.explanations.scoring import Localisation, area_under, deletion_curves, localisation, on_cervix
from colpo_core.explanations.subject import Subject
from colpo_core.explanations.summary import table_8
from colpo_core.imaging.synthetic import synthetic_photo

LESION = np.pad(np.ones((10, 20), bool), ((0, 20), (0, 20)))


def test_the_best_and_the_worst_map():
    assert localisation(LESION * 1.0, LESION) == Localisation(True, True, 1, 1)
    assert localisation(LESION * -1.0, LESION) == Localisation(False, False, 0, 0)


def test_pixel_auroc_is_scikit_learns():
    values = np.random.default_rng(0).integers(0, 5, LESION.shape) + LESION
    assert localisation(values, LESION).pixel_auroc == pytest.approx(roc_auc_score(LESION.ravel(), values.ravel()))


def test_a_flat_map_scores_as_chance():
    found = [localisation(np.zeros(LESION.shape), LESION, seed) for seed in range(200)]
    assert np.mean([one.peak_inside for one in found]) == pytest.approx(LESION.mean(), abs=0.07)


@given(st.integers(1, 300), st.integers(1, 300), st.floats(0, 0.9), st.floats(0.01, 1))
def test_a_sum_survives_any_frame_and_crop(width, height, start, extent):
    values, stop = np.random.default_rng(0).normal(size=(32, 32)), min(1, start + extent)
    framed = in_frame(values, (start, start, stop, stop), (width, height), keep_sum=True)
    assert framed.shape == (height, width)
    assert framed.sum() == pytest.approx(values.sum(), abs=1e-2)


def test_hiding_the_lesion_first_lowers_the_probability_soonest(small_model, planted):
    (photo,) = planted(1, 64)
    subject = Subject(small_model, photo.pixels, 1)
    true, inverse = deletion_curves(subject, [photo.lesion_mask * 1.0, photo.lesion_mask * -1.0])
    assert true[0] == pytest.approx(small_model.probabilities(photo.pixels[None])[0, 1], abs=0.01)
    assert area_under(true) < area_under(inverse)


def test_table_8_counts_one_method_where_the_other_fails():
    verdicts = {"shap": "1100", "lime": "0110", "random": "0001", "centre": "0000"}
    rows = pd.DataFrame(
        {"method": method, "path": path, "touches": hit == "1", "peak_inside": False}
        for method, hits in verdicts.items()
        for path, hit in enumerate(hits)
    )
    assert [row.correct for row in table_8(rows)] == [2, 2, 3, 3, 1, 0, 1]
    assert table_8(rows[rows.method != "lime"]) == []


def test_blending_favours_no_corner():
    rng = np.random.default_rng(0)
    spread = np.std([blended(list(rng.normal(size=(2, 32, 32))), 32) for _ in range(300)], axis=0)
    assert spread[0, 0] == pytest.approx(spread[16, 16], rel=0.25)


def test_the_share_on_the_cervix_counts_both_signs_and_a_flat_map_scores_its_area():
    photo = synthetic_photo(3, lesion=False, size=(64, 64))
    cervix, values = np.zeros((64, 64), bool), np.zeros((64, 64))
    cervix[:32, :32], values[5, 5], values[50, 50] = True, -3, 1
    assert on_cervix(values, photo.pixels, cervix) == (0.75, 0.25)
    flat = on_cervix(np.ones((16, 16)), photo.pixels)
    assert flat.share == pytest.approx(flat.area)
    assert on_cervix(photo.cervix_mask * 1.0, photo.pixels).share > 0.9 > flat.area
    assert on_cervix(0 * values, photo.pixels) is on_cervix(values, 0 * photo.pixels) is None
