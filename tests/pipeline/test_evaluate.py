import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import colpo_core
from colpo_core.imaging.synthetic import write_synthetic


@pytest.fixture(scope="module")
def outside(tmp_path_factory, sheet):
    """Twelve other women with the same numbers. P0001 also has a resized copy of a training photo."""
    other = write_synthetic(tmp_path_factory.mktemp("outside"), patients=12, seed=7)
    Image.open(sheet.parent / "images/P0009_1.jpg").resize((256, 192)).save(other.parent / "images/P0001_1.jpg")
    rows = pd.read_csv(other)
    rows.assign(biopsy=rows.finding.map({"normal": "CIN1", "lesion": "CIN3"})).to_csv(other, index=False)
    return other


def test_a_model_is_scored_only_on_patients_that_it_has_not_seen(copied, outside, colpo):
    where = ["--workspace", copied]
    assert "has seen all 18 patients" in colpo("evaluate", "clinic-finding", "clinic", *where, fails=True)
    colpo("ingest", outside, "--name", "outside", *where)
    result = colpo("evaluate", "clinic-finding", "outside", *where)
    stored = colpo("sql", f"FROM predictions WHERE run_id = '{result['run_id']}' ORDER BY path", *where)
    assert (result["overlap"], len(stored), result["declined"]) == (1, 22, {"normal": 0, "lesion": 0})
    assert result["metrics"]["auroc"]["value"] > 0.8
    [direct] = colpo("predict", "clinic-finding", outside.parent / stored[0]["path"], *where)
    assert direct["probabilities"] == pytest.approx(stored[0]["probabilities"], abs=0.02)

    renamed = ["evaluate", "clinic-finding", "outside", "--target", "biopsy", *where]
    assert "Say which values are which class" in colpo(*renamed, fails=True)
    assert colpo(*renamed, "--class", "normal=CIN1", "--class", "lesion=CIN3")["metrics"] == result["metrics"]
    assert "trained nothing" in colpo("repeat", result["run_id"], *where, fails=True)

    colpo("ingest", outside, "--name", "outside", "--shared-ids", *where)
    assert "has seen all 12 patients" in colpo("evaluate", "clinic-finding", "outside", *where, fails=True)


def test_clinical_inputs_a_threshold_and_a_reserved_test_set(copied, sheet, small_recipe, tmp_path, colpo):
    edited = shutil.copytree(sheet.parent, tmp_path / "edited") / sheet.name
    rows, where = pd.read_csv(sheet), ["--workspace", copied]
    number = rows.patient.str[1:].astype(int)
    positive = number % 4 < 2  # unrelated to the planted lesion
    rows.assign(
        outcome=np.where(positive, "yes", "no"),
        hpv=np.where(positive, "Positive", "negative"),
        age=(number + 30).astype(str) + ",5",
    ).to_csv(edited, index=False)
    colpo("ingest", edited, "--name", "clinic", "--new-root", *where)
    assert colpo("reserve", "clinic", "--where", "patient > 'P0014'", *where)["reserved"] == 4
    settings = {"model": "ridge", "clinical": ["HPV", "age"], "sensitivity": 0.9}
    result = colpo_core.train("clinic", target="outcome", recipe=small_recipe, settings=settings, workspace=copied)
    assert result.metrics["auroc"].value > 0.9
    assert result.left_out == {"reserved for testing": 8}
    held_out = colpo("sql", f"FROM predictions WHERE run_id = '{result.run_id}'", *where)
    assert all((row["probabilities"]["yes"] >= row["threshold"]) == (row["predicted"] == "yes") for row in held_out)

    photo = ["predict", result.model, sheet.parent / "images/P0001_1.jpg", *where]
    assert "--clinical hpv=VALUE --clinical age=VALUE" in colpo(*photo, fails=True)
    answers = [
        colpo(*photo, "--clinical", f"hpv={hpv}", "--clinical", "age=40")[0]
        for hpv in ("negative", "unknown", "POSITIVE", "16")
    ]
    chances = [answer["probabilities"]["yes"] for answer in answers[:3]]
    assert chances == sorted(set(chances))
    assert 'hpv is "16"' in answers[3]["reason"]
    assert [chance >= result.threshold for chance in chances] == [answer["label"] == "yes" for answer in answers[:3]]
    assert f"from a probability of {result.threshold:.3f}" in Path(result.report).read_text()
    [mistyped] = colpo(*photo, "--clinical", "hpv=negative", "--clinical", "age=410")
    assert (mistyped["label"], mistyped["reason"]) == (None, "age is 410, and the model was trained on 31.5 to 44.5")
    two = [*photo, edited.parent / "images/P0002_1.jpg", "--clinical", "hpv=negative", "--clinical", "age=40"]
    assert "one patient's" in colpo(*two, fails=True)
    unseen = ["evaluate", result.model, "clinic", "--where", "patient < 'P0014'", *where]
    assert "Those that the model has seen are left out" in colpo(*unseen, fails=True)

    tested = colpo("evaluate", result.model, "clinic", *where)
    assert (tested["overlap"], tested["metrics"]["auroc"]["value"]) == (14, 1)
