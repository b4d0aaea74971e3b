import shutil
from pathlib import Path
from types import SimpleNamespace

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import colpo_core
from colpo_core.errors import UserError
from colpo_core.imaging.resize import resize
from colpo_core.imaging.synthetic import synthetic_photo
from colpo_core.models.saving import decode_state
from colpo_core.models.segmentation import patch_features
from colpo_core.recipes.loading import load_recipe
from colpo_core.registry.loading import open_model
from colpo_core.store.runs import fold_file, read_run
from colpo_core.store.tables import COHORTS
from colpo_core.store.workspace import open_workspace


@pytest.fixture(scope="module")
def lesions(tmp_path_factory, sheet, small_recipe):
    """A lesion head of a dataset in which one mask was damaged after ingest."""
    folder = tmp_path_factory.mktemp("regions")
    photos, workspace = Path(shutil.copytree(sheet.parent, folder / "photos")), folder / "workspace"
    colpo_core.ingest(photos / sheet.name, name="clinic", workspace=workspace)
    (photos / "masks/P0002_1_lesion.png").write_bytes(b"damaged")
    recipe = load_recipe(small_recipe, {"repeats": 2})
    trained = colpo_core.train(
        "clinic", target="lesion_mask", recipe=recipe, where="patient != 'P0001'", workspace=workspace
    )
    return open_workspace(workspace), trained


def test_planted_lesions_are_found_in_held_out_patients(lesions):
    _, trained = lesions
    assert trained.metrics["peak_inside"].value >= 0.9
    assert trained.metrics["centre_peak_inside"].value == 0
    assert trained.metrics["dice"].value > 0.5
    assert trained.metrics["dice_gain"].low > 0
    assert trained.left_out == {"excluded by --where": 2, "the image or its mask cannot be read": 1}
    page = Path(trained.report).read_text()
    assert f"{trained.metrics['dice'].value:.3f}" in page
    assert "P00" not in page
    assert ".safetensors" not in page


def test_each_patient_is_in_one_fold_and_each_fold_has_its_own_probe(lesions):
    workspace, trained = lesions
    rows = read_run(workspace, trained.run_id, COHORTS)[1].to_pandas()
    assert (rows.groupby(["repeat", "patient"]).fold.nunique() == 1).all()
    assert rows.groupby(["repeat", "label"]).size().to_list() == [16, 17, 16, 17]
    files = [fold_file(workspace, trained.run_id, repeat, fold) for repeat in range(2) for fold in range(3)]
    assert len({decode_state(file.read())["weight"].tobytes() for file in files}) == 6


def test_the_registered_model_draws_serves_and_declines(lesions, sheet):
    workspace, trained = lesions
    new = synthetic_photo(1000, lesion=True)
    with open_model(workspace, trained.model) as found:
        classifier = found.classifier
        (values,) = classifier.region(resize(new.pixels, 96, 96)[None])
        images = [(sheet.parent / file).read_bytes() for file in ("images/P0002_1.jpg", "masks/P0001_1_lesion.png")]
        served = mlflow.pyfunc.load_model(str(found.folder)).predict(pd.DataFrame({"image": images}))
    assert resize(new.lesion_mask.astype(np.float32), 96, 96).flat[values.argmax()] == 1
    assert served.label.to_list() == ["present", None]
    assert served.reason[1] == "the image is too dark"


def test_explain_draws_the_region(lesions, sheet, colpo):
    workspace, trained = lesions
    (drawn,) = colpo("explain", trained.model, sheet.parent / "images/P0004_1.jpg", "--workspace", workspace.root)
    mask = np.array(Image.open(sheet.parent / "masks/P0004_1_lesion.png"))
    assert drawn["method"] == "region"
    assert mask.flat[np.load(drawn["map"]).argmax()]


@pytest.mark.parametrize(
    ("settings", "where", "message"),
    [
        ({"sensitivity": 0.9}, None, "needs two classes"),
        ({"penalty": [1, 2]}, None, "cannot use several penalties"),
        ({}, "patient = 'nobody'", "Loosen --where"),
        ({}, "patient < 'P0003'", "3 folds need"),
        ({}, "finding = 'normal' AND patient < 'P0006'", "none to learn from"),
    ],
)
def test_what_cannot_be_learned_is_refused(lesions, small_recipe, settings, where, message):
    with pytest.raises(UserError, match=message):
        chosen = load_recipe(small_recipe, settings)
        colpo_core.train("clinic", target="lesion_mask", recipe=chosen, where=where, workspace=lesions[0])


@pytest.mark.parametrize("side", [3, 7, 16, 28, 112])
def test_blocks_are_resized_as_torch_did_for_the_models_of_format_1(side):
    block = np.random.default_rng(0).normal(size=(2, 3, side, side)).astype(np.float32)
    patches, _ = patch_features(SimpleNamespace(blocks=lambda _: [(block, None)]), np.zeros((2, 224, 224, 3)))
    expected = torch.nn.functional.interpolate(torch.tensor(block), 16, mode="bilinear", antialias=True)
    np.testing.assert_allclose(patches, expected.permute(0, 2, 3, 1), atol=1e-5)
