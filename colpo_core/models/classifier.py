"""What every trained model offers. Prediction, serving and explanation all go through it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from colpo_core.evaluation.linear import softmax
from colpo_core.evaluation.target import Target
from colpo_core.imaging.decode import BadImage
from colpo_core.imaging.preprocess import Prepared, Preprocessing, prepare
from colpo_core.networks.hardware import Precision, best_precision, local_device

if TYPE_CHECKING:
    from torch import Tensor

State = dict[str, np.ndarray]  # what training learned: it differs between folds, and nothing else does
NO_CERVIX = "no cervix is visible"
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

    @abstractmethod
    def scores(self, pixels: np.ndarray) -> np.ndarray:
        """Logits as [images, classes], for any number of prepared images as [images, size, size, 3] bytes."""

    @abstractmethod
    def last_maps(self, pixels: np.ndarray) -> tuple[list[Tensor], Callable[[list[Tensor]], Tensor]]:
        """Each network's last feature map in fp32, and the differentiable rest of the way to the logits."""

    @abstractmethod
    def describe(self, folder: Path) -> dict[str, Any]:
        """The fields that this kind adds, as JSON. Files that they name are written to `folder`."""

    @classmethod
    @abstractmethod
    def fields_from(cls, described: dict[str, Any], folder: Path) -> dict[str, Any]:
        """The inverse of `describe`."""

    def probabilities(self, pixels: np.ndarray) -> np.ndarray:
        return softmax(self.scores(pixels))

    def predict(self, images: Iterable[bytes]) -> Iterator[Answer]:
        """An answer for each image file's content. A bad image affects its own answer alone."""
        images = iter(images)
        with ThreadPoolExecutor(4) as threads:
            while batch := list(threads.map(self._prepare, islice(images, _IMAGES_AT_ONCE))):
                good = [one.pixels for one in batch if isinstance(one, Prepared)]
                found = iter(self.probabilities(np.stack(good)) if good else ())
                for one in batch:
                    yield self.answer(next(found)) if isinstance(one, Prepared) else Answer(None, None, one)

    def answer(self, probabilities: np.ndarray) -> Answer:
        classes = self.target.classes
        named = dict(zip(classes, probabilities.tolist(), strict=True))
        return Answer(classes[int(self.target.decide(probabilities))], named)

    def placement(self) -> tuple[str, Precision]:
        """This machine's device, and the training precision if it is quick here, or else fp32."""
        device = local_device()
        return device, self.precision if self.precision == best_precision(device) else "fp32"

    def _prepare(self, image: bytes) -> Prepared | str:
        try:
            prepared = prepare(image, self.preprocessing)
        except BadImage as error:
            return str(error)
        return NO_CERVIX if prepared.has_cervix is False else prepared
