"""A worker's access to catalogued photos, and what becomes of those that it cannot use."""

import hashlib
import socket
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from colpo_core.errors import UserError
from colpo_core.imaging.decode import BadImage
from colpo_core.progress import say
from colpo_core.store.catalog import Dataset, Description, revise_dataset
from colpo_core.store.tables import FINGERPRINTS, IMAGES, LABELS, REJECTED
from colpo_core.store.workspace import Workspace

CRASHES = "it crashes the decoder"


@dataclass(frozen=True)
class Photos:
    """A dataset's files. A row has an `image_id`, and the `paths` of all files that had this content."""

    workspace: Workspace
    dataset: str
    description: Description

    def check_visible(self) -> None:
        """In a worker, before any work."""
        unseen = {
            f"the workspace {self.workspace.root}": not (self.workspace.root / "workspace.json").is_file(),
            f"the images in {self.description.root}": not self.description.locate("").is_folder(),
        }
        if any(unseen.values()):
            raise UserError(
                f"The worker on {socket.gethostname()} cannot see {' or '.join(k for k in unseen if unseen[k])}. "
                "Mount the folder at that path on every node, or keep it on S3. If it has moved, ingest it again."
            )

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
        """Tell the user which images were unusable, by `image_id`. Those that crash are rejected for good."""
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
