import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from colpo_core.imaging.augment import ORIENTATIONS, Augmentation, variant

PIXELS = np.random.default_rng(0).integers(40, 200, (32, 32, 3), np.uint8)


def test_the_first_variants_are_the_flips_and_right_angles():
    variants = [variant(PIXELS, "a", k, Augmentation()).tobytes() for k in range(ORIENTATIONS)]
    assert variants[:3] == [each.tobytes() for each in (PIXELS, PIXELS[:, ::-1], PIXELS[::-1])]
    assert set(variants) == {np.rot90(each, k).tobytes() for each in (PIXELS, PIXELS[::-1]) for k in range(4)}


@settings(derandomize=True, deadline=None, max_examples=30)
@given(k=st.integers(ORIENTATIONS, 1000), seed=st.integers())
def test_a_variant_depends_on_the_seed_the_image_and_k_alone(k, seed):
    def made(image_id, k, seed):
        return variant(PIXELS, image_id, k, Augmentation(seed)).tobytes()

    first = made("a", k, seed)
    assert first not in {made("b", k, seed), made("a", k + ORIENTATIONS, seed), made("a", k, seed + 1)}
    assert first == made("a", k, seed)


def test_empty_ranges_leave_only_the_orientation():
    still = Augmentation(contrast=0, brightness=0, rotation=0, translation=0)
    assert np.array_equal(variant(PIXELS, "a", 13, still), variant(PIXELS, "a", 5, still))


def test_brightness_spans_its_range_and_corners_are_not_black():
    grey = np.full((32, 32, 3), 100, np.uint8)
    variants = np.array([variant(grey, "a", k, Augmentation()) for k in range(8, 200)])
    assert 80 <= variants.min() <= 82
    assert 118 <= variants.max() <= 120
