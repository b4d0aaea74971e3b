import numpy as np
import pytest
from PIL import Image, ImageDraw

from colpo_core.cohorts.masks import read_mask
from colpo_core.imaging.decode import BadImage
from colpo_core.store.catalog import Description

SQUARE = np.pad(np.ones((40, 40), bool), ((20, 20), (40, 80)))


@pytest.mark.parametrize(
    ("name", "value"), [("m.png", True), ("m.png", 1), ("m.png", 255), ("m.jpg", 255), ("m.png", (128, 0, 0))]
)
def test_masks_as_people_save_them_give_one_region(tmp_path, name, value):
    pixels = SQUARE if value is True else np.multiply.outer(SQUARE, value).astype(np.uint8)
    Image.fromarray(pixels).save(tmp_path / name)
    assert np.array_equal(
        read_mask(Description(str(tmp_path), "sheet"), "lesion_mask", "photo.jpg", name, size=(80, 40)),
        SQUARE[::2, ::2],
    )


def test_outlines_are_filled(tmp_path):
    drawing = Image.new("RGBA", (160, 80))
    ImageDraw.Draw(drawing).rectangle((40, 20, 79, 59), outline="magenta")
    drawing.save(tmp_path / "m.png")
    found = read_mask(
        Description(str(tmp_path), "annocerv", outlines=True), "lesion_mask", "photo.jpg", "m.png", size=(160, 80)
    )
    assert (found == SQUARE).mean() > 0.99


def test_a_missing_mask_is_named(tmp_path):
    with pytest.raises(BadImage, match=r"gone\.png"):
        read_mask(Description(str(tmp_path), "sheet"), "lesion_mask", "photo.jpg", "gone.png", size=(8, 8))
