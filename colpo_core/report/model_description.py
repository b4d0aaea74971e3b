"""The sentences of the methods paragraph that describe the model, written from its recipe."""

from collections.abc import Iterator
from typing import Any

from colpo_core.evaluation.target import Target
from colpo_core.heads.head import MOST_LEFT_OUT
from colpo_core.models.classifier import network_name
from colpo_core.models.kinds import kind_for
from colpo_core.recipes.schema import PooledRecipe, Recipe
from colpo_core.report.wording import listed

_REGIONS = {
    "whole": "",
    "auto": "cropped to the cervix if that filled under 30% of the frame",
    "crop": "cropped to the cervix",
    "mask": "blacked out around the cervix",
}
_DESCRIPTORS = {
    "cbf": "the global maxima of the first two blocks and the global means of the others",
    "last": "the global mean of the last block",
    "tokens": "the class token of every block of a transformer, and of a convolutional network the global maxima of "
    "the first two blocks and the global means of the others",
    "weighted": "the means of the last three blocks, weighted by a Gaussian at the centre (sigma 0.2 of the side) "
    "and, in DINOv2-small, by the squared probability that a patch shows cervix",
}
_SCALINGS = {
    "min-max": ", scaled to their range in the training patients",
    "z-score": ", standardised on the training patients",
    "none": "",
}


def describe_model(recipe: Recipe, target: Target) -> str:
    """From a photo to probabilities. Each kind of model says how it is fitted."""
    steps = [_REGIONS[recipe.preprocessing.region], f"resized to {recipe.image_size} x {recipe.image_size} pixels"]
    steps += ["denoised by non-local means"] * recipe.denoise
    kind = kind_for(recipe)
    fitting = list(kind.classifier.method(recipe, target)) if kind else []
    if isinstance(recipe, PooledRecipe):
        fitting = [*_features(recipe), *fitting, *_inner_folds(recipe)]
    precision = [f"Networks ran in {recipe.precision} precision."] * (recipe.precision != "auto")
    return " ".join([f"Each image was {listed(filter(None, steps))}.", *fitting, *precision, *_decisions(recipe)])


def _features(recipe: PooledRecipe) -> Iterator[str]:
    yield (
        f"It passed through the frozen network{'s' * (len(recipe.backbones) > 1)} "
        f"{listed(map(network_name, recipe.backbones))}. Its features were {_DESCRIPTORS[recipe.descriptor]}"
        f"{_SCALINGS[recipe.scaling]}."
    )
    if recipe.stored_augmentation[0]:
        yield "Classes were balanced in training by flips and right-angle turns."
    if recipe.variations > 1:
        yield (
            f"Each training image stood {recipe.variations} times: as it was, and with random changes of contrast, "
            "brightness, rotation and position. Such copies stayed with their patient and were never scored."
        )


def _inner_folds(recipe: Any) -> Iterator[str]:
    deals = recipe.inner_repeats or ("up to 30" if recipe.sensitivity else "up to 10")
    dealt = f"averaged over {deals} deals of up to {recipe.inner_folds} inner folds"
    if recipe.model == "ridge" and len(recipe.penalty) == 1 and not recipe.inner_repeats:
        dealt = f"from fits that left out one patient at a time (beyond {MOST_LEFT_OUT:,} images, from inner folds)"
    if recipe.calibrates_on_inner_folds:
        yield f"Probabilities were calibrated on the training patients' held-out scores, {dealt}."


def _decisions(recipe: Recipe) -> Iterator[str]:
    if recipe.balance:
        yield "Calibration gave the classes equal priors."
    if recipe.clinical:
        yield (
            f"The clinical column{'s' * (len(recipe.clinical) > 1)} {listed(recipe.clinical)} joined the image's score "
            "in the calibration, a penalised logistic regression in which a missing value had an effect of its own."
        )
    if recipe.sensitivity:
        yield f"The threshold was set on the patients of the calibration, for a sensitivity of {recipe.sensitivity:g}."
