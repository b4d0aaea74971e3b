"""The kinds of model. A new one is a subclass of `Classifier` in a file of its own, a row here, and a recipe."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from colpo_core.models.classifier import Classifier


@dataclass(frozen=True)
class Kind:
    """Classes are named and not imported, so that a registered model carries the code of its own kind alone."""

    module: str  # in this package
    model: str
    recipes: tuple[str, ...]  # the values of a recipe's `model` that train it
    learner: str  # the module of pipeline/learners that feeds and fits it
    learns: Literal["classes", "masks"] = "classes"

    @property
    def classifier(self) -> "type[Classifier]":
        return getattr(import_module(f"{__package__}.{self.module}"), self.model)


# By the name that a saved model has.
KINDS = {
    "pooled": Kind("pooled", "PooledClassifier", ("svm", "ridge"), "features"),
    "estimator": Kind("estimator", "EstimatorClassifier", ("sklearn",), "features"),
    "tuned": Kind("tuned", "TunedClassifier", ("tuned",), "tuned"),
    "network": Kind("end_to_end", "NetworkClassifier", ("cnn",), "network"),
    "region": Kind("segmentation", "SegmentationModel", ("svm", "ridge"), "segmentation", "masks"),
}


def kind_for(recipe: Any, masks: bool = False) -> Kind | None:
    """The kind that a recipe trains, on classes or on masks."""
    fitting = (kind for kind in KINDS.values() if recipe.model in kind.recipes and (kind.learns == "masks") == masks)
    return next(fitting, None)
