"""Work that is too small to repay starting Ray runs in the driver, the process that the user started."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from colpo_core.environment import environment
from colpo_core.errors import UserError
from colpo_core.machine import usable_cores
from colpo_core.networks.hardware import local_device
from colpo_core.pipeline.compute import cluster
from colpo_core.pipeline.compute.gpu_check import check_gpu

# Of one core's work. Starting Ray and importing in its workers takes about ten seconds, and the driver's threads
# use the other cores too, only less well. So the point where workers win hardly moves with the number of cores.
MOST_SECONDS = 60
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS")


class Share(NamedTuple):
    device: str
    threads: int


SHARE: ContextVar[Share | None] = ContextVar("share", default=None)  # set while the driver stands in for a worker


def runs_in_driver(seconds: float | None) -> bool:
    """Whether work of about `seconds` on one core stays in the driver. On a cluster none does."""
    choice = os.environ.get("COLPO_WORKERS") or "auto"
    if choice not in ("auto", "always"):
        raise UserError(f'COLPO_WORKERS is "{choice}". Set it to "always" to use Ray for small jobs too, or unset it.')
    return choice == "auto" and seconds is not None and seconds <= MOST_SECONDS and cluster.is_embedded()


@contextmanager
def as_worker(use_gpu: bool, threads: int | None = None) -> Iterator[Share]:
    """Give the driver a worker's device and threads, by default all, and afterwards its own thread counts back."""
    share = Share(local_device() if use_gpu else "cpu", threads or usable_cores())
    if share.device == "cuda":
        check_gpu()
    with ExitStack() as restore:
        restore.callback(SHARE.reset, SHARE.set(share))
        restore.enter_context(environment({name: os.environ.get(name) for name in THREAD_VARIABLES}))
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_num_threads, torch.get_num_threads())
        if cv2 := sys.modules.get("cv2"):
            restore.callback(cv2.setNumThreads, cv2.getNumThreads())
        yield share
