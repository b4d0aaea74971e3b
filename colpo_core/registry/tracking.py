"""Which MLflow a workspace uses: the team's server or database, or SQLite of its own."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, urlparse

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Experiment
from mlflow.exceptions import MlflowException
from platformdirs import user_data_path

from colpo_core.environment import environment, in_ray_job
from colpo_core.errors import UserError
from colpo_core.files import Location
from colpo_core.registry.database import create_database, private_copy, sqlite_uri
from colpo_core.registry.mlflow_internals import follow_move
from colpo_core.store.workspace import Workspace


def artifact_address(folder: Location) -> str:
    return Path(folder.path).as_uri() if folder.is_local else folder.uri


def is_databricks(uri: str | None) -> bool:
    return (uri or "").startswith("databricks")


@dataclass(frozen=True)
class Tracking:
    workspace: Workspace

    @property
    def server(self) -> str | None:
        """What MLFLOW_TRACKING_URI names: a server, or a database without one."""
        return _address("MLFLOW_TRACKING_URI")

    @property
    def registry(self) -> str | None:
        """Where models are registered, if that is not where the runs are. On Databricks it is Unity Catalog."""
        default = re.sub("^databricks(?!-)", "databricks-uc", self.uri) if is_databricks(self.server) else None
        return _address("MLFLOW_REGISTRY_URI") or default

    @property
    def database(self) -> Path:
        """SQLite cannot live on S3, so an S3 workspace's database stays on this machine."""
        root = self.workspace.root
        if root.is_local:
            return Path(root.path) / "mlflow.db"
        return user_data_path("colpo") / "tracking" / f"{self._digest}.db"

    @property
    def uri(self) -> str:
        return self.server or sqlite_uri(self.database)

    @property
    def exists(self) -> bool:
        """Whether there is anything to ask. A `client` would create it."""
        return bool(self.server or self.registry) or self.database.is_file()

    @property
    def is_read_only(self) -> bool:
        """SQLite writes its journal beside the database, so the folder counts too."""
        own = not self.server and self.database.is_file()
        return own and not all(os.access(one, os.W_OK) for one in (self.database, self.database.parent))

    @property
    def artifacts(self) -> str:
        return artifact_address(self.workspace.root / "artifacts")

    @cached_property
    def client(self) -> MlflowClient:
        """A client of its own: the settings of the user's `mlflow` module are left alone."""
        uri = self.server or self._own_database()
        with _reaching("MLFLOW_TRACKING_URI"):
            client = MlflowClient(uri, self.registry or uri)
            if self.server:
                client.search_experiments(max_results=1)
        if self.registry:
            with _reaching("MLFLOW_REGISTRY_URI"):
                client.search_registered_models(max_results=1)
        return client

    def check_writable(self) -> None:
        """Call before a change: `client` reads a read-only database through a copy, where the change would be lost."""
        if self.is_read_only:
            raise UserError(f"{self.database} is read-only for you. Ask its owner, or work on a copy of the workspace.")

    def experiment(self, name: str) -> str:
        """The id of the experiment with this name, made or restored if need be."""
        self._refuse_lost_database()
        self.workspace.create()
        self.check_writable()
        if is_databricks(self.server):  # there, a name is a path in somebody's folders
            if not (name := os.environ.get("MLFLOW_EXPERIMENT_NAME", "")):
                raise UserError("On Databricks, set MLFLOW_EXPERIMENT_NAME to a path such as /Users/YOU/colpo.")
            return self._experiment(name, None).experiment_id
        if self.uri.startswith("http"):
            return self._experiment(name, None).experiment_id
        # With a bare database, MLflow would put the artifacts into ./mlruns, wherever the user happens to be.
        place = f"{self.artifacts}/{quote(name)}"
        found = self._experiment(name, place)
        if found.artifact_location != place and urlparse(found.artifact_location).scheme in ("", "file"):
            found = self._experiment(f"{name} ({self._digest[:6]})", place)  # the name's folder is not this workspace's
        return found.experiment_id

    @property
    def _digest(self) -> str:
        return hashlib.sha256(self.workspace.root.uri.encode()).hexdigest()[:16]

    def _experiment(self, name: str, artifacts: str | None) -> Experiment:
        try:
            return self.client.get_experiment(self.client.create_experiment(name, artifacts))
        except MlflowException:
            if not (found := self.client.get_experiment_by_name(name)):
                raise
        if found.lifecycle_stage == "deleted":
            self.client.restore_experiment(found.experiment_id)
        return found

    def _refuse_lost_database(self) -> None:
        if in_ray_job() and not self.server and not self.workspace.root.is_local:
            raise UserError(
                "With a workspace on S3, a job's runs and models would be recorded on one node, and lost with it. "
                "Start `colpo server`, and set MLFLOW_TRACKING_URI for the job."
            )

    def _own_database(self) -> str:
        self._refuse_lost_database()
        if not self.database.is_file():
            self.workspace.create()
            create_database(self.database)
        file = private_copy(self.database) if self.is_read_only else self.database
        with FileLock(file.with_suffix(".lock")):  # or two jobs would both rewrite a moved workspace's addresses
            follow_move(file, self.artifacts)
        return sqlite_uri(file)


def _address(variable: str) -> str | None:
    address = os.environ.get(variable) or None
    if address and re.fullmatch(r"[\w.-]+:\d+/?", address):
        return f"http://{address}"
    return address


@contextmanager
def _reaching(variable: str) -> Iterator[None]:
    """MLflow would retry for minutes before it says that nobody answers."""
    retries = "MLFLOW_HTTP_REQUEST_MAX_RETRIES"
    try:
        with environment({retries: os.environ.get(retries, "1")}):
            yield
    except MlflowException as error:
        if not _address(variable):
            raise UserError(f"MLflow cannot be opened: {error.message}") from None
        raise UserError(
            f"The MLflow server of {variable} does not answer: {str(error)[:300]}\n"
            f"Start it, or unset {variable} to do without it."
        ) from None
