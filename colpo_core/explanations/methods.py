"""The methods, by name. A new one is a function from a `Subject` to an `Attribution`, and a row here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from colpo_core.errors import UserError
from colpo_core.explanations import cams, perturbation
from colpo_core.explanations.evidence import evidence
from colpo_core.explanations.subject import Attribution, Subject
from colpo_core.models.classifier import Classifier
from colpo_core.models.segmentation import PRESENT, SegmentationModel


@dataclass(frozen=True)
class Method:
    name: str
    attribute: Callable[[Subject], Attribution]
    needs: str | None = None  # what a model has to be; those that are list the method in their `explanations`
    sampled: bool = False  # it runs the model hundreds of times
    additive: bool = False  # its map's sum means something, and is kept at any size

    def suits(self, classifier: Classifier) -> bool:
        return not self.needs or self.name in classifier.explanations


def _region(subject: Subject) -> Attribution:
    """A model that was trained on masks draws its own map, of probabilities."""
    classifier = cast(SegmentationModel, subject.classifier)
    present = classifier.region(subject.pixels[None])[0].astype(np.float32)
    if classifier.target.classes[subject.explained] != PRESENT:
        return Attribution(1 - present)
    return Attribution(present, thresholds=() if classifier.threshold is None else (classifier.threshold,))


# A model's default is the first that suits it.
METHODS = {
    method.name: method
    for method in (
        Method("region", _region, "trained on masks"),
        Method("evidence", evidence, "a linear head on pooled features other than class tokens", additive=True),
        Method("gradcam", cams.gradcam, "a network or a linear head on feature maps other than class tokens"),
        Method("ensemble", perturbation.ensemble, sampled=True),
        Method("shap", perturbation.shap_map, sampled=True),
        Method("lime", perturbation.lime_map, sampled=True),
    )
}


def choose_methods(classifier: Classifier, names: str | Sequence[str] | None = None) -> list[Method]:
    """The named methods, or else the model's default."""
    if not names:
        return [next(method for method in METHODS.values() if method.suits(classifier))]
    chosen = dict.fromkeys(name.lower().replace("-", "") for name in ([names] if isinstance(names, str) else names))
    for name in chosen:
        if name not in METHODS or not METHODS[name].suits(classifier):
            problem = f"it is not {METHODS[name].needs}" if name in METHODS else "there is no such method"
            usable = ", ".join(method.name for method in METHODS.values() if method.suits(classifier))
            raise UserError(f'"{name}" cannot explain this model: {problem}. Choose from {usable}.')
    return [METHODS[name] for name in chosen]
