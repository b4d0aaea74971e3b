"""Public datasets that can be fetched without an application."""

import shutil
import tempfile
import zipfile
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from colpo_core.errors import UserError
from colpo_core.progress import progress

MAX_BYTES = 20 * 10**9  # for the archive, and for what it unpacks to
CHUNK = 2**20


@dataclass(frozen=True)
class PublicDataset:
    url: str
    credit: str


PUBLIC = {
    "annocerv": PublicDataset(
        "https://github.com/iclx/AnnoCerv/archive/HEAD.zip",
        "AnnoCerv (https://github.com/iclx/AnnoCerv) was collected and annotated by its authors, and is "
        "licensed under CC BY 4.0 (https://creativecommons.org/licenses/by/4.0/). Please credit them.",
    )
}


def fetch_archive(url: str, folder: Path) -> None:
    """Download a ZIP file and unpack it as `folder`, which appears whole or not at all."""
    if not url.startswith(("https://", "http://")):
        raise UserError(f"Cannot download {url}. Give an http or https address.")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".download-", dir=folder.parent) as scratch:
            archive, unpacked = Path(scratch, "archive.zip"), Path(scratch, "unpacked")
            _save(url, archive)
            _unpack(archive, unpacked)
            inside = list(unpacked.iterdir())
            wrapped = len(inside) == 1 and inside[0].is_dir()
            if folder.is_dir():
                folder.rmdir()
            shutil.move(inside[0] if wrapped else unpacked, folder)
    except (OSError, HTTPException, zipfile.BadZipFile) as error:
        raise UserError(
            f"Cannot download {url} to {folder}: {error}. Try again, or fetch and unpack it yourself."
        ) from None


def _save(url: str, archive: Path) -> None:
    with urlopen(url, timeout=60) as response, archive.open("wb") as file:
        size = int(response.headers.get("Content-Length", 0))
        with progress(round(size / CHUNK), "Downloading", "MiB") as bar:
            while chunk := response.read(CHUNK):
                file.write(chunk)
                bar.update()
                _check_size(max(size, file.tell()))


def _unpack(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive) as files:
        _check_size(sum(member.file_size for member in files.infolist()))
        for name in files.namelist():
            if not (folder / name).resolve().is_relative_to(folder.resolve()):
                raise zipfile.BadZipFile(f'"{name}" would land outside the folder')
        files.extractall(folder)  # which makes neither links nor executable files


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(f"The download is over the limit of {MAX_BYTES // 10**9} GB. Check its address.")
