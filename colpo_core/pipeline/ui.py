"""MLflow's pages for a workspace."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

from colpo_core.errors import UserError
from colpo_core.progress import say
from colpo_core.registry.tracking import Tracking
from colpo_core.store.workspace import WorkspaceLike, open_workspace

HOST = "127.0.0.1"


def ui(*, port: int = 5000, workspace: WorkspaceLike = None) -> str:
    """Serve the workspace's runs and models on loopback until interrupted. Returns the address."""
    tracking = Tracking(open_workspace(workspace))
    if tracking.server and tracking.server.startswith("http"):
        return tracking.server
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise UserError(f"Port {port} cannot be used: {error.strerror}. Choose another with --port.") from None
    address = f"http://{HOST}:{port}"
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--host",
        HOST,
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    command += ["--backend-store-uri", tracking.client.tracking_uri, "--no-serve-artifacts"]
    command += ["--default-artifact-root", tracking.artifacts]
    say(f"MLflow is starting at {address}. Ctrl-C ends it.")
    without_jobs = {**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    server = subprocess.Popen(command, stdout=sys.stderr, env=without_jobs, start_new_session=True)
    try:
        with suppress(KeyboardInterrupt):
            raise UserError(f"MLflow ended with status {server.wait()}. Its messages are above.")
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()
    return address
