import numpy as np
import pytest

from colpo_core.imaging.preprocess import WHOLE_FRAME, Preprocessing, prepare
from colpo_core.imaging.resize import resize


@pytest.fixture
def off_centre(photo):
    return np.pad(photo, ((0, 0), (320, 0), (0, 0)))


def test_the_whole_frame_is_kept(encode):
    frame = np.zeros((300, 900, 3), np.uint8)
    frame[:, :30, 0] = frame[:, -30:, 2] = 255
    prepared = prepare(encode(frame), Preprocessing(size=64))
    assert prepared.pixels.shape == (64, 64, 3)
    assert prepared.pixels[:, 0, 0].min() > 200
    assert prepared.pixels[:, -1, 2].min() > 200
    assert (prepared.box, prepared.has_cervix) == (WHOLE_FRAME, None)


@pytest.mark.parametrize("height", [20, 700])
def test_fine_stripes_do_not_alias(encode, height):
    stripes = np.zeros((height, 700, 3), np.uint8)
    stripes[:, ::2] = 255
    assert prepare(encode(stripes, "PNG"), Preprocessing(size=64)).pixels.std() < 12


def test_the_box_says_what_a_crop_shows(encode, off_centre):
    prepared = prepare(encode(off_centre, "PNG"), Preprocessing(size=64, region="crop"))
    left, top, right, bottom = np.multiply(prepared.box, (640, 240, 640, 240)).round().astype(int)
    assert prepared.has_cervix
    assert left > 280
    assert np.array_equal(prepared.pixels, resize(off_centre[top:bottom, left:right], 64, 64))


def test_masking_blackens_the_surroundings_only(encode, photo):
    whole, masked = (prepare(encode(photo), Preprocessing(64, region)) for region in ("whole", "mask"))
    assert masked.box == WHOLE_FRAME
    assert whole.pixels[0, 0].all()
    assert not masked.pixels[0, 0].any()
    assert np.array_equal(masked.pixels[20:44, 20:44], whole.pixels[20:44, 20:44])


@pytest.mark.parametrize("region", ["crop", "mask"])
def test_a_frame_with_no_cervix_is_flagged_and_kept_whole(encode, region):
    prepared = prepare(encode(np.full((1, 50, 3), 250, np.uint8), "PNG"), Preprocessing(32, region))
    assert (prepared.has_cervix, prepared.box) == (False, WHOLE_FRAME)
    assert (prepared.pixels == 250).all()


def test_denoising_brings_a_photo_closer_to_the_clean_one(encode):
    clean = np.full((64, 64, 3), (200, 110, 120))
    clean[:, 32:] = (120, 40, 50)
    noisy = (clean + np.random.default_rng(0).normal(0, 3, clean.shape)).round().astype(np.uint8)
    denoised = prepare(encode(noisy, "PNG"), Preprocessing(64, denoise=True)).pixels
    assert np.abs(denoised - clean).mean() < np.abs(noisy - clean).mean() / 2
