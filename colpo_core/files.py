"""Files and folders on a disk, a shared mount or S3."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from pyarrow import fs

from colpo_core.errors import UserError

S3 = "s3://"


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
        return fs.LocalFileSystem() if self.is_local else _bucket(self.path.partition("/")[0])

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def parent(self) -> Location:
        return Location(self.uri.rpartition("/")[0] or "/")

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
        with self.filesystem.open_input_file(self.path) as file:
            return file.read()

    def write(self, data: bytes | memoryview) -> None:
        """Replace the file whole: after a crash it is the old one or the new one."""
        if self.is_local:
            self._stage(data).replace(self.path)
        else:
            self._put(data)

    def create(self, data: bytes) -> bool:
        """Write the file whole unless it exists. Of several writers, exactly one gets True."""
        if not self.is_local:
            return self._put(data, IfNoneMatch="*")
        from filelock import FileLock

        staged = self._stage(data)
        with FileLock(staged.with_name(".lock")):
            if created := not Path(self.path).exists():
                staged.replace(self.path)
        staged.unlink(missing_ok=True)
        return created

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
        return self.filesystem.get_file_info(
            fs.FileSelector(self.path, allow_not_found=True, recursive=recursive)
        )

    def _stage(self, data: bytes | memoryview) -> Path:
        staged = Path(self.path).with_name(f".{uuid4().hex}.tmp")
        staged.parent.mkdir(parents=True, exist_ok=True)
        try:
            with staged.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            staged.unlink(missing_ok=True)
            raise OSError(error.errno, error.strerror, self.path) from None
        return staged

    def _put(self, data: bytes | memoryview, **condition: str) -> bool:
        # pyarrow has no conditional write, and it would finish an interrupted upload as a short file.
        client = _s3_client()
        bucket, _, key = self.path.partition("/")
        try:
            client.put_object(Bucket=bucket, Key=key, Body=bytes(data), **condition)
        except client.exceptions.ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] in (409, 412):
                return False
            raise OSError(f"Cannot write {self}: {error}") from None
        return True


@cache
def _bucket(name: str) -> fs.FileSystem:
    endpoint = os.environ.get("AWS_ENDPOINT_URL")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if endpoint:
        return fs.S3FileSystem(endpoint_override=endpoint, region=region or "us-east-1")
    return fs.S3FileSystem(region=region or fs.resolve_s3_region(name))


@cache
def _s3_client():  # type: ignore[no-untyped-def]
    import boto3

    return boto3.client("s3")
