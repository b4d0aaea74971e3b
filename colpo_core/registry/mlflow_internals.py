"""The uses of MLflow's private interfaces. It has no public ones for them, so pyproject.toml caps its version."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

# MLflow stores where artifacts are as absolute addresses, in these columns.
_ADDRESSES = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "model_versions": ["source", "storage_location"],
}


def delete_artifact(client: MlflowClient, run_id: str, path: str) -> None:
    store: Any = get_artifact_repository(client.get_run(run_id).info.artifact_uri, client.tracking_uri)
    store.delete_artifacts(path)


def follow_move(file: Path, new: str) -> None:
    """Point a workspace's database at its artifacts, which are now at the address `new`."""
    with closing(sqlite3.connect(file, timeout=60)) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS colpo_artifacts (address TEXT)")
        old = database.execute("SELECT max(address) FROM colpo_artifacts").fetchone()[0]
        if old == new:
            return
        for table, columns in _ADDRESSES.items() if old else ():
            for column in columns:
                database.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    {"old": old, "new": new},
                )
        # MLflow's own first experiment points at ./mlruns, and a dataset may be named "Default" too.
        database.execute("UPDATE experiments SET artifact_location = ? WHERE experiment_id = 0", [f"{new}/Default"])
        database.execute("DELETE FROM colpo_artifacts")
        database.execute("INSERT INTO colpo_artifacts VALUES (?)", [new])
