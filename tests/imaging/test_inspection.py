import cv2
import numpy as np
import pytest

from colpo_core.imaging.inspection import inspect
from colpo_core.imaging.resize import resize


def test_blur_rises_with_defocus_and_with_shake(encode, photo):
    blurs = [inspect(encode(cv2.blur(photo, (side, side)))).blur for side in (1, 5, 11)]
    assert 0 < blurs[0] < blurs[1] < blurs[2] < 1
    assert inspect(encode(cv2.blur(photo, (1, 15)))).blur > blurs[0] + 0.1


def test_glare_is_the_burnt_out_fraction(encode, photo):
    burnt = np.minimum(photo, 200)
    burnt[:60] = 255
    assert inspect(encode(burnt)).glare == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize(("level", "scores"), [(0, (1, 0, 0)), (51, (1, 0, 0.2)), (255, (1, 1, 1))])
def test_blank_frames(encode, level, scores):
    found = inspect(encode(np.full((3, 5, 3), level, np.uint8), "PNG"))
    assert (found.blur, found.glare, found.exposure) == pytest.approx(scores)
    assert found.fingerprint == b""


def test_scores_do_not_depend_on_resolution(encode, photo):
    large = resize(photo, 2000, 1500)
    big, small = (inspect(encode(each, quality=95)) for each in (large, resize(large, 640, 480)))
    assert (big.width, big.height) == (2000, 1500)
    assert big.blur == pytest.approx(small.blur, abs=0.04)
    assert (big.glare, big.exposure) == pytest.approx((small.glare, small.exposure), abs=0.005)
    assert 0 < len(big.fingerprint) <= 1000
