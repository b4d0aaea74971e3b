"""Where a user's tables, runs and models live."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass

from platformdirs import user_data_path

from colpo_core.errors import UserError
from colpo_core.files import Location

FORMAT = 1
MARKER = "workspace.json"
ARTIFACT_FOLDERS = ("artifacts", "server-artifacts")
PICTURE_FOLDERS = ("runs", "explanations", *ARTIFACT_FOLDERS)
FOLDERS = ("tables", "commits", "scratch", "checkpoints", *PICTURE_FOLDERS)


@dataclass(frozen=True)
class Workspace:
    root: Location

    def create(self) -> None:
        """Mark the folder with its format. Commands that only read never call this."""
        marker, content = self.root / MARKER, json.dumps({"format": FORMAT}).encode()
        if marker.is_file() or not marker.create(content):
            return
        if marker.create(content):
            marker.delete()
            raise UserError(
                f"The server of {self.root} ignores conditional writes (If-None-Match), so two workers could "
                "overwrite each other's commits. Upgrade it, or keep the workspace elsewhere."
            )

    def stated_format(self) -> int | None:
        """None if the marker is damaged."""
        try:
            return int(json.loads((self.root / MARKER).read())["format"])
        except (ValueError, KeyError, TypeError):
            return None


WorkspaceLike = Workspace | str | os.PathLike[str] | None


def open_workspace(place: WorkspaceLike = None, *, repairing: bool = False) -> Workspace:
    """The workspace at `place`, else at `COLPO_WORKSPACE`, else in the user's data folder."""
    if isinstance(place, Workspace):
        return place
    root = Location.of(place or os.environ.get("COLPO_WORKSPACE") or user_data_path("colpo") / "workspace")
    if root.is_file():
        raise UserError(f"The workspace {root} is a file. Give --workspace a folder.")
    workspace = Workspace(root)
    found = workspace.stated_format() if (root / MARKER).is_file() else FORMAT
    if found is None and not repairing:
        raise UserError(f"{root / MARKER} is damaged. If {root} is a workspace of colpo's, run `colpo repair`.")
    if found not in (None, FORMAT):
        raise UserError(
            f"The workspace {root} has format {found}, and this colpo reads format {FORMAT}. Upgrade colpo."
        )
    return workspace
