import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import expit

import colpo_core
from colpo_core.heads.linear import hedged
from colpo_core.imaging.synthetic import synthetic_photo
from colpo_core.models.saving import decode_state
from colpo_core.registry.tracking import Tracking
from colpo_core.runs.explanations_table import ExplanationsTable
from colpo_core.runs.folds import SEEN_BY_ALL, with_folds
from colpo_core.store.catalog import read_dataset
from colpo_core.store.runs import fold_file, run_ledger
from colpo_core.store.workspace import open_workspace

MODEL = "clinic-finding"


def select(workspace, query):
    return pd.DataFrame(colpo_core.sql(query, workspace=workspace).to_pylist())


def implied(workspace, run, fold, file, name):
    """The probability that a fold's model gives a class, going by the sum of its evidence."""
    doubt = decode_state(fold_file(open_workspace(workspace), run.run_id, 0, fold).read())["doubt"]
    return hedged(expit(np.load(file).sum()), doubt)[run.classes.index(name)]


def test_a_run_explains_a_few_images_with_their_fold_models(trained):
    workspace, run = trained
    held_out = select(workspace, "SELECT * FROM predictions WHERE repeat = 0").set_index("image_id")
    maps = list(workspace.glob(f"runs/{run.run_id}/explanations/*-map.npy"))
    assert len(maps) >= 4
    for file in maps:
        row = held_out.loc[file.name[:64]]
        expected = dict(row.probabilities)["lesion"]
        assert implied(workspace, run, row.fold, file, "lesion") == pytest.approx(expected, abs=3e-3)
        assert list(workspace.glob(f"artifacts/**/{file.name}"))


@pytest.fixture
def elsewhere(copied, sheet, tmp_path):
    """The dataset `other`: a training photo under another name, a smaller copy of one, and new photos."""
    folder = tmp_path / "other"
    folder.mkdir()
    shutil.copy(sheet.parent / "images/P0002_1.jpg", folder / "same.jpg")
    Image.open(sheet.parent / "images/P0003_1.jpg").resize((280, 210)).save(folder / "copy.jpg", quality=95)
    for seed, name in enumerate(["hers", "new"]):
        photo = synthetic_photo(seed + 50, lesion=True)
        Image.fromarray(photo.pixels).save(folder / f"{name}.jpg")
    Image.fromarray(photo.lesion_mask).save(folder / "mask.png")
    rows = "same.jpg,A,\nhers.jpg,A,\ncopy.jpg,B,\nnew.jpg,P0002,mask.png\n"
    (folder / "sheet.csv").write_text(f"path,patient,lesion_mask\n{rows}")
    colpo_core.ingest(folder / "sheet.csv", name="other", workspace=copied)
    return folder


def test_a_dataset_is_explained_by_held_out_models_scored_and_resumed(colpo, copied, trained):
    run_id = trained[1].run_id
    first = colpo("explain", MODEL, "--dataset", "clinic", "--limit", 5, "--workspace", copied)
    assert (first["explained"], {one["images"] for one in first["scores"]}) == (5, {5})
    whole = colpo_core.explain_dataset(MODEL, "clinic", workspace=copied)
    assert (whole.explained, whole.reused, whole.for_class) == (31, 5, "lesion")
    assert [(one.method, one.images) for one in whole.scores] == [("evidence", 18), ("centre", 18), ("random", 18)]
    evidence, centre, _ = whole.scores
    assert evidence.peak_inside > centre.peak_inside == 0
    assert evidence.randomised < 0.8
    again = colpo_core.explain_dataset(MODEL, "clinic", workspace=copied)
    assert (again.explained, repr(again.scores)) == (0, repr(whole.scores))

    rows = select(
        copied,
        "SELECT e.map, e.image_id, e.fold, e.fold = p.fold AS same_fold, p.probabilities['lesion'] AS held_out "
        "FROM explanations e JOIN predictions p USING (run_id, path) WHERE method = 'evidence' AND repeat = 0",
    )
    assert len(rows) == 36
    assert rows.same_fold.all()
    assert all(row.image_id in row.map for row in rows.itertuples())
    # The maps add up to the held-out predictions, so it was the fold models that made them.
    for row in rows.dropna().itertuples():
        assert implied(copied, trained[1], row.fold, copied / row.map, "lesion") == pytest.approx(
            row.held_out, abs=3e-3
        )
    logged = Tracking(open_workspace(copied)).client.get_run(run_id).data.metrics
    assert sum(name.endswith("/random/peak_inside") for name in logged) == 2


def test_a_patient_keeps_her_fold_in_another_dataset(copied, trained, elsewhere):
    workspace, run_id = open_workspace(copied), trained[1].run_id
    cohort = select(copied, "SELECT DISTINCT patient, fold FROM cohorts WHERE repeat = 0").set_index("patient").fold
    folds = with_folds(workspace, run_id, read_dataset(workspace, "other")).set_index("path").fold
    assert folds["same.jpg"] == folds["hers.jpg"] == cohort["P0002"]
    assert folds["copy.jpg"] == cohort["P0003"]
    assert pd.isna(folds["new.jpg"])

    stranger = cohort[cohort != cohort["P0002"]].index[0]
    shutil.copy(
        Path(read_dataset(workspace, "clinic").description.root, f"images/{stranger}_1.jpg"), elsewhere / "hers.jpg"
    )
    colpo_core.ingest(elsewhere / "sheet.csv", name="other", workspace=copied)
    folds = with_folds(workspace, run_id, read_dataset(workspace, "other")).set_index("path").fold
    assert folds["same.jpg"] == SEEN_BY_ALL


@pytest.mark.slow
def test_the_ensemble_gives_table_8_and_a_corrected_mask_is_scored_again(copied, elsewhere):
    (elsewhere / "copy.jpg").unlink()
    found = colpo_core.explain_dataset(MODEL, "other", method="ensemble", where="patient != 'A'", workspace=copied)
    assert found.left_out == {"excluded by --where": 2, "cannot be read": 1}
    assert [one.method for one in found.scores] == ["ensemble", "ensemble/lime", "ensemble/shap", "centre", "random"]
    assert [one.correct + one.incorrect for one in found.table_8] == [1] * 7

    Image.new("1", (320, 240), 1).save(elsewhere / "mask.png")
    found = colpo_core.explain_dataset(MODEL, "other", limit=1, workspace=copied)
    assert [one.overlap for one in found.scores] == [1, 1, 1]
    assert len(select(copied, "SELECT * FROM explanations")) == 3
    assert len(select(copied, "SELECT * FROM predictions WHERE repeat = 0")) == 36


def test_two_jobs_store_a_row_once(copied, trained):
    ledger = run_ledger(open_workspace(copied), trained[1].run_id)
    one, other = ExplanationsTable(ledger, "clinic"), ExplanationsTable(ledger, "clinic")
    rows = [{"dataset": "clinic", "path": path, "method": "evidence", "explained": "lesion"} for path in "abc"]
    one.add(rows[:1])
    other.add(rows[:2])
    one.add(rows)
    assert sorted(one.read().path) == ["a", "b", "c"]
    other.drop({"b"})
    one.add(rows)
    assert sorted(one.read().path) == ["a", "b", "c"]
