"""Taking photos out of what runs and explanations have stored, in the workspace and on a tracking server."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from colpo_core.files import Location
from colpo_core.report.redact import without_images
from colpo_core.store.workspace import ARTIFACT_FOLDERS, PICTURE_FOLDERS, Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient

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
        for run_id, client in self._on_server().items():
            cleaned = (path for path in _walk(client, run_id) if self._clean_artifact(client, run_id, path, really))
            found += [f"runs:/{run_id}/{path}" for path in cleaned]
        return found

    def unreached(self) -> list[str]:
        """Runs that were logged to a tracking server other than the present one."""
        experiments = [one for name in ARTIFACT_FOLDERS for one in _inside(self.workspace.root / name)]
        here = {run.name for experiment in experiments for run in _inside(experiment)}
        return sorted(self.runs.intersection((self.workspace.root / "runs").names()) - here - set(self._on_server()))

    def _on_server(self) -> dict[str, "MlflowClient"]:
        if not (self.runs and os.environ.get("MLFLOW_TRACKING_URI")):
            return {}
        from mlflow.exceptions import MlflowException

        from colpo_core.registry.tracking import Tracking

        tracking, reached = Tracking(self.workspace), {}
        for run_id in sorted(self.runs):
            try:  # those of a bare database are in the workspace, and have been seen to
                if not tracking.client.get_run(run_id).info.artifact_uri.startswith(f"{tracking.artifacts}/"):
                    reached[run_id] = tracking.client
            except MlflowException as error:
                if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                    raise
        return reached

    def _clean_artifact(self, client: "MlflowClient", run_id: str, path: str, really: bool) -> bool:
        from colpo_core.registry.mlflow_internals import delete_artifact

        folder, _, name = path.rpartition("/")
        with TemporaryDirectory() as scratch:

            def read() -> bytes:
                return Path(client.download_artifacts(run_id, path, scratch)).read_bytes()

            def write(page: bytes) -> None:
                Path(scratch, name).write_bytes(page)
                client.log_artifact(run_id, str(Path(scratch, name)), folder or None)

            return _clean(name, self.all, really, read, write, lambda: delete_artifact(client, run_id, path))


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


def _walk(client: "MlflowClient", run_id: str, folder: str | None = None) -> Iterator[str]:
    for found in client.list_artifacts(run_id, folder):
        yield from _walk(client, run_id, found.path) if found.is_dir else [found.path]
