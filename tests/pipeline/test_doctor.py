import hashlib
import socket
from pathlib import Path

import pytest

import colpo_core
from colpo_core.networks import fetch
from colpo_core.pipeline.compute import cluster

NAME = "resnet18.a1_in1k"


@pytest.fixture
def offline(monkeypatch, tmp_path):
    """Empty caches, and no download."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: pytest.fail("it tried to download"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))


@pytest.fixture
def closed():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def problems(**arguments):
    return {one.check: one.finding for one in colpo_core.doctor(**arguments) if not one.ok}


def test_a_healthy_machine_passes_and_is_left_as_it_was(colpo, small_recipe, tmp_path):
    checks = colpo("doctor", "--recipe", small_recipe, "--workspace", tmp_path / "new")
    assert [one["check"] for one in checks] == ["devices", "precision", "weights", "workspace", "cluster", "tracking"]
    assert not (tmp_path / "new").exists()


def test_each_problem_comes_with_its_remedy(colpo, offline, closed, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", closed)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv("RAY_ADDRESS", closed)
    monkeypatch.setattr(cluster, "is_embedded", lambda: False)
    found = problems(settings=[f"backbones={NAME}"], workspace=tmp_path / "file/workspace")
    remedies = {"weights": "colpo weights", "workspace": "--workspace", "cluster": "--address", "tracking": "Start it"}
    assert found.keys() == remedies.keys()
    assert all(remedy in found[check] for check, remedy in remedies.items()), found
    colpo("doctor", fails=True)


def test_gathered_weights_serve_a_machine_with_no_cache(colpo, request, monkeypatch, tmp_path, small_recipe):
    folder, original = tmp_path / "carried", fetch.fetch_weights(NAME)
    colpo("weights", "default", "--set", f"backbones={NAME}", "--to", folder)
    [own] = colpo("weights", small_recipe, "se-cnn", "--to", folder)
    sums = {f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}" for file in folder.glob("*.safetensors")}
    assert set((folder / "SHA256SUMS").read_text().splitlines()) == sums
    assert len(sums) == 2

    request.getfixturevalue("offline")
    monkeypatch.setenv("COLPO_WEIGHTS", str(folder))
    before = {file: file.stat().st_mtime_ns for file in (folder, *folder.iterdir())}
    carried = fetch.fetch_weights(NAME)
    assert (carried.sha256, carried.file.parent) == (original.sha256, folder)
    assert fetch.fetch_weights(own["network"]).sha256 == own["sha256"]
    assert before == {file: file.stat().st_mtime_ns for file in (folder, *folder.iterdir())}

    Path(carried.file).write_bytes(b"cut short")
    assert "checksum" in problems(settings=[f"backbones={NAME}"])["weights"]
