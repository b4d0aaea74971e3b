"""Join the LabelMe and COCO files of a folder to its photos, as their masks."""

import posixpath
from collections.abc import Iterator
from dataclasses import asdict

from colpo_core.datasets.masks import (
    LABELS,
    chosen_values,
    is_label_of,
    is_outline_file,
    path_key,
    read_drawings,
    shared_parts,
    value_option,
)
from colpo_core.datasets.rows import NONE, LeftOut, Listing, Options, Photo
from colpo_core.datasets.tree import Tree
from colpo_core.datasets.words import few, name_key, quoted
from colpo_core.errors import UserError
from colpo_core.imaging.decode import BadImage
from colpo_core.imaging.polygons import Drawing


def attach_outlines(listing: Listing, tree: Tree, options: Options) -> None:
    """Fill the mask columns that the sheet leaves blank. A photo with outlines but no lesion has an empty mask."""
    found = list(_joined(listing, tree))
    unused = {shape["label"] for _, _, drawing in found for shape in drawing.shapes}
    labels = set(unused)
    for column in LABELS:
        chosen = chosen_values(asdict(options), column)
        own = {label for label in labels if is_label_of(column, label, chosen)}
        unused -= own
        if not own or getattr(options, f"{column}_column") == NONE:
            continue
        files: dict[str, list[tuple[bool, str]]] = {}
        for photo, path, drawing in found:
            drawn = any(shape["label"] in own for shape in drawing.shapes)
            if not getattr(photo, column) and (drawn or column == "lesion_mask"):
                files.setdefault(photo.path, []).append((drawn, path))
        for photo in listing.photos:
            if len(rivals := [path for drawn, path in files.get(photo.path, []) if drawn]) > 1:
                raise UserError(
                    f"{photo.path} has outlines in each of {quoted(rivals)}. Keep one of them in the folder, or name "
                    f"it in a sheet's {column} column, or pass --{column.replace('_', '-')}-column {NONE}."
                )
            if photo.path in files:
                setattr(photo, column, max(files[photo.path])[1])
    if unused:
        listing.notes.append(
            f"Outlines with these labels are not used: {quoted(sorted(unused))}. "
            f"To use some, list every label of the region in {' or '.join(map(value_option, LABELS))}."
        )


def _joined(listing: Listing, tree: Tree) -> Iterator[tuple[Photo, str, Drawing]]:
    """Each drawing with its photo and its file."""
    if not (paths := [file.path for file in tree.files if is_outline_file(file.path)]):
        return
    by_name: dict[str, list[Photo]] = {}
    for photo in listing.photos:
        by_name.setdefault(path_key(photo.path)[0], []).append(photo)
    by_stem = {name_key(posixpath.splitext(photo.path)[0]): photo for photo in listing.photos}
    unjoined = 0
    for path in paths:
        try:
            drawings = [drawing for same in read_drawings(tree.root / path).values() for drawing in same]
        except (BadImage, FileNotFoundError, PermissionError) as error:
            listing.left_out[path] = LeftOut(f"the outlines cannot be read: {error}")
            continue
        beside = by_stem.get(name_key(posixpath.splitext(path)[0]))
        for drawing in drawings:
            namesakes = by_name.get(path_key(drawing.photo)[0], [])
            if its_photo := (beside if beside and drawing.is_upright else _nearest(namesakes, drawing, path)):
                yield its_photo, path, drawing
            else:
                unjoined += 1
    if unjoined:
        listing.notes.append(f"Outlines that fit no photo, or several: {unjoined:,}, in {few(paths, 3)}.")


def _nearest(namesakes: list[Photo], drawing: Drawing, file: str) -> Photo | None:
    """The photo whose path ends most like the written one and, among equals, lies nearest to the file."""
    written = path_key(drawing.photo)

    def likeness(photo: Photo) -> tuple[int, bool, int]:
        same_name = drawing.photo.endswith(photo.path.rpartition("/")[2])
        nearness = shared_parts(photo.path.split("/"), file.split("/"))
        return shared_parts(path_key(photo.path), written), same_name, nearness

    ranked = sorted(namesakes, key=likeness, reverse=True)
    return None if not ranked or (ranked[1:] and likeness(ranked[0]) == likeness(ranked[1])) else ranked[0]
