"""An MLflow server: the team's, or the one that shows a workspace."""

import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec

import psutil

from colpo_core.environment import uninterrupted
from colpo_core.errors import UserError
from colpo_core.files import Location
from colpo_core.progress import say
from colpo_core.registry.database import sqlite_uri
from colpo_core.registry.tracking import Tracking, artifact_address
from colpo_core.store.workspace import WorkspaceLike, open_workspace

LOOPBACK = "127.0.0.1"
# MLflow's features for language models fetch a price list, and keep half a dozen processes waiting.
_TRACKING_ONLY = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_MODEL_CATALOG_URI": "",
}
# Naming any host replaces MLflow's own list, which has these private addresses.
_PRIVATE = ("10.*", "192.168.*", *(f"172.{n}.*" for n in range(16, 32)), "*.svc.cluster.local", "*.svc.cluster.local:*")


def server(
    *,
    host: str = LOOPBACK,
    port: int = 5000,
    database: str | None = None,
    artifacts: str | os.PathLike[str] | None = None,
    names: Sequence[str] = (),
    workers: int = 2,
    workspace: WorkspaceLike = None,
) -> str:
    """Serve a team's runs and models until interrupted. Returns the address.

    `database` is a postgresql:// address, and `artifacts` a folder or an s3:// address; by default both are
    in the workspace. Artifacts go through the server, so its users need no access to them.
    `names` are host names by which users reach it.
    """
    tracking = Tracking(open_workspace(workspace))
    place = Location.of(artifacts) if artifacts else tracking.workspace.root / "server-artifacts"
    if not (artifacts and database):
        tracking.workspace.create()
    if not place.is_local:
        place.is_folder()  # a bucket that is out of reach is better found now than after someone's training
    if database:
        store = _checked_postgresql(database)
    else:
        tracking.database.parent.mkdir(parents=True, exist_ok=True)
        store = sqlite_uri(tracking.database.with_suffix(".server.db"))
    if host not in (LOOPBACK, "localhost"):
        say("MLflow has no login: whoever reaches this port can read, change and delete every run and model.")
        names = [*names, socket.gethostname() if host == "0.0.0.0" else host]
    options = ["--workers", str(workers), "--artifacts-destination", artifact_address(place)]
    return serve(host, port, store, options, _answering_to(names, port))


def serve(host: str, port: int, store: str, options: Sequence[str], variables: Mapping[str, str] | None = None) -> str:
    """Run `mlflow server` until interrupted, and leave none of its processes."""
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port, or an address of this machine."
        ) from None
    address = f"http://{socket.gethostname() if host == '0.0.0.0' else host}:{port}"
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--host", host, "--port", str(port), *options]
    # A password in the store's address would show in the list of processes, were it an argument.
    settings = {**os.environ, **_TRACKING_ONLY, **(variables or {}), "MLFLOW_BACKEND_STORE_URI": store}
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
        settings.pop(name, None)
    say(f"MLflow is starting at {address}. Ctrl-C ends it.")
    process = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.__stderr__, env=settings)
    family = {process}
    try:
        with suppress(KeyboardInterrupt):
            while process.poll() is None:
                family.update(process.children(recursive=True))  # an orphan could not be found afterwards
                time.sleep(1)
            raise UserError(f"MLflow ended with status {process.returncode}. Its messages are above.")
    finally:
        _end(family)
    return address


def _end(family: set[psutil.Process]) -> None:
    with uninterrupted():
        for process in list(family):
            with suppress(psutil.NoSuchProcess):
                family.update(process.children(recursive=True))
        for send in (psutil.Process.terminate, psutil.Process.kill):
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    send(process)
            psutil.wait_procs(list(family), timeout=5)


def _checked_postgresql(database: str) -> str:
    if not (found := re.fullmatch(r"postgres(?:ql)?(?:\+\w+)?(://.*)", database)):
        raise UserError("--database takes postgresql://USER@HOST/NAME. Leave it out to use SQLite in the workspace.")
    if not find_spec("psycopg"):
        raise UserError("PostgreSQL needs its driver. Install it with: pip install 'psycopg[binary]'")
    import sqlalchemy

    store = f"postgresql+psycopg{found[1]}"
    try:  # MLflow would retry for minutes
        sqlalchemy.create_engine(
            store, poolclass=sqlalchemy.NullPool, connect_args={"connect_timeout": 10}
        ).connect().close()
    except (sqlalchemy.exc.SQLAlchemyError, ValueError) as error:
        raise UserError(
            f"The database cannot be opened: {getattr(error, 'orig', 'its address is malformed')}\n"
            "Check --database, that the database exists, and the password in PGPASSWORD or ~/.pgpass."
        ) from None
    return store


def _answering_to(names: Sequence[str], port: int) -> dict[str, str]:
    """By itself MLflow refuses requests to any host name, and from its own pages under any address but loopback."""
    hosts = [*_PRIVATE, *(name + ending for name in ("localhost", LOOPBACK, *names) for ending in ("", ":*"))]
    origins = [origin for name in names for origin in (f"http://{name}:{port}", f"https://{name}")]
    settings = {"MLFLOW_SERVER_ALLOWED_HOSTS": ",".join(hosts), "MLFLOW_SERVER_CORS_ALLOWED_ORIGINS": ",".join(origins)}
    return settings if names else {}
