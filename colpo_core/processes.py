"""Pools of processes that decode photos. They start without importing the user's script, and end with their parent."""

import os
import signal
import threading
import time
from collections.abc import Callable

import cv2
from joblib.externals import loky

# Each process has one core. Threads of its libraries would only compete for it.
_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONFAULTHANDLER": ""}


def process_pool(
    workers: int, start: Callable[[], object] | None = None, idle_seconds: float | None = None
) -> loky.ProcessPoolExecutor:
    """Each process first calls `start`. One that was idle for too long ends, and comes back when there is work."""
    return loky.ProcessPoolExecutor(
        workers, timeout=idle_seconds, initializer=_start, initargs=(start, os.getpid()), env=_ENVIRONMENT
    )


def _start(start: Callable[[], object] | None, parent: int) -> None:
    cv2.setNumThreads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the parent ends the workers

    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=follow_parent, daemon=True).start()
    if start:
        start()
