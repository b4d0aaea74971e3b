"""Where workers go, and what they may use there."""

import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

from platformdirs import user_cache_path

from colpo_core.environment import assign
from colpo_core.errors import UserError
from colpo_core.files import Location
from colpo_core.networks.hardware import Precision, best_precision, local_device
from colpo_core.networks.weights import Weights, file_hash
from colpo_core.pipeline.compute import cluster, driver
from colpo_core.pipeline.compute.gpu_check import check_gpu
from colpo_core.pipeline.compute.local import local_resources

T = TypeVar("T")
MOST_THREADS = 4  # of a CPU worker: threads save memory, and separate processes are quicker
MOST_CORES_PER_GPU = 16  # that decode for it
WORKER_MEMORY = 1e9  # bytes: the libraries, two networks and a batch


@dataclass(frozen=True)
class Placement:
    cpus: int  # of each worker
    gpus: int
    workers: int  # that the cluster has room for, or that its autoscaler can make room for


def place(nodes: Sequence[Mapping[str, float]], gpus_on_demand: int = 0, use_gpus: bool = True) -> Placement:
    """One worker for each GPU, or CPU workers where there is none. `nodes` are their resources."""
    gpus = max(gpus_on_demand, sum(int(node.get("GPU", 0)) for node in nodes))
    if gpus and use_gpus:
        shares = [int(node.get("CPU", 0) // node["GPU"]) for node in nodes if node.get("GPU", 0) >= 1]
        return Placement(cpus=max(1, min(MOST_CORES_PER_GPU, min(shares, default=1))), gpus=1, workers=gpus)
    sizes = [(int(node["CPU"]), node.get("memory", float("inf"))) for node in nodes if node.get("CPU", 0) >= 1]
    smallest = min((cores for cores, _ in sizes), default=1)
    # Where memory is short, fewer workers have more threads each.
    for_memory = max((math.ceil(cores / max(1, memory / WORKER_MEMORY)) for cores, memory in sizes), default=1)
    each = min(smallest, max(1, min(MOST_THREADS, smallest // 4), for_memory))
    return Placement(cpus=each, gpus=0, workers=max(1, sum(cores // each for cores, _ in sizes)))


def current_placement(use_gpus: bool = True) -> Placement:
    return place(node_resources(), _gpus_on_demand(), use_gpus)


def node_resources() -> list[dict[str, float]]:
    """Each node's "CPU", "GPU" and "memory". Without a cluster, asking starts no Ray."""
    if cluster.is_embedded():
        return [local_resources()]
    import ray

    cluster.connect()
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def resolve_precision(asked: Precision | Literal["auto"]) -> Precision:
    """The precision of a whole job. On a cluster, what counts is the workers' hardware."""
    if asked != "auto":
        return asked
    if cluster.is_embedded():
        return best_precision(local_device())
    if _gpus_on_demand():
        return best_precision("cuda")
    kind = "GPU" if current_placement().gpus else "CPU"
    found = set(on_each_node(lambda: best_precision("cpu" if kind == "CPU" else local_device()), kind).values())
    return found.pop() if len(found) == 1 else "fp32"  # a node that emulates half precision would hold the job up


def on_each_node(ask: Callable[[], T], having: str = "CPU") -> dict[str, T]:
    """The answer of each node that has this resource, by address. It waits for no other job."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    cluster.connect()
    task = ray.remote(num_cpus=0)(lambda: ask())
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get(having)]
    pinned = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in nodes)
    answers = ray.get([task.options(scheduling_strategy=strategy).remote() for strategy in pinned])
    return {node["NodeManagerAddress"]: answer for node, answer in zip(nodes, answers, strict=True)}


def assigned_device() -> str:
    """In a worker or a trial: its GPU, once that has run a kernel, or the CPU. `num_gpus=0` does not hide GPUs."""
    if share := driver.SHARE.get():
        return share.device
    import ray

    # Tests and benchmarks of scheduling declare GPUs that do not exist.
    if not ray.get_gpu_ids() or os.environ.get("COLPO_LOGICAL_GPUS"):
        return "cpu"
    check_gpu()
    return "cuda"


def limit_threads(count: int) -> None:
    """In a worker or a trial. An inherited OMP_NUM_THREADS would win over Ray's."""
    import cv2

    cv2.setNumThreads(1)
    assign(dict.fromkeys(driver.THREAD_VARIABLES, str(count)))  # torch reads these if it is imported later
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count)


@dataclass(frozen=True)
class Shipped:
    """Weights that reach workers through Ray, so that only the driver needs the internet."""

    weights: Weights
    content: Any  # a reference to the file's bytes, unless every worker is on this machine

    @classmethod
    def of(cls, weights: Weights) -> "Shipped":
        if cluster.is_embedded():
            return cls(weights, None)
        import ray

        cluster.connect()
        return cls(weights, ray.put(weights.file.read_bytes()))

    def here(self) -> Weights:
        """In a worker: the weights as a local file."""
        if self.content is None:
            return self.weights
        import ray

        weights = self.weights
        kept = user_cache_path("colpo") / "shipped" / f"{weights.sha256}{weights.file.suffix}"
        for file in (weights.file, kept):
            if os.access(file, os.R_OK) and file_hash(file) == weights.sha256:
                return replace(weights, file=file)
        Location.of(kept).write(ray.get(self.content))
        return replace(weights, file=kept)


def _gpus_on_demand() -> int:
    """A cluster that scales from zero has no GPU to show, so its launcher file says how many can come."""
    count = "0" if cluster.is_embedded() else os.environ.get("COLPO_MAX_GPUS") or "0"
    if not count.isdecimal():
        raise UserError(f'COLPO_MAX_GPUS is "{count}". Set it to the number of GPUs that the autoscaler may start.')
    return int(count)
