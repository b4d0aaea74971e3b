"""What a model is asked to tell."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Target:
    name: str
    classes: tuple[str, ...]  # in their order, mildest first
    positive: str | None = None  # set exactly when there are two classes

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Target:
        return cls(**{**saved, "classes": tuple(saved["classes"])})

    @property
    def positive_number(self) -> int | None:
        return None if self.positive is None else self.classes.index(self.positive)

    def numbers(self, labels: Iterable[str]) -> np.ndarray:
        number = {name: position for position, name in enumerate(self.classes)}
        return np.array([number[label] for label in labels], dtype=int)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The class number that each row of probabilities stands for."""
        return probabilities.argmax(-1)
