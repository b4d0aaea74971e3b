"""Where a user's tables, runs and models live."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass

from platformdirs import user_data_path

from colpo_core.errors import UserError
from colpo_core.files import Location

FORMAT = 1


@dataclass(frozen=True)
class Workspace:
    root: Location

    def create(self) -> None:
        """Mark the folder with its format. Commands that only read never call this."""
        marker = self.root / "workspace.json"
        if not marker.is_file():
            marker.write(json.dumps({"format": FORMAT}).encode())


WorkspaceLike = Workspace | str | os.PathLike[str] | None


def open_workspace(place: WorkspaceLike = None) -> Workspace:
    """The workspace at `place`, else at `COLPO_WORKSPACE`, else in the user's data folder."""
    if isinstance(place, Workspace):
        return place
    root = Location.of(place or os.environ.get("COLPO_WORKSPACE") or user_data_path("colpo") / "workspace")
    if root.is_file():
        raise UserError(f"The workspace {root} is a file. Give --workspace a folder.")
    marker = root / "workspace.json"
    if marker.is_file() and (found := json.loads(marker.read())["format"]) != FORMAT:
        raise UserError(
            f"The workspace {root} has format {found}, and this colpo reads format {FORMAT}. Upgrade colpo."
        )
    return Workspace(root)
