"""What is to be explained, and what a method says of it."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from colpo_core.models.cases import Answer
from colpo_core.models.classifier import Classifier


@dataclass(frozen=True)
class Subject:
    """One class of one model on one image.

    Every method explains the same score: the class's logit minus the mean of the others, which for two classes
    is the log-odds. A probability would not do, since it stops responding once the model is sure.
    """

    classifier: Classifier
    pixels: np.ndarray  # as prepared for the model
    explained: int  # the class's number
    seed: int = 0

    @classmethod
    def of(cls, classifier: Classifier, pixels: np.ndarray, answer: Answer, asked: int | None, seed: int) -> Subject:
        """The class that was asked for, or else the answer's.

        A declined image is explained too, by the class that its pixels favour: that may show what is odd about it.
        """
        if asked is None and answer.label is not None:
            asked = classifier.target.classes.index(answer.label)
        return cls(classifier, pixels, int(classifier.scores(pixels[None]).argmax()) if asked is None else asked, seed)

    @property
    def size(self) -> int:
        return len(self.pixels)

    @property
    def contrast(self) -> np.ndarray:
        """Turns logits into the score."""
        classes = len(self.classifier.target.classes)
        return np.where(np.arange(classes) == self.explained, 1, -1 / (classes - 1))

    @property
    def blank(self) -> np.ndarray:
        """The colour of whatever is hidden: the image's usual one, as black would be a finding in itself."""
        lit = self.pixels[self.pixels.any(axis=2)]
        return np.median(lit, axis=0).astype(np.uint8) if len(lit) else np.zeros(3, np.uint8)

    def scores(self, pixels: np.ndarray) -> np.ndarray:
        return self.classifier.scores(pixels) @ self.contrast


@dataclass(frozen=True)
class Attribution:
    map: np.ndarray  # over the prepared pixels; higher speaks for the class
    parts: dict[str, np.ndarray] = field(default_factory=dict)  # the maps that this one was made from
    shares: dict[str, float] | None = None  # of the score, by block
    thresholds: tuple[float, ...] = ()  # at which the map is also given as a mask
