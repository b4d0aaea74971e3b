"""Files and folders on a disk, a shared mount or S3."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple
from uuid import uuid4

from pyarrow import fs

from colpo_core import s3
from colpo_core.errors import UserError

S3 = "s3://"
STAGED = re.compile(r"\.[0-9a-f]{32}\.tmp")  # the name of a file that is still being written


class Listed(NamedTuple):
    path: str  # relative to the folder that was listed, with forward slashes
    size: int
    modified_ns: int


@dataclass(frozen=True)
class Location:
    """An absolute local path or an `s3://` address."""

    uri: str

    @classmethod
    def of(cls, place: str | os.PathLike[str] | Location) -> Location:
        text = str(place)
        if text.startswith(S3):
            return cls(text.rstrip("/"))
        if "://" in text:
            raise UserError(f"Cannot reach {text}. Give a local path or an s3:// address.")
        return cls(Path(text).expanduser().resolve().as_posix())

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, relative: str) -> Location:
        return Location(f"{self.uri.rstrip('/')}/{relative}")

    @property
    def is_local(self) -> bool:
        return not self.uri.startswith(S3)

    @property
    def path(self) -> str:
        """The path as `filesystem` takes it."""
        return self.uri.removeprefix(S3)

    @property
    def filesystem(self) -> fs.FileSystem:
        return fs.LocalFileSystem() if self.is_local else s3.filesystem(self.path.partition("/")[0])

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def parent(self) -> Location:
        return Location(self.uri.rpartition("/")[0] or "/")

    def is_within(self, folder: Location) -> bool:
        return f"{self.uri}/".startswith(f"{folder.uri.rstrip('/')}/")

    def is_file(self) -> bool:
        return self.filesystem.get_file_info(self.path).type == fs.FileType.File

    def is_folder(self) -> bool:
        return self.filesystem.get_file_info(self.path).type == fs.FileType.Directory

    def files(self) -> list[Listed]:
        """Every file below this folder, sorted by path; none if the folder does not exist."""
        start = len(self.path.rstrip("/")) + 1
        found = self._list(recursive=True)
        return sorted(Listed(f.path[start:], f.size, f.mtime_ns) for f in found if f.is_file)

    def names(self) -> list[str]:
        """The names of the files and folders directly inside."""
        return sorted(f.base_name for f in self._list(recursive=False))

    def read(self) -> bytes:
        if not self.is_local:
            return s3.read(self.path)
        with self.filesystem.open_input_file(self.path) as file:
            return file.read()

    def write(self, data: bytes | memoryview) -> None:
        """Replace the file whole: after a crash it is the old one or the new one."""
        if not self.is_local:
            s3.put(self.path, data)
            return
        with self.writing() as file:
            file.write(data)

    @contextmanager
    def writing(self) -> Iterator[IO[bytes]]:
        """A stream that replaces the file when the block ends without an error."""
        if self.is_local:
            with self._staged() as file:
                yield file
                _settle(file).replace(self.path)
            return
        with TemporaryFile() as file:
            yield file
            file.seek(0)
            s3.upload(self.path, file)

    def create(self, data: bytes) -> bool:
        """Write the file whole unless it exists. Of several writers, exactly one gets True."""
        if not self.is_local:
            return s3.create(self.path, data)
        with self._staged() as file:
            file.write(data)
            return _claim(_settle(file), Path(self.path))

    def delete(self) -> None:
        """Delete the file, or the folder with all in it, if there is one."""
        try:
            if self.is_folder():
                self.filesystem.delete_dir(self.path)
            else:
                self.filesystem.delete_file(self.path)
        except FileNotFoundError:
            pass

    def _list(self, recursive: bool) -> list[fs.FileInfo]:
        return self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True, recursive=recursive))

    @contextmanager
    def _staged(self) -> Iterator[IO[bytes]]:
        staged = Path(self.path).with_name(f".{uuid4().hex}.tmp")
        try:
            staged.parent.mkdir(parents=True, exist_ok=True)
            with staged.open("wb") as file:
                yield file
        except OSError as error:
            if error.errno and str(error.filename or staged) == str(staged):
                raise OSError(error.errno, error.strerror, self.path) from None
            raise
        finally:
            with suppress(OSError):
                staged.unlink()
        _sync_folder(staged.parent)


def _settle(file: IO[bytes]) -> Path:
    file.flush()
    os.fsync(file.fileno())
    file.close()
    return Path(file.name)


def _sync_folder(folder: Path) -> None:
    """So that a new name outlasts a power cut. Windows and some mounts cannot do this."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _claim(staged: Path, target: Path) -> bool:
    """On NFS the server decides about a link, whereas a look for the file may be answered from a cache."""
    try:
        target.hardlink_to(staged)
    except FileExistsError:
        return False
    except OSError:  # exFAT and some network drives have no hard links
        from filelock import FileLock

        with FileLock(target.with_name(".lock")):
            if target.exists():
                return False
            staged.replace(target)
    return True
