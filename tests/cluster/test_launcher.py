import socket

import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from tests.cluster.machines import REPOSITORY


@pytest.fixture
def config(monkeypatch):
    """With Ray's defaults filled in, as `ray up` would have it."""
    for name in ("connect", "connect_ex"):
        monkeypatch.setattr(socket.socket, name, lambda *_: pytest.fail("validation made a request"))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("validation looked up a name"))
    return prepare_config(yaml.safe_load((REPOSITORY / "cluster.yaml").read_text()))


def test_ray_accepts_the_file_and_its_workers_scale_from_zero(config):
    validate_config(config)
    workers = config["available_node_types"]["gpu"]
    assert workers["min_workers"] == 0
    for role in ("head", "worker"):
        assert f"COLPO_MAX_GPUS={workers['max_workers']} " in config[f"{role}_start_ray_commands"][-1]


def test_none_of_the_launchers_open_defaults_is_left(config):
    assert "0.0.0.0" not in str(config)
    assert "ray-wheels/latest" not in str(config)
    assert all("SecurityGroupIds" in kind["node_config"] for kind in config["available_node_types"].values())
    for role in ("head", "worker"):
        assert {"RAY_AUTH_MODE=token", "--disable-usage-stats"} <= set(config[f"{role}_start_ray_commands"][-1].split())


def test_nodes_install_pinned_versions(config):
    assert all((REPOSITORY / file).is_file() for file in config["file_mounts"].values() if file.startswith("./"))
    assert "\nray==" in (REPOSITORY / config["file_mounts"]["~/colpo/constraints.txt"]).read_text()
    for role in ("head", "worker"):
        assert "-c ~/colpo/constraints.txt" in " ".join(config[f"{role}_setup_commands"])
