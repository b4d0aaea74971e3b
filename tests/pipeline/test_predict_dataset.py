import pytest

import colpo_core
from colpo_core.imaging.synthetic import write_synthetic


def answers(result, workspace):
    rows = colpo_core.sql(f"SELECT * FROM answers WHERE run_id = '{result['run_id']}'", workspace=workspace)
    return rows.to_pylist(maps_as_pydicts="strict")


def test_stored_features_give_the_answers_of_predict(colpo, copied, sheet):
    result = colpo("predict-dataset", "clinic-finding", "clinic", "--workspace", copied)
    assert (result["images"], result["extracted"], result["model"]) == (36, 0, "models:/clinic-finding/1")
    rows = answers(result, copied)
    assert sum(result["labels"].values()) + result["declined"] == len(rows) == 36
    fresh = colpo_core.predict("clinic-finding", [sheet.parent / row["path"] for row in rows], workspace=copied)
    for row, expected in zip(rows, fresh, strict=True):
        assert (row["probabilities"] or {}) == pytest.approx(expected.probabilities or {}, abs=0.02)
        assert row["patient"]


def test_only_missing_features_are_computed_and_a_lost_file_gets_a_reason(colpo, copied, tmp_path):
    sheet = write_synthetic(tmp_path / "more", patients=20)  # the first 18 are those of `clinic`
    colpo("ingest", sheet, "--name", "more", "--workspace", copied)
    new = "image_id NOT IN (SELECT image_id FROM features)"
    lost, *others = colpo("sql", f"SELECT path FROM images WHERE {new}", "--workspace", copied)
    (sheet.parent / lost["path"]).unlink()
    result = colpo("predict-dataset", "clinic-finding", "more", "--workspace", copied)
    assert (result["images"], result["extracted"]) == (40, len(others))
    [row] = (row for row in answers(result, copied) if row["path"] == lost["path"])
    assert (row["label"], row["probabilities"], row["reason"]) == (None, None, "the file has gone since ingest")


def test_where_selects_images(colpo, copied):
    command = ["predict-dataset", "clinic-finding", "clinic", "--workspace", copied, "--where"]
    assert colpo(*command, "patient = (SELECT min(patient) FROM images)")["images"] == 2
    assert "No image" in colpo(*command, "false", fails=True)
