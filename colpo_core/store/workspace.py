"""Where a user's tables, runs and models live."""

from __future__ import annotations

import json
import os
import stat
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from platformdirs import user_data_path

from colpo_core.errors import UserError
from colpo_core.files import Location

FORMAT = 2  # Format 1 lacks the ADDED_COLUMNS of tables.py. It is read as it is, and marked 2 at the first write.
MARKER = "workspace.json"
ARTIFACT_FOLDERS = ("artifacts", "server-artifacts")
PICTURE_FOLDERS = ("runs", "explanations", *ARTIFACT_FOLDERS)
FOLDERS = ("tables", "commits", "scratch", "checkpoints", *PICTURE_FOLDERS)


@dataclass(frozen=True)
class Workspace:
    root: Location
    _marked: set[int] = field(default_factory=set, init=False, repr=False, compare=False)  # saves requests on S3

    @property
    def is_read_only(self) -> bool:
        """Whether a local workspace may not be written to, or made. A bucket says so only when it is tried."""
        folder = Path(self.root.path)
        return self.root.is_local and not os.access(next(filter(Path.exists, (folder, *folder.parents))), os.W_OK)

    def create(self) -> None:
        """Call before any write: it makes the workspace, or marks an older one so that an older colpo refuses it.

        Commands that only read never call this.
        """
        if self._marked and not self.root.is_local:
            return
        if self.is_read_only:
            raise UserError(
                f"The workspace {self.root} is read-only for you, and this command stores its results there. "
                "Name another with --workspace or COLPO_WORKSPACE, or work on a copy."
            )
        marker, content = self.root / MARKER, json.dumps({"format": FORMAT}).encode()
        if not marker.is_file():
            self._create_new(marker, content)
        elif self.stated_format() == 1:
            marker.write(content)
        self._marked.add(FORMAT)

    def stated_format(self) -> int | None:
        """None if the marker is damaged."""
        try:
            return int(json.loads((self.root / MARKER).read())["format"])
        except (ValueError, KeyError, TypeError):
            return None

    def _create_new(self, marker: Location, content: bytes) -> None:
        if self.root.is_local:
            _close_to_others(Path(self.root.path))
        if marker.create(content) and marker.create(content):
            marker.delete()
            raise UserError(
                f"The server of {self.root} ignores conditional writes (If-None-Match), so two workers could "
                "overwrite each other's commits. Upgrade it, or keep the workspace elsewhere."
            )


WorkspaceLike = Workspace | str | os.PathLike[str] | None


def open_workspace(place: WorkspaceLike = None, *, repairing: bool = False) -> Workspace:
    """The workspace at `place`, else at `COLPO_WORKSPACE`, else in the user's data folder."""
    if isinstance(place, Workspace):
        return place
    root = Location.of(place or os.environ.get("COLPO_WORKSPACE") or user_data_path("colpo") / "workspace")
    if root.is_local and os.path.isdir(root.path) and not os.access(root.path, os.R_OK | os.X_OK):  # noqa: PTH112
        raise UserError(
            f"The workspace {root} is closed to you. Its owner can open it to a team, as docs/store.md shows."
        )
    if root.is_file():
        raise UserError(f"The workspace {root} is a file. Give --workspace a folder.")
    workspace = Workspace(root)
    found = workspace.stated_format() if (root / MARKER).is_file() else FORMAT
    if found is None and not repairing:
        raise UserError(f"{root / MARKER} is damaged. If {root} is a workspace of colpo's, run `colpo repair`.")
    if found is not None and not 1 <= found <= FORMAT:
        raise UserError(f"The workspace {root} has format {found}, and this colpo reads up to {FORMAT}. Upgrade colpo.")
    return workspace


def _close_to_others(root: Path) -> None:
    """Keep other users out of a new workspace. A folder that was set up for a team (setgid) stays open to its group.

    Where the folder holds the user's other files, or is someone else's, colpo's folders within it are closed.
    """
    root.mkdir(parents=True, exist_ok=True)
    if (root / "commits").exists():  # not new: its marker was lost
        return
    closed = stat.S_IRWXO if root.stat().st_mode & stat.S_ISGID else stat.S_IRWXO | stat.S_IRWXG

    def close(folder: Path) -> bool:
        folder.mkdir(exist_ok=True)
        with suppress(OSError):  # some drives have no permissions
            folder.chmod(stat.S_IMODE(folder.stat().st_mode) & ~closed)
        return not folder.stat().st_mode & closed

    if any(one.name not in (*FOLDERS, "demo") for one in root.iterdir()) or not close(root):
        for name in FOLDERS:
            close(root / name)
