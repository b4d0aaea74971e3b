"""Patients and visits from the headers of DICOM files, where no sheet or pattern gives them."""

import posixpath
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from colpo_core.datasets.path_parts import loosely
from colpo_core.datasets.rows import Listing, Photo, Record
from colpo_core.datasets.tree import READERS, Tree
from colpo_core.datasets.words import is_no_result, name_key
from colpo_core.imaging.decode import DICOM_SUFFIXES, SUFFIXES, BadImage, read_header
from colpo_core.imaging.formats import format_of

HEADER_BYTES = (2**16, 2**24)  # the second for a header that has a large private tag before the patient
Identity = tuple[str | None, str | None]  # the patient and the study date
_ANONYMISED = re.compile(r"anon(ymous|ymi[sz]ed)?|none|removed|0+")


def assign_from_headers(listing: Listing, tree: Tree, each_image_a_patient: bool) -> bool:
    """Name the patients of the DICOM files. Returns whether the headers now account for all the photos."""
    return _assign(listing, tree, read_identities(tree, listing.photos), each_image_a_patient)


def match_by_headers(listing: Listing, tree: Tree, rows: list[Record]) -> None:
    """For a sheet with no paths: use the headers if it names their patients, and their dates if it names those."""
    identities = read_identities(tree, listing.photos)

    def is_in_sheet(role: str, at: int) -> bool:
        written = {loosely(role, row.facts[role]) for row in rows if role in row.facts}
        return any(loosely(role, found[at] or "") in written for found in identities.values())

    if 2 * len(identities) > len(listing.photos) and is_in_sheet("patient", 0):
        if any("visit" in row.facts for row in rows) and not is_in_sheet("visit", 1):
            identities = {path: (patient, None) for path, (patient, _) in identities.items()}
        _assign(listing, tree, identities, False)


def _assign(listing: Listing, tree: Tree, identities: dict[str, Identity], each_image_a_patient: bool) -> bool:
    patients = [patient for patient, _ in identities.values() if patient]
    # One identifier on every file is what anonymisers leave, and the user has said otherwise.
    if not patients or (each_image_a_patient and patients[1:] and len(set(patients)) == 1):
        return False
    for photo in listing.photos:
        if (identity := identities.get(photo.path)) and identity[0]:
            photo.patient, photo.visit = identity
    if 2 * len(identities) <= len(listing.photos):
        return False
    for photo in listing.photos:
        if photo.patient is None:
            listing.leave_out(photo, _why_no_patient(tree, photo))
    listing.photos = [photo for photo in listing.photos if photo.patient]
    return True


def read_identities(tree: Tree, photos: list[Photo]) -> dict[str, Identity]:
    """The patient and the study date of each DICOM file among the photos, by its path."""
    paths = [
        photo.path for photo in photos if posixpath.splitext(photo.path)[1].lower() not in SUFFIXES - DICOM_SUFFIXES
    ]
    with ThreadPoolExecutor(READERS) as threads:
        found = zip(paths, threads.map(partial(_identity, tree), paths), strict=True)
        return {path: identity for path, identity in found if identity}


def _identity(tree: Tree, path: str) -> Identity | None:
    for length in HEADER_BYTES:
        if format_of(start := tree.start_of(path, length)) != "DICOM":
            return None
        from colpo_core.imaging.dicom import read_identity

        patient, date = read_identity(start)
        if patient or len(start) < length:
            break
    is_named = patient and not (is_no_result(patient) or _ANONYMISED.fullmatch(name_key(patient)))
    return patient if is_named else None, date


def _why_no_patient(tree: Tree, photo: Photo) -> str:
    """A DICOMDIR, for one, has a better reason to give than that it names nobody."""
    if photo.file.size <= HEADER_BYTES[-1]:
        try:
            read_header(tree.start_of(photo.path, photo.file.size))
        except BadImage as error:
            return str(error)
    return "the file has no DICOM patient ID: give its patient with --labels SHEET or --patient-pattern"
