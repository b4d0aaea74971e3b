"""What a model is asked to tell."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Target:
    name: str
    classes: tuple[str, ...]  # in their order, mildest first
    positive: str | None = None  # set exactly when there are two classes
    ordered: bool = field(default=False, compare=False)  # whether that order is one of grades
    grouping: dict[str, str] = field(default_factory=dict, compare=False)  # the class of each label value

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Target:
        return cls(**{**saved, "classes": tuple(saved["classes"])})

    @property
    def positive_number(self) -> int | None:
        return None if self.positive is None else self.classes.index(self.positive)

    @property
    def finding(self) -> int:
        """The number of the class that is looked for: the positive one, or else the last."""
        return len(self.classes) - 1 if self.positive is None else self.classes.index(self.positive)

    def numbers(self, labels: Iterable[str]) -> np.ndarray:
        number = {name: position for position, name in enumerate(self.classes)}
        return np.array([number[label] for label in labels], dtype=int)

    def decide(self, probabilities: np.ndarray, threshold: np.ndarray | float | None = None) -> np.ndarray:
        """The likeliest class's number, or the positive one's from its threshold on. NaN is no threshold."""
        likeliest, positive = probabilities.argmax(-1), self.positive_number
        if threshold is None or positive is None:
            return likeliest
        reached = np.where(probabilities[..., positive] >= threshold, positive, 1 - positive)
        return np.where(np.isnan(threshold), likeliest, reached)
