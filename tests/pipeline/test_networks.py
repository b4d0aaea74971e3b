"""Networks trained end to end, through Tune and MLflow."""

import json
import subprocess
import sys
import time
from dataclasses import replace

import pytest
from mlflow import MlflowClient
from ray.tune.schedulers import FIFOScheduler

import colpo_core
from colpo_core.imaging.synthetic import write_synthetic
from colpo_core.pipeline.compute.trials import run_trials


def fold_runs(result):
    client = MlflowClient(result["tracking_uri"])
    experiment = client.get_run(result["run_id"]).info.experiment_id
    return client, client.search_runs([experiment], f"tags.mlflow.parentRunId = '{result['run_id']}'")


def test_a_search_picks_settings_within_each_fold_and_the_model_predicts(
    copied, sheet, seeded, tmp_path, colpo, monkeypatch
):
    from colpo_core.pipeline.learners import network

    def rigged(*arguments, **options):
        """The trials are real, but the second rate wins in the first fold, and the first rate in the others."""
        fits = run_trials(*arguments, **options | {"scheduler": FIFOScheduler()})
        return [
            replace(fit, choices=fit.choices | {network.LOSS: loss})
            for fit, loss in zip(fits, [2, 1, 1, 2, 1, 2], strict=True)
        ]

    monkeypatch.setattr(network, "run_trials", rigged)
    where, settings = ["--workspace", copied], ["epochs=4", "image_size=64", "folds=2", "batch_size=8", "denoise=false"]
    settings += [f"network={seeded('test_resnet')}", "learning_rate=[1e-3, 3e-3]"]
    result = colpo(
        "train", "clinic", "--target", "finding", "--recipe", "resnet18", *(f"--set={s}" for s in settings), *where
    )
    client, folds = fold_runs(result)
    assert {run.data.params["fold"]: run.data.params["learning_rate"] for run in folds} == {"0": "0.003", "1": "0.001"}
    assert len(client.get_metric_history(folds[0].info.run_id, "validation_loss")) == 4
    assert not list(copied.glob("checkpoints/*/*"))
    [answer] = colpo("predict", result["model"], sheet.parent / "images/P0002_1.jpg", *where)
    assert sum(answer["probabilities"].values()) == pytest.approx(1)

    colpo("ingest", other := write_synthetic(tmp_path / "other", patients=4, seed=3), "--name", "other", *where)
    run_id = colpo("evaluate", result["model"], "other", *where)["run_id"]
    [stored] = colpo("sql", f"FROM predictions WHERE run_id = '{run_id}' AND predicted IS NOT NULL LIMIT 1", *where)
    [direct] = colpo("predict", result["model"], other.parent / stored["path"], *where)
    assert direct["probabilities"] == pytest.approx(stored["probabilities"], abs=0.02)


def test_halving_stops_a_poor_trial_but_never_for_another_folds_better_one():
    from types import SimpleNamespace

    from colpo_core.pipeline.learners.halving import WithinSplits
    from colpo_core.pipeline.learners.network_trial import LOSS

    scheduler = WithinSplits(epochs=16)

    def decision(name, split, loss):
        return scheduler.on_trial_result(
            None, SimpleNamespace(trial_id=name), {"split": split, LOSS: loss, "training_iteration": 1}
        )

    assert [decision("a", 0, 0.1), decision("b", 0, 0.9), decision("c", 1, 0.9)] == ["CONTINUE", "STOP", "CONTINUE"]


@pytest.mark.slow
def test_the_se_cnn_learns_a_planted_lesion_and_a_killed_run_resumes(tmp_path):
    colpo_core.ingest(
        write_synthetic(tmp_path / "photos", patients=40), name="clinic", workspace=tmp_path / "workspace"
    )
    command = [
        sys.executable,
        "-m",
        "colpo_core",
        "train",
        "clinic",
        "--target",
        "finding",
        "--recipe",
        "se-cnn",
        "--json",
    ]
    command += [
        "--workspace",
        str(tmp_path / "workspace"),
        "--set=epochs=10",
        "--set=image_size=64",
        "--set=split=holdout",
        "--set=repeats=2",
    ]
    killed = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    while not list(tmp_path.glob("workspace/checkpoints/*/*.pt")):
        assert killed.poll() is None
        time.sleep(0.1)
    killed.kill()
    killed.wait()

    again = subprocess.run(command, capture_output=True, text=True, check=True)
    result = json.loads(again.stdout)
    assert "Resuming" in again.stderr
    assert max(int(run.data.params["resumed_after_epoch"]) for run in fold_runs(result)[1]) >= 1
    assert result["image_metrics"]["auroc"]["value"] > 0.9
