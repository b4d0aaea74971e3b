"""Keeping photos, paths and identifiers out of what is shared."""

import re
from collections.abc import Iterable
from typing import Any

# The template escapes users' text, so only the template itself can have written these tags.
_ENTRY = re.compile(r'<figure data-image-id="([^"]*)">.*?</figure>', re.DOTALL)
_PATH = re.compile(r"[/~\\]|\.\.?[/\\]|[A-Za-z]:[/\\]|\w+://")
HIDDEN = "FILE"


def without_images(html: str, image_ids: Iterable[str]) -> str:
    """The page without these images' gallery entries, which alone hold pictures, paths and patient identifiers."""
    gone = set(image_ids)
    return _ENTRY.sub(lambda entry: "" if entry[1] in gone else entry[0], html)


def without_paths(recipe: dict[str, Any]) -> dict[str, Any]:
    """A recipe's settings, with a placeholder for every file."""
    return {key: name_without_paths(value) if key == "name" else _hide(value) for key, value in recipe.items()}


def name_without_paths(name: str) -> str:
    """A recipe's name, which may end in `:KEY=VALUE` parts."""
    stem, *settings = re.split(r":(?=\w+=)", name)
    return ":".join([stem, *(f"{key}={_hide(value)}" for key, value in (one.split("=", 1) for one in settings))])


def model_without_path(model: str) -> str:
    return model if model.startswith(("models:/", "runs:/")) else "a saved model"


def _hide(value: Any) -> Any:
    if isinstance(value, list):
        return [_hide(one) for one in value]
    if not isinstance(value, str):
        return value
    return HIDDEN if _PATH.match(value) else re.sub("=.*", f"={HIDDEN}", value, flags=re.DOTALL)
