"""Folders named after classes, with or without a folder per patient: Malhari and Kaggle-style sets."""

import posixpath
import re
from collections import Counter

from colpo_core.datasets.rows import Listing, Photo, declare
from colpo_core.datasets.severity import in_order
from colpo_core.datasets.views import view_of
from colpo_core.datasets.words import few, name_key, tidy, value_key

MAX_CLASS_FOLDERS = 12
SPLIT = re.compile(r"train(ing)?|val(id(ation)?)?|test(ing)?|additional.*")
NUMBERED_CLASS = re.compile(r".*(cin|type|class|grade|stage|tz|swede|sil)[\d+-]+")
OCCASION = re.compile(r"(visit|exam|session|batch|day|fold)\d+|baseline|followup|\d{4}[-_.]\d\d([-_.]\d\d)?")
CONTAINER = re.compile(r"(im(a?ge?s?)|photos?|raw|originals?|aug(mented)?|cropped|resized|processed)\d*")
PAP = re.compile(r"(^|/)pap/", re.IGNORECASE)
COLPOSCOPIC = re.compile(r"(^|/)colposcop\w*/", re.IGNORECASE)
MALHARI = re.compile(r"(^|/)colposcopic/cin ?\d/[^/]+/", re.IGNORECASE)


def read_class_folders(listing: Listing, shared_ids: bool, stated: bool) -> None:
    """Label photos by their class folder and, unless patients are `stated`, by the patient folder inside."""
    examined = [photo for photo in listing.photos if not PAP.search(photo.path)]
    if any(COLPOSCOPIC.search(photo.path) for photo in examined):
        listing.photos = examined  # the Pap smears beside them are another examination
    malhari = bool(examined) and all(MALHARI.search(f"{listing.root.name}/{p.path}") for p in listing.photos)
    placed = [(photo, folders) for photo, folders in _folders(listing.photos, malhari) if folders]
    classes = {folders[0] for _, folders in placed}
    if not malhari and not _are_classes(classes):
        return
    if any(photo.labels or folders[0] in (photo.patient, photo.site, photo.visit) for photo, folders in placed):
        return  # the user's pattern says what these folders are
    target = "cin" if malhari else "label"
    listing.layout = "malhari" if malhari else "class-folders"
    if malhari:
        listing.targets[target] = declare("The class folder.", *in_order(classes))
    for photo, folders in placed:
        photo.labels[target] = folders[0]
    owned = [(photo, folders[0], folders[1]) for photo, folders in placed if folders[1:]]
    if not stated and 2 * len(owned) > len(placed) and _are_patients({name for _, _, name in owned}):
        _assign_patients(listing, owned, shared_ids, always_apart=malhari)


def _folders(photos: list[Photo], malhari: bool) -> list[tuple[Photo, list[str]]]:
    """Each photo's folders, without those that wrap everything and those of a published split."""
    paths = [[tidy(name) for name in photo.path.split("/")[:-1]] for photo in photos]
    paths = [[name for name in path if not SPLIT.fullmatch(name.lower())] for path in paths]
    if malhari:
        starts = [next(i for i, name in enumerate(path) if re.fullmatch(r"cin\d", value_key(name))) for path in paths]
    else:
        starts = [len(posixpath.commonprefix([path for path in paths if path]))] * len(paths)
    return [(photo, path[start:]) for photo, path, start in zip(photos, paths, starts, strict=True)]


def _is_something_else(name: str) -> bool:
    key = value_key(name)
    return bool(
        (view_of(name) and not re.search("pos|neg", key)) or OCCASION.fullmatch(key) or CONTAINER.fullmatch(key)
    )


def _are_classes(names: set[str]) -> bool:
    keys = {value_key(name) for name in names}
    if not 2 <= len(keys) <= MAX_CLASS_FOLDERS or all(map(_is_something_else, names)):
        return False
    if keys == {str(number) for number in range(len(keys))}:
        return True
    # Other numbered folders are likelier to be patients.
    return all(NUMBERED_CLASS.fullmatch(key) or not re.search(r"\d", re.sub(r"^\d_", "", key)) for key in keys)


def _are_patients(names: set[str]) -> bool:
    others = [name for name in names if _is_something_else(name) or NUMBERED_CLASS.fullmatch(value_key(name))]
    few_words = len(names) <= 3 and not any(re.search(r"\d", name) for name in names)
    return 2 * len(others) < len(names) and not few_words


def _assign_patients(
    listing: Listing, owned: list[tuple[Photo, str, str]], shared_ids: bool, always_apart: bool
) -> None:
    classes = Counter(name for _, name in {(value_key(label), name_key(name)) for _, label, name in owned})
    for photo, label, name in owned:
        apart = not shared_ids and (always_apart or classes[name_key(name)] > 1)
        photo.patient = f"{label}/{name}" if apart else name
    if twice := sorted({name for _, _, name in owned if classes[name_key(name)] > 1}):
        meaning = "one patient" if shared_ids else "another patient in each; pass --shared-ids if it is one woman"
        listing.notes.append(
            f"Patient folders under several classes: {len(twice):,} ({few(twice)}). Each is {meaning}."
        )
    for photo in listing.photos:
        if photo.patient is None:
            listing.leave_out(photo, "the photo is in no patient's folder")
    listing.photos = [photo for photo in listing.photos if photo.patient]
