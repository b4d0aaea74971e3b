import numpy as np
import pytest
from skimage import data as samples
from sklearn.datasets import load_sample_image

from benchmarks.region import central_disc, read_outline
from colpo_core.imaging.decode import decode
from colpo_core.imaging.region import cervix_region
from colpo_core.imaging.synthetic import synthetic_photo

VIEWS = {"white": (1, 1, 1), "green": (0.15, 1, 0.7), "brown": (0.5, 0.4, 0.12)}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("left", [0, 400])
def test_the_region_follows_an_off_centre_cervix_past_a_bright_speculum(view, left):
    close_up = synthetic_photo(3, lesion=False, size=(400, 400))
    frame, cervix = np.full((600, 800, 3), (70, 30, 32), np.uint8), np.zeros((600, 800), bool)
    frame[-50:] = 220
    frame[80:480, left : left + 400], cervix[80:480, left : left + 400] = (
        close_up.pixels,
        close_up.cervix_mask,
    )
    region = cervix_region((frame * VIEWS[view]).astype(np.uint8))
    assert region.visible
    assert region.mask[cervix].mean() > 0.95
    assert region.mask.mean() < 0.5


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.zeros((60, 80, 3), np.uint8),
        lambda: np.full((60, 80, 3), (200, 120, 120), np.uint8),
        lambda: np.random.default_rng(0).integers(0, 12, (240, 320, 3), np.uint8),
        lambda: np.dstack([samples.page()] * 3),
        lambda: np.dstack([samples.text()] * 3),
        lambda: (samples.grass()[..., None] * (0.5, 1, 0.3)).astype(np.uint8),
        lambda: load_sample_image("china.jpg"),
        samples.rocket,
    ],
    ids=["black", "flat", "dark", "page", "handwriting", "lawn", "landscape", "sky"],
)
def test_other_pictures_show_no_cervix(make):
    region = cervix_region(make())
    assert not region.visible
    assert region.mask.all()


def test_the_region_holds_real_outlines_better_than_a_disc(real_photos):
    areas, held = [], []
    for path in real_photos:
        region = cervix_region(decode(path.read_bytes()))
        assert region.visible
        areas.append(region.mask.mean())
        if (outline := read_outline(path, region.mask.shape)).any():
            held.append((region.mask[outline].mean(), central_disc(region.mask)[outline].mean()))
    by_region, by_disc = np.mean(held, axis=0)
    assert np.mean(areas) <= 0.7
    assert by_region >= 0.95
    assert by_region > by_disc + 0.05
