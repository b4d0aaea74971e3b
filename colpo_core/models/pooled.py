"""A linear head on the pooled blocks of frozen backbones."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from colpo_core.evaluation.target import Target
from colpo_core.heads.linear import Linear
from colpo_core.models.cases import Readings
from colpo_core.models.classifier import Classifier, State
from colpo_core.models.screening import Looks
from colpo_core.networks.backbone import Backbone
from colpo_core.networks.batch import Batch
from colpo_core.networks.descriptors import Descriptor, Pooling, selected
from colpo_core.networks.hardware import Precision, network_precision
from colpo_core.networks.weights import Weights
from colpo_core.networks.wide_shots import crop_wide_shots

if TYPE_CHECKING:
    from colpo_core.heads.inner_folds import Examples, HeldOut, InnerFolds


class Term(NamedTuple):
    """One pooled block's share of the logits: the pooled activations times `weight`."""

    backbone: str
    block: int
    pooling: Pooling
    activations: np.ndarray  # [images, channels, height, width]; a class token is 1 x 1
    weight: np.ndarray  # [classes, channels]
    cells: np.ndarray  # [images, height, width]: each cell's weight in a mean


@dataclass(frozen=True)
class PooledClassifier(Classifier):
    """A subclass that fits something else to the same features overrides `fit` and `score_features`."""

    kind = "pooled"
    reads_store = centred = True
    fit_cost: ClassVar[float] = 2  # roughly the seconds of `fit` for each 10^9 products in a Gram matrix

    descriptor: Descriptor = "cbf"

    def fit(
        self, features: np.ndarray, examples: Examples, recipe: Any, inner: InnerFolds, memory: float
    ) -> tuple[State, HeldOut, dict[str, Any]]:
        """Fit one training fold. Return what was learned, the held-out scores, and the settings that were chosen."""
        from colpo_core.heads.head import HeadSettings, fit_head

        candidates = recipe.C if recipe.model == "svm" else recipe.penalty
        folds = inner.folds, inner.seed, self.target.ordered, inner.repeats
        settings = HeadSettings(recipe.model, candidates, recipe.scaling, *folds, exact=not recipe.inner_repeats)
        head = fit_head(features, examples, settings, memory)
        return {"weight": head.linear.weight, "bias": head.linear.bias}, head.held_out, head.choices

    @classmethod
    def method(cls, recipe: Any, target: Target) -> Iterator[str]:
        values = recipe.penalty if recipe.model == "ridge" else recipe.C
        tried = " or ".join(f"{value:g}" for value in values)
        if recipe.model == "ridge":
            yield (
                "The classifier was a ridge regression in which every patient weighed the same, with a penalty of "
                f"{tried} times the number of features."
            )
            halfway = ", and the targets lay half way between class indicators and ranks"
            graded = target.ordered and len(target.classes) > 2
            yield f"Where there was no grade to learn, the classes weighed the same{halfway * graded}."
        else:
            yield f"The classifier was a linear support vector machine with C = {tried}."
        if len(values) > 1:
            yield "That value was chosen by AUROC on inner folds."

    @property
    def head(self) -> Linear:
        return Linear(self.state["weight"], self.state["bias"])

    @property
    def backbones(self) -> tuple[Backbone, ...]:
        return frozen_backbones(self.weights, self.preprocessing.size, *self.placement())

    @property
    def probed(self) -> int | None:
        """The number of the backbone that the view probe reads, if the model has one."""
        return int(self.state["views.network"]) if "views.network" in self.state else None

    @property
    def is_linear(self) -> bool:
        return True

    @property
    def explanations(self) -> tuple[str, ...]:
        """Class tokens have no position, so a model that reads them alone has no map of its own."""
        if not self.is_linear:
            return ()
        if self.descriptor == "tokens" and all(backbone.has_token for backbone in self.backbones):
            return ()
        return "evidence", "gradcam"

    def score_features(self, features: np.ndarray) -> np.ndarray:
        return self.head(features)

    def scores(self, pixels: np.ndarray) -> np.ndarray:
        parts = [part for backbone in self.backbones for part in selected(backbone.pool(pixels), self.descriptor)]
        return self.score_features(np.hstack(parts))

    def quickened(self) -> Self:
        """int8, on a CPU without half precision."""
        if self.placement() != ("cpu", "fp32"):
            return self
        from colpo_core.networks.ranges import ranges_of

        weights = tuple(replace(one, ranges=ranges_of(one, self.preprocessing.size)) for one in self.weights)
        return replace(self, weights=weights, precision="int8")

    def framed(self, batch: Batch) -> Batch:
        return crop_wide_shots(batch, self.preprocessing, self.backbones, self.feeder)

    def read_prepared(self, batch: Batch) -> Readings:
        pooled = [batch.pooled(backbone) for backbone in self.backbones]
        parts = [selected(one, self.descriptor) for one in pooled]
        features = np.hstack([part for own in parts for part in own])
        probed = None if self.probed is None else np.hstack(selected(pooled[self.probed], "tokens"))
        looks = Looks.of(batch.photos, parts[len(self.weights) - 1][-1])
        return self.readings(self.score_features(features), looks, features, probed)

    def terms(self, pixels: np.ndarray) -> list[Term]:
        """The logits are the bias plus the sum of these."""
        terms, start = [], 0
        for backbone in self.backbones:
            for block, pooling, x, cells in backbone.maps(pixels, self.descriptor):
                weight = self.head.weight[:, start : start + x.shape[1]]
                terms.append(Term(backbone.name, block, pooling, x, weight, cells))
                start += x.shape[1]
        return terms

    def gradients(self, pixels: np.ndarray, contrast: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        means = (term for term in self.terms(pixels[None]) if term.pooling in ("gap", "wap"))
        return [(term.activations[0], np.multiply.outer(contrast @ term.weight, term.cells[0])) for term in means]


@lru_cache(maxsize=2)
def frozen_backbones(
    weights: tuple[Weights, ...], size: int, device: str, precision: Precision
) -> tuple[Backbone, ...]:
    """The models of a run's folds differ only in their heads, and share these."""

    def load(one: Weights) -> Backbone:
        backbone = Backbone(one, size, network_precision(precision, bool(one.ranges), device), device)
        backbone.engine.warm_up()
        return backbone

    with ThreadPoolExecutor() as threads:  # OpenVINO compiles on one core
        return tuple((threads.map if device == "cpu" else map)(load, weights))
