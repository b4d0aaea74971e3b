"""Taking photos out of what runs and explanations have stored, in the workspace and on a tracking server."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from colpo_core.files import Location
from colpo_core.report.redact import without_images
from colpo_core.store.workspace import ARTIFACT_FOLDERS, PICTURE_FOLDERS, Workspace

Ids = frozenset[str]


class Pictures:
    """`gone` images lose every picture. A `shared` one loses those of `runs`, where it stood for her."""

    def __init__(self, workspace: Workspace, gone: Ids, shared: Ids = frozenset(), runs: Iterable[str] = ()) -> None:
        self.workspace, self.gone, self.all, self.runs = workspace, gone, gone | shared, set(runs)

    def remove(self, really: bool) -> list[str]:
        """Returns the files that are deleted, and the pages that are cleaned."""
        found = []
        for folder in (self.workspace.root / name for name in PICTURE_FOLDERS):
            for path, _, _ in folder.files():
                file, ids = folder / path, self.gone if self.runs.isdisjoint(path.split("/")) else self.all
                if _clean(file.name, ids, really, file.read, file.write, file.delete):
                    found.append(file.uri)
        for run_id, store in self._on_server().items():
            found += [f"runs:/{run_id}/{path}" for path in _walk(store) if self._clean_artifact(store, path, really)]
        return found

    def unreached(self) -> list[str]:
        """Runs that were logged to a tracking server other than the present one."""
        experiments = [one for name in ARTIFACT_FOLDERS for one in _inside(self.workspace.root / name)]
        here = {run.name for experiment in experiments for run in _inside(experiment)}
        return sorted(self.runs.intersection((self.workspace.root / "runs").names()) - here - set(self._on_server()))

    def _on_server(self) -> dict[str, Any]:
        if not (self.runs and os.environ.get("MLFLOW_TRACKING_URI")):
            return {}
        from mlflow.exceptions import MlflowException
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        from colpo_core.registry.tracking import Tracking

        client, stores = Tracking(self.workspace).client, {}
        for run_id in sorted(self.runs):
            try:
                stores[run_id] = get_artifact_repository(client.get_run(run_id).info.artifact_uri, client.tracking_uri)
            except MlflowException as error:
                if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                    raise
        return stores

    def _clean_artifact(self, store: Any, path: str, really: bool) -> bool:
        folder, _, name = path.rpartition("/")
        with TemporaryDirectory() as scratch:

            def read() -> bytes:
                return Path(store.download_artifacts(path, scratch)).read_bytes()

            def write(page: bytes) -> None:
                Path(scratch, name).write_bytes(page)
                store.log_artifact(str(Path(scratch, name)), folder or None)

            return _clean(name, self.all, really, read, write, lambda: store.delete_artifacts(path))


def _clean(
    name: str,
    ids: Ids,
    really: bool,
    read: Callable[[], bytes],
    write: Callable[[bytes], None],
    delete: Callable[[], None],
) -> bool:
    if not ids.isdisjoint(re.findall("[0-9a-f]{64}", name)):
        if really:
            delete()
        return True
    if name.endswith(".html") and (cleaned := without_images(page := read().decode(), ids)) != page:
        if really:
            write(cleaned.encode())
        return True
    return False


def _inside(place: Location) -> list[Location]:
    return [place / name for name in place.names()] if place.is_folder() else []


def _walk(store: Any, folder: str | None = None) -> Iterator[str]:
    for found in store.list_artifacts(folder):
        yield from _walk(store, found.path) if found.is_dir else [found.path]
