"""Ending the MLflow runs of killed jobs, which would stay RUNNING for ever.

A run names its process, which settles the matter on the same machine. For other machines it has a heartbeat.
"""

import hashlib
import os
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

import psutil
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from colpo_core.registry.tracking import Tracking

PROCESS, HEARTBEAT = "colpo.process", "colpo.heartbeat"
BEAT, SILENCE = 120, 3600  # seconds between heartbeats, and without one until a run counts as killed


def life_tags() -> dict[str, str]:
    return {PROCESS: f"{_process_table()}:{os.getpid()}", HEARTBEAT: str(int(time.time()))}


@contextmanager
def heartbeat(client: MlflowClient, run_id: str) -> Iterator[None]:
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(BEAT):
            with suppress(MlflowException):
                client.set_tag(run_id, HEARTBEAT, int(time.time()))

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def end_killed_runs(tracking: Tracking) -> None:
    """Mark them KILLED. If a job was only asleep, it sets its true status when it ends."""
    if not tracking.exists or tracking.is_read_only:
        return
    client = tracking.client
    with suppress(MlflowException):  # on a team's server, some runs may not be ours to change
        experiments = [one.experiment_id for one in client.search_experiments()]
        running = f"attributes.status = 'RUNNING' AND tags.`{PROCESS}` LIKE '%'"
        for run in client.search_runs(experiments, running) if experiments else ():
            if _is_dead(run.data.tags):
                client.set_terminated(run.info.run_id, "KILLED")


def _is_dead(tags: Mapping[str, str]) -> bool:
    table, _, pid = tags[PROCESS].partition(":")
    gone = table == _process_table() and not psutil.pid_exists(int(pid))
    return gone or time.time() - int(tags[HEARTBEAT]) > SILENCE


def _process_table() -> str:
    """The same for processes that see each other's ids: those of one machine, or of one container."""
    namespace = 0
    with suppress(OSError):
        namespace = os.stat("/proc/self/ns/pid").st_ino  # noqa: PTH116
    return hashlib.sha256(f"{socket.gethostname()} {namespace} {psutil.boot_time()}".encode()).hexdigest()[:12]
