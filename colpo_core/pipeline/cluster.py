"""Joining the user's Ray cluster, or running a private one on loopback for the length of a job."""

import json
import logging
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import psutil

from colpo_core.environment import assign, environment
from colpo_core.errors import UserError
from colpo_core.networks.hardware import local_device

# Ray's dashboard process asks the cloud metadata addresses where it runs, whatever the settings.
# A proxy that does not exist stops that. Workers inherit it, and take the user's own values back.
_DEAD_PROXY = {
    **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), "http://127.0.0.1:9"),
    **dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1,localhost"),
}
_USERS_PROXY = "COLPO_USERS_PROXY"
_sessions: list[ExitStack] = []
_embedded_running = threading.Event()


@contextmanager
def session() -> Iterator[None]:
    """Share one Ray among the calls inside. It starts when one of them needs it, and ends with the block."""
    if _sessions:
        yield
        return
    with ExitStack() as cleanup:
        _sessions.append(cleanup)
        cleanup.callback(_sessions.clear)
        yield


def is_embedded() -> bool:
    """Whether work runs on this machine alone. Asking does not import Ray."""
    running = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    return _embedded_running.is_set() or not (running or os.environ.get("RAY_ADDRESS", "local") != "local")


def connect() -> None:
    """Within a `session`, make sure that Ray is running."""
    import ray

    if ray.is_initialized():
        return
    if is_embedded():
        _start_embedded(_sessions[0])
        return
    try:
        ray.init(logging_level=logging.ERROR, log_to_driver=False)
    except ConnectionError as error:
        raise UserError(
            f"No Ray cluster answers at RAY_ADDRESS={os.environ['RAY_ADDRESS']}. "
            "Start it, or unset RAY_ADDRESS to work on this machine."
        ) from error
    _sessions[0].callback(ray.shutdown)


def enter_worker() -> None:
    """The first call in a worker's process."""
    assign(json.loads(os.environ.pop(_USERS_PROXY, "{}")))


def _start_embedded(cleanup: ExitStack) -> None:
    import ray
    from ray._private import ray_constants

    # Socket paths are capped at 107 bytes, of which Ray adds about 65.
    folder = tempfile.mkdtemp(prefix="colpo-", dir=None if len(tempfile.gettempdir()) < 24 else "/tmp")
    cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
    cleanup.callback(_stop_embedded, folder)
    # Ray read this setting when it was imported, which the user's program may have done before us.
    cleanup.callback(setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER)
    ray_constants.ENABLE_RAY_CLUSTER = False
    private = {
        **_DEAD_PROXY,
        _USERS_PROXY: json.dumps({name: os.environ.get(name) for name in _DEAD_PROXY}),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "COLPO_RAY": folder,
        "MALLOC_ARENA_MAX": "1",  # see networks/speedups.py: Tune does not train on the main thread
    }
    _embedded_running.set()
    with environment(private):
        ray.init(
            address="local",
            num_gpus=0 if local_device() == "cpu" else None,
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
            _temp_dir=folder,
        )


def _stop_embedded(folder: str) -> None:
    """End every process that this Ray started, also one that lost its parent, and also after Ctrl-C."""
    import ray

    with _uninterrupted():
        ray.shutdown()
        _embedded_running.clear()
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("COLPO_RAY") == folder and process.pid != os.getpid():
                    process.kill()


@contextmanager
def _uninterrupted() -> Iterator[None]:
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            restore.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
        yield
