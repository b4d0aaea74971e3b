import itertools

import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from benchmarks.duplicates import EDITS, fingerprint, framed, shifted, tilt
from colpo_core.imaging import duplicates
from colpo_core.imaging.alignment import is_copy
from colpo_core.imaging.duplicates import near_copies
from colpo_core.imaging.inspection import inspect
from colpo_core.imaging.synthetic import synthetic_photo


@pytest.fixture(scope="module")
def images():
    return [Image.fromarray(synthetic_photo(seed, True, patient_seed=0).pixels) for seed in range(60)]


@pytest.fixture(scope="module")
def prints(images):
    return [fingerprint(image) for image in images]


@pytest.mark.parametrize("edit", [name for name in EDITS if name != "10% cut from each side"])
def test_edited_copies_are_found(images, prints, edit):
    copies = [fingerprint(EDITS[edit](image)) for image in images[:3]]
    assert near_copies(copies, prints) == [(0, 3), (1, 4), (2, 5)]


def test_different_photos_are_not_joined(prints):
    assert near_copies(prints) == []


@pytest.mark.parametrize("count", [6, 60])
def test_a_shared_frame_neither_joins_photos_nor_hides_a_copy(images, count):
    with_frame = [framed(image) for image in images[:count]]
    assert near_copies([fingerprint(each) for each in (*with_frame, with_frame[2].resize((300, 300)))]) == [(2, count)]


def test_small_photos_inside_one_busy_screen_are_not_joined(images):
    screens = [images[0].copy() for _ in range(4)]
    for screen, image in zip(screens, images[1:], strict=False):
        screen.paste(image.resize((160, 120)), (80, 60))
    assert near_copies([fingerprint(screen) for screen in screens]) == []


def test_blank_dark_and_vignetted_frames_are_not_joined():
    noise = np.random.default_rng(0).integers(0, 6, (5, 240, 320), np.uint8)
    vignette = ImageOps.invert(Image.radial_gradient("L"))
    frames = [*map(Image.fromarray, noise), *(Image.new("L", (64, 64), level) for level in (0, 1, 255))]
    frames += [vignette.point(lambda value, gain=gain: value * gain) for gain in (0.5, 0.8, 1)]
    assert near_copies([fingerprint(frame) for frame in frames]) == []
    assert near_copies([b""], [b""]) == near_copies([]) == []


def test_each_pair_comes_once_and_known_photos_are_not_compared(prints):
    a, b, c = prints[:3]
    assert near_copies([a, b, a], [c, c, b"", a]) == [(0, 2), (0, 6), (2, 6)]


def test_hundreds_of_copies_form_one_group_without_all_their_pairs(prints):
    pairs = np.array(near_copies([prints[0]] * 150 + prints[1:]))
    _, groups = connected_components(coo_array((np.ones(len(pairs)), pairs.T), shape=(150, 150)))
    assert set(groups) == {0}
    assert len(pairs) < 150 * 10


def groups_of(pairs, count):
    return connected_components(coo_array((np.ones(len(pairs)), np.transpose(pairs)), shape=(count, count)))[1].tolist()


def test_frames_and_rotated_copies_are_grouped_with_about_one_check_each(images, monkeypatch):
    random, checks = np.random.default_rng(0), []
    frames = [shifted(images[0], random) for _ in range(40)] + [shifted(images[1], random) for _ in range(40)]
    frames += [tilt(images[2].resize((240, 240)), degrees) for degrees in range(0, 360, 9)]
    monkeypatch.setattr(duplicates, "is_copy", lambda *pair: checks.append(pair) or is_copy(*pair))
    assert groups_of(near_copies([fingerprint(frame) for frame in frames]), 120) == [0] * 40 + [1] * 40 + [2] * 40
    assert len(checks) < 2 * len(frames)


def test_new_copies_hang_together_without_the_known_ones(prints):
    pairs = near_copies([prints[0]] * 20, [prints[0]] * 3)
    assert set(groups_of([pair for pair in pairs if pair[1] < 20], 20)) == {0}
    assert {j for _, j in pairs} >= {20, 21, 22}


def test_each_of_many_new_copies_is_paired_with_the_known_photo(prints):
    assert {(i, 40) for i in range(40)} <= set(near_copies([prints[0]] * 40, prints))


def test_real_patients_are_joined_by_their_shared_files_only(real_photos):
    files = [path.read_bytes() for path in real_photos]
    identical = {(i, j) for i, j in itertools.combinations(range(len(files)), 2) if files[i] == files[j]}
    pairs = set(near_copies([inspect(data).fingerprint for data in files]))
    assert identical <= pairs
    related = {(real_photos[i].parent, real_photos[j].parent) for i, j in identical}
    related |= {(path.parent, path.parent) for path in real_photos}
    assert {(real_photos[i].parent, real_photos[j].parent) for i, j in pairs} <= related
