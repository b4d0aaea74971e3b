"""A folder of weights, for a machine with no internet."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from colpo_core.errors import UserError
from colpo_core.files import Location
from colpo_core.networks.fetch import CHECKSUMS, fetch_weights, file_stem
from colpo_core.recipes.loading import RecipeLike, Settings, load_recipe
from colpo_core.recipes.schema import PooledRecipe, Recipe


@dataclass(frozen=True)
class Gathered:
    network: str  # how to name it where COLPO_WEIGHTS is the folder
    file: str
    sha256: str


def gather_weights(
    recipes: Sequence[RecipeLike] | str = ("default",), *, to: str | os.PathLike[str], settings: Settings = ()
) -> list[Gathered]:
    """Add the recipes' weights to a folder that COLPO_WEIGHTS can name, and list them in its SHA256SUMS."""
    folder = Location.of(to)
    if not folder.is_local or folder.is_file():
        raise UserError(f"{folder} cannot hold weights. Give --to a local folder.")
    chosen = [load_recipe(recipe, settings) for recipe in ([recipes] if isinstance(recipes, str) else recipes)]
    networks = dict.fromkeys(network for recipe in chosen for network in pretrained_networks(recipe))
    return list(dict.fromkeys(_add(network, folder) for network in networks))


def pretrained_networks(recipe: Recipe) -> Sequence[str]:
    if isinstance(recipe, PooledRecipe):
        return recipe.backbones
    return [] if recipe.network == "se-cnn" else [recipe.network]


def _add(network: str, folder: Location) -> Gathered:
    weights, own = fetch_weights(network), "=" in network
    # Under the network's plain name, a user's own file would pass for the published weights.
    stem = file_stem(weights.name) + (f"-{weights.sha256[:12]}" if own else "")
    file, sums = folder / f"{stem}{weights.file.suffix}", Path(folder.path, CHECKSUMS)
    file.write(weights.file.read_bytes())
    others = [line for line in (sums.read_text().splitlines() if sums.is_file() else []) if line[66:] != file.name]
    (folder / CHECKSUMS).write("".join(f"{line}\n" for line in [*others, f"{weights.sha256}  {file.name}"]).encode())
    return Gathered(f"{weights.name}={file}" if own else weights.name, str(file), weights.sha256)
