"""What is validated is what is served: a visit gets one answer, whichever way it is asked."""

import json
import os
import socket
import subprocess
import sys
import time
from base64 import b64encode
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
import pandas as pd
import psutil
import pytest
from PIL import Image

import colpo_core
from colpo_core.imaging.synthetic import write_synthetic
from colpo_core.registry.loading import open_model
from colpo_core.store.workspace import open_workspace

ROOT = Path(__file__).parents[2]
FILTERS = {"green": (0.2, 1.1, 0.6), "iodine": (0.7, 0.65, 0.1)}


@pytest.fixture(scope="module")
def visits(tmp_path_factory):
    """Ten new patients with two acetic photos, a green one and an iodine one each. `plain.csv` states no view."""
    sheet = write_synthetic(tmp_path_factory.mktemp("visits"), patients=10, seed=5)
    rows = [pd.read_csv(sheet)[["path", "patient", "finding"]].assign(view="acetic")]
    for view, colours in FILTERS.items():
        first = rows[0].drop_duplicates("patient")
        rows.append(first.assign(view=view, path=first.path.str.replace("_1", f"_{view}")))
        for source, path in zip(first.path, rows[-1].path, strict=True):
            pixels = np.asarray(Image.open(sheet.parent / source)) * colours
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(sheet.parent / path)
    pd.concat(rows).to_csv(sheet, index=False)
    pd.concat(rows).drop(columns="view").to_csv(sheet.with_name("plain.csv"), index=False)
    return sheet


@contextmanager
def served(folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    server = psutil.Popen(
        [ROOT / "mlflow/serve.sh", folder, "--port", str(port)], env=environment, stderr=subprocess.DEVNULL
    )

    def ask(records):
        body, headers = json.dumps({"dataframe_records": records}).encode(), {"Content-Type": "application/json"}
        with urlopen(Request(f"http://127.0.0.1:{port}/invocations", body, headers)) as response:
            return json.load(response)["predictions"]

    try:
        while server.poll() is None:
            with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/ping"):
                break
            time.sleep(0.2)
        yield ask
    finally:
        for process in [*server.children(recursive=True), server]:
            with suppress(psutil.Error):
                process.kill()


def kinds(small_recipe, seeded):
    network = {"network": seeded("test_resnet"), "epochs": 2, "image_size": 64, "batch_size": 8, "denoise": False}
    tuned = {"backbones": [seeded("test_resnet"), seeded("test_vit")], "image_size": 96, "blocks": 2, "epochs": 4}
    return {
        "pooled": (small_recipe, {}),
        "estimator": (small_recipe, {"estimator": "KNeighborsClassifier"}),
        "network": ("resnet18", network),
        "tuned": ("tuned", tuned),
    }


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["pooled", "estimator", "network", "tuned", "region"])
def test_the_endpoint_gives_each_visit_what_evaluate_scored(kind, copied, visits, small_recipe, seeded):
    recipe, settings = kinds(small_recipe, seeded).get(kind, (small_recipe, {}))
    target, more = ("lesion_mask", {}) if kind == "region" else ("finding", {"sensitivity": 0.8})
    settings |= {"folds": 3, "precision": "fp32", **more}
    trained = colpo_core.train("clinic", target=target, recipe=recipe, settings=settings, workspace=copied)
    colpo_core.ingest(visits, name="new", workspace=copied)
    if kind == "region":  # it has no classes to score
        run_id, query = colpo_core.predict_dataset(trained.model, "new", workspace=copied).run_id, "answers"
    else:
        run_id, query = colpo_core.evaluate(trained.model, "new", workspace=copied).run_id, "predictions"
    query = f"FROM {query} WHERE run_id = '{run_id}' AND view = 'acetic'"
    scored = {row["path"]: row for row in colpo_core.sql(query, workspace=copied).to_pylist(maps_as_pydicts="strict")}

    rows = pd.read_csv(visits)
    rows = rows.assign(image=[b64encode((visits.parent / path).read_bytes()).decode() for path in rows.path])
    rows, acetic = rows.assign(case=rows.patient.str[1:].astype(int)), rows.view == "acetic"
    with open_model(open_workspace(copied), trained.model) as loaded, served(loaded.folder) as ask:
        assert loaded.classifier.kind == kind
        plain = ask(rows[acetic][["image", "case"]].to_dict("records"))
        stated, unstated = (ask(rows[["image", "case", *more]].to_dict("records")) for more in (["view"], []))
        alone = ask(rows[acetic][["image"]].to_dict("records"))
    for answers in (plain, stated, unstated):
        for path, answer in zip(rows.path[acetic], answers, strict=False):
            row = scored[path]
            assert answer["probabilities"] == pytest.approx(row["probabilities"], abs=2e-3)
            assert answer["case_probabilities"] == pytest.approx(row["case_probabilities"], abs=2e-3)
            assert (answer["label"], answer["threshold"]) == (row.get("predicted", row["label"]), row["threshold"])
            positive = row["case_probabilities"][trained.positive] >= row["threshold"]
            assert (answer["case_label"] == trained.positive) == positive
    assert {answer["reason"].partition(",")[0] for answer in stated[20:]} == {"the view is green", "the view is iodine"}
    assert [(answer["label"], answer["view"]) for answer in unstated[20:]] == [(None, view) for view in rows.view[20:]]
    assert all(answer["case_probabilities"] == answer["probabilities"] for answer in alone)


def test_predict_takes_cases_and_views_from_a_sheet_or_a_pattern(trained, visits, colpo):
    predict, images = ["predict", "clinic-finding", "--workspace", trained[0]], visits.parent / "images"
    alone = colpo(*predict, *sorted(images.glob("P0002_[12].jpg")))
    expected = np.mean([row["probabilities"]["lesion"] for row in alone])
    files = sorted(images.glob("P0002_*"))
    for arguments in (
        [visits],
        [visits.with_name("plain.csv")],
        [*files, "--labels", visits],
        [*files, "--pattern", "{patient}_*"],
    ):
        fused = {row["path"]: row for row in colpo(*predict, *arguments, "--fuse")}
        assert fused["P0002"]["probabilities"]["lesion"] == pytest.approx(expected, abs=0.01)
    [only_iodine] = colpo(*predict, images / "P0002_iodine.jpg", "--pattern", "*_{view}.jpg", "--fuse")
    assert only_iodine["label"] is None
    assert only_iodine["reason"] == "the view is iodine, and the model was trained on acetic photos only"


def test_unstated_views_are_recognised_in_training_and_in_batches(copied, visits, small_recipe, colpo):
    where = ["--workspace", copied]
    colpo("ingest", visits.with_name("plain.csv"), "--name", "plain", *where)
    trained = colpo("train", "plain", "--target", "finding", "--recipe", small_recipe, *where)
    evaluated = colpo("evaluate", "clinic-finding", "plain", *where)
    assert trained["left_out"] == evaluated["left_out"] == {"recognised as another view": 20}

    batch = colpo("predict-dataset", "clinic-finding", "plain", *where)
    cases = colpo("sql", f"FROM case_answers WHERE run_id = '{batch['run_id']}' ORDER BY patient", *where)
    query = f"SELECT DISTINCT patient, case_probabilities FROM predictions WHERE run_id = '{evaluated['run_id']}'"
    assert (batch["cases"], {(row["images"], row["counted"]) for row in cases}) == (10, {(4, 2)})
    assert [row["probabilities"] for row in cases] == [
        pytest.approx(row["case_probabilities"], abs=1e-5) for row in colpo("sql", f"{query} ORDER BY 1", *where)
    ]


def test_a_broken_link_or_a_placeholder_gets_a_reason_and_costs_no_other_photo(trained, sheet, tmp_path, colpo):
    (folder := tmp_path / "visit").mkdir()
    (folder / "a.jpg").symlink_to(min(sheet.parent.rglob("*.jpg")))
    (folder / "b.jpg").symlink_to(tmp_path / "gone.jpg")
    (folder / ".c.jpg.icloud").touch()
    for given, absent in (([folder], 2), ([folder / "a.jpg", folder / "b.jpg"], 1)):
        answers = colpo("predict", "clinic-finding", *given, "--workspace", trained[0])
        assert [one["label"] is None and "not there" in one["reason"] for one in answers] == [False, *[True] * absent]
    where = ["--workspace", tmp_path / "workspace"]
    colpo("ingest", folder, "--each-image-a-patient", *where)
    rejected = colpo("sql", "SELECT path FROM rejected WHERE reason LIKE '%link%'", *where)
    assert rejected == [{"path": "b.jpg"}]
