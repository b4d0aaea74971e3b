"""The mean of a ridge on frozen features and of a transformer whose last blocks were tuned."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from colpo_core.datasets.words import counted
from colpo_core.evaluation.target import Target
from colpo_core.models.classifier import network_name
from colpo_core.models.pooled import PooledClassifier
from colpo_core.networks.hardware import network_precision

if TYPE_CHECKING:
    from colpo_core.networks.backbone import Backbone

TUNED = "tuned."  # starts the names of the tuned blocks' tensors in the state


@dataclass(frozen=True)
class TunedClassifier(PooledClassifier):
    """Both halves are linear in pooled maps, so this is one head on the frozen backbones and the tuned one."""

    kind = "tuned"
    reads_store, runs_on_torch = False, True

    @property
    def backbones(self) -> tuple[Backbone, ...]:
        return *super().backbones, self._tuned

    @cached_property
    def _tuned(self) -> Backbone:
        from colpo_core.networks.tuned_backbone import tuned_backbone

        (device, precision), weights = self.placement(), self.weights[-1]
        tensors = {name.removeprefix(TUNED): value for name, value in self.state.items() if name.startswith(TUNED)}
        named = replace(weights, name=f"tuned {weights.name}", ranges=())
        precision = network_precision(precision, False, device)
        return tuned_backbone(named, self.preprocessing.size, precision, device, tensors)

    @classmethod
    def method(cls, recipe: Any, target: Target) -> Iterator[str]:
        size = f"{counted(recipe.blocks, 'block')}" if recipe.blocks else "blocks"
        epochs = f" for {counted(recipe.epochs, 'epoch')} of one photo a patient" if recipe.epochs else ""
        yield (
            "Two predictions of the standardised grade, or of the class's rank, were averaged. One was a ridge "
            f"regression in which every patient weighed the same, with a penalty of {recipe.penalty:g} times the "
            f"number of features. For the other, the last {size} of {network_name(recipe.backbones[-1])} and a linear "
            f"output were tuned with AdamW{epochs}, on randomly mirrored, turned, zoomed, shifted and recoloured "
            "photos and with no early stopping. Its output was averaged over the mirror image."
        )
        if recipe.split == "folds" and recipe.folds > 2:
            yield "Probabilities were calibrated on the scores that the training patients got where they were held out."
        else:
            yield "Probabilities were calibrated on a fifth of the training patients, who took no part in the tuning."
