"""The process's settings. Environment variables: those that keep libraries from calling out, and temporary ones."""

import atexit
import gc
import os
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

# These are read at import, so the package sets them before anything else.
NO_TELEMETRY = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would upload the current folder
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def in_ray_job() -> bool:
    """Whether `ray job submit` started this process."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def collect_garbage_rarely() -> None:
    """For processes of our own. Python would walk the objects of torch and MLflow all through their import and exit."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def assign(values: Mapping[str, str | None]) -> None:
    """Set variables, and unset those whose value is None."""
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextmanager
def environment(values: Mapping[str, str | None]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    assign(values)
    try:
        yield
    finally:
        assign(before)


@contextmanager
def uninterrupted() -> Iterator[list[int]]:
    """Hold Ctrl-C back. Yields the signals that came."""
    held: list[int] = []
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGINT, lambda number, _: held.append(number))
            restore.callback(signal.signal, signal.SIGINT, before)
        yield held
