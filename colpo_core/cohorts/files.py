"""Image files that are in no dataset, with the cases and views that a sheet or a pattern gives them."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from colpo_core.datasets.cells import SHEET_SUFFIXES
from colpo_core.datasets.dicom_headers import Identity, read_identities
from colpo_core.datasets.patients import assign_stated
from colpo_core.datasets.rows import NONE, LeftOut, Listing, Options, Photo
from colpo_core.datasets.source import read_source
from colpo_core.datasets.tree import Tree, list_folder
from colpo_core.errors import UserError
from colpo_core.files import Listed, Location
from colpo_core.imaging.formats import FORMAT_NAMES, BadImage

Images = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


@dataclass(frozen=True)
class ImageFile:
    path: str  # as the user would write it
    location: Location
    case: str | None = None
    view: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    fault: str | None = None  # why the sheet or the pattern cannot place it


def image_files(images: Images) -> dict[str, Location]:
    """Each file, and each image in a folder, by its path as the user would write it."""
    files = {}
    for given in _given(images):
        place = Location.of(given)
        if place.is_file() or (Path(given).is_symlink() and not place.is_folder()):
            files[given] = place
            continue
        tree = Tree(place, list_folder(place))
        inside = sorted({*(file.path for file in tree.images()), *tree.placeholders, *tree.broken_links()})
        if not inside:
            problem = f"holds no {FORMAT_NAMES} file" if place.is_folder() else "does not exist"
            raise UserError(f"{given} {problem}. Give image files, or folders of them.")
        files |= {f"{given.rstrip('/')}/{path}": place / path for path in inside}
    return files


def read_image(file: Location) -> bytes:
    """Raises BadImage for a file that is absent or closed to the user, so that it costs no other photo."""
    try:
        return file.read()
    except FileNotFoundError:
        raise BadImage("the file is not there: it may be a broken link, or a cloud drive's placeholder") from None
    except PermissionError:
        raise BadImage("the file may not be read") from None


def described_files(images: Images, options: Options) -> list[ImageFile]:
    """The images of files, folders and sheets. A pattern is matched below a folder, and on a lone file's name."""
    options, found = replace(options, needs_patients=False), dict[str, ImageFile]()
    of_sheet: dict[Location, ImageFile] | None = None
    naming: dict[str, str] = {}  # by path, the sheet or folder that names its case; lone files name theirs together
    for given in _given(images):
        place = Location.of(given)
        is_sheet = place.is_file() and place.name.lower().endswith(SHEET_SUFFIXES)
        if is_sheet:
            files = _listed(read_source(place, replace(options, labels=None)), given.rpartition("/")[0])
            files = [file for file in files if not file.fault or not file.location.is_file()]  # not its neighbours
        elif not (options.labels or options.patient_pattern):
            files = [ImageFile(*item) for item in image_files(given).items()]
        elif place.is_folder():
            files = _listed(read_source(place, replace(options, labels=options.labels or NONE)), given)
        elif options.labels:
            if of_sheet is None:
                listing = read_source(Location.of(options.labels), replace(options, labels=None))
                of_sheet = {file.location: file for file in _listed(listing, "")}
            unlisted = ImageFile(given, image_files(given)[given], fault="the sheet has no row for this photo")
            files = [replace(of_sheet.get(place, unlisted), path=given)]
        else:
            listing = Listing(place.parent, "folder", [Photo(Listed(image_files(given)[given].name, 0, 0))])
            assign_stated(listing, options)
            files = _listed(listing, given.rpartition("/")[0])
        found |= {file.path: file for file in files}
        if is_sheet or (place.is_folder() and not options.labels):
            naming |= {file.path: given for file in files}
    if not found:
        raise UserError("No image was found. Give image files, folders of them, or a sheet with a path column.")
    return _with_dicom_cases(_namesakes_apart(list(found.values()), naming))


def _namesakes_apart(files: list[ImageFile], naming: dict[str, str]) -> list[ImageFile]:
    """Two sheets or folders may each have a patient 1. Such a case is named after where it comes from."""
    sources = Counter(case for case, _ in {(file.case, naming.get(file.path)) for file in files})
    return [
        replace(file, case=f"{naming[file.path].rstrip('/')}/{file.case}")
        if file.case and sources[file.case] > 1 and file.path in naming
        else file
        for file in files
    ]


def _with_dicom_cases(files: list[ImageFile]) -> list[ImageFile]:
    """One folder of DICOM files may hold several visits. Anonymisers reuse identifiers, so no case spans folders."""
    folders: dict[Location, list[Photo]] = defaultdict(list)
    for file in files:
        if not (file.case or file.fault):
            folders[file.location.parent].append(Photo(Listed(file.location.name, 0, 0)))
    named: dict[Location, Identity] = {}
    for folder, photos in folders.items():
        found = {folder / name: one for name, one in read_identities(Tree(folder, []), photos).items() if one[0]}
        if len(set(found.values())) > 1:
            named |= found
    return [
        replace(file, case=_joined(file.path.rpartition("/")[0], *named[file.location]))
        if file.location in named
        else file
        for file in files
    ]


def _joined(*parts: str | None) -> str:
    return "/".join(filter(None, parts))


def _given(images: Images) -> list[str]:
    return list(map(str, [images] if isinstance(images, str | os.PathLike) else images))


def _listed(listing: Listing, folder: str) -> list[ImageFile]:
    def located(path: str) -> tuple[str, Location]:
        if path.startswith("/") or "://" in path:
            return path, Location(path)
        return f"{folder.rstrip('/')}/{path}" if folder else path, listing.root / path

    def case(photo: Photo) -> str | None:
        return photo.patient and _joined(photo.site, photo.patient, photo.visit)

    visits = defaultdict(set)
    for photo in listing.photos:
        visits[photo.site, photo.patient].add(case(photo))

    def case_of_missing(left: LeftOut) -> str | None:
        """The visit is not known, unless she has just one."""
        hers = visits[left.site, left.patient]
        return left.patient and (next(iter(hers)) if len(hers) == 1 else _joined(left.site, left.patient))

    files = [ImageFile(*located(one.path), case(one), one.view, one.labels) for one in listing.photos]
    left = listing.left_out.items()
    return files + [ImageFile(*located(path), case_of_missing(one), fault=one.reason) for path, one in left]
