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
from colpo_core.models.pooled import PooledClassifier
from colpo_core.models.segmentation import PRESENT, SegmentationModel
from colpo_core.networks.weights import RESNETS


@dataclass(frozen=True)
class Method:
    name: str
    attribute: Callable[[Subject], Attribution]
    objection: Callable[[Classifier], str | None] = lambda _: None  # why it cannot explain a model
    sampled: bool = False  # it runs the model hundreds of times
    additive: bool = False  # its map's sum means something, and is kept at any size


def _region(subject: Subject) -> Attribution:
    """A model that was trained on masks draws its own map, of probabilities."""
    classifier = cast(SegmentationModel, subject.classifier)
    present = classifier.region(subject.pixels[None])[0].astype(np.float32)
    if classifier.target.classes[subject.explained] != PRESENT:
        return Attribution(1 - present)
    return Attribution(present, thresholds=() if classifier.threshold is None else (classifier.threshold,))


def _not_trained_on_masks(classifier: Classifier) -> str | None:
    return None if isinstance(classifier, SegmentationModel) else "it was not trained on masks"


def _without_positions(classifier: Classifier) -> str | None:
    if isinstance(classifier, SegmentationModel):
        return "it draws its own map"
    if not isinstance(classifier, PooledClassifier) or classifier.descriptor != "tokens":
        return None
    if any(weights.architecture in RESNETS for weights in classifier.weights):  # known without loading them
        return None
    size = classifier.preprocessing.size
    terms = classifier.terms(np.zeros((1, size, size, 3), np.uint8))
    return None if any(term.pooling != "cls" for term in terms) else "it reads class tokens, which have no position"


def _not_linear(classifier: Classifier) -> str | None:
    linear = isinstance(classifier, PooledClassifier)
    return _without_positions(classifier) if linear else "it is not a linear head on pooled features"


# A model's default is the first that has no objection to it.
METHODS = {
    method.name: method
    for method in (
        Method("region", _region, _not_trained_on_masks),
        Method("evidence", evidence, _not_linear, additive=True),
        Method("gradcam", cams.gradcam, _without_positions),
        Method("gradcam++", cams.gradcam_plus_plus, _without_positions),
        Method("ensemble", perturbation.ensemble, sampled=True),
        Method("shap", perturbation.shap_map, sampled=True),
        Method("lime", perturbation.lime_map, sampled=True),
    )
}


def choose_methods(classifier: Classifier, names: str | Sequence[str] | None = None) -> list[Method]:
    """The named methods, or else the model's default."""
    if not names:
        return [next(method for method in METHODS.values() if not method.objection(classifier))]
    chosen = dict.fromkeys(name.lower().replace("-", "") for name in ([names] if isinstance(names, str) else names))
    for name in chosen:
        problem = METHODS[name].objection(classifier) if name in METHODS else "there is no such method"
        if problem:
            usable = ", ".join(method.name for method in METHODS.values() if not method.objection(classifier))
            raise UserError(f'"{name}" cannot explain this model: {problem}. Choose from {usable}.')
    return [METHODS[name] for name in chosen]
