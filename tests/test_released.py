"""What users stored with a release opens in every later one. Never regenerate the archive: see docs/architecture.md."""

import json
import tarfile
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
import pytest

from colpo_core.networks.fetch import fetch_weights
from colpo_core.pipeline.extraction import sets
from colpo_core.store.workspace import FORMAT


@pytest.fixture
def old(request, tmp_path):
    with tarfile.open(Path(__file__).parent / f"data/workspace-{getattr(request, 'param', 1)}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.mark.parametrize("old", range(1, FORMAT + 1), indirect=True)
def test_a_workspace_of_each_format_opens_whole(old, colpo):
    where, expected = ["--workspace", old / "workspace"], json.loads((old / "expected.json").read_text())
    for query, rows in expected["queries"].items():
        assert colpo("sql", query, *where) == rows
    assert [version["run_id"] for version in colpo("models", *where)] == expected["runs"]

    photos = sorted((old / "photos/images").glob("P000[12]_1.jpg"))
    for model, chances in expected["lesion"].items():
        answers = colpo("predict", model, *photos, *where)
        assert [answer["probabilities"]["lesion"] for answer in answers] == pytest.approx(chances, abs=0.02)
    for folder in old.glob("workspace/artifacts/*/*/artifacts/model"):
        served = mlflow.pyfunc.load_model(str(folder)).predict(pd.DataFrame({"image": [photos[0].read_bytes()]}))
        assert served.label[0] in ("normal", "lesion")


def test_vectors_of_format_1_are_reused(old, colpo):
    where = ["--workspace", old / "workspace"]
    colpo("ingest", old / "photos/labels.csv", "--name", "clinic", "--new-root", *where)
    [weights] = old.glob("workspace/artifacts/*/*/artifacts/model/data/classifier/????????????????.safetensors")
    settings = ["--backbone", f"test_convnext={weights}", "--precision", "fp32", "--set", "image_size=64"]
    earlier = ["--set", "descriptor=tokens", "--set", "region=whole"]
    before = colpo("extract", "clinic", *settings, *earlier, *where)
    assert before["extracted"] == 0

    weighted = colpo("extract", "clinic", *settings, "--set", "region=whole", *where)
    assert weighted["extracted"] == before["reused"]
    stored = colpo("sql", "SELECT DISTINCT feature_set FROM features WHERE wap IS NOT NULL", *where)
    assert [row["feature_set"] for row in stored] == weighted["feature_sets"] != before["feature_sets"]
    assert colpo("extract", "clinic", *settings, *earlier, *where) == before


def test_a_run_of_format_1_is_repeated_from_its_vectors(old, colpo, monkeypatch):
    where, run_id = ["--workspace", old / "workspace"], json.loads((old / "expected.json").read_text())["runs"][0]
    colpo("ingest", old / "photos/labels.csv", "--name", "clinic", "--new-root", *where)
    [weights] = old.glob("workspace/artifacts/*/*/artifacts/model/data/classifier/????????????????.safetensors")
    monkeypatch.setattr(sets, "fetch_weights", lambda _, *more: fetch_weights(f"test_convnext={weights}", *more))
    again = colpo("repeat", run_id, *where)
    # Calibration has changed since, which leaves the order within each fold as it was.
    query = "SELECT fold, path FROM predictions WHERE run_id = '{}' ORDER BY fold, probabilities['lesion']"
    first, second = (colpo("sql", query.format(one), *where) for one in (run_id, again["run_id"]))
    assert (again["extracted"], len(first), second) == (0, 24, first)
