import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import colpo_core
from colpo_core.imaging.preprocess import prepare
from colpo_core.registry.loading import open_model
from colpo_core.store.workspace import open_workspace

MODEL = "clinic-finding"


@pytest.fixture
def photo(sheet):
    return sheet.parent / "images/P0002_1.jpg"


def test_evidence_is_the_default_and_sums_to_the_log_odds(colpo, copied, photo):
    (row,) = colpo("explain", MODEL, photo, "--workspace", copied)
    (answer,) = colpo("predict", MODEL, photo, "--workspace", copied)
    values, chances = np.load(row["map"]), answer["probabilities"]
    assert (row["method"], row["explained"], values.shape) == ("evidence", answer["label"], (240, 320))
    with open_model(open_workspace(copied), MODEL) as found:
        model = found.classifier
        log_odds = np.ptp(model.scores(prepare(photo.read_bytes(), model.preprocessing).pixels[None]))
    assert values.sum() == pytest.approx(log_odds, abs=1e-2) == sum(row["shares"].values())
    for file in map(Path, (row["map"], row["overlay"])):
        assert file.is_relative_to(copied)
        assert hashlib.sha256(photo.read_bytes()).hexdigest() in file.name

    other = min(chances, key=chances.get)
    (opposite,) = colpo("explain", MODEL, photo, "--class", other.upper(), "--workspace", copied)
    assert np.allclose(np.load(opposite["map"]), -np.load(row["map"]))


def test_maps_are_upright_and_pictures_carry_no_metadata(trained, photo, tmp_path):
    exif = Image.Exif()
    exif[0x0112], exif[0x013B] = 6, "Jane Doe"
    Image.open(photo).save(tmp_path / "upright.png")
    Image.open(photo).transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    turned, upright = colpo_core.explain(MODEL, tmp_path, method="Grad-CAM", out=tmp_path / "out", workspace=trained[0])
    assert np.array_equal(np.load(turned.map), np.load(upright.map))
    for threshold in (0.3, 0.5, 0.6):
        assert np.array_equal(Image.open(turned.files[f"mask_{threshold}"]), np.load(turned.map) >= threshold)
    for file in (turned.overlay, turned.files["outline_0.3"]):
        assert Image.open(file).size == (320, 240)
        assert not Image.open(file).getexif()


def test_equal_names_are_kept_apart_and_a_bad_image_affects_its_row_alone(trained, photo, tmp_path):
    for folder, source in (("a", photo), ("b", photo.with_name("P0001_1.jpg")), ("c", Path(__file__))):
        (tmp_path / folder).mkdir()
        shutil.copy(source, tmp_path / folder / f"{'é' * 120}.jpg")
    a, b, c = colpo_core.explain(MODEL, tmp_path, out=tmp_path / "out", workspace=trained[0])
    assert not np.array_equal(np.load(a.map), np.load(b.map))
    assert c.map is None
    assert "not a readable" in c.reason


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--method", "magic"], "Choose from evidence, gradcam"),
        (["--class", "cin9"], '"normal"'),
        (["--dataset", "clinic"], "either"),
        (["--limit", "3"], "--limit does not go with"),
        (["--seed", "-1"], "seed"),
        (["--out", __file__], "is a file"),
    ],
)
def test_mistakes_are_named(colpo, trained, photo, arguments, words):
    assert words in colpo("explain", MODEL, photo, *arguments, "--workspace", trained[0], fails=True)
