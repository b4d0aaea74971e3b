"""Whole commands under strace, on a machine whose default route leads nowhere."""

import ipaddress
import json
import os
import re
import shutil
import signal
from pathlib import Path

import psutil
import pytest
import requests

from colpo_core.networks.fetch import fetch_weights
from tests.cluster.machines import finish, need, output, site, wait_for

pytestmark = pytest.mark.slow

BACKBONE = "resnet18.a1_in1k"
ON_RAY = "COLPO_WORKERS=always"
SMALL = ["--target", "finding", "--set", f"backbones={BACKBONE}", "--set", "image_size=96", "--set", "folds=3"]


@pytest.fixture
def laptop():
    need("strace")
    cached = fetch_weights(BACKBONE).file.parents[2]
    with site() as here:
        laptop = here.machine("laptop")
        laptop.shell(
            "ip link add lan type dummy || ip link add lan type veth peer name unplugged; ip link set lan up; "
            f"ip address add {laptop.address}/24 dev lan; ip route add default dev lan"
        )
        shutil.copytree(cached, laptop.home / ".cache/huggingface/hub" / cached.name, symlinks=False)
        yield laptop


def traced(laptop, *arguments):
    calls = "trace=connect,bind,sendto,sendmsg,sendmmsg"
    strace = ["strace", "-f", "--seccomp-bpf", "-s0", "-e", calls, "-o", "trace"]
    return laptop.start("env", ON_RAY, *strace, "colpo", *arguments)


def addresses(laptop):
    found = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', (laptop.shared / "trace").read_text())
    return {ipaddress.ip_address(one.removeprefix("::ffff:")) for one in found}


def assert_nothing_is_left(laptop):
    wait_for(lambda: not laptop.processes(), f"the end of {laptop.processes()}", 3)
    left = {file.name for file in (laptop.home / "tmp").iterdir()}
    assert left <= {"torchinductor_root"}  # torch's own cache, which importing it makes


def test_a_run_stays_on_loopback_and_leaves_nothing(laptop, sheet):
    run = finish(traced(laptop, "run", sheet, *SMALL, "--json"))
    assert json.loads(run.out.read_text())["extracted"] == 36
    assert addresses(laptop)
    assert [one for one in addresses(laptop) if not one.is_loopback] == []
    assert_nothing_is_left(laptop)


@pytest.mark.parametrize("during", ["gcs_server", "ray::_Host", "ray::ImplicitFunc"], ids=["start", "extract", "train"])
def test_ctrl_c_leaves_nothing(laptop, sheet, during):
    run = laptop.start("env", "--default-signal=INT", ON_RAY, "colpo", "run", sheet, *SMALL)
    wait_for(lambda: run.poll() is not None or any(during in line for line in laptop.processes()), during)
    os.killpg(run.pid, signal.SIGINT)  # as a terminal does
    run.wait(60)
    wait_for(lambda: not any("colpo run" in line for line in laptop.processes()), "colpo to end", 60)
    assert "Aborted" in output(run)
    assert "Traceback" not in output(run)
    assert_nothing_is_left(laptop)


def test_the_ui_shows_a_run_its_report_and_its_model(laptop, trained, copied):
    ui, run_id = traced(laptop, "ui", "--workspace", copied), trained[1].run_id
    laptop.wait_for_port(ui, 5000)
    with laptop.network(), requests.Session() as browser:
        browser.trust_env = False

        def get(page, **parameters):
            answer = browser.get(f"http://127.0.0.1:5000/{page}", params=parameters, timeout=120)
            answer.raise_for_status()
            return answer

        assert "MLflow" in get("").text
        assert get("ajax-api/2.0/mlflow/runs/get", run_id=run_id).json()["run"]["info"]["status"] == "FINISHED"
        assert get("get-artifact", run_uuid=run_id, path="report.html").content == Path(trained[1].report).read_bytes()
        assert (
            "python_function"
            in get("model-versions/get-artifact", name="clinic-finding", version=1, path="MLmodel").text
        )
        assert get("ajax-api/3.0/mlflow/ui-telemetry").json()["disable_ui_telemetry"]
    next(one for one in psutil.Process(ui.pid).children(recursive=True) if one.name() == "colpo").terminate()
    finish(ui)
    assert [one for one in addresses(laptop) if not one.is_loopback] == []
    assert_nothing_is_left(laptop)
