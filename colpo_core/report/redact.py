"""Taking photos out of a finished report."""

import re
from collections.abc import Iterable

# The template escapes users' text, so only the template itself can have written these tags.
_ENTRY = re.compile(r'<figure data-image-id="([^"]*)">.*?</figure>', re.DOTALL)


def without_images(html: str, image_ids: Iterable[str]) -> str:
    """The page without these images' gallery entries, which alone hold pictures, paths and patient identifiers."""
    gone = set(image_ids)
    return _ENTRY.sub(lambda entry: "" if entry[1] in gone else entry[0], html)
