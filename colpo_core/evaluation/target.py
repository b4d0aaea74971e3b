"""What a model is asked to tell."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    name: str
    classes: tuple[str, ...]  # in their order, mildest first
    positive: str | None = None  # set exactly when there are two classes
