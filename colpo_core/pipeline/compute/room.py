"""Ending a job whose workers fit on no node. Ray would keep it waiting for ever."""

import os
import time
from collections.abc import Mapping
from pathlib import Path

from colpo_core.errors import UserError
from colpo_core.pipeline.compute import cluster
from colpo_core.pipeline.compute.placement import node_resources
from colpo_core.progress import say

FIXED_WAIT, AUTOSCALER_WAIT = 60, 30 * 60  # seconds for a node to join


class RoomCheck:
    """Compares what one worker needs with the nodes' whole resources. A node that is only busy counts as room."""

    def __init__(self) -> None:
        self.deadline: float | None = None

    def check(self, needed: Mapping[str, float]) -> bool:
        """Whether some node is large enough. Raises UserError once none has been for too long."""
        if any(all(node.get(name, 0) >= amount for name, amount in needed.items()) for node in node_resources()):
            self.deadline = None
            return True
        shape = " and ".join(f"{amount:g} {name}" for name, amount in needed.items() if amount)
        if cluster.is_embedded():
            raise UserError(
                f"A worker needs {shape}, which this machine does not have. Ask for less, or use a cluster."
            )
        if self.deadline is None:
            seconds = AUTOSCALER_WAIT if _autoscales() else FIXED_WAIT
            self.deadline = time.monotonic() + seconds
            say(f"No node has the {shape} that a worker needs. Waiting up to {seconds / 60:g} min for one to join.")
        if time.monotonic() >= self.deadline:
            raise UserError(
                f"The job cannot be placed: no node has the {shape} that a worker needs, and none has joined. "
                "Add such a node, or see in `ray status` why the autoscaler starts none. "
                "If the cluster is to have no GPU, unset COLPO_MAX_GPUS."
            )
        return False

    def wait(self, needed: Mapping[str, float]) -> None:
        """Return once some node is large enough. Meanwhile a pending request asks the autoscaler for one."""
        if self.check(needed):
            return
        from ray.util import placement_group, remove_placement_group

        request = placement_group([{name: amount for name, amount in needed.items() if amount}])
        try:
            while not self.check(needed):
                time.sleep(1)
        finally:
            remove_placement_group(request)


def _autoscales() -> bool:
    """Ray has no call for this. Its launcher leaves a file on the head, and Kubernetes sets a variable."""
    declared = any(os.environ.get(name) for name in ("COLPO_MAX_GPUS", "KUBERNETES_SERVICE_HOST"))
    return declared or Path("~/ray_bootstrap_config.yaml").expanduser().exists()
