"""A linear head on the pooled blocks of frozen backbones."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from colpo_core.heads.linear import Linear
from colpo_core.models.classifier import Classifier
from colpo_core.networks.descriptors import Descriptor, Pooling, selected
from colpo_core.networks.hardware import Precision, best_precision
from colpo_core.networks.weights import Weights

if TYPE_CHECKING:
    from torch import Tensor

    from colpo_core.networks.backbone import Backbone


class Term(NamedTuple):
    """One pooled block's share of the logits: `pool(activations) @ weight.T`."""

    backbone: str
    block: int
    pooling: Pooling
    activations: Tensor  # fp32 [images, channels, height, width]; a class token is 1 x 1
    weight: Tensor  # [classes, channels]
    cells: Tensor  # [images, height, width]: each cell's weight in a mean

    def logits(self, activations: Tensor) -> Tensor:
        from colpo_core.networks.pooling import pool

        return pool(self.pooling, activations, self.cells) @ self.weight.T


@dataclass(frozen=True)
class PooledClassifier(Classifier):
    kind = "pooled"

    weights: tuple[Weights, ...]
    descriptor: Descriptor

    @property
    def head(self) -> Linear:
        return Linear(self.state["weight"], self.state["bias"])

    @property
    def backbones(self) -> tuple[Backbone, ...]:
        return _backbones(self.weights, self.preprocessing.size, *self.placement())

    def scores(self, pixels: np.ndarray) -> np.ndarray:
        return self.scores_and_vectors(pixels)[0]

    def scores_and_vectors(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = [part for backbone in self.backbones for part in selected(backbone.pool(pixels), self.descriptor)]
        return self.head(np.hstack(parts)), parts[-1]

    def terms(self, pixels: np.ndarray) -> list[Term]:
        """The logits are the bias plus the sum of these."""
        import torch

        terms, start = [], 0
        for backbone in self.backbones:
            for block, pooling, x, cells in backbone.maps(pixels, self.descriptor):
                weight = torch.tensor(self.head.weight[:, start : start + x.shape[1]], dtype=torch.float32)
                terms.append(Term(backbone.name, block, pooling, x, weight, cells))
                start += x.shape[1]
        return terms

    def last_maps(self, pixels: np.ndarray) -> tuple[list[Tensor], Callable[[list[Tensor]], Tensor]]:
        import torch

        terms = self.terms(pixels)
        last = [n for n, term in enumerate(terms) if term.pooling in ("gap", "wap")]

        def logits(maps: list[Tensor]) -> Tensor:
            given = dict(zip(last, maps, strict=True))
            shares = (term.logits(given.get(n, term.activations)) for n, term in enumerate(terms))
            return sum(shares, torch.tensor(self.head.bias, dtype=torch.float32))

        return [terms[n].activations for n in last], logits

    def describe(self, folder: Path) -> dict[str, Any]:
        described = []
        for weights in self.weights:
            file = f"{weights.sha256[:16]}{weights.file.suffix}"
            shutil.copyfile(weights.file, folder / file)
            described.append({**asdict(weights), "file": file})
        return {"weights": described, "descriptor": self.descriptor}

    @classmethod
    def fields_from(cls, described: dict[str, Any], folder: Path) -> dict[str, Any]:
        weights = tuple(Weights.from_json(one, folder / one["file"]) for one in described["weights"])
        return {"weights": weights, "descriptor": described["descriptor"]}


@lru_cache(maxsize=2)
def _backbones(weights: tuple[Weights, ...], size: int, device: str, precision: Precision) -> tuple[Backbone, ...]:
    """The models of a run's folds differ only in their heads, and share these."""
    from colpo_core.networks.backbone import Backbone

    others = best_precision(device) if precision == "int8" else precision
    return tuple(Backbone(one, size, "int8" if one.ranges else others, device) for one in weights)
