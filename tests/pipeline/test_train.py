import shutil
from pathlib import Path

import pytest
from mlflow import MlflowClient
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import colpo_core
from colpo_core.heads.linear import hedged, softmax
from colpo_core.registry.loading import open_model
from colpo_core.store.features import feature_ledger, keys_of, read_matrix
from colpo_core.store.workspace import open_workspace


def rows(workspace, query):
    return colpo_core.sql(query, workspace=workspace).to_pylist()


def test_the_headline_metrics_follow_from_the_predictions_table(trained):
    workspace, result = trained
    patients = colpo_core.sql(
        "SELECT any_value(label) = 'lesion' AS ill, avg(probabilities['lesion']) AS chance, "
        "count(DISTINCT fold) AS folds "
        f"FROM predictions WHERE run_id = '{result.run_id}' AND predicted IS NOT NULL GROUP BY patient",
        workspace=workspace,
    ).to_pandas()
    assert (result.images, result.patients, len(patients), set(patients.folds)) == (36, 18, 18, {1})
    assert result.metrics["auroc"].value == pytest.approx(roc_auc_score(patients.ill, patients.chance))
    assert result.metrics["balanced_accuracy"].value == pytest.approx(
        balanced_accuracy_score(patients.ill, patients.chance > 0.5)
    )
    assert result.metrics["auroc"].value > 0.8


def test_mlflow_has_the_recipe_the_folds_and_the_way_back_from_the_model(trained):
    _, result = trained
    client = MlflowClient(result.tracking_uri, result.tracking_uri)
    run, version = client.get_run(result.run_id), client.get_model_version("clinic-finding", "1")
    assert result.model == "models:/clinic-finding/1"
    assert (run.info.status, run.data.params["folds"], version.run_id) == ("FINISHED", "3", result.run_id)
    assert run.data.metrics["auroc_low"] == result.metrics["auroc"].low
    assert {"dataset_fingerprint", "version.torch", "feature_sets"} <= run.data.tags.keys()
    assert (version.tags["dataset"], version.tags["recipe"]) == ("clinic", "small")
    assert {"report.html", "recipe.yaml", "model"} <= {file.path for file in client.list_artifacts(result.run_id)}
    assert len(client.search_runs([run.info.experiment_id], f"tags.mlflow.parentRunId = '{result.run_id}'")) == 3
    assert Path(result.report).is_file()


def test_predict_agrees_with_the_refitted_model_on_stored_features(trained, sheet, colpo):
    workspace, _ = trained
    images = rows(workspace, "SELECT path, image_id FROM images ORDER BY path")
    [feature_set] = rows(workspace, "SELECT feature_set FROM feature_sets")
    ledger = feature_ledger(open_workspace(workspace), feature_set["feature_set"])
    features, _ = read_matrix(ledger, keys_of([image["image_id"] for image in images]), "cbf")
    with open_model(open_workspace(workspace), "clinic-finding") as found:
        classifier = found.classifier
        expected = hedged(softmax(classifier.head(features)), classifier.state["doubt"])[:, 1]
    answers = colpo("predict", "clinic-finding", sheet.parent / "images", "--workspace", workspace)
    assert [answer["probabilities"]["lesion"] for answer in answers] == pytest.approx(expected, abs=0.02)
    [fused] = colpo("predict", "clinic-finding", sheet.parent / "images", "--fuse", "--workspace", workspace)
    assert fused["probabilities"]["lesion"] == pytest.approx(expected.mean(), abs=0.02)


def test_an_unusable_picture_is_declined_with_a_reason(trained, tmp_path, colpo):
    from PIL import Image

    Image.new("RGB", (320, 240)).save(tmp_path / "black.png")
    (tmp_path / "empty.jpg").touch()
    answers = colpo("predict", "clinic-finding", tmp_path, "--workspace", trained[0])
    assert [(one["label"], one["probabilities"]) for one in answers] == [(None, None)] * 2
    assert "dark" in answers[0]["reason"]
    assert "empty" in answers[1]["reason"]


def test_only_new_content_and_new_settings_are_extracted(copied, sheet, small_recipe, tmp_path, colpo):
    moved = Path(shutil.copytree(sheet.parent, tmp_path / "moved"))
    (moved / "images").rename(moved / "renamed")
    (moved / sheet.name).write_text(sheet.read_text().replace("images/", "renamed/").replace(",normal", ",healthy"))
    colpo("ingest", moved / sheet.name, "--name", "moved", "--workspace", copied)
    again = colpo("extract", "moved", "--recipe", small_recipe, "--workspace", copied)
    assert (again["extracted"], again["reused"]) == (0, 36)
    changed = colpo("extract", "moved", "--recipe", small_recipe, "--precision", "int8", "--workspace", copied)
    assert (changed["extracted"], changed["reused"]) == (36, 0)
    assert rows(copied, "SELECT count(*) AS n, count(DISTINCT feature_set) AS sets FROM features") == [
        {"n": 360, "sets": 2}
    ]


def test_a_run_is_repeated_from_its_cohort_after_the_labels_have_changed(trained, copied, sheet, tmp_path, colpo):
    edited = Path(shutil.copytree(sheet.parent, tmp_path / "edited")) / sheet.name
    edited.write_text(sheet.read_text().replace(",normal,", ",lesion,", 6))
    colpo("ingest", edited, "--name", "clinic", "--new-root", "--workspace", copied)
    repeated = colpo("repeat", trained[1].run_id, "--workspace", copied)
    assert (repeated["model"], repeated["extracted"]) == ("models:/clinic-finding/2", 0)
    assert rows(
        copied, "SELECT count(DISTINCT (path, fold, label, round(probabilities['lesion'], 5))) AS n FROM predictions"
    ) == [{"n": 36}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["clinik", "--target", "finding"], "it has: clinic"),
        (["clinic", "--target", "findings"], 'Did you mean "finding"'),
        (["clinic", "--target", "finding", "--set", "folds=10"], "(normal: 9, lesion: 9): 10 folds need at least 10"),
        (["clinic", "--target", "finding", "--where", "blurr < 1"], "blurr"),
        (["clinic", "--target", "finding", "--where", "blur > 2"], "Loosen --where"),
        (["clinic", "--target", "finding", "--set", "split=site"], 'needs a "site" for every image'),
        (["clinic", "--target", "finding", "--set", "clinical=finding"], "is the target"),
        (["clinic", "--target", "finding", "--model-name", "a/b"], "cannot name a model"),
    ],
)
def test_a_mistake_exits_with_its_cause(trained, small_recipe, colpo, arguments, message):
    assert message in colpo("train", *arguments, "--recipe", small_recipe, "--workspace", trained[0], fails=True)


def test_compare_shares_folds_and_one_extraction_and_the_audit_shows_the_leak(copied, small_recipe, colpo):
    common = ["clinic", "--target", "finding", "--workspace", copied]
    recipes = ["--recipe", small_recipe, "--recipe", f"{small_recipe}:descriptor=last:variations=5:precision=int8"]
    compared = colpo("compare", *common, *recipes)
    first, second = compared["runs"]
    assert compared["extracted"] == 36
    gain = compared["differences"][second["recipe"]]["auroc"]["value"]
    assert gain == pytest.approx(second["metrics"]["auroc"]["value"] - first["metrics"]["auroc"]["value"])
    assert rows(copied, "SELECT count(*) AS n, count(DISTINCT (path, fold)) AS dealt FROM predictions") == [
        {"n": 108, "dealt": 36}
    ]
    assert rows(copied, "SELECT list(DISTINCT variant ORDER BY variant) AS k FROM features") == [
        {"k": [0, 8, 16, 24, 32]}
    ]
    image = colpo("sql", "SELECT path FROM images LIMIT 1", "--workspace", copied)[0]["path"]
    root = colpo("datasets", "--workspace", copied)[0]["root"]
    assert colpo("predict", second["model"], f"{root}/{image}", "--workspace", copied)[0]["label"]

    models = len(colpo("models", "--workspace", copied))
    protocols = colpo("audit", *common, "--recipe", f"{small_recipe}:precision=int8", "--shuffles", 3)["protocols"]
    assert protocols["augmented"]["shuffled"] > 0.75 > 0.7 > protocols["patient"]["shuffled"]
    assert protocols["patient"]["true"] > 0.75
    assert len(colpo("models", "--workspace", copied)) == models
