import os
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from colpo_core import UserError
from colpo_core.pipeline.compute import cluster
from colpo_core.pipeline.compute.placement import Placement, on_each_node, place


@pytest.mark.parametrize(
    ("nodes", "on_demand", "use_gpus", "expected"),
    [
        ([{"CPU": 2}], 0, True, Placement(1, 0, 2)),
        ([{"CPU": 64}], 0, True, Placement(4, 0, 16)),
        ([{}, {"CPU": 8}, {"CPU": 32}], 0, True, Placement(2, 0, 20)),
        ([{"CPU": 8}, {"CPU": 16, "GPU": 4}, {"CPU": 8, "GPU": 1}], 0, True, Placement(1, 1, 5)),
        ([{"CPU": 8}], 6, True, Placement(1, 1, 6)),
        ([{"CPU": 4, "GPU": 2}], 6, False, Placement(1, 0, 4)),
        ([{}], 0, True, Placement(1, 0, 1)),
    ],
)
def test_a_worker_for_each_gpu_or_else_for_each_few_cores(nodes, on_demand, use_gpus, expected):
    assert place(nodes, on_demand, use_gpus) == expected


@given(st.lists(st.integers(1, 200), min_size=1, max_size=8))
def test_cpu_workers_fit_on_the_nodes_and_use_most_of_them(cores):
    placement = place([{"CPU": count} for count in cores])
    assert placement.cpus <= min(cores)
    assert 0.75 * sum(cores) <= placement.cpus * placement.workers <= sum(cores)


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
