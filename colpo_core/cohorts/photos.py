"""A worker's access to catalogued photos, and what becomes of those that it cannot use."""

import hashlib
import socket
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from colpo_core.errors import UserError
from colpo_core.files import Location
from colpo_core.imaging.decode import BadImage
from colpo_core.progress import say
from colpo_core.store.catalog import Dataset, Description, dataset_ledger, revise_dataset
from colpo_core.store.ledger import Snapshot
from colpo_core.store.spool import scan
from colpo_core.store.tables import FINGERPRINTS, IMAGES, LABELS, REJECTED
from colpo_core.store.workspace import MARKER, Workspace

CRASHES = "decoding it crashes the process"


@dataclass(frozen=True)
class Photos:
    """A dataset's files. A row has an `image_id`, and the `paths` of all files that had this content."""

    workspace: Workspace
    dataset: str
    description: Description

    def check_visible(self) -> None:
        """Before any work: first on the driver, and then in each worker, which has to see what the driver saw.

        An empty mount point is a folder too, and a node may have a workspace of its own at the same path.
        """
        created, photo = self._landmarks
        unseen = {
            f"the workspace {self.workspace.root}": created is None or self._created() != created,
            f"the images in {self.description.root}": not (
                photo.is_file() if photo else self.description.locate("").is_folder()
            ),
        }
        if any(unseen.values()):
            raise UserError(
                f"The worker on {socket.gethostname()} cannot see {' or '.join(k for k in unseen if unseen[k])}. "
                "Mount the folder at that path on every node, or keep it on S3. If it has moved, ingest it again."
            )

    @cached_property
    def _landmarks(self) -> tuple[int | None, Location | None]:
        """When the workspace was marked, and one photo that is still there. They travel with this object."""
        self.workspace.create()  # first, since it marks a workspace of an older format anew

        def find_photo(snapshot: Snapshot) -> Location | None:
            files = snapshot.files(IMAGES)
            step = sum(file.rows for file in files) // 20 + 1
            paths = (path for rows in scan(self.workspace.root, files, ["path"]) for path in rows["path"][::step])
            return next(filter(Location.is_file, (self.description.locate(path.as_py()) for path in paths)), None)

        return self._created(), dataset_ledger(self.workspace, self.dataset).consistently(find_photo)

    def _created(self) -> int | None:
        marker = self.workspace.root / MARKER
        modified = marker.filesystem.get_file_info(marker.path).mtime_ns
        return modified and modified // 10**9  # mounts differ in how finely they tell the time

    def read(self, row: Mapping[str, Any]) -> bytes:
        """The content that was catalogued, and never another under its identity."""
        for path in row["paths"]:
            try:
                data = self.description.locate(path).read()
            except FileNotFoundError:
                reason = "the file has gone since ingest"
            except PermissionError:
                reason = "the file may not be read"
            else:
                if hashlib.sha256(data).hexdigest() == row["image_id"]:
                    return data
                reason = "the file has changed since ingest"
        raise BadImage(reason)

    def give_up(self, reasons: Mapping[str, str], images: pa.Table) -> None:
        """Tell the user which images were unusable, by `image_id`. Those that crash are rejected."""
        unusable = images.filter(pc.is_in(images["image_id"], pa.array(list(reasons), pa.string())))
        for row in unusable.slice(0, 10).to_pylist():
            say(f"Left out {row['path']}: {reasons[row['image_id']]}.")
        if crashing := [image_id for image_id, reason in reasons.items() if reason == CRASHES]:
            revise_dataset(self.workspace, self.dataset, lambda found: found and _rejecting(found, crashing))
        if len(crashing) < len(reasons):
            say(f"{len(unusable)} images were left out. `colpo ingest` brings the catalog up to date.")


def distinct(images: pa.Table) -> pa.Table:
    """A row for each content, as `Photos.read` takes it."""
    grouped = images.group_by("image_id", use_threads=False).aggregate([("path", "list")])
    return grouped.rename_columns({"path_list": "paths"})


def _rejecting(dataset: Dataset, image_ids: list[str]) -> Dataset:
    crashing = pc.field("image_id").isin(image_ids)
    rows = [{**row, "reason": CRASHES} for row in dataset[IMAGES].filter(crashing).to_pylist()]
    tables = {table.name: dataset[table].filter(~crashing) for table in (IMAGES, LABELS, FINGERPRINTS)}
    tables[REJECTED.name] = pa.concat_tables([dataset[REJECTED], REJECTED.of(rows)])
    return replace(dataset, tables={**dataset.tables, **tables})
