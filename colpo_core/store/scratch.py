"""Working files of a running job, and telling them from those of a killed one."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from uuid import uuid4

from filelock import FileLock, Timeout

from colpo_core.files import STAGED, Location
from colpo_core.store.workspace import Workspace

LOCK = ".running"
HOUR_NS = 3600 * 10**9
IDLE_HOURS = 7 * 24  # after which a scratch folder without a lock, as on S3, counts as abandoned


@contextmanager
def scratch_folder(workspace: Workspace) -> Iterator[Location]:
    """A folder that every node sees, gone after the block. The system frees its lock if the job is killed."""
    workspace.create()
    folder = workspace.root / f"scratch/{uuid4().hex}"
    try:
        with FileLock((folder / LOCK).path) if folder.is_local else nullcontext():
            yield folder
    finally:
        folder.delete()


def sweep_scratch(workspace: Workspace) -> int:
    """Delete the scratch folders of jobs that have ended. Returns how many files they held."""
    swept = 0
    for name in (workspace.root / "scratch").names():
        folder = workspace.root / f"scratch/{name}"
        if folder.is_folder() and _abandoned(folder):
            swept += len(folder.files())
            folder.delete()
    return swept


def sweep_staged(folder: Location) -> int:
    """Delete the half-written files below a folder. One that is being written is seconds old."""
    stale = [
        folder / file.path
        for file in folder.files()
        if STAGED.fullmatch(file.path.rpartition("/")[2]) and time.time_ns() - file.modified_ns > HOUR_NS
    ]
    for file in stale:
        file.delete()
    return len(stale)


def _abandoned(folder: Location) -> bool:
    if folder.is_local and (folder / LOCK).is_file():
        try:
            with FileLock((folder / LOCK).path, blocking=False):
                return True
        except Timeout:
            return False
    newest = max((file.modified_ns for file in folder.files()), default=time.time_ns())
    return time.time_ns() - newest > IDLE_HOURS * HOUR_NS
