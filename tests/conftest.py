"""Fixtures that keep the suite quick: one Ray, one small network, one trained workspace."""

import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

import colpo_core
from colpo_core.cli.main import main
from colpo_core.imaging.synthetic import write_synthetic

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A Ray that starts by itself calls out. With this, a call that comes before `cluster.connect` fails.
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """No test reaches the user's workspace, cluster or tracking server. Tests in this process share one Ray."""
    for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI", "COLPO_WEIGHTS"):
        os.environ.pop(name, None)
    os.environ["COLPO_WORKSPACE"] = str(tmp_path_factory.mktemp("default-workspace"))
    os.environ["XDG_DATA_HOME"] = str(tmp_path_factory.mktemp("data-home"))
    with colpo_core.session():
        yield


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real data is not beside this checkout")
    return SHARED_DATA


@pytest.fixture(scope="session")
def seeded(tmp_path_factory):
    """Makes `NAME=FILE` for an architecture with seeded weights and batch-norm statistics."""
    import timm
    import torch
    from safetensors.torch import save_file

    folder = tmp_path_factory.mktemp("weights")

    def make(name):
        if not (file := folder / f"{name}.safetensors").exists():
            torch.manual_seed(0)
            network = timm.create_model(name)
            for layer in network.modules():
                if isinstance(layer, torch.nn.BatchNorm2d):
                    torch.nn.init.uniform_(layer.weight, 0.3, 0.9)
                    torch.nn.init.normal_(layer.bias, std=0.1)
                    torch.nn.init.normal_(layer.running_mean, std=0.1)
                    torch.nn.init.uniform_(layer.running_var, 0.5, 1.5)
            save_file(network.state_dict(), file)
        return f"{name}={file}"

    return make


@pytest.fixture(scope="session")
def small_recipe(tmp_path_factory, seeded):
    file = tmp_path_factory.mktemp("recipes") / "small.yaml"
    file.write_text(f"backbones: [{seeded('resnet18')}]\nimage_size: 96\nfolds: 3\n")
    return str(file)


@pytest.fixture(scope="session")
def sheet(tmp_path_factory):
    """36 generated images of 18 patients, with the target `finding` and with masks."""
    return write_synthetic(tmp_path_factory.mktemp("photos"), patients=18)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, sheet, small_recipe):
    """A workspace with the dataset `clinic`, and the result of its one run. Read it; to change it, use `copied`."""
    workspace = tmp_path_factory.mktemp("workspace")
    return workspace, colpo_core.run(sheet, name="clinic", target="finding", recipe=small_recipe, workspace=workspace)


@pytest.fixture
def copied(trained, tmp_path):
    return Path(shutil.copytree(trained[0], tmp_path / "copied"))


@pytest.fixture
def colpo(capsys):
    """Runs a command in this process. Returns its JSON, or with `fails=True` its message."""

    def call(*arguments, fails=False):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([*map(str, arguments), "--json"])
        printed = capsys.readouterr()
        assert ended.value.code == (2 if fails else 0), printed.err
        return printed.err if fails else json.loads(printed.out)

    return call
