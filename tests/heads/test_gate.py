import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

from colpo_core.heads.gate import BLANK, BLURRED, NO_CERVIX, TOO_DARK, UNFAMILIAR, decline, fit_gate
from colpo_core.imaging.synthetic import synthetic_photo
from colpo_core.imaging.usability import measure

GOOD = np.array([0.4, 0.14, 0.35, 1], np.float32)
BLACK = np.zeros((96, 96, 3), np.uint8)


def measured(frames):
    return np.stack([measure(frame) for frame in frames])


def good(count):
    return np.tile(GOOD, (count, 1))


def around(axis, count, seed=0):
    return (np.eye(64)[axis] + np.random.default_rng(seed).normal(0, 0.06, (count, 64))).astype(np.float32)


@pytest.fixture(scope="module")
def photos():
    return [synthetic_photo(seed, lesion=seed % 2).pixels for seed in range(40)]


@pytest.mark.parametrize("junk", [0, 3])
def test_spoilt_frames_get_their_own_reason_even_with_junk_in_training(photos, junk):
    training = measured(photos[:20] + [BLACK] * junk)
    gate = fit_gate(None, training, np.arange(len(training)))
    spoilt = [photos[0] // 20, BLACK + 255, cv2.GaussianBlur(photos[0], (0, 0), 8), np.dstack([data.page()] * 3)]
    assert decline(gate, None, measured(spoilt)) == [TOO_DARK, BLANK, BLURRED, NO_CERVIX]
    assert decline(gate, None, measured(photos[20:])) == [None] * 20


@pytest.mark.parametrize(
    "make",
    [
        lambda random: BLACK + random.integers(0, 256, 3, np.uint8),
        lambda random: random.integers(0, 256, BLACK.shape, np.uint8),
        lambda random: random.integers(0, 12, BLACK.shape, np.uint8),
        lambda random: cv2.resize(random.integers(0, 256, (3, 3, 3), np.uint8), (96, 96)),
    ],
    ids=["flat", "noise", "dark", "smooth"],
)
def test_a_model_answers_images_like_its_own_whatever_they_are(make):
    random = np.random.default_rng(0)
    measures = measured(make(random) for _ in range(64))
    gate = fit_gate(None, measures[:24], np.arange(24) // 2)
    assert decline(gate, None, measures[24:]).count(None) >= 38


def test_stray_pictures_do_not_open_the_gate_however_many_one_patient_has():
    vectors = np.vstack([around(0, 12), around(1, 50)])
    gate = fit_gate(vectors, good(62), np.minimum(np.arange(62), 12))
    assert decline(gate, around(1, 5, seed=1), good(5)) == [UNFAMILIAR] * 5
    assert decline(gate, around(0, 50, seed=1), good(50)) == [None] * 50


def test_odd_colours_alone_do_not_decline_what_the_network_finds_familiar():
    gate = fit_gate(around(0, 30), good(30), np.arange(30))
    vectors = np.vstack([around(0, 1, seed=1), around(0, 1, seed=1) + 0.8 * np.eye(64)[1]])
    assert decline(gate, vectors, good(2)) == [None, None]
    assert decline(gate, vectors, good(2) * (1, 1, 1, 0)) == [None, NO_CERVIX]


def test_a_cervix_that_the_probe_sees_may_be_bluer_and_further_out_but_not_another_subject():
    gate = fit_gate(around(0, 30), good(30), np.arange(30))
    vectors, bluish = np.eye(64)[[0, 0]] + np.array([[1.6], [4]]) * np.eye(64)[1], good(2) * (1, 1, 1, 0)
    assert decline(gate, vectors, bluish, np.full(2, 0.8)) == [None, UNFAMILIAR]
    for unseen in (None, np.full(2, np.nan), np.full(2, 0.3)):
        assert decline(gate, vectors, bluish, unseen) == [NO_CERVIX] * 2
        assert decline(gate, vectors, good(2), unseen) == [UNFAMILIAR] * 2


@given(st.integers(1, 40), st.sampled_from([0.0, 1e-3, 1.0, 1e4]))
def test_the_gate_is_small_and_answers_most_of_its_training_set(count, scale):
    vectors = scale * np.random.default_rng(count).normal(size=(count, 16)).astype(np.float32)
    gate = fit_gate(vectors, good(count), np.arange(count))
    assert sum(part.size for part in gate.values()) == 16 + len(GOOD) + 1
    assert decline(gate, vectors, good(count)).count(None) >= 0.75 * count
    assert decline(gate, vectors[:0], good(0)) == []


def test_photos_from_another_camera_are_answered(shared_data):
    from colpo_core.imaging.preprocess import Preprocessing, prepare
    from colpo_core.networks.backbone import Backbone
    from colpo_core.networks.fetch import fetch_weights
    from colpo_core.networks.hardware import best_precision

    backbone = Backbone(fetch_weights("vit_small_patch14_dinov2.lvd142m"), 224, best_precision("cpu"))
    files = [min((shared_data / f"annocerv/Case {case}").glob("*.jpg")) for case in range(2, 14)]
    frames = [prepare(file.read_bytes(), Preprocessing()).pixels for file in files]
    frames += [cv2.resize(other, (224, 224)) for other in (data.coffee(), data.chelsea(), data.retina())]
    vectors, measures = backbone.pool(np.stack(frames))[-1].cls, measured(frames)
    iarc = pd.read_parquet(shared_data / "iarc-colposcopy-vectors.parquet", columns=["view", "dinov2_small"])
    iarc = np.stack(iarc.dinov2_small[iarc.view == "acetic"]).astype(np.float32).reshape(-1, 4, 3, 384)[:, -1, 0]

    gate = fit_gate(vectors[:12], measures[:12], np.arange(12))
    assert None not in decline(gate, vectors[12:], measures[12:])
    assert decline(gate, iarc, good(len(iarc))).count(None) >= 0.95 * len(iarc)
    gate = fit_gate(iarc, good(len(iarc)), np.arange(len(iarc)))
    assert decline(gate, vectors[:12], measures[:12]) == [None] * 12
