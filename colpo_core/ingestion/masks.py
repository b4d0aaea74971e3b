"""Check a dataset's masks before they are catalogued.

One file cannot show what its values mean: a mask with only 255 is a lesion in one dataset, and an ignored
strip in another whose lesions are 1. So the values of a whole column are compared.
"""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from colpo_core.datasets.masks import LABELS, chosen_values, is_outline_file, mask_region, read_region, value_option
from colpo_core.datasets.rows import LeftOut, Listing, Photo
from colpo_core.datasets.words import few, natural_key
from colpo_core.errors import UserError
from colpo_core.imaging.decode import BadImage, read_header
from colpo_core.imaging.masks import parse_mask, same_value
from colpo_core.progress import progress
from colpo_core.store.catalog import Description

THREADS = 4


class _Checked(NamedTuple):
    values: tuple[str, ...] = ()
    lossy: bool = False
    surrounds: bool = False  # it marks the whole rim and leaves a hole, like black ink on white
    problem: str | None = None


def check_masks(listing: Listing, photos: list[Photo], description: Description) -> None:
    """Reject the masks that do not fit their photos, and ask for the value where a column has several."""
    for column in () if description.outlines else LABELS:
        if not (masked := [photo for photo in photos if getattr(photo, column)]):
            continue
        usable = {}
        with ThreadPoolExecutor(THREADS) as threads, progress(len(masked), "Checking masks", "mask") as bar:
            for photo, found in zip(masked, threads.map(partial(_check, description, column), masked), strict=True):
                path = getattr(photo, column)
                if found.problem:
                    reason = f"the mask of {photo.path} cannot be used: {found.problem}"
                    row = f"{path}, for {photo.path}" if is_outline_file(path) else path
                    listing.left_out[row] = LeftOut(reason, photo.site, photo.patient)
                    setattr(photo, column, None)
                elif found.values:
                    usable[path] = found
                bar.update()
        _check_values(column, usable, chosen_values(description.options, column))


def _check(description: Description, column: str, photo: Photo) -> _Checked:
    file = description.locate(getattr(photo, column))
    try:
        header = read_header(description.locate(photo.path).read())
    except (BadImage, FileNotFoundError, PermissionError):
        return _Checked()  # the photo itself will be rejected
    try:
        if is_outline_file(file.name):
            read_region(file, column, photo.path, header, description.options)
            return _Checked()
        mask = parse_mask(file.read())
        region = mask_region(mask, header, list(mask.values), description.options)
    except (BadImage, FileNotFoundError, PermissionError) as error:
        return _Checked(problem=str(error))
    rim = np.concatenate([region[0], region[-1], region[:, 0], region[:, -1]])
    return _Checked(tuple(mask.values), mask.lossy, bool(rim.all() and not region.all()))


def _check_values(column: str, masks: dict[str, _Checked], chosen: list[str]) -> None:
    examples = _distinct_values(masks.items())
    values = few([f"{value} (as in {examples[value]})" for value in sorted(examples, key=natural_key)], 6)
    region, option = column.removesuffix("_mask"), value_option(column)
    if chosen:
        if examples and not any(same_value(one, other) for one in chosen for other in ("0", *examples)):
            raise UserError(f"{option} {','.join(chosen)}: no mask has that value. They have {values}.")
    elif len(examples) > 1:
        raise UserError(
            f"Besides 0, the masks in {column} have the values {values}. "
            f"Name the {region}'s with {option} VALUE, or several as VALUE,VALUE. Nothing was changed."
        )
    elif 2 * sum(mask.surrounds for mask in masks.values()) > len(masks):
        raise UserError(
            f"Most masks in {column} have {values} all round their edge and 0 inside. "
            f"Name the {region}'s value with {option} VALUE. Nothing was changed."
        )


def _distinct_values(masks: Iterable[tuple[str, _Checked]]) -> dict[str, str]:
    """Each value, with a file that has it. Exact values come first, and lossy ones join them."""
    examples: dict[str, str] = {}
    for path, mask in sorted(masks, key=lambda item: item[1].lossy):
        for value in mask.values:
            if not (mask.lossy and any(same_value(value, known) for known in examples)):
                examples.setdefault(value, path)
    return examples
