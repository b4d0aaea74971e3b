"""Joining the user's Ray cluster, or running a private one on loopback for the length of a job."""

import json
import logging
import os
import secrets
import shutil
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from colpo_core.environment import assign, collect_garbage_rarely, environment, in_ray_job, uninterrupted
from colpo_core.errors import UserError
from colpo_core.pipeline.compute.local import local_resources

# Ray's dashboard process asks the cloud metadata addresses where it runs, whatever the settings.
# A proxy that does not exist stops that. Workers inherit it, and take the user's own values back.
_DEAD_PROXY = {
    **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), "http://127.0.0.1:9"),
    **dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1,localhost"),
}
_USERS_PROXY = "COLPO_USERS_PROXY"
# Only a process's environment can say this in time. See networks/speedups.py: Tune does not train on the main thread.
_ONE_ARENA = {"MALLOC_ARENA_MAX": "1"}
_CODE = (".py", ".yaml", ".html", ".css", ".js", ".md")
_TOKEN = secrets.token_hex()  # one for the process, since Ray reads its token once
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
    return _embedded_running.is_set() or not (running or os.environ.get("RAY_ADDRESS", "") not in ("", "local"))


def connect() -> None:
    """Within a `session`, make sure that Ray is running. Call it before anything else of Ray's."""
    import ray

    if ray.is_initialized():
        return
    if is_embedded():
        _start_embedded(_sessions[0])
    else:
        _join(os.environ["RAY_ADDRESS"], _sessions[0])


def copy_code(folder: Path) -> Path:
    """This package in `folder`, without any image or table that may lie in a checkout."""
    package = Path(__file__).parents[2]
    for file in package.rglob("*"):
        if file.suffix in _CODE:
            copy = folder / file.relative_to(package.parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    return folder / package.name


def check_listening(address: str) -> None:
    """Raise OSError if nothing is at HOST:PORT. Ray would try for minutes."""
    host, _, port = address.rpartition(":")
    if port.isdigit():
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()


def enter_worker() -> None:
    """The first call in a worker's process."""
    collect_garbage_rarely()
    with suppress(OSError, AttributeError):  # only root may undo the niceness that a plain `ray start` gives workers
        os.setpriority(os.PRIO_PROCESS, 0, os.getpriority(os.PRIO_PROCESS, os.getppid()))
    assign(json.loads(os.environ.pop(_USERS_PROXY, "{}")))


def worded(error: Exception) -> Exception:
    """A worker's failure as the user should see it."""
    from ray.exceptions import ActorUnschedulableError, OutOfMemoryError, RayActorError, RayTaskError

    cause = error.cause if isinstance(error, RayTaskError) else error
    if isinstance(cause, UserError | OSError):
        return cause
    if isinstance(cause, ImportError):
        return UserError(f"A worker lacks a package: {cause}. Install colpo's dependencies on every node.")
    if "Unable to set up cluster storage" in str(error):
        return UserError("A worker cannot see the workspace. Mount it at that path on every node, or keep it on S3.")
    if isinstance(cause, ActorUnschedulableError):
        return UserError(f"No node of this cluster can ever run a worker. Add a larger one. Ray says:\n{error}")
    if isinstance(cause, RayActorError | OutOfMemoryError):
        return UserError(
            "A worker died: most often it lacked memory, or its node was lost. Run the command again, "
            f"which keeps the features and finished epochs. Ray says:\n{error}"
        )
    return error


def _join(address: str, cleanup: ExitStack) -> None:
    import ray
    from ray.exceptions import AuthenticationError

    if "://" in address:
        raise UserError(
            f"RAY_ADDRESS={address} is a place to send jobs to. Put `colpo submit --` before the command, "
            "or unset RAY_ADDRESS to work on this machine."
        )
    runtime: dict[str, Any] = {"env_vars": _ONE_ARENA}
    if not in_ray_job():  # a job's code is on every node already
        runtime["py_modules"] = [str(copy_code(Path(cleanup.enter_context(tempfile.TemporaryDirectory()))))]
    try:
        check_listening(address)
        with environment({"RAY_OVERRIDE_JOB_RUNTIME_ENV": "1"}):  # or a variable that both set is an error
            ray.init(runtime_env=runtime, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError, ValueError, AuthenticationError) as error:
        raise UserError(
            f"The Ray cluster at RAY_ADDRESS={address} cannot be joined: {error}\n"
            "Run this on one of its nodes, use `colpo submit`, or unset RAY_ADDRESS to work on this machine."
        ) from error
    cleanup.callback(ray.shutdown)


def _start_embedded(cleanup: ExitStack) -> None:
    import ray

    from colpo_core.pipeline.compute.ray_internals import loopback_only

    # Socket paths are capped at 107 bytes, of which Ray adds about 65.
    folder = tempfile.mkdtemp(prefix="colpo-", dir=None if len(tempfile.gettempdir()) < 24 else "/tmp")
    cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
    cleanup.callback(_stop_embedded, folder)
    cleanup.enter_context(loopback_only())
    resources = local_resources()
    private = {
        **_DEAD_PROXY,
        _USERS_PROXY: json.dumps({name: os.environ.get(name) for name in _DEAD_PROXY}),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_worker_niceness": "0",  # at Ray's 15, any other busy process starves the workers
        "COLPO_RAY": folder,
        **_ONE_ARENA,
        **_token_if_home_is_read_only(),
    }
    _embedded_running.set()
    with environment(private), _interrupted_afterwards():
        ray.init(
            address="local",
            num_cpus=int(resources["CPU"]),
            num_gpus=int(resources["GPU"]),
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
            _temp_dir=folder,
        )


def _token_if_home_is_read_only() -> dict[str, str]:
    """Ray would fail to store a new token in ~/.ray."""
    file = Path.home() / ".ray/auth_token"
    has_one = os.access(file, os.R_OK) or any(map(os.environ.get, ("RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH")))
    can_store = any(os.access(folder, os.W_OK) for folder in (file.parent, Path.home()))
    return {} if has_one or can_store else {"RAY_AUTH_TOKEN": _TOKEN}


def _stop_embedded(folder: str) -> None:
    """End every process that this Ray started, also one that lost its parent, and also after Ctrl-C."""
    import ray

    from colpo_core.pipeline.compute.ray_internals import skip_graceful_shutdown

    with uninterrupted():
        skip_graceful_shutdown()
        started = _started_by(folder)
        ray.shutdown()
        _embedded_running.clear()
        for process in started | _started_by(folder):
            with suppress(psutil.Error):
                process.kill()


def _started_by(folder: str) -> set[psutil.Process]:
    """Ray's agents and workers overwrite their environment with their title, so only their parent gives them away."""
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("COLPO_RAY") == folder and process.pid != os.getpid():
                found |= {process, *process.children(recursive=True)}
    return found


@contextmanager
def _interrupted_afterwards() -> Iterator[None]:
    """Python swallows a Ctrl-C that comes while it forks, and the job would go on."""
    with uninterrupted() as held:
        yield
    if held:
        signal.raise_signal(signal.SIGINT)
