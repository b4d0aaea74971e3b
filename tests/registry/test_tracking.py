import subprocess
import sys
import time
from pathlib import Path

from mlflow import MlflowClient

from colpo_core.registry import liveness
from colpo_core.registry.database import create_database
from colpo_core.registry.runs import start_run
from colpo_core.registry.tracking import Tracking
from colpo_core.registry.versions import find_version, register
from colpo_core.store.workspace import open_workspace

KILLED = """
import os, signal, sys, colpo_core
from colpo_core.registry.runs import start_run
from colpo_core.registry.tracking import Tracking
from colpo_core.store.workspace import open_workspace

with start_run(Tracking(open_workspace(sys.argv[1])), "clinic", "killed") as run, run.nested("killed fold"):
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_runs_of_killed_jobs_end_and_living_ones_go_on(tmp_path, colpo):
    subprocess.run([sys.executable, "-c", KILLED, tmp_path])
    tracking = Tracking(open_workspace(tmp_path))
    client, experiment = tracking.client, tracking.experiment("clinic")
    for name, age in (("elsewhere", 0), ("silent", liveness.SILENCE + 9)):
        tags = {liveness.PROCESS: "another:1", liveness.HEARTBEAT: str(int(time.time() - age))}
        client.create_run(experiment, tags=tags, run_name=name)
    client.create_run(experiment, run_name="not colpo's")
    with start_run(tracking, "clinic", "living"):
        colpo("models", "--workspace", tmp_path)
        statuses = {run.info.run_name: run.info.status for run in client.search_runs([experiment])}
    assert statuses == {
        **dict.fromkeys(("killed", "killed fold", "silent"), "KILLED"),
        **dict.fromkeys(("living", "elsewhere", "not colpo's"), "RUNNING"),
    }


def test_a_bare_database_keeps_artifacts_in_each_workspace(tmp_path, monkeypatch):
    (here := tmp_path / "checkout").mkdir()
    (report := tmp_path / "report").mkdir()
    (report / "report.html").touch()
    monkeypatch.chdir(here)
    create_database(here / "team.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{here}/team.db")
    MlflowClient(uri).create_experiment("earlier")  # with MLflow's default, ./mlruns
    for workspace, dataset in (("a", "clinic"), ("b", "clinic"), ("b", "earlier")):
        with start_run(Tracking(open_workspace(tmp_path / workspace)), dataset, "run") as run:
            run.add_artifacts(report)
        assert (tmp_path / workspace / f"artifacts/{dataset}/{run.id}/artifacts/report.html").is_file()
    assert list(Path().iterdir()) == [Path("team.db")]


def test_models_go_to_the_registry_that_is_named(tmp_path, monkeypatch, colpo):
    create_database(tmp_path / "registry.db")
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", uri := f"sqlite:///{tmp_path}/registry.db")
    tracking = Tracking(open_workspace(tmp_path / "workspace"))
    with start_run(tracking, "clinic", "run") as run:
        register(tracking, "model", run.id, {})
    assert find_version(tracking, "model").run_id == MlflowClient(uri, uri).get_model_version("model", 1).run_id
    monkeypatch.delenv("MLFLOW_REGISTRY_URI")
    assert colpo("models", "--workspace", tmp_path / "workspace") == []


def test_on_databricks_the_registry_is_unity_catalog(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "databricks://profile")
    assert Tracking(open_workspace(tmp_path)).registry == "databricks-uc://profile"
