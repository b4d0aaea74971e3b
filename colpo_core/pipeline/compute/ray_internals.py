"""The uses of Ray's private interfaces. It has no public ones for them, so pyproject.toml caps its version."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from ray._private import ray_constants, worker


@contextmanager
def loopback_only() -> Iterator[None]:
    """Keep Ray on 127.0.0.1. It reads this setting at import, which the user's program may have done before us."""
    before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before


def quieten_uploads() -> None:
    """These two loggers have a level of their own, and would report each package that a job uploads."""
    for name in ("ray.dashboard.modules.dashboard_sdk", "ray._private.runtime_env.packaging"):
        logging.getLogger(name).setLevel(logging.WARNING)


def skip_graceful_shutdown() -> None:
    """Have `ray.shutdown` kill the daemons, and not give them over a second. They hold nothing that is kept."""
    if node := worker._global_node:
        kill = node.kill_all_processes
        node.kill_all_processes = lambda **_: kill(check_alive=False, allow_graceful=False)
