"""The region that a mask or outline file gives a photo, under the options of its dataset's ingest."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from colpo_core.datasets.rows import NONE
from colpo_core.datasets.words import column_name, few, name_key
from colpo_core.files import Location
from colpo_core.imaging.decode import BadImage, Header
from colpo_core.imaging.masks import Mask, lay_on_photo, parse_mask
from colpo_core.imaging.polygons import Drawing, parse_drawings

LABELS = {"lesion_mask": r"lesion|acetowhite", "cervix_mask": r"(ecto)?cervix"}


def value_option(column: str) -> str:
    return f"--{column.replace('_', '-')}-value"


def chosen_values(options: Mapping[str, Any], column: str) -> list[str]:
    """The mask values or outline labels that the user named for a column; none if she did not."""
    given = str(options.get(f"{column}_value") or NONE)
    return [] if given == NONE else [name_key(value) for value in given.split(",") if value.strip()]


def is_label_of(column: str, label: str, chosen: Sequence[str]) -> bool:
    if chosen:
        return name_key(label) in chosen
    return re.fullmatch(rf"({LABELS[column]})s?(_?(mask|area|region|lesion|\d+))?", column_name(label)) is not None


def is_outline_file(path: str) -> bool:
    return path.lower().endswith(".json")


def read_region(file: Location, column: str, photo_path: str, photo: Header, options: Mapping[str, Any]) -> np.ndarray:
    """Booleans in the upright photo's shape, at the file's own resolution. Raises BadImage and OSError."""
    chosen = chosen_values(options, column)
    if not is_outline_file(file.name):
        mask = parse_mask(file.read())
        if not chosen and len(mask.values) > 1:
            values = few(list(mask.values))
            raise BadImage(f"it has the values {values}. Name the region's at ingest with {value_option(column)} VALUE")
        return mask_region(mask, photo, chosen or list(mask.values), options)
    if not (drawing := _drawing_of(read_drawings(file), photo_path)):
        raise BadImage(f"it has no outlines for {photo_path}")
    region = drawing.region([shape for shape in drawing.shapes if is_label_of(column, shape["label"], chosen)])
    return lay_on_photo(region, photo, "upright" if drawing.is_upright else options.get("masks_drawn_on"))


def mask_region(mask: Mask, photo: Header, values: Sequence[str], options: Mapping[str, Any]) -> np.ndarray:
    return lay_on_photo(mask.region(values), photo, "upright" if mask.is_upright else options.get("masks_drawn_on"))


def read_drawings(file: Location) -> dict[str, list[Drawing]]:
    """A LabelMe or COCO file's drawings, by their photo's file name. One file may serve thousands of photos."""
    info = file.filesystem.get_file_info(file.path)
    return _read_drawings(file, (info.size, info.mtime_ns))


def path_key(path: str) -> list[str]:
    """A path's parts, last first, without the prefix that Label Studio gives an uploaded file."""
    name, *folders = name_key(path).replace("\\", "/").split("/")[::-1]
    return [re.sub(r"^[0-9a-f]{8}(-|__)", "", name), *(folder for folder in folders if folder not in (".", "..", ""))]


def shared_parts(one: Sequence[str], other: Sequence[str]) -> int:
    """How many parts two paths have in common before they first differ."""
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


@lru_cache(maxsize=8)
def _read_drawings(file: Location, stamp: object) -> dict[str, list[Drawing]]:
    by_name: dict[str, list[Drawing]] = {}
    for drawing in parse_drawings(file.read()):
        by_name.setdefault(path_key(drawing.photo)[0], []).append(drawing)
    return by_name


def _drawing_of(drawings: dict[str, list[Drawing]], photo_path: str) -> Drawing | None:
    """The drawing whose path ends most like the photo's. A LabelMe file has one, whatever it calls the photo."""
    key = path_key(photo_path)
    if len(drawings) == 1 and (only := next(iter(drawings.values())))[0].is_upright:
        return only[0]

    def likeness(drawing: Drawing) -> tuple[int, bool]:
        same_name = drawing.photo.endswith(photo_path.rpartition("/")[2])
        return shared_parts(path_key(drawing.photo), key), same_name

    ranked = sorted(drawings.get(key[0], []), key=likeness, reverse=True)
    return None if not ranked or (ranked[1:] and likeness(ranked[0]) == likeness(ranked[1])) else ranked[0]
