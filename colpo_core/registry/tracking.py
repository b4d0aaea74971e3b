"""Which MLflow a workspace uses: the team's server, or SQLite of its own."""

from __future__ import annotations

import hashlib
import logging
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from platformdirs import user_data_path

from colpo_core.environment import environment, in_ray_job
from colpo_core.errors import UserError
from colpo_core.files import Location
from colpo_core.store.workspace import Workspace

# MLflow stores where artifacts are as absolute addresses, in these columns.
_ADDRESSES = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "model_versions": ["source", "storage_location"],
}
logging.getLogger("mlflow.store.db.utils").setLevel(logging.WARNING)


def sqlite_uri(file: Path) -> str:
    return f"sqlite:///{quote(file.as_posix(), safe='/: ')}"


def artifact_address(folder: Location) -> str:
    return Path(folder.path).as_uri() if folder.is_local else folder.uri


@dataclass(frozen=True)
class Tracking:
    workspace: Workspace

    @property
    def server(self) -> str | None:
        address = os.environ.get("MLFLOW_TRACKING_URI") or None
        if address and "://" not in address and re.fullmatch(r"[\w.-]+:\d+/?", address):
            return f"http://{address}"
        return address

    @property
    def database(self) -> Path:
        """SQLite cannot live on S3, so an S3 workspace's database stays on this machine."""
        root = self.workspace.root
        if root.is_local:
            return Path(root.path) / "mlflow.db"
        return user_data_path("colpo") / "tracking" / f"{hashlib.sha256(root.uri.encode()).hexdigest()[:16]}.db"

    @property
    def uri(self) -> str:
        return self.server or sqlite_uri(self.database)

    @property
    def exists(self) -> bool:
        """Whether there is anything to ask. A `client` would create it."""
        return bool(self.server) or self.database.is_file()

    @property
    def artifacts(self) -> str:
        return artifact_address(self.workspace.root / "artifacts")

    @cached_property
    def client(self) -> MlflowClient:
        """A client of its own: the settings of the user's `mlflow` module are left alone."""
        if self.server:
            with self._reaching():
                client = MlflowClient(self.server, self.server)
                client.search_experiments(max_results=1)
            return client
        if in_ray_job() and not self.workspace.root.is_local:
            raise UserError(
                "With a workspace on S3, a job's runs and models would be recorded on one node, and lost with it. "
                "Start `colpo server`, and set MLFLOW_TRACKING_URI for the job."
            )
        self.workspace.create()
        self.database.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.database.with_suffix(".lock")):  # two first runs would both create the tables
            client = MlflowClient(self.uri, self.uri)
            self._follow_move()
        return client

    def experiment(self, name: str) -> str:
        """The id of the experiment with this name, made or restored if need be."""
        try:
            return self.client.create_experiment(name, None if self.server else f"{self.artifacts}/{quote(name)}")
        except MlflowException:
            if not (found := self.client.get_experiment_by_name(name)):
                raise
        if found.lifecycle_stage == "deleted":
            self.client.restore_experiment(found.experiment_id)
        return found.experiment_id

    def _follow_move(self) -> None:
        with closing(sqlite3.connect(self.database, timeout=60)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS colpo_artifacts (address TEXT)")
            old, new = database.execute("SELECT max(address) FROM colpo_artifacts").fetchone()[0], self.artifacts
            if old == new:
                return
            for table, columns in _ADDRESSES.items() if old else ():
                for column in columns:
                    database.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE substr({column}, 1, length(:old)) = :old",
                        {"old": old, "new": new},
                    )
            database.execute("DELETE FROM colpo_artifacts")
            database.execute("INSERT INTO colpo_artifacts VALUES (?)", [new])

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        """MLflow would retry for minutes before it says that nobody answers."""
        retries = "MLFLOW_HTTP_REQUEST_MAX_RETRIES"
        try:
            with environment({retries: os.environ.get(retries, "1")}):
                yield
        except MlflowException as error:
            raise UserError(
                f"The MLflow server of MLFLOW_TRACKING_URI does not answer: {str(error)[:300]}\n"
                "Start it, or unset MLFLOW_TRACKING_URI to keep runs in the workspace."
            ) from None
