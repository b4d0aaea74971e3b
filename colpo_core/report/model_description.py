"""The sentences of the methods paragraph that describe the model, written from its recipe."""

from collections.abc import Iterable, Iterator

from colpo_core.datasets.words import counted
from colpo_core.evaluation.target import Target
from colpo_core.recipes.schema import NetworkRecipe, PooledRecipe, Recipe
from colpo_core.report.wording import listed

_REGIONS = {"whole": "", "crop": "cropped to the cervix", "mask": "blacked out around the cervix"}
_DESCRIPTORS = {
    "cbf": "the global maxima of the first two blocks and the global means of the others",
    "last": "the global mean of the last block",
    "tokens": "the class token of every block of a transformer, and of a convolutional network the global maxima of "
    "the first two blocks and the global means of the others",
    "weighted": "the means of the last three blocks, weighted by a Gaussian at the centre (sigma 0.2 of the side)",
}
_SCALINGS = {
    "min-max": ", scaled to their range in the training patients",
    "z-score": ", standardised on the training patients",
    "none": "",
}
_SE_HEADS = {"pooled": "global pooling", "reduced": "a 1 x 1 convolution", "flat": "flattening"}


def describe_model(recipe: Recipe, target: Target) -> str:
    """From a photo to probabilities."""
    learning = _pooled(recipe, target) if isinstance(recipe, PooledRecipe) else _network(recipe)
    steps = [_REGIONS[recipe.region], f"resized to {recipe.image_size} x {recipe.image_size} pixels"]
    steps += ["denoised by non-local means"] * recipe.denoise
    precision = [f"Networks ran in {recipe.precision} precision."] * (recipe.precision != "auto")
    return " ".join([f"Each image was {listed(filter(None, steps))}.", *learning, *precision, *_decisions(recipe)])


def _pooled(recipe: PooledRecipe, target: Target) -> Iterator[str]:
    yield (
        f"It passed through the frozen network{'s' * (len(recipe.backbones) > 1)} "
        f"{listed(map(_weights, recipe.backbones))}. Its features were {_DESCRIPTORS[recipe.descriptor]}"
        f"{_SCALINGS[recipe.scaling]}."
    )
    if recipe.balance:
        yield "Classes were balanced in training by flips and right-angle turns."
    if recipe.variations > 1:
        yield (
            f"Each training image stood {recipe.variations} times: as it was, and with random changes of contrast, "
            "brightness, rotation and position. Such copies stayed with their patient and were never scored."
        )
    if recipe.model == "ridge":
        yield (
            "The classifier was a ridge regression in which every patient and every class weighed the same, with a "
            f"penalty of {_either(recipe.penalty)} times the number of features."
        )
        if target.ordered and len(target.classes) > 2:
            yield "Its targets lay half way between class indicators and the grades' ranks."
    else:
        yield f"The classifier was a linear support vector machine with C = {_either(recipe.C)}."
    chosen = len(recipe.penalty if recipe.model == "ridge" else recipe.C) > 1
    yield (
        f"{'That value was chosen, and probabilities' if chosen else 'Probabilities'} were calibrated"
        f"{',' * chosen} on up to {recipe.inner_folds} inner folds of the training patients."
    )


def _decisions(recipe: Recipe) -> Iterator[str]:
    if recipe.balance:
        yield "Calibration gave the classes equal priors."
    if recipe.clinical:
        yield (
            f"The clinical column{'s' * (len(recipe.clinical) > 1)} {listed(recipe.clinical)} joined the image's score "
            "in the calibration, a penalised logistic regression, with missing values at the training mean."
        )
    if recipe.sensitivity:
        yield f"The threshold was set on the patients of the calibration, for a sensitivity of {recipe.sensitivity:g}."


def _network(recipe: NetworkRecipe) -> Iterator[str]:
    network = f"The pretrained network {_weights(recipe.network)} was fine-tuned"
    if recipe.network == "se-cnn":
        network = (
            "A five-block convolutional network with squeeze-and-excitation, and with "
            f"{_SE_HEADS[recipe.head]} before its dense layers, was trained from scratch"
        )
    settings = {"learning rate": recipe.learning_rate, "batch size": recipe.batch_size, "dropout": recipe.dropout}
    tried = "; ".join(f"{name} {_either(values)}" for name, values in settings.items())
    second = int(recipe.epochs * recipe.fine_tune_share)
    phases = f", the last {second} of them at a tenth of the learning rate" if second else ""
    yield f"{network} with Adam ({tried}) for at most {counted(recipe.epochs, 'epoch')}{phases}."
    if recipe.freeze_first_phase:
        yield "At the first learning rate only the dense layers were trained."
    if recipe.augment:
        yield "Training images were randomly flipped, rotated, shifted and changed in brightness and contrast."
    if recipe.balance:
        yield "Each class was drawn equally often."
    chosen = "settings and epoch" if any(len(values) > 1 for values in settings.values()) else "epoch"
    yield (
        f"A phase ended after {counted(recipe.patience, 'epoch')} without a lower loss on validation patients, who "
        f"were set aside from the training patients. They also served to choose the {chosen}, and for calibration."
    )


def _either(values: Iterable[float]) -> str:
    return listed((f"{value:g}" for value in values), "or")


def _weights(network: str) -> str:
    name, _, file = network.partition("=")
    return f"{name} (weights from a local file)" if file else name
