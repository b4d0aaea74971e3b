"""What a model trained on AnnoCerv declines: held-out photos, spoilt frames and other subjects.

    python benchmarks/abstention.py ANNOCERV [--others FOLDER...] [--recipe NAME] [--every N]

Each fold's gate judges its own held-out patients, and every other picture. docs/abstention.md names the
pictures that set the gate's constants: leave them out of --others.
"""

import argparse
import hashlib
import io
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

from colpo_core.evaluation.splits import assign_folds, link
from colpo_core.imaging.decode import SUFFIXES
from colpo_core.imaging.preprocess import prepare
from colpo_core.models.screening import Looks, fit_screening, reasons_to_decline
from colpo_core.networks.backbone import Backbone
from colpo_core.networks.batch import Batch
from colpo_core.networks.descriptors import selected
from colpo_core.networks.feeder import feeder_for
from colpo_core.networks.fetch import fetch_weights
from colpo_core.networks.hardware import best_precision
from colpo_core.networks.wide_shots import crop_wide_shots
from colpo_core.recipes.loading import load_recipe
from colpo_core.recipes.schema import PooledRecipe


def jpeg(image: Image.Image, quality: int = 90) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def gained(image: Image.Image, gains: object, lift: float = 0) -> Image.Image:
    return Image.fromarray((np.asarray(image) * np.asarray(gains) + lift).clip(0, 255).astype(np.uint8))


def blurred(image: Image.Image, share: float) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(share * image.width))


CHANGES: dict[str, Callable[[Image.Image], bytes]] = {
    "160 x 120 pixels": lambda image: jpeg(image.resize((160, 120))),
    "warm (red +20%, blue -20%)": lambda image: jpeg(gained(image, (1.2, 1, 0.8))),
    "cool (red -20%, blue +20%)": lambda image: jpeg(gained(image, (0.8, 1, 1.2))),
    "JPEG quality 25": lambda image: jpeg(image, 25),
    "320 x 240, cool by 10%, quality 40": lambda image: jpeg(gained(image.resize((320, 240)), (0.9, 1, 1.1)), 40),
    "spoilt: black": lambda image: jpeg(gained(image, 0.05)),
    "spoilt: white": lambda image: jpeg(gained(image, 0.1, 240)),
    "spoilt: blurred by 2% of the width": lambda image: jpeg(blurred(image, 0.02)),
    "spoilt: blurred by 5% of the width": lambda image: jpeg(blurred(image, 0.05)),
}


def annocerv_photos(folder: Path) -> tuple[list[Path], np.ndarray, np.ndarray]:
    """The acetic photos, their case numbers and their fold groups: cases that share a file count as one."""
    paths = sorted(folder.glob("Case */*Aceto*.jpg"))
    cases = np.array([int(path.parent.name.split()[1]) for path in paths])
    hashes = [hashlib.sha256(path.read_bytes()).digest() for path in paths]
    pairs = np.stack([cases, cases[[hashes.index(one) for one in hashes]]], axis=1)
    return paths, cases, link(cases.max() + 1, pairs)[cases]


def main(folder: Path, others: list[Path], recipe_name: str, every: int) -> None:
    recipe = load_recipe(recipe_name, ())
    size = recipe.image_size
    if isinstance(recipe, PooledRecipe):
        backbone = Backbone(fetch_weights(recipe.backbones[-1]), size, best_precision("cpu"))

    def look(files: Iterable[bytes]) -> Looks:
        photos = [prepare(data, recipe.preprocessing) for data in files]
        if not isinstance(recipe, PooledRecipe):
            return Looks.of(photos)
        batch = crop_wide_shots(Batch(photos), recipe.preprocessing, [backbone], feeder_for("cpu"))
        return Looks.of(batch.photos, selected(batch.pooled(backbone), recipe.descriptor)[-1])

    paths, _, groups = annocerv_photos(folder)
    folds, own = assign_folds(np.zeros_like(groups), groups, 5, seed=0), look(map(Path.read_bytes, paths))
    needs_cervix = recipe.region in ("crop", "mask")
    gates = [fit_screening(own[folds != fold], groups[folds != fold], needs_cervix) for fold in range(5)]

    def declined(looks: Looks) -> np.ndarray:
        """[folds, images]"""
        return np.array([[reason is not None for reason in reasons_to_decline(gate, looks)] for gate in gates])

    def show(name: str, found: np.ndarray) -> None:
        print(f"{found.mean():6.1%} of {found.shape[-1]:4}  {name}", flush=True)

    show("held-out photos", declined(own)[folds, np.arange(len(paths))])
    for name, change in CHANGES.items():
        found = declined(look(change(Image.open(path).convert("RGB")) for path in paths[::every]))
        show(name, found[folds[::every], np.arange(found.shape[1])])
    found_in_others = []
    for other in others:
        files = sorted(file for file in other.rglob("*") if file.suffix.lower() in SUFFIXES)
        found_in_others.append(found := declined(look(map(Path.read_bytes, files))))
        answered = [file.name for file, always in zip(files, found.all(0), strict=True) if not always]
        show(f"{other.name}; answered: {', '.join(answered) or 'none'}", found)
    if others:
        show("all other subjects", np.hstack(found_in_others))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--others", type=Path, nargs="*", default=[], help="folders of pictures with no cervix")
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--every", type=int, default=1, help="change only every Nth photo")
    arguments = parser.parse_args()
    main(arguments.folder, arguments.others, arguments.recipe, arguments.every)
