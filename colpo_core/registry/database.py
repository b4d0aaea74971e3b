"""A workspace's own MLflow database, which is SQLite."""

import atexit
import logging
import shutil
import sqlite3
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from urllib.parse import quote

from mlflow import MlflowClient
from platformdirs import user_cache_path

from colpo_core.files import Location

logging.getLogger("mlflow.store.db.utils").setLevel(logging.WARNING)


def sqlite_uri(file: Path) -> str:
    return f"sqlite:///{quote(file.as_posix(), safe='/: ')}"


def create_database(file: Path) -> None:
    """Copy an empty database into place. MLflow takes seconds to build one, so the first is kept in the cache."""
    kept = Location.of(user_cache_path("colpo") / f"empty-mlflow-{version('mlflow')}.db")
    try:
        empty = kept.read()
    except OSError:
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            uri = sqlite_uri(built := Path(folder, "empty.db"))
            MlflowClient(uri, uri).search_registered_models(max_results=1)
            empty = built.read_bytes()
        with suppress(OSError):  # the home folder may be read-only
            kept.write(empty)
    Location.of(file).create(empty)


def private_copy(file: Path) -> Path:
    """A copy that lasts as long as this process, for a database that may only be read."""
    folder = mkdtemp(prefix="colpo-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    copy = Path(folder, file.name)
    with (
        closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", 60, uri=True)) as source,
        closing(sqlite3.connect(copy)) as target,
    ):
        source.backup(target)
    return copy
