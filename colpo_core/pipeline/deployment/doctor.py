"""Whether this machine, and what it is pointed at, can run a job."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from uuid import uuid4

from colpo_core.environment import in_ray_job
from colpo_core.errors import UserError
from colpo_core.machine import usable_cores, usable_memory
from colpo_core.maintenance.gather_weights import pretrained_networks
from colpo_core.networks.fetch import fetch_weights
from colpo_core.networks.hardware import HALF_PRECISIONS, best_precision, local_device
from colpo_core.pipeline.compute import cluster
from colpo_core.pipeline.compute.gpu_check import check_gpu
from colpo_core.pipeline.compute.placement import current_placement, node_resources, on_each_node
from colpo_core.recipes.loading import RecipeLike, Settings, load_recipe
from colpo_core.store.workspace import WorkspaceLike, open_workspace

LEAST_FREE = 1e9  # bytes: a registered model holds its own copy of the weights


@dataclass(frozen=True)
class Check:
    check: str
    ok: bool
    finding: str  # what is there, or what is wrong and how to mend it


@cluster.session()
def doctor(*, recipe: RecipeLike = "default", settings: Settings = (), workspace: WorkspaceLike = None) -> list[Check]:
    """Check devices, precision, the recipe's weights, workspace, cluster and tracking. Nothing is downloaded."""
    chosen = load_recipe(recipe, settings)
    checks: list[tuple[str, Callable[[], str]]] = [
        ("devices", _devices),
        ("precision", partial(_precision, chosen.precision)),
        *(("weights", partial(_weights, network)) for network in pretrained_networks(chosen)),
        ("workspace", partial(_workspace, workspace)),
        ("cluster", partial(_cluster, workspace)),
        ("tracking", partial(_tracking, workspace)),
    ]
    return [_check(name, examine) for name, examine in checks]


def _check(name: str, examine: Callable[[], str]) -> Check:
    try:
        return Check(name, True, examine())
    except UserError as error:
        return Check(name, False, str(error))
    except OSError as error:
        return Check(name, False, f"{error}. Check the path, its permissions, and on S3 the credentials.")


def _devices() -> str:
    cores = f"{usable_cores()} CPU cores, {usable_memory() / 1e9:.0f} GB"
    has_driver = Path("/dev/nvidiactl").exists() and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")
    return f"{cores}, {_gpus() if has_driver or local_device() == 'cuda' else 'no GPU'}"


def _gpus() -> str:
    import torch

    return ", ".join(map(check_gpu, range(torch.cuda.device_count() or 1)))


def _node_gpus() -> str | UserError:
    """On a node. Ray has hidden none of its GPUs from a task that asks for none."""
    try:
        return _gpus()
    except UserError as error:
        return error


def _precision(asked: str) -> str:
    device = local_device()
    best = best_precision(device)
    if device == "cpu" and cluster.is_embedded() and asked in HALF_PRECISIONS and asked != best:
        raise UserError(f"This CPU emulates {asked}, which is slower than {best}. Set the recipe's precision to auto.")
    return f"{best} is the fastest here"


def _weights(network: str) -> str:
    weights = fetch_weights(network, download=False)
    return f"{weights.name} is in {weights.file}"


def _workspace(place: WorkspaceLike) -> str:
    root = open_workspace(place).root
    if not root.is_local:
        probe = root / f"scratch/{uuid4().hex}"
        probe.write(b"")
        probe.delete()
        return f"{root} can be written"
    folder = next(one for one in (Path(root.path), *Path(root.path).parents) if one.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise UserError(f"{folder} is no folder that you may write to. Name another --workspace.")
    if (free := shutil.disk_usage(folder).free) < LEAST_FREE:
        raise UserError(f"{root} has {free / 1e6:.0f} MB free. Free some space, or name another --workspace.")
    return f"{root}, {free / 1e9:.0f} GB free"


def _cluster(place: WorkspaceLike) -> str:
    if cluster.is_embedded():
        return "none is named, so a large job starts its own Ray on loopback"
    if "://" in (address := os.environ.get("RAY_ADDRESS", "")):
        from colpo_core.pipeline.deployment.submit import job_client

        job_client().list_jobs()
        return f"{address} takes jobs; `colpo submit -- doctor` checks its nodes"
    placement, marker = current_placement(), open_workspace(place).root / "workspace.json"
    blind = [node for node, sees in on_each_node(marker.is_file).items() if not sees] if marker.is_file() else []
    if blind:
        raise UserError(
            f"The nodes {', '.join(blind)} cannot see the workspace. Mount it at that path on each, or keep it on S3."
        )
    if faults := [str(one) for one in on_each_node(_node_gpus, "GPU").values() if isinstance(one, UserError)]:
        raise UserError("\n".join(faults))
    kind = "GPU" if placement.gpus else "CPU"
    return f"{len(node_resources())} nodes, with room for {placement.workers} {kind} workers"


def _tracking(place: WorkspaceLike) -> str:
    from colpo_core.registry.tracking import Tracking

    tracking = Tracking(open_workspace(place))
    if tracking.exists or (in_ray_job() and not tracking.workspace.root.is_local):
        tracking.client.search_experiments(max_results=1)
    return "the server of MLFLOW_TRACKING_URI answers" if tracking.server else f"SQLite in {tracking.database}"
