"""Which feature sets a recipe or a model reads."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from colpo_core.errors import UserError
from colpo_core.imaging.augment import Augmentation
from colpo_core.imaging.preprocess import Preprocessing
from colpo_core.networks.cervix import NETWORK
from colpo_core.networks.descriptors import Descriptor
from colpo_core.networks.fetch import TORCHVISION, fetch_weights
from colpo_core.networks.hardware import Precision
from colpo_core.networks.weights import Weights
from colpo_core.pipeline.compute.placement import resolve_precision
from colpo_core.pipeline.extraction.quantise import quantised
from colpo_core.recipes.schema import PooledRecipe
from colpo_core.store.features import FeatureSet, feature_ledger
from colpo_core.store.workspace import Workspace


def feature_sets(workspace: Workspace, recipe: PooledRecipe) -> list[FeatureSet]:
    if any(name.startswith(TORCHVISION) for name in recipe.backbones):
        raise UserError("A backbone is a timm network. torchvision's weights are timm's NAME.tv_in1k.")
    networks = list(dict.fromkeys(fetch_weights(name) for name in recipe.backbones))
    if recipe.precision == "int8":
        networks = [quantised(workspace, one, recipe.image_size) for one in networks]
        if not any(one.ranges for one in networks):
            raise UserError(f"OpenVINO cannot run {networks[0].name} in int8. Choose another backbone or precision.")
    sets = sets_of(networks, recipe.preprocessing, recipe.augmentation, recipe.precision)
    return prefer_stored(workspace, sets, recipe.descriptor)


def sets_of(
    networks: Sequence[Weights],
    preprocessing: Preprocessing,
    augmentation: Augmentation,
    precision: Precision | Literal["auto"],
) -> list[FeatureSet]:
    """Under int8, networks that cannot be quantised run in the hardware's fastest precision."""
    others = resolve_precision("auto" if precision == "int8" and not all(one.ranges for one in networks) else precision)
    finders = (one for one in networks if preprocessing.region == "auto" and one.architecture == NETWORK)
    finder = next(finders, None)
    return [
        FeatureSet(one, preprocessing, augmentation, "int8" if one.ranges else others, finder=finder)
        for one in networks
    ]


def prefer_stored(workspace: Workspace, sets: Sequence[FeatureSet], descriptor: Descriptor) -> list[FeatureSet]:
    """Swap each set for the workspace's own of format 1, if there is one and the descriptor can be read from it."""
    older = [replace(one, weighted=False) for one in sets]
    return [
        old if descriptor != "weighted" and feature_ledger(workspace, old.id).snapshot().about else new
        for old, new in zip(older, sets, strict=True)
    ]
