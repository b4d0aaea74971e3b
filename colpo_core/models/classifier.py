"""What every trained model offers. Prediction, serving and explanation all go through it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from colpo_core.errors import UserError
from colpo_core.evaluation.target import Target
from colpo_core.heads.linear import hedged, softmax
from colpo_core.imaging.preprocess import Prepared, Preprocessing, prepare
from colpo_core.models.clinical import Column, Values, encode, implausible, standardise
from colpo_core.models.screening import Looks, reasons_to_decline
from colpo_core.networks.hardware import Precision, local_device, runnable_precision

if TYPE_CHECKING:
    from torch import Tensor

State = dict[str, np.ndarray]  # what training learned: it differs between folds, and nothing else does
_IMAGES_AT_ONCE = 32


@dataclass(frozen=True)
class Answer:
    label: str | None
    probabilities: dict[str, float] | None
    reason: str | None = None  # why there is no label


@dataclass(frozen=True)
class Classifier(ABC):
    """Networks are built on first use, so an unused classifier is cheap to send to a worker."""

    kind: ClassVar[str]

    target: Target
    preprocessing: Preprocessing
    precision: Precision  # the one it was trained in
    state: State
    clinical: tuple[Column, ...] = field(default=(), kw_only=True)

    @abstractmethod
    def scores(self, pixels: np.ndarray) -> np.ndarray:
        """Logits as [images, classes], for any number of prepared images as [images, size, size, 3] bytes."""

    @abstractmethod
    def last_maps(self, pixels: np.ndarray) -> tuple[list[Tensor], Callable[[list[Tensor]], Tensor]]:
        """The feature maps that the head averages, in fp32, and the differentiable rest of the way to the logits."""

    @abstractmethod
    def describe(self, folder: Path) -> dict[str, Any]:
        """The fields that this kind adds, as JSON. Files that they name are written to `folder`."""

    @classmethod
    @abstractmethod
    def fields_from(cls, described: dict[str, Any], folder: Path) -> dict[str, Any]:
        """The inverse of `describe`."""

    @property
    def threshold(self) -> float | None:
        """The positive class's probability from which it is the label, if a sensitivity was asked for."""
        return float(self.state["threshold"]) if "threshold" in self.state else None

    def scores_and_vectors(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Also the vectors by which unfamiliar pictures are told, where the model has them."""
        return self.scores(pixels), None

    def probabilities(self, pixels: np.ndarray) -> np.ndarray:
        """The logits' softmax: nothing is declined or hedged, and clinical inputs count as unknown."""
        return softmax(self.scores(pixels))

    def predict(self, images: Iterable[bytes], values: Iterable[Values] | None = None) -> Iterator[Answer]:
        """An answer for each image file's content. A bad image or clinical value affects its own answer alone."""
        rows = zip(images, repeat({}) if values is None else values, strict=False)
        while chunk := list(islice(rows, _IMAGES_AT_ONCE)):
            with ThreadPoolExecutor(4) as threads:  # this thread takes the first, so a lone image starts no other
                others = threads.map(self._prepare, chunk[1:])
                batch = [self._prepare(chunk[0]), *others]
            answers = iter(self._predict([one for one in batch if not isinstance(one, str)]))
            yield from (Answer(None, None, one) if isinstance(one, str) else next(answers) for one in batch)

    def conclude(self, scores: np.ndarray, looks: Looks, encoded: np.ndarray) -> list[Answer]:
        """The last step for fresh images and stored features alike: add clinical inputs, and decline or decide."""
        reasons = reasons_to_decline(self.state, looks)
        if self.clinical:
            scores = scores + standardise(encoded, self.state) @ self.state["clinical_effects"]
            strange = implausible(self.clinical, encoded, self.state["clinical_range"])
            reasons = [one or other for one, other in zip(reasons, strange, strict=True)]
        found = zip(hedged(softmax(scores), self.state["doubt"]), reasons, strict=True)
        return [Answer(None, None, reason) if reason else self.answer(row) for row, reason in found]

    def answer(self, probabilities: np.ndarray) -> Answer:
        classes = self.target.classes
        named = dict(zip(classes, probabilities.tolist(), strict=True))
        return Answer(classes[int(self.target.decide(probabilities, self.threshold))], named)

    def fuse(self, answers: Sequence[Answer]) -> Answer:
        """One patient's answer: the mean over those of her images that were not declined."""
        given = [list(answer.probabilities.values()) for answer in answers if answer.probabilities]
        if not given:
            return Answer(None, None, "; ".join(dict.fromkeys(str(answer.reason) for answer in answers)))
        return self.answer(np.mean(given, axis=0))

    def placement(self) -> tuple[str, Precision]:
        device = local_device()
        return device, runnable_precision(self.precision, device)

    def _prepare(self, row: tuple[bytes, Values]) -> tuple[Prepared, np.ndarray] | str:
        try:
            return prepare(row[0], self.preprocessing), encode(self.clinical, [row[1]])[0]
        except UserError as error:
            return str(error)

    def _predict(self, rows: Sequence[tuple[Prepared, np.ndarray]]) -> list[Answer]:
        if not rows:
            return []
        photos, encoded = zip(*rows, strict=True)
        scores, vectors = self.scores_and_vectors(np.stack([photo.pixels for photo in photos]))
        return self.conclude(scores, Looks.of(photos, vectors), np.stack(encoded))
