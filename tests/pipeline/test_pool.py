import json
import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import pyarrow as pa
import pytest

from colpo_core import UserError
from colpo_core.pipeline.compute import actors, pool
from colpo_core.pipeline.compute.placement import Placement
from colpo_core.pipeline.compute.trials import report, run_trials, trial_threads
from colpo_core.store.workspace import open_workspace

pytestmark = pytest.mark.usefixtures("on_workers")

ROWS = pa.table({"n": range(12)})
ON_LOGICAL_GPUS = """
import json, os, time, types, pyarrow, ray, colpo_core
from colpo_core.pipeline.compute.pool import run_on_actors

def start(device, threads):
    open(f"gpu-{ray.get_gpu_ids()[0]}", "w").close()
    while len(os.listdir()) < 2:  # or the first to start would do it all
        time.sleep(0.05)
    seen = [len(ray.get_gpu_ids()), device, os.environ.get("https_proxy"), os.environ.get("no_proxy")]
    return types.SimpleNamespace(work=lambda rows, again: seen)

with colpo_core.session():
    outcomes = list(run_on_actors(start, pyarrow.table({"n": range(6)}), "Testing", lambda _: (1, 1)))
    print(json.dumps([os.environ["https_proxy"], *(outcome.result for outcome in outcomes)]))
"""


@pytest.fixture
def on_workers(monkeypatch):
    monkeypatch.setenv("COLPO_WORKERS", "always")


def run(work, probe=None):
    def start(device, threads):
        return SimpleNamespace(work=work, probe=probe)

    return list(pool.run_on_actors(start, ROWS, "Testing", lambda _: (12, 12)))


def test_each_logical_gpu_gets_a_worker_which_has_the_users_own_proxy(tmp_path):
    proxy = "http://127.0.0.1:3128"
    variables = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    variables |= {"https_proxy": proxy, "RAY_OVERRIDE_RESOURCES": '{"CPU": 2, "GPU": 2}', "CUDA_VISIBLE_DEVICES": "8,9"}
    variables["COLPO_LOGICAL_GPUS"] = "1"
    done = subprocess.run([sys.executable, "-c", ON_LOGICAL_GPUS], cwd=tmp_path, env=variables, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout) == [proxy, *[[1, "cpu", proxy, None]] * 6]
    assert sorted(os.listdir(tmp_path)) == ["gpu-8", "gpu-9"]  # noqa: PTH208


def test_a_lost_batch_is_handed_out_again_and_marked_so():
    [outcome] = run(lambda rows, again: len(rows) if again else os._exit(1))
    assert (outcome.rows, outcome.result) == (ROWS.to_pylist(), 12)


def test_a_row_that_crashes_workers_is_found_and_the_others_are_done():
    def probe(row):
        return row["n"] == 7 and os.kill(os.getpid(), signal.SIGSEGV)

    guilty, others = run(lambda rows, again: [probe(row) for row in rows], probe)
    assert (guilty.rows, guilty.result) == ([{"n": 7}], None)
    assert [row["n"] for row in others.rows] == [n for n in range(12) if n != 7]


@pytest.mark.parametrize(
    ("by", "message"), [(signal.SIGKILL, "no image is to blame"), (signal.SIGSEGV, "crash on every image")]
)
def test_workers_that_die_whatever_the_row_convict_none(by, message, monkeypatch):
    monkeypatch.setattr(actors, "MOST_ATTEMPTS", 4)
    monkeypatch.setattr(actors, "MOST_BLAMED", 0)
    worker = SimpleNamespace(work=lambda *_: os.kill(os.getpid(), by), probe=lambda _: os.kill(os.getpid(), by))
    with pytest.raises(UserError, match=message):
        next(pool.run_on_actors(lambda *_: worker, ROWS, "Testing", lambda _: (12, 12)))


def test_workers_that_wait_for_a_gpu_which_has_gone_are_replaced(monkeypatch):
    placements = iter([Placement(1, 1, 4)])
    monkeypatch.setattr(actors, "current_placement", lambda _: next(placements, Placement(1, 0, 1)))
    assert [outcome.result for outcome in run(lambda rows, again: len(rows))] == [12]


def test_a_worker_without_a_package_says_so():
    with pytest.raises(UserError, match="lacks a package: No module named 'absent'"):
        run(lambda rows, again: __import__("absent"))


def test_a_trial_reports_to_tune_and_knows_its_cores(tmp_path):
    def trial():
        report({"loss": 1})
        return os.getpid(), trial_threads()

    [(pid, threads)] = run_trials(trial, [{}], {}, open_workspace(tmp_path), {"cpu": 2}, seconds=0)
    assert (pid != os.getpid(), threads) == (True, 2)


def test_a_trial_that_fits_on_no_node_ends_the_job(tmp_path):
    with pytest.raises(UserError, match="needs 1 CPU and 99 GPU"):
        run_trials(print, [{}], {}, open_workspace(tmp_path), {"cpu": 1, "gpu": 99})


def test_a_failed_trial_fails_the_job(tmp_path):
    with pytest.raises(RuntimeError, match=r"(?s)A trial failed.*ZeroDivisionError"):
        run_trials(lambda n: 1 / n, [{"n": 1}, {"n": 0}], {}, open_workspace(tmp_path), {"cpu": 1})
    assert not list(tmp_path.glob("scratch/*"))
