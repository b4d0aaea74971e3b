"""This machine as a Ray node, known without starting Ray."""

import json
import os

from colpo_core.machine import usable_cores, usable_memory
from colpo_core.networks.hardware import local_device

WORKERS_SHARE = 0.6  # of the memory: the rest is for the driver and Ray's object store


def local_resources() -> dict[str, float]:
    """Ray's own RAY_OVERRIDE_RESOURCES has the last word, as it does when Ray starts."""
    gpus = 0
    if local_device() == "cuda":
        import torch

        gpus = torch.cuda.device_count()
    found = {"CPU": usable_cores(), "GPU": gpus, "memory": WORKERS_SHARE * usable_memory()}
    return found | json.loads(os.environ.get("RAY_OVERRIDE_RESOURCES") or "{}")
