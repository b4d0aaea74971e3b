"""Whether a model answers a wide shot as it answers the close-up inside it.

    python benchmarks/phones.py ANNOCERV [--others FOLDER] [--recipe NAME] [--every N]

A model is trained on AnnoCerv's odd case numbers, as the cervix probe was. The even cases' photos are pasted at 15%
of a frame, off centre. Drawn clutter is of the kind that fitted the probe; the mosaic and --others are not.
"""

import argparse
import hashlib
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import scenes
from PIL import Image
from timing import colpo

from colpo_core.imaging.decode import decode
from colpo_core.imaging.resize import resize

SIZE, SHARE = (1200, 900), 0.15
Shot = Callable[[np.random.Generator, np.ndarray], np.ndarray]


def off_centre(random: np.random.Generator) -> tuple[int, int, int, int]:
    """A box whose middle is at least 15% of a side away from the frame's."""
    while True:
        box = scenes.place(random, SIZE, SHARE, random.uniform(1, 1.5))
        if np.abs(np.add(box[:2], box[2:]) / 2 / SIZE - 0.5).max() >= 0.15:
            return box


def mosaic(random: np.random.Generator, photos: list[np.ndarray]) -> np.ndarray:
    """Real walls and instruments: the corners of other close-ups."""

    def corner() -> np.ndarray:
        photo = np.rot90(photos[random.integers(len(photos))], random.integers(4))
        return resize(np.ascontiguousarray(photo[: len(photo) // 4, : len(photo) // 4]), 150, 150)

    return np.vstack([np.hstack([corner() for _ in range(8)]) for _ in range(6)])


def shots(training: list[np.ndarray], others: list[np.ndarray]) -> dict[str, Shot]:
    def on(background: Callable[[np.random.Generator], np.ndarray], phone: bool = False) -> Shot:
        def shot(random: np.random.Generator, photo: np.ndarray) -> np.ndarray:
            box, scene = off_centre(random), background(random)
            if not phone:
                return scenes.pasted(scene, photo, box, feathered=False)
            scene = scenes.pasted(scenes.in_speculum(random, scene, box), photo, box, feathered=True)
            return scenes.field_stop(scene, box, random.uniform(1.1, 1.5)) * scenes.BLUE_CAST

        return shot

    def drawn(random: np.random.Generator) -> np.ndarray:
        return resize(scenes.clutter(random, (600, 450)), *SIZE)

    made: dict[str, Shot] = {
        "drawn clutter": on(drawn),
        "speculum, field stop and blue cast": on(drawn, phone=True),
        "a mosaic of walls": on(lambda random: mosaic(random, training)),
        "the close-up itself, with a field stop and blue cast": lambda _, photo: (
            scenes.field_stop(photo, (0, 0, *photo.shape[1::-1]), 1) * scenes.BLUE_CAST
        ),
    }
    if others:
        made["photos of other subjects"] = on(lambda random: resize(others[random.integers(len(others))], *SIZE))
    return made


def halves(folder: Path) -> tuple[list[Path], list[Path]]:
    """The odd cases' photos, and those of the even cases that share no file with them."""
    odd = sorted(folder.glob("Case *[13579]/*Aceto*.jpg"))
    seen = {hashlib.sha256(file.read_bytes()).digest() for file in odd}
    even = sorted(folder.glob("Case *[02468]/*Aceto*.jpg"))
    shared = {file.parent for file in even if hashlib.sha256(file.read_bytes()).digest() in seen}
    return odd, [file for file in even if file.parent not in shared]


def main(folder: Path, others_folder: Path | None, recipe: str, every: int) -> None:
    training, held_out = halves(folder)
    others = [decode(file.read_bytes(), 900) for file in sorted(others_folder.iterdir())] if others_folder else []
    with TemporaryDirectory() as scratch:
        workspace, originals = ["--workspace", Path(scratch) / "workspace"], held_out[::every]
        colpo("ingest", folder, "--name", "annocerv", *workspace)
        options = [
            "--target",
            "swede5plus",
            "--recipe",
            recipe,
            "--where",
            "regexp_matches(path, 'Case [0-9]*[13579]/')",
        ]
        model = colpo("train", "annocerv", *options, *workspace)[1]["model"]

        def chances(files: list[Path]) -> np.ndarray:
            answers = {one["path"]: one["probabilities"] for one in colpo("predict", model, *files, *workspace)[1]}
            return np.array([(answers[str(file)] or {"yes": np.nan})["yes"] for file in files])

        expected = chances(originals)
        print(f"{len(originals)} held-out photos, {np.isnan(expected).mean():.0%} declined")
        for seed, (name, shot) in enumerate(
            shots([decode(file.read_bytes(), 384) for file in training], others).items()
        ):
            random, files = np.random.default_rng([1, seed]), []
            for number, original in enumerate(originals):
                files.append(Path(scratch) / f"{number:03}.jpg")
                Image.fromarray(scenes.as_bytes(shot(random, decode(original.read_bytes(), 384)))).save(
                    files[-1], quality=90
                )
            found = chances(files)
            both = ~np.isnan(found + expected)
            correlation = np.corrcoef(found[both], expected[both])[0, 1] if both.sum() > 2 else np.nan
            print(f"correlation {correlation:.2f}, declined {np.isnan(found).mean():4.0%}  {name}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--others", type=Path, help="a folder of photos of other subjects, as backgrounds")
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--every", type=int, default=1, help="paste only every Nth photo")
    arguments = parser.parse_args()
    main(arguments.folder, arguments.others, arguments.recipe, arguments.every)
