"""A dataset's mask files, whether they hold filled regions, polygons or drawn outlines."""

import numpy as np

from colpo_core.datasets.masks import read_region
from colpo_core.imaging.decode import BadImage, decode, read_header
from colpo_core.imaging.outlines import outlined_region
from colpo_core.imaging.resize import resize
from colpo_core.store.catalog import Description


def read_mask(
    description: Description, column: str, photo_path: str, mask_path: str, size: tuple[int, int]
) -> np.ndarray:
    """Booleans that span the upright photo, `size` being their width and height. Raises BadImage."""
    file = description.locate(mask_path)
    try:
        if description.outlines:
            return outlined_region(decode(file.read()), *size)
        photo = read_header(description.locate(photo_path).read())
        region = read_region(file, column, photo_path, photo, description.options)
    except (FileNotFoundError, PermissionError, BadImage) as error:
        raise BadImage(f"the mask {mask_path} cannot be used: {error}") from error
    return resize(255 * region.astype(np.uint8), *size) > 127
