"""Which step of the examination a photo shows."""

import re
from functools import lru_cache

from colpo_core.datasets.words import name_key

# The first match wins: "Vulva after acetic acid" is no cervix, and a green filter hides the acetowhite.
WORDS = [
    ("other", r"vulva|vagina|\bother\b"),
    ("green", r"(?<!without )(?<!no )green|red ?free"),
    ("saline", r"\b(before|pre|without|no|non) ?(application of )?(acet|aa\b|via\b)|^(before|pre)$"),
    ("iodine", r"(?<!before )(?<!pre )(\biod|lugol|schiller|\bvili\b)"),
    ("acetic", r"acet|\baa\b|\bvia\b|vinegar"),
    ("saline", r"saline|native|nacl|unstained"),
    ("other", r"speculum|\bscj\b"),
]
VIEWS = ("acetic", "green", "iodine", "saline", "other")


@lru_cache(maxsize=1024)
def view_of(description: str) -> str | None:
    """One of `VIEWS`, or None if the words name none."""
    text = re.sub(r"[-_]", " ", name_key(description))
    return next((view for view, pattern in WORDS if re.search(pattern, text)), None)
