import os
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from colpo_core import UserError, machine
from colpo_core.pipeline.compute import cluster, gpu_check, placement, room
from colpo_core.pipeline.compute.placement import Placement, on_each_node, place
from colpo_core.pipeline.learners.network import trial_resources


@pytest.mark.parametrize(
    ("nodes", "on_demand", "use_gpus", "expected"),
    [
        ([{"CPU": 2}], 0, True, Placement(1, 0, 2)),
        ([{"CPU": 64}], 0, True, Placement(4, 0, 16)),
        ([{}, {"CPU": 8}, {"CPU": 32}], 0, True, Placement(2, 0, 20)),
        ([{"CPU": 8}, {"CPU": 16, "GPU": 4}, {"CPU": 8, "GPU": 1}], 0, True, Placement(4, 1, 5)),
        ([{"CPU": 64, "GPU": 1}], 0, True, Placement(16, 1, 1)),
        ([{"CPU": 16, "memory": 2e9}], 0, True, Placement(8, 0, 2)),
        ([{"CPU": 2, "memory": 5e8}], 0, True, Placement(2, 0, 1)),
        ([{"CPU": 8}], 6, True, Placement(1, 1, 6)),
        ([{"CPU": 4, "GPU": 2}], 6, False, Placement(1, 0, 4)),
        ([{}], 0, True, Placement(1, 0, 1)),
    ],
)
def test_a_worker_for_each_gpu_or_else_for_each_few_cores(nodes, on_demand, use_gpus, expected):
    assert place(nodes, on_demand, use_gpus) == expected


@given(st.lists(st.integers(1, 200), min_size=1, max_size=8))
def test_cpu_workers_fit_on_the_nodes_and_use_most_of_them(cores):
    placed = place([{"CPU": count} for count in cores])
    assert placed.cpus <= min(cores)
    assert 0.75 * sum(cores) <= placed.cpus * placed.workers <= sum(cores)


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/memory.max": "123456", "job/step/memory.max": "max", "job/cpu.max": "150000 100000"}),
        (
            "4:memory:/docker/a\n3:cpu,cpuacct:/docker/a",
            {"memory/memory.limit_in_bytes": "123456", "cpu/cpu.cfs_quota_us": "100", "cpu/cpu.cfs_period_us": "100"},
        ),
    ],
    ids=["v2", "v1"],
)
def test_this_machine_is_as_large_as_its_cgroup(membership, files, tmp_path, monkeypatch):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    assert (machine.usable_cores(), machine.usable_memory()) == (1, 123456)
    assert placement.node_resources()[0]["memory"] < 123456


def test_a_cluster_gets_time_to_grow_and_then_the_job_ends(monkeypatch, capsys):
    nodes, now, check = [{"CPU": 8}], [0], room.RoomCheck()
    monkeypatch.setattr(cluster, "is_embedded", lambda: False)
    monkeypatch.setattr(room, "node_resources", lambda: nodes)
    monkeypatch.setattr(room, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    monkeypatch.setenv("COLPO_MAX_GPUS", "8")
    assert check.check({"CPU": 8, "GPU": 0})
    assert not check.check({"GPU": 1})
    assert "No node has the 1 GPU" in capsys.readouterr().err
    now[0] = room.AUTOSCALER_WAIT - 1
    assert not check.check({"GPU": 1})
    now[0] += 1
    with pytest.raises(UserError, match="cannot be placed"):
        check.check({"GPU": 1})


def test_an_assigned_gpu_that_runs_no_kernel_is_named(monkeypatch):
    gpu_check.run_kernels("cpu")

    def no_kernel(device):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging consider...")

    monkeypatch.setattr("ray.get_gpu_ids", lambda: [0])
    monkeypatch.setattr("torch.cuda.get_device_capability", lambda _: (7, 0))
    monkeypatch.setattr("torch.cuda.get_device_name", lambda _: "V100")
    monkeypatch.setattr(gpu_check, "run_kernels", no_kernel)
    with pytest.raises(UserError, match=r"cannot use V100 \(sm_70\): CUDA error: no kernel image is available\n"):
        placement.assigned_device()


def test_ray_stays_on_loopback_though_it_was_imported_first():
    import ray

    assert list(on_each_node(os.getpid)) == ["127.0.0.1"]
    assert ray.get_runtime_context().gcs_address.startswith("127.0.0.1:")


def test_workers_start_with_one_arena():
    assert list(on_each_node(lambda: os.environ["MALLOC_ARENA_MAX"]).values()) == ["1"]


@pytest.mark.parametrize(
    ("address", "message"), [("http://127.0.0.1:8265", "colpo submit"), (None, "cannot be joined")]
)
def test_an_address_that_is_no_cluster_is_refused_at_once(address, message, monkeypatch):
    monkeypatch.setattr("ray.is_initialized", lambda: False)
    monkeypatch.setattr("ray.init", lambda **_: pytest.fail("Ray would try for minutes"))
    monkeypatch.setattr(cluster, "is_embedded", lambda: False)
    with socket.socket() as closed, pytest.raises(UserError, match=message):
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("RAY_ADDRESS", address or f"127.0.0.1:{closed.getsockname()[1]}")
        cluster.connect()


@pytest.mark.parametrize(
    ("gpus", "trials", "asked", "share"),
    [(1, 6, 0, 0.166), (0, 30, 0, 0.166), (2, 6, 0, 0.333), (8, 6, 0, 1), (1, 6, 0.5, 0.5)],
)
def test_folds_are_spread_over_the_gpus_and_run_at_once(gpus, trials, asked, share):
    assert trial_resources([{"CPU": 16, "GPU": gpus}], True, asked, trials) == {"cpu": 1, "gpu": share}
