"""Grades, several datasets, and a second camera, through the commands."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from colpo_core.cohorts.experiment import Experiment
from colpo_core.cohorts.selection import Question, resolve_cohort
from colpo_core.errors import UserError
from colpo_core.evaluation.target import Target
from colpo_core.imaging.synthetic import write_synthetic
from colpo_core.recipes.loading import load_recipe
from colpo_core.registry.loading import open_model
from colpo_core.store.workspace import open_workspace


def other_camera(folder, patients, seed, cast=(1, 1, 1)):
    sheet = write_synthetic(folder, patients, images_each=1, seed=seed)
    rows = pd.read_csv(sheet)
    for path in rows.path:
        pixels = np.asarray(Image.open(folder / path)) * cast
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / path)
    score = 5 * (rows.finding == "lesion") + rows.index % 3
    rows.assign(score=score, words=score.map("w{}x".format).str.translate(str.maketrans("012567", "abcdef"))).to_csv(
        sheet, index=False
    )
    return sheet


def test_two_datasets_are_scored_together_and_apart_and_a_third_only_helps(copied, small_recipe, tmp_path, colpo):
    where = ["--workspace", copied]
    for seed, name in enumerate(("north", "atlas"), start=1):
        colpo("ingest", other_camera(tmp_path / name, 12, seed), "--name", name, *where)
    train = ["train", "clinic", "north", "--target", "finding", "--recipe", small_recipe, "--set", "model=ridge"]
    result = colpo(*train, "--grade", "score", "--also", "atlas:score", "--set", "split=dataset", *where)
    assert (result["model"], result["grade"]) == ("models:/clinic+north-finding/1", ["score"])
    assert all(result["by_dataset"][name]["auroc"]["value"] > 0.8 for name in ("clinic", "north"))
    query = "SELECT dataset, fold, count(*) AS n, count(grade) FROM {} WHERE run_id = '{}' GROUP BY ALL ORDER BY 1"
    rows = [tuple(row.values()) for row in colpo("sql", query.format("cohorts", result["run_id"]), *where)]
    assert rows == [("atlas", None, 12, 12), ("clinic", 0, 36, 0), ("north", 1, 12, 12)]
    assert len(colpo("sql", query.format("predictions", result["run_id"]), *where)) == 2

    for name in ("north", "atlas"):
        assert "has seen all 12" in colpo("evaluate", result["model"], name, *where, fails=True)
    assert colpo("repeat", result["run_id"], *where)["metrics"] == result["metrics"]
    assert result["model"] in colpo("delete", "atlas", "--patient", "P0001", *where)["models"]
    assert "cannot also be an input" in colpo(*train, "--grade", "score", "--set", "clinical=score", *where, fails=True)


def test_the_grade_is_the_column_that_classes_group_if_its_order_is_certain(copied, tmp_path, colpo):
    colpo("ingest", other_camera(tmp_path / "north", 12, 1), "--name", "north", "--workspace", copied)

    def cohort(target, **options):
        return resolve_cohort(open_workspace(copied), "north", Question(target, **options))

    grouped = cohort("score", classes=["low=0,1,2", "high=5,6,7"])
    assert grouped.grades == ("score",) and set(grouped.images.grade) == {0, 1, 2, 5, 6, 7}
    assert cohort("score", classes=["low=0,1,2", "high=5,6,7"], grade="none").grades == ()
    assert cohort("score", classes=["odd=1,5,7", "even=0,2,6"]).grades == ()
    with pytest.raises(UserError, match="is not certain"):
        cohort("finding", grade="words")
    with pytest.raises(UserError, match='Did you mean "score"'):
        cohort("finding", grade="scores")
    assert set(cohort("finding", grade="words=wax,wbx,wfx").images.grade.dropna()) == {0, 1, 2}


def test_a_new_camera_is_noticed_and_adapted_to_without_the_old_workspace(trained, copied, tmp_path, colpo):
    with open_model(open_workspace(trained[0]), "clinic-finding") as loaded:
        model, where = shutil.copytree(loaded.folder, tmp_path / "model"), ["--workspace", tmp_path / "elsewhere"]
    casts = {"same": (1, 1, 1), "blue": (0.85, 1.1, 1.35), "more-blue": (0.85, 1.1, 1.35)}
    for seed, (name, cast) in enumerate(casts.items(), start=1):
        colpo("ingest", other_camera(tmp_path / name, 24, seed, cast), "--name", name, *where)
    assert not colpo("predict-dataset", model, "same", *where)["new_camera"]
    assert "colpo adapt MODEL blue" in colpo("predict-dataset", model, "blue", *where)["cautions"][0]

    few = colpo("adapt", model, "blue", "--where", "patient < 'P0012'", *where, fails=True)
    assert "(normal: 6, lesion: 5): adapting needs 20" in few
    assert "cannot change `descriptor`" in colpo("adapt", model, "blue", "--set", "descriptor=last", *where, fails=True)
    adapted = colpo("adapt", model, "blue", "--set", "sensitivity=0.8", *where)
    assert adapted["metrics"]["balanced_accuracy"]["value"] > 0.7
    assert (adapted["before"]["balanced_accuracy"]["value"] or 0) < adapted["metrics"]["balanced_accuracy"]["value"]
    assert "adapted to these patients" in Path(adapted["report"]).read_text()
    after = colpo("evaluate", adapted["model"], "more-blue", *where)
    assert not after["new_camera"] and after["metrics"]["sensitivity"]["value"] >= 0.7

    again = colpo("adapt", adapted["model"], "more-blue", *where)
    assert (again["model"], again["parent"]) == ("models:/blue-finding/2", "models:/blue-finding/1")
    assert "has seen all 24" in colpo("evaluate", again["model"], "blue", *where, fails=True)


def test_another_datasets_grade_rises_toward_the_positive_class_wherever_that_stands(copied, tmp_path, colpo):
    colpo("ingest", other_camera(tmp_path / "atlas", 12, 2), "--name", "atlas", "--workspace", copied)
    cohort = resolve_cohort(open_workspace(copied), "clinic", Question("finding", also=["atlas:score"]))
    for classes, sign in ((("normal", "lesion"), 1), (("lesion", "normal"), -1)):
        target = Target("finding", classes, "lesion")
        training = Experiment.plan(replace(cohort, target=target), load_recipe("default")).splits[-1].training
        assert list(training.grade[training.dataset == "atlas"]) == list(sign * cohort.extra.grade)


def test_deleting_a_woman_names_her_other_datasets_and_their_models(copied, tmp_path, colpo):
    where, sheet = ["--workspace", copied], other_camera(tmp_path / "north", 4, 1)
    colpo("ingest", sheet, "--name", "north", *where)
    assert colpo("delete", "north", "--patient", "P0001", *where).items() >= {"elsewhere": {}, "models": []}.items()
    colpo("ingest", sheet, "--name", "north", "--shared-ids", *where)
    preview = colpo("delete", "north", "--patient", "P0001", *where)
    assert (preview["elsewhere"], preview["models"]) == ({"clinic": ["P0001"]}, ["models:/clinic-finding/1"])
