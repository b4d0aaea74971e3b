"""Telling a worker that crashed from one that was killed. Ray reports both alike.

A crashing process can still write a line to a file on its node. One that is killed, as for lack of memory, cannot.
"""

import faulthandler
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkstemp

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from colpo_core.pipeline.compute import cluster

# What bad data can cause. An illegal instruction is the processor's fault, and a bus error the disk's.
_FROM_DATA = ("Segmentation fault", "Aborted", "Floating", "access violation")


@dataclass(frozen=True)
class CrashLog:
    node: str
    file: Path

    @classmethod
    def start(cls) -> "CrashLog":
        """In a worker: have a fatal signal written to a new file, beside Ray's logs."""
        context = ray.get_runtime_context()
        descriptor, file = mkstemp(prefix="colpo-crash-", dir=os.environ.get("COLPO_RAY") or context.get_temp_dir())
        faulthandler.disable()  # Ray's own points at stderr
        faulthandler.enable(descriptor, all_threads=False)
        return cls(context.get_node_id(), Path(file))

    def shows_crash(self) -> bool:
        """In the driver, after the worker's death. A node that does not answer was lost, which is no crash."""
        text, file = "", self.file
        with suppress(RayError, OSError):
            if cluster.is_embedded():
                text = file.read_text()
            else:
                there = NodeAffinitySchedulingStrategy(self.node, soft=False)
                read = ray.remote(num_cpus=0)(lambda: file.read_text())
                text = ray.get(read.options(scheduling_strategy=there).remote(), timeout=30)
        return any(cause in text.partition("\n")[0] for cause in _FROM_DATA)
