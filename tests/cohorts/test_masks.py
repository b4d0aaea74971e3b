import json

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw, ImageOps
from pycocotools import mask as coco

from colpo_core.cohorts.masks import read_mask
from colpo_core.datasets.rows import Options
from colpo_core.datasets.source import read_source
from colpo_core.errors import UserError
from colpo_core.files import Location
from colpo_core.imaging.decode import BadImage
from colpo_core.ingestion.masks import check_masks
from colpo_core.store.catalog import Description

SQUARE = np.pad(np.ones((40, 40), bool), ((10, 30), (40, 80)))
STRIP = np.pad(np.ones((16, 160), bool), ((64, 0), (0, 0)))
CORNERS = [[40, 10], [80, 10], [80, 50], [40, 50]]


class Study:
    def __init__(self, root):
        self.root = root
        self.photo("photo.jpg")

    def photo(self, name, size=(160, 80), orientation=1):
        (tags := Image.Exif())[ExifTags.Base.Orientation] = orientation
        (self.root / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", size, "pink").save(self.root / name, exif=tags)

    def mask(self, pixels, name="m.png"):
        (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels.astype(np.uint8))).save(self.root / name)

    def read(self, name="m.png", size=(160, 80), column="lesion_mask", photo="photo.jpg", **options):
        return read_mask(Description(str(self.root), "sheet", options), column, photo, name, size)

    def listed(self, **options):
        listing = read_source(Location.of(self.root), Options(each_image_a_patient=True, **options))
        check_masks(listing, listing.photos, Description(str(self.root), "sheet", options))
        return listing

    def masks(self, *masks, **options):
        """List a photo for each mask."""
        for number, mask in enumerate(masks):
            self.photo(f"{number}.jpg")
            self.mask(mask, f"{number}_mask.png")
        rows = "".join(f"{number}.jpg,{number}_mask.png\n" for number in range(len(masks)))
        (self.root / "labels.csv").write_text(f"path,lesion_mask\n{rows}")
        return self.listed(**options)


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)


def overlap(one, other):
    return (one & other).sum() / (one | other).sum()


@pytest.mark.parametrize("name", ["m.png", "m.jpg"])
@pytest.mark.parametrize("value", [255, 100, (128, 0, 0)])
def test_masks_as_people_save_them_give_one_region(study, name, value):
    study.mask(np.multiply.outer(SQUARE, value), name)
    assert overlap(study.read(name, size=(80, 40)), SQUARE[::2, ::2]) >= (1 if name == "m.png" else 0.97)


def test_bits_ones_soft_edges_and_black_paint_give_one_region(study):
    soft = Image.fromarray(SQUARE.astype(np.uint8) * 255).resize((240, 120), Image.Resampling.BICUBIC)
    black_paint = np.multiply.outer(SQUARE, (0, 0, 0, 255))
    for mask in (
        Image.fromarray(SQUARE),
        SQUARE * 1,
        Image.fromarray(SQUARE.astype(np.uint16) * 4000),
        soft,
        black_paint,
    ):
        study.mask(mask)
        assert np.array_equal(study.read(), SQUARE)


@pytest.mark.parametrize(
    ("name", "lesion", "other", "value"),
    [
        ("m.png", 1, 255, "1"),
        ("m.png", 2, 1, "2"),
        ("m.jpg", 128, 255, "128"),
        ("m.png", (255, 0, 0), (0, 255, 0), "#FF0000"),
    ],
)
def test_a_mask_with_several_values_needs_to_be_told_which(study, name, lesion, other, value):
    study.mask(np.multiply.outer(SQUARE, lesion) + np.multiply.outer(STRIP, other), name)
    with pytest.raises(BadImage, match="--lesion-mask-value"):
        study.read(name)
    assert np.array_equal(study.read(name, lesion_mask_value=value), SQUARE)


def test_a_palette_gives_class_numbers_and_values_can_be_joined(study):
    indexed = Image.fromarray((2 * SQUARE + STRIP).astype(np.uint8))
    indexed.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    study.mask(indexed)
    assert np.array_equal(study.read(lesion_mask_value="2"), SQUARE)
    assert np.array_equal(study.read(column="cervix_mask", cervix_mask_value="1, 2"), SQUARE | STRIP)


def test_values_are_compared_across_the_dataset(study):
    with pytest.raises(UserError, match=r"1 \(as in 0_mask.png\), 255 \(as in 1_mask.png\).*--lesion-mask-value"):
        study.masks(SQUARE * 1, STRIP * 255)
    with pytest.raises(UserError, match="no mask has that value"):
        study.listed(lesion_mask_value="2")
    assert all(photo.lesion_mask for photo in study.listed(lesion_mask_value="1").photos)
    assert not study.read("1_mask.png", lesion_mask_value="1").any()


def test_black_on_white_is_asked_about(study):
    with pytest.raises(UserError, match="all round their edge"):
        study.masks(~SQUARE * 255)
    assert np.array_equal(study.read("0_mask.png", lesion_mask_value="0"), SQUARE)


def test_a_mask_of_another_shape_is_rejected_with_both_sizes(study):
    listing = study.masks(SQUARE[:50] * 255, SQUARE * 255)
    assert [photo.lesion_mask for photo in listing.photos] == [None, "1_mask.png"]
    assert "160 x 50 and its photo is 160 x 80" in listing.left_out["0_mask.png"].reason
    with pytest.raises(BadImage, match="160 x 50"):
        study.read("0_mask.png")


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_mask_follows_its_photo_s_rotation(study, orientation):
    study.photo("photo.jpg", orientation=orientation)
    stored = Image.fromarray(SQUARE)
    stored.getexif()[ExifTags.Base.Orientation] = orientation
    upright = np.array(ImageOps.exif_transpose(stored))
    for frame, mask in (("stored", SQUARE), ("upright", upright)):
        study.mask(mask * 255)
        if orientation < 5:
            with pytest.raises(BadImage, match="--masks-drawn-on"):
                study.read()
        told = {"masks_drawn_on": frame} if orientation < 5 else {}
        assert np.array_equal(study.read(size=upright.shape[::-1], **told), upright)


def test_labelme_files_beside_the_photos_become_masks(study):
    shapes = [
        {"label": "Lesion", "points": CORNERS, "shape_type": "polygon"},
        {"label": "cervix", "points": [[159, 79], [0, 64]], "shape_type": "rectangle"},
        {"label": "os", "points": [[20, 20], [25, 20]], "shape_type": "circle"},
    ]
    study.photo("clear.jpg")
    for stem, drawn in (("photo", shapes), ("clear", [])):
        content = {"shapes": drawn, "imagePath": "..\\old\\name.jpg", "imageWidth": 160, "imageHeight": 80}
        (study.root / f"{stem}.json").write_text(json.dumps(content))
    (study.root / "cut.json").write_text('{"shapes": [')
    listing = study.listed()
    assert [(p.lesion_mask, p.cervix_mask) for p in listing.photos] == [("clear.json", None), ("photo.json",) * 2]
    assert '"os"' in listing.notes[0] and list(listing.left_out) == ["cut.json"]
    assert overlap(study.read("photo.json"), SQUARE) > 0.95 and not study.read("clear.json").any()
    assert np.array_equal(study.read("photo.json", column="cervix_mask"), STRIP)
    assert study.read("photo.json", lesion_mask_value="OS").sum() == pytest.approx(np.pi * 5.5**2, rel=0.1)


def test_one_coco_file_serves_all_the_photos(study):
    run_lengths = coco.encode(np.asfortranarray(STRIP, np.uint8))
    outlines = {
        "images/a/1.jpg": [np.ravel(CORNERS).tolist()],
        "images/b/1.jpg": run_lengths | {"counts": run_lengths["counts"].decode()},
        "upload/0a1b2c3d-photo.jpg": [[0, 0, 1e9, 0, 5, 5]],
    }
    content = {
        "categories": [{"id": 7, "name": "acetowhite"}],
        "images": [{"id": name, "file_name": name, "width": 160, "height": 80} for name in outlines],
        "annotations": [{"image_id": name, "category_id": 7, "segmentation": one} for name, one in outlines.items()],
    }
    (study.root / "result.json").write_text(json.dumps(content))
    study.photo("a/1.jpg")
    study.photo("b/1.jpg")
    listing = study.listed()
    assert [photo.lesion_mask for photo in listing.photos] == ["result.json", "result.json", None]
    assert "far outside" in listing.left_out["result.json, for photo.jpg"].reason
    assert np.array_equal(study.read("result.json", photo="a/1.jpg"), SQUARE)
    assert np.array_equal(study.read("result.json", photo="b/1.jpg"), STRIP)


def test_outlines_are_filled(tmp_path):
    drawing = Image.new("RGBA", (160, 80))
    ImageDraw.Draw(drawing).rectangle((40, 10, 79, 49), outline="magenta")
    drawing.save(tmp_path / "m.png")
    found = read_mask(
        Description(str(tmp_path), "annocerv", outlines=True), "lesion_mask", "photo.jpg", "m.png", size=(160, 80)
    )
    assert (found == SQUARE).mean() > 0.99


def test_a_missing_mask_is_named(study):
    with pytest.raises(BadImage, match=r"gone\.png"):
        study.read("gone.png")
