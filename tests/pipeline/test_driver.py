"""Small work stays in the driver."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pyarrow as pa
import pytest
import torch

from colpo_core.pipeline.compute.placement import limit_threads
from colpo_core.pipeline.compute.pool import run_on_actors

SMALL_WORK = """
import os, sys, types, pyarrow, colpo_core
from colpo_core.pipeline.compute.placement import Shipped, assigned_device, node_resources
from colpo_core.pipeline.compute.pool import run_on_actors
from colpo_core.pipeline.compute.trials import report, run_trials, trial_threads

def trial(a, b):
    report({"loss": 0})
    return a + b, assigned_device(), trial_threads()

worker = types.SimpleNamespace(work=lambda rows, again: len(rows))
outcomes = run_on_actors(lambda *_: worker, pyarrow.table({"n": range(5)}), "Testing", lambda _: (1, 2))
assert [outcome.result for outcome in outcomes] == [2, 2, 1]
cores = node_resources()[0]["CPU"]
found = run_trials(trial, [{"b": 1}, {"b": 2}], {"a": 10}, None, {"cpu": 1}, seconds=20)
assert found == [(11, "cpu", cores), (12, "cpu", cores)]
assert run_trials(trial, [{"b": 1}], {"a": 10}, None, {"cpu": 1}, seconds=1) == [(11, "cpu", 1)]
assert Shipped.of("weights").here() == "weights"
assert "ray" not in sys.modules
"""
CRASHING = """
import os, signal, sys, types, pyarrow, colpo_core
from colpo_core.pipeline.compute.pool import run_on_actors

def probe(row):
    return row["n"] == 1 and os.kill(os.getpid(), signal.SIGSEGV)

worker = types.SimpleNamespace(work=lambda rows, again: [probe(row) for row in rows], probe=probe)
with colpo_core.session():
    outcomes = run_on_actors(lambda *_: worker, pyarrow.table({"n": range(3)}), sys.argv[1], lambda _: (3, 3))
    print([outcome.rows for outcome in outcomes if outcome.result is None])
"""


def test_small_work_does_not_even_import_ray():
    subprocess.run([sys.executable, "-c", SMALL_WORK], check=True)


def test_larger_work_goes_to_workers_and_the_driver_keeps_its_threads():
    def start(device, threads):
        limit_threads(threads + 1)
        return SimpleNamespace(work=lambda rows, again: os.getpid())

    def pids(seconds):
        outcomes = run_on_actors(start, pa.table({"n": [1]}), "Testing", lambda _: (1, 1), seconds_per_row=seconds)
        return [outcome.result for outcome in outcomes]

    before = torch.get_num_threads(), dict(os.environ)
    assert pids(1) == [os.getpid()]
    assert (torch.get_num_threads(), dict(os.environ)) == before
    assert pids(10_000) != [os.getpid()]


@pytest.mark.slow
def test_after_a_crash_in_the_driver_the_same_command_finds_the_row_on_workers(tmp_path):
    command = [sys.executable, "-c", CRASHING, tmp_path]
    assert subprocess.run(command, capture_output=True, cwd=tmp_path).returncode < 0
    assert "[[{'n': 1}]]" in subprocess.run(command, capture_output=True, cwd=tmp_path, text=True).stdout
