"""Fetch a public dataset."""

import os
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_data_path

from colpo_core.datasets.download import PUBLIC, fetch_archive
from colpo_core.errors import UserError


@dataclass(frozen=True)
class Downloaded:
    dataset: str
    folder: str
    credit: str


def download(dataset: str, *, to: str | os.PathLike[str] | None = None, url: str | None = None) -> Downloaded:
    """Download a dataset into a new folder, by default in the user's data folder. `url` names a mirror."""
    name = dataset.lower()
    if name not in PUBLIC:
        raise UserError(f'"{dataset}" cannot be downloaded; {", ".join(PUBLIC)} can. Apply to IARC for its banks.')
    if "://" in str(to):
        raise UserError(f"Cannot download to {to}. Give --to a local folder, and copy it from there.")
    folder = Path(to).expanduser().resolve() if to else user_data_path("colpo") / "downloads" / name
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        raise UserError(f"{folder} is not empty. Ingest what is there, or name another folder with --to.")
    fetch_archive(url or PUBLIC[name].url, folder)
    return Downloaded(name, str(folder), PUBLIC[name].credit)
