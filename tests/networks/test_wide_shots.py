import io

import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from colpo_core.imaging.framing import box_around, largest_region
from colpo_core.imaging.preprocess import WHOLE_FRAME, Preprocessing, prepare
from colpo_core.imaging.synthetic import synthetic_photo
from colpo_core.networks.backbone import Backbone
from colpo_core.networks.batch import Batch
from colpo_core.networks.feeder import Feeder
from colpo_core.networks.fetch import fetch_weights
from colpo_core.networks.pooling import cell_weights
from colpo_core.networks.wide_shots import crop_wide_shots

AUTO = Preprocessing(region="auto")
PLACE = (0.55, 0.1, 0.9, 0.5)


@pytest.fixture(scope="module")
def finder():
    return Backbone(fetch_weights("vit_small_patch14_dinov2.lvd142m"), 224, "fp32")


@pytest.fixture(scope="module")
def close_up(shared_data):
    """Of a case that did not fit the probe."""
    return sorted((shared_data / "annocerv/Case 22").glob("*.jpg"))[0]


def jpeg(image, **options):
    image.save(buffer := io.BytesIO(), "JPEG", quality=90, **options)
    return buffer.getvalue()


def wide_shot(close_up):
    scene = Image.fromarray(skimage.data.coffee()).resize((2000, 1500))
    scene.paste(Image.open(close_up).resize((700, 600)), (1100, 150))
    return scene


def cropped(finder, *files):
    return crop_wide_shots(Batch([prepare(data, AUTO) for data in files]), AUTO, [finder], Feeder("cpu", 1))


def framed(finder, *files):
    return cropped(finder, *files).photos


def test_only_the_wide_shot_is_cropped_upright_and_to_its_cervix(finder, close_up):
    (exif := Image.Exif())[274] = 6
    turned = jpeg(wide_shot(close_up).transpose(Image.Transpose.ROTATE_90), exif=exif)
    close, wide, other = framed(finder, close_up.read_bytes(), turned, jpeg(Image.fromarray(skimage.data.rocket())))
    assert np.array_equal(close.pixels, prepare(close_up.read_bytes(), Preprocessing()).pixels)
    assert close.box == other.box == WHOLE_FRAME
    assert wide.box == pytest.approx(PLACE, abs=0.06)
    assert min(close.cervix, wide.cervix) > 0.7
    assert other.cervix < 0.2


def test_the_search_gives_the_vectors_of_close_ups_and_of_crops(finder, close_up, monkeypatch):
    run, passes = finder.engine.run, []
    monkeypatch.setattr(finder.engine, "run", lambda images, wanted: passes.append(len(images)) or run(images, wanted))
    batch = cropped(finder, jpeg(wide_shot(close_up)), close_up.read_bytes())
    pooled = batch.pooled(finder)
    assert passes == [2, 1, 1]
    np.testing.assert_allclose(pooled, finder.pool(batch.pixels), atol=1e-3)


def test_the_weights_follow_the_cervix_and_pool_as_the_store_does(finder, close_up):
    pixels = prepare(jpeg(wide_shot(close_up)), AUTO).pixels[None]
    *_, last = finder.maps(pixels, "weighted")
    assert last.cells[0, 1:8, 9:15].sum() > 2 * cell_weights("wap", last.activations)[0, 1:8, 9:15].sum()
    expected = (last.activations * last.cells).sum((2, 3))
    np.testing.assert_allclose(finder.pool(pixels)[-1].wap, expected, atol=1e-3)


def test_the_demos_pictures_are_close_ups(finder):
    files = [jpeg(Image.fromarray(synthetic_photo(seed, seed % 2).pixels)) for seed in range(4)]
    assert [photo.box for photo in framed(finder, *files)] == [WHOLE_FRAME] * 4


def test_other_weights_for_that_architecture_crop_nothing(seeded):
    other = Backbone(fetch_weights(seeded("vit_small_patch14_dinov2")), 224, "fp32")
    [photo] = framed(other, jpeg(Image.fromarray(skimage.data.coffee())))
    assert photo.box == WHOLE_FRAME
    assert np.isnan(photo.cervix)


@given(st.integers(0, 15), st.integers(0, 15), st.integers(1, 16), st.integers(1, 16), st.floats(0.2, 5))
def test_a_box_lies_in_the_frame_and_holds_the_middle_of_its_region(top, left, height, width, aspect):
    chances = np.zeros((16, 16), np.float32)
    chances[top : top + height, left : left + width] = 1
    box = np.array(box_around(largest_region(chances), WHOLE_FRAME, aspect))
    middle = (np.argwhere(chances).mean(0)[::-1] + 0.5) / 16
    assert (box >= 0).all() and (box <= 1 + 1e-9).all()
    assert (box[:2] < middle).all() and (middle < box[2:]).all()


@pytest.mark.slow
def test_stored_features_are_cropped_even_when_the_finders_own_are_all_there(finder, close_up, tmp_path, colpo):
    (tmp_path / "photos").mkdir()
    wide_shot(close_up).save(tmp_path / "photos/wide.jpg")
    (sheet := tmp_path / "photos/labels.csv").write_text("path,patient,finding\nwide.jpg,1,normal\n")
    where, dino = ["--workspace", tmp_path / "workspace"], ["--backbone", finder.name]
    colpo("ingest", sheet, "--name", "phone", *where)
    for backbones in (dino, ["--backbone", "resnet18.a1_in1k", *dino]):
        assert colpo("extract", "phone", "--precision", "fp32", *backbones, *where)["extracted"] == 1
    [expected] = framed(finder, (tmp_path / "photos/wide.jpg").read_bytes())
    rows = colpo("sql", "SELECT box, cervix FROM features WHERE block = 1", *where)
    assert [[*row["box"], row["cervix"]] for row in rows] == [
        pytest.approx([*expected.box, expected.cervix], abs=0.01)
    ] * 2
