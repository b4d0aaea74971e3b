"""What leaves this machine with a job, and what a job refuses."""

import runpy
import shutil
import sys
import zipfile

import pytest
import yaml
from ray._private.runtime_env.packaging import create_package

from colpo_core import UserError
from colpo_core.cli.job_arguments import given, portable
from colpo_core.cli.main import colpo as commands
from colpo_core.pipeline.compute.cluster import copy_code
from colpo_core.recipes.loading import load_recipe
from tests.cluster.machines import REPOSITORY

JOBS = ["run", "extract", "train_svm", "train_cnn", "explain", "predict"]
PRIVATE = ["IM0001", "a.jpg", "labels.csv", "labels.xlsx", "photos/007/a.png", "workspace/workspace.json", "mlflow.db"]


def files_in(folder, *parts):
    found = (file for part in parts for file in (folder / part).rglob("*") if "__pycache__" not in file.parts)
    return {file.relative_to(folder).as_posix() for file in found if file.is_file()}


def test_ray_uploads_all_the_code_of_a_checkout_and_nothing_else(tmp_path):
    checkout = tmp_path / "checkout"
    for name in ("colpo_core", "jobs", "mlflow"):
        shutil.copytree(REPOSITORY / name, checkout / name)
    for name in (".rayignore", ".gitignore"):
        shutil.copy(REPOSITORY / name, checkout)
    code = files_in(checkout, "colpo_core", "jobs") - {"colpo_core/py.typed"}
    for folder in (".", "data", "data/jobs", "jobs", "colpo_core", "colpo_core/store", "colpo_core/report/templates"):
        for name in PRIVATE:
            (checkout / folder / name).parent.mkdir(parents=True, exist_ok=True)
            (checkout / folder / name).write_text("a patient's")
    create_package(str(checkout), tmp_path / "upload.zip", include_gitignore=True)
    assert set(zipfile.ZipFile(tmp_path / "upload.zip").namelist()) == code


def test_submit_uploads_the_whole_package(tmp_path):
    copy_code(tmp_path)
    assert files_in(tmp_path, ".") == files_in(REPOSITORY, "colpo_core") - {"colpo_core/py.typed"}


def test_a_submitted_command_means_what_it_meant_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "base.yaml").write_text("backbones: [resnet18=w.pt]\nfolds: 7\n")
    (tmp_path / "mine.yaml").write_text("extends: base.yaml\nimage_size: 64\n")
    typed = ["run", "photos", "--name", "photos", "--target=-x", "--no-shared-ids", "--recipe", "mine.yaml:seed=3"]
    line, files = portable(commands, [*typed, "--where", "site = 'a; b'", "--labels", "s3://b/l.csv"], "space")
    values = {parameter.name: value for parameter, [value] in given(commands, line).items()}

    expected = load_recipe("mine.yaml:seed=3")
    (tmp_path / "job").mkdir()
    monkeypatch.chdir(tmp_path / "job")
    for name, text in files.items():
        (tmp_path / "job" / name).write_text(text)
    assert load_recipe(values.pop("recipe")).model_dump() == expected.model_dump() | {
        "backbones": (f"resnet18={tmp_path / 'w.pt'}",)
    }
    assert values == {
        "workspace": str(tmp_path / "space"),
        "source": str(tmp_path / "photos"),
        "name": "photos",
        "target": "-x",
        "shared_ids": False,
        "where": "site = 'a; b'",
        "labels": "s3://b/l.csv",
    }


def test_submit_refuses_the_default_workspace(monkeypatch):
    monkeypatch.delenv("COLPO_WORKSPACE")
    with pytest.raises(UserError, match="one node alone"):
        portable(commands, ["extract", "clinic"], None)


@pytest.fixture
def job(monkeypatch, capsys):
    """Runs a script as Ray would. Returns its exit status and what it printed."""
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    monkeypatch.delenv("COLPO_WORKSPACE")

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            runpy.run_path(str(REPOSITORY / f"jobs/{name}.py"), run_name="__main__")
        return ended.value.code, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("name", JOBS)
def test_each_job_is_a_command(job, name):
    status, printed = job(name, "--help")
    assert (status, printed.count("Usage:")) == (0, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["/photos", "--target", "t"], "needs --workspace"),
        (["/photos", "--target", "t", "--workspace", "space"], '"space" is a relative path'),
        (["photos", "--target", "t", "--workspace", "/space"], '"photos" is a relative path'),
        (["/photos", "--workspace", "/space"], "Missing option '--target'"),
    ],
)
def test_a_job_refuses_what_would_be_lost(job, arguments, message):
    status, printed = job("run", *arguments)
    assert status == 2
    assert message in printed


def test_a_job_runs_its_command(job, tmp_path):
    status, printed = job("train_cnn", "nothing", "--target", "t", "--workspace", tmp_path)
    assert status == 2
    assert 'no dataset "nothing"' in printed


def test_the_examples_are_valid():
    from ray.runtime_env import RuntimeEnv

    assert load_recipe(REPOSITORY / "jobs/example-recipe.yaml").folds == 10
    example = RuntimeEnv(**yaml.safe_load((REPOSITORY / "jobs/example-environment.yaml").read_text()))
    assert "COLPO_WORKSPACE" in example.env_vars()
