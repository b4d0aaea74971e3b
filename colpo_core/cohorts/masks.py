"""A dataset's mask files, whether they hold filled regions or drawn outlines."""

import numpy as np

from colpo_core.imaging.decode import BadImage, decode
from colpo_core.imaging.outlines import outlined_region
from colpo_core.imaging.resize import resize
from colpo_core.store.catalog import Description


def read_mask(
    description: Description, column: str, photo_path: str, mask_path: str, size: tuple[int, int]
) -> np.ndarray:
    """Booleans that span the upright photo, `size` being their width and height. Raises BadImage."""
    try:
        pixels = decode(description.locate(mask_path).read())
    except (OSError, BadImage) as error:
        raise BadImage(f"the mask {mask_path} cannot be read: {error}") from error
    if description.outlines:
        return outlined_region(pixels, *size)
    # Masks are saved as 0 and 1, as 0 and 255, or in a colour, and JPEG leaves faint ripples around them.
    strength = pixels.max(axis=2)
    inside = strength > strength.max() // 4
    return resize(255 * inside.astype(np.uint8), *size) > 127
