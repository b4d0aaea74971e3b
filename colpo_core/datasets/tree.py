"""The files below a source's root, and which of them a path in a sheet means."""

import os
import posixpath
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from pyarrow import fs

from colpo_core.datasets.words import name_key
from colpo_core.errors import UserError
from colpo_core.files import S3, Listed, Location
from colpo_core.imaging.decode import SUFFIXES
from colpo_core.imaging.formats import SIGNATURE_BYTES, format_of

# What operating systems, archivers and office programs leave behind.
JUNK = re.compile(
    r"(^|/)(\.|~\$|(__MACOSX|__pycache__|@eaDir|\$RECYCLE\.BIN)/|(e?h?thumbs\.db|desktop\.ini|icon\r)$)",
    re.IGNORECASE,
)
# What nobody expects to be read as a photo.
PAPERWORK = re.compile(
    r"(\.(csv|tsv|xls[xm]?|ods|parquet|txt|md|rst|docx?|html?|jsonl?|xml|ya?ml|toml|ini|cff|log|py|ipynb|sh|zip)"
    r"|(^|/)(licen[cs]e|readme|makefile))$",
    re.IGNORECASE,
)
# What iCloud, Nextcloud, ownCloud and odrive leave in the place of a file that is not downloaded.
PLACEHOLDER = re.compile(r"(.*/)?(?:\.([^/]+)\.icloud|([^/]+)\.(?:nextcloud|owncloud|cloud))")
BROKEN_LINK = "it is a link to a file that is not there"
READERS = 16  # threads that read the starts of files
MASK = re.compile(r"(^|/)([^/]*[ _-])?(masks?|annotations?)/|[ _-]mask\.\w+$", re.IGNORECASE)


def is_image(path: str) -> bool:
    return posixpath.splitext(path)[1].lower() in SUFFIXES


def list_folder(folder: Location, recursive: bool = True) -> list[Listed]:
    try:
        if recursive:
            return folder.files()
        found = folder.filesystem.get_file_info(fs.FileSelector(folder.path, allow_not_found=True))
    except UnicodeDecodeError as error:
        name = error.object.decode(errors="backslashreplace")
        raise UserError(f"The name of {name} is not UTF-8. Rename the file.") from None
    except OSError as error:
        raise UserError(f"Cannot list {folder}: {error}. Check its permissions.") from None
    return sorted(Listed(file.base_name, file.size, file.mtime_ns) for file in found if file.is_file)


def _by(keys: Iterable[tuple[str, Listed]]) -> dict[str, list[Listed]]:
    index: dict[str, list[Listed]] = {}
    for key, file in keys:
        index.setdefault(name_key(key), []).append(file)
    return index


class Tree:
    def __init__(self, root: Location, files: Iterable[Listed], workspace: Location | None = None) -> None:
        self.root = root
        self._prefix = root.uri.rstrip("/") + "/"
        # A workspace inside the source holds pictures of its own.
        own = f"{workspace}/".removeprefix(self._prefix) if workspace and workspace != root else "/"
        files = [file for file in files if not file.path.startswith(own)]
        stubs = {file.path: found for file in files if (found := PLACEHOLDER.fullmatch(file.path))}
        meant = ((found[1] or "") + (found[2] or found[3]) for found in stubs.values())
        self.placeholders = [path for path in meant if is_image(path) and not JUNK.search(path)]  # the photos' paths
        self.files = [file for file in files if not (JUNK.search(file.path) or file.path in stubs)]
        self._elsewhere: dict[str, dict[str, list[Listed]]] = {}

    @classmethod
    def around(cls, sheet: Location, written: Iterable[str], workspace: Location | None = None) -> "Tree":
        """Only the folders that the sheet mentions, for it may lie in a home folder."""
        root = sheet.parent
        mentioned = {name_key(part) for path in written for part in re.split(r"[/\\]", path)[:-1]} | {"annotations"}
        files = list_folder(root, recursive=False)
        for name in root.names():
            if name_key(name) in mentioned and (root / name).is_folder():
                files += [file._replace(path=f"{name}/{file.path}") for file in list_folder(root / name)]
        return cls(root, files, workspace)

    def images(self) -> list[Listed]:
        """The photos, by their suffix or, where that says nothing, by their first bytes."""
        found = (file for file in self.files if is_image(file.path) or self._unnamed.get(file.path))
        return [file for file in found if not MASK.search(file.path)]

    def broken_links(self) -> list[str]:
        """Photos that are links to nothing, which a listing leaves out. For a tree of a whole folder."""
        listed, walk = {file.path for file in self.files}, os.walk(self.root.path) if self.root.is_local else ()
        named = (f"{folder}/{name}".removeprefix(self._prefix) for folder, _, names in walk for name in names)
        unlisted = (path for path in named if path not in listed and is_image(path) and not JUNK.search(path))
        return sorted(path for path in unlisted if not (MASK.search(path) or (self.root / path).is_file()))

    def unsupported(self) -> list[str]:
        return [path for path, announced in self._unnamed.items() if not announced]

    def start_of(self, path: str, length: int) -> bytes:
        """A file's first bytes; none if it is gone or may not be read."""
        file = self.root / path if not path.startswith(("/", S3)) else Location(path)
        try:
            with file.filesystem.open_input_file(file.path) as opened:
                return opened.read(min(length, opened.size()))
        except (FileNotFoundError, PermissionError):
            return b""
        except OSError as error:
            raise UserError(f"Cannot read {file}: {error}. Nothing was changed; run the command again.") from None

    def at(self, path: str) -> list[Listed]:
        """The file at a relative path, in any letter case; several if only their case differs."""
        found = self._by_path.get(name_key(path), [])
        return [file for file in found if file.path == path] or found

    def find(self, written: str, sheet: Location, outside: bool = False) -> list[Listed]:
        """The files that a cell may mean. With `outside`, also beyond the root."""
        text = written.strip('"').replace("\\", "/").removeprefix("file://")
        absolute = re.match(r"/|[a-zA-Z]:/|s3://", text) is not None
        full = _normal(text if absolute else f"{sheet.parent}/{text}")
        inside = full.startswith(self._prefix)
        if inside and (found := self.at(full.removeprefix(self._prefix))):
            return found
        if outside and full.startswith(("/", S3)) and (found := self._beyond(full)):
            return found
        parts = posixpath.normpath(text).split("/")
        if absolute:  # written on another machine: its end may be a path below the root
            ends = ("/".join(parts[start:]) for start in range(1, 0 if inside else len(parts)))
            here = not inside and full.startswith("/") and Location(full).is_file()
            return [] if here else next(filter(None, map(self.at, ends)), [])
        if found := self.at("/".join(parts)):
            return found
        if len(parts) == 1:
            return self._by_name.get(name_key(text), [])
        return self.at("/".join(parts[1:])) if name_key(parts[0]) == name_key(self.root.name) else []

    def _beyond(self, full: str) -> list[Listed]:
        folder, _, name = full.rpartition("/")
        if folder not in self._elsewhere:
            place = Location(folder or "/")
            files = list_folder(place, recursive=False) if place.is_folder() else []
            real = Location.of(place)  # a path through a link may lead back below the root
            self._elsewhere[folder] = _by(
                (file.path, file._replace(path=(real / file.path).uri.removeprefix(self._prefix))) for file in files
            )
        found = self._elsewhere[folder].get(name_key(name), [])
        return [file for file in found if posixpath.basename(file.path) == name] or found

    @cached_property
    def _unnamed(self) -> dict[str, str | None]:
        """The image format, if any, of each file whose suffix is neither a photo's nor a document's."""
        paths = [file.path for file in self.files if not (is_image(file.path) or PAPERWORK.search(file.path))]
        with ThreadPoolExecutor(READERS) as threads:
            starts = threads.map(lambda path: self.start_of(path, SIGNATURE_BYTES), paths)
            return dict(zip(paths, map(format_of, starts), strict=True))

    @cached_property
    def _by_path(self) -> dict[str, list[Listed]]:
        return _by((file.path, file) for file in self.files)

    @cached_property
    def _by_name(self) -> dict[str, list[Listed]]:
        names = [(posixpath.basename(file.path), file) for file in self.images()]
        return _by([*names, *((posixpath.splitext(name)[0], file) for name, file in names)])


def _normal(address: str) -> str:
    scheme = S3 if address.startswith(S3) else ""
    return scheme + posixpath.normpath(re.sub("^/+", "/", address.removeprefix(scheme)))
