"""What every trained model offers: one path from cases to answers, for validation, evaluation and serving alike."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from colpo_core.errors import UserError
from colpo_core.evaluation.target import Target
from colpo_core.heads.gate import NO_CERVIX, UNFAMILIAR
from colpo_core.heads.linear import hedged, softmax
from colpo_core.imaging.preprocess import Prepared, Preprocessing, Source, prepare
from colpo_core.models.cases import Answer, Cases, Readings
from colpo_core.models.clinical import Column, clinical_scores
from colpo_core.models.screening import Looks, reasons_to_decline
from colpo_core.models.views import ALL, counts, recognise_views, wrong_view
from colpo_core.networks.batch import Batch
from colpo_core.networks.feeder import Feeder, feeder_for
from colpo_core.networks.hardware import Precision, local_device, runnable_precision
from colpo_core.networks.weights import Weights

State = dict[str, np.ndarray]  # what training learned: it differs between folds, and nothing else does
TORCH = ("timm", "torch", "torchvision")
Photo = Source | UserError  # or why it could not be fetched


@dataclass(frozen=True)
class Classifier(ABC):
    """A kind of model. Fields that a subclass adds are saved as JSON.

    Networks are built on first use, so an unused classifier is cheap to send to a worker.
    """

    kind: ClassVar[str]  # its row in kinds.py
    reads_store: ClassVar[bool] = False  # whether stored features are all that it needs of a photo
    centred: ClassVar[bool] = False  # whether its head was fitted to centred features, so that zero means nothing
    runs_on_torch: ClassVar[bool] = False  # whether it has a network of its own, besides the frozen ones
    shown_class: ClassVar[str | None] = None  # the class that explanations show, if not the predicted one

    target: Target
    preprocessing: Preprocessing
    precision: Precision  # the one it was trained in
    state: State
    weights: tuple[Weights, ...] = ()  # of its frozen networks
    clinical: tuple[Column, ...] = field(default=(), kw_only=True)
    views: tuple[str, ...] = field(default=(ALL,), kw_only=True)  # those that it was trained on
    recognises_views: bool = field(default=False, kw_only=True)  # of photos whose view is not stated

    @abstractmethod
    def scores(self, pixels: np.ndarray) -> np.ndarray:
        """Logits as [images, classes], for any number of prepared images as [images, size, size, 3] bytes."""

    @classmethod
    @abstractmethod
    def method(cls, recipe: Any, target: Target) -> Iterable[str]:
        """The sentences of a report's Methods that say how this kind is fitted."""

    def predict(self, photos: Iterable[Photo], cases: Cases | None = None) -> list[Answer]:
        """Answer for each photo and for its case. Without `cases`, each photo is a case of its own."""
        readings = self.read(photos)
        return self.conclude(readings, cases or Cases.of(len(readings.failures)))

    def read(self, photos: Iterable[Photo]) -> Readings:
        """Decode the photos and run the networks. A bad photo affects its own row alone."""
        parts = []
        for found in self.feeder.in_batches(self._prepare, photos):
            failures = [one if isinstance(one, str) else None for one in found]
            good = Batch([one for one in found if not isinstance(one, str)])
            readings = self.read_prepared(self.framed(good)) if good.photos else Readings([])
            parts.append(replace(readings, failures=failures))
        return Readings.joined(parts)

    def prepare(self, photo: bytes) -> Prepared:
        """The pixels that the model sees of one photo. Raises BadImage."""
        return self.framed(Batch([prepare(photo, self.preprocessing)])).photos[0]

    def framed(self, batch: Batch) -> Batch:
        """The part of preparing photos that needs a network."""
        return batch

    def read_prepared(self, batch: Batch) -> Readings:
        return self.readings(self.scores(batch.pixels), Looks.of(batch.photos))

    def readings(
        self, scores: np.ndarray, looks: Looks, features: np.ndarray | None = None, probed: np.ndarray | None = None
    ) -> Readings:
        """`probed` are the vectors that the view probe reads, where the model has one."""
        views = recognise_views(self.state, probed, looks.colour)
        features = appearance(looks) if features is None else features
        return Readings([None] * len(scores), scores, looks, views, features)

    def conclude(self, readings: Readings, cases: Cases) -> list[Answer]:
        """Decline photos, add the clinical values, fuse each case and apply the threshold."""
        views, read = list(cases.views), readings.readable
        stated = zip(views, readings.failures, strict=True)
        reasons = [(view and wrong_view(view, None, self.views)) or failure for view, failure in stated]
        scores = np.full((len(reasons), len(self.target.classes)), np.nan)
        if readings.scores is not None and readings.looks is not None and readings.views is not None:
            added, strange = clinical_scores(self.clinical, [cases.clinical[row] for row in read], self.state)
            scores[read] = readings.scores + added
            declined = reasons_to_decline(self.state, readings.looks)
            for row, recognised, poor, odd in zip(read, readings.views, declined, strange, strict=True):
                views[row], reasons[row] = self._admit(views[row], recognised, poor or odd)
        counted = np.array([reason is None for reason in reasons], bool)
        alone = iter(self._verdicts(self.fuse(scores[counted], np.arange(counted.sum()))))
        answered, numbers = np.unique(cases.numbers[counted], return_inverse=True)
        together = dict(zip(answered, self._verdicts(self.fuse(scores[counted], numbers)), strict=True))
        faults: dict[int, dict[str, None]] = {}
        for number, reason in zip(cases.numbers, reasons, strict=True):
            if number not in together:
                faults.setdefault(number, {})[str(reason)] = None
        answers, threshold = [], self.threshold
        for number, reason, view in zip(cases.numbers, reasons, views, strict=True):
            label, probabilities = (None, None) if reason else next(alone)
            case_label, fused = together.get(number, (None, None))
            why = "; ".join(faults.get(number, ())) or None
            answers.append(Answer(label, probabilities, reason, view, case_label, fused, why, threshold))
        return answers

    def fuse(self, scores: np.ndarray, cases: np.ndarray) -> np.ndarray:
        """Each case's probabilities from its photos' scores: their mean. `cases` are numbered from 0 without gaps."""
        probabilities = hedged(softmax(scores), self.state["doubt"])
        return np.stack([np.bincount(cases, one) for one in probabilities.T], axis=1) / np.bincount(cases)[:, None]

    def takes(self, view: str | None) -> bool:
        """Whether a photo of this view may count. One with no view has to be looked at."""
        return view is None or counts(view, self.views)

    def rescaled(self, slope: float, offsets: np.ndarray | float = 0) -> Self:
        """The model with scores of `slope * scores + offsets`, folded into its last layer."""
        weight, bias = self.output_layer
        changed = {weight: slope * self.state[weight], bias: slope * self.state[bias] + offsets}
        return self.with_state({name: value.astype(self.state[name].dtype) for name, value in changed.items()})

    def with_state(self, more: State) -> Self:
        return replace(self, state=self.state | more)

    @property
    def output_layer(self) -> tuple[str, str]:
        """The names in `state` of the weight and the bias that give the scores."""
        return "weight", "bias"

    @property
    def threshold(self) -> float | None:
        """The positive class's probability from which it is the label, if a sensitivity was asked for."""
        return float(self.state["threshold"]) if "threshold" in self.state else None

    @property
    def is_linear(self) -> bool:
        """Whether its scores are `weight` times its features plus `bias`, so that a few patients can correct them."""
        return False

    @property
    def explanations(self) -> tuple[str, ...]:
        """The methods of explanation that need this kind's insides, and that it supports."""
        return ()

    @property
    def requirements(self) -> tuple[str, ...]:
        """The packages that it needs to be served, beyond those of every model."""
        from colpo_core.networks.graphs import graph_folder

        converted = all(graph_folder(one, self.preprocessing.size) for one in self.weights)
        return ("openvino",) * bool(self.weights) + TORCH * (self.runs_on_torch or not converted)

    @property
    def notices(self) -> tuple[tuple[str, str], ...]:
        """What its card must say of it, each as a claim and its grounds."""
        return ()

    @property
    def feeder(self) -> Feeder:
        return feeder_for(local_device())

    def gradients(self, pixels: np.ndarray, contrast: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """For CAMs: each feature map of one image that the head averages, and the gradient of `logits @ contrast`."""
        raise NotImplementedError

    def quickened(self) -> Self:
        """A close and quicker stand-in, for work that runs the model hundreds of times and averages the scores."""
        return self

    def probabilities(self, pixels: np.ndarray) -> np.ndarray:
        """The logits' softmax: nothing is declined or hedged, and clinical inputs are left out."""
        return softmax(self.scores(pixels))

    def placement(self) -> tuple[str, Precision]:
        device = local_device()
        return device, runnable_precision(self.precision, device)

    def _admit(self, stated: str | None, recognised: str | None, fault: str | None) -> tuple[str | None, str | None]:
        """A photo's view, and why it does not count."""
        if not stated and not (self.recognises_views and view_may_be_guessed(fault)):
            return None, fault
        return stated or recognised, wrong_view(stated, recognised, self.views) or fault

    def _verdicts(self, probabilities: np.ndarray) -> list[tuple[str, dict[str, float]]]:
        classes, decided = self.target.classes, self.target.decide(probabilities, self.threshold)
        rows = zip(decided, probabilities.tolist(), strict=True)
        return [(classes[number], dict(zip(classes, row, strict=True))) for number, row in rows]

    def _prepare(self, photos: list[Photo]) -> list[Prepared | str]:
        found = iter(self.feeder.prepare([one for one in photos if not isinstance(one, UserError)], self.preprocessing))
        return [str(one) if isinstance(one, UserError) else next(found) for one in photos]


def view_may_be_guessed(fault: str | None) -> bool:
    """Not that of a dark, blank or blurred frame. A green or iodine photo may well be unfamiliar to a model."""
    return fault in (None, NO_CERVIX, UNFAMILIAR)


def network_name(network: str) -> str:
    """A recipe's network as a report names it, without the path of its file."""
    name, _, file = network.partition("=")
    return f"{name} (weights from a local file)" if file else name


def appearance(looks: Looks) -> np.ndarray:
    """What tells a camera, for a model with no frozen features: the photos' measures and their colour."""
    return np.c_[looks.measures, looks.colour].astype(np.float32)
