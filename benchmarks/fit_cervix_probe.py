"""Fit the probe that tells cervix from the rest in DINOv2's patches, and write networks/cervix_weights.py.

    python benchmarks/fit_cervix_probe.py ANNOCERV --others FOLDER

Nobody drew a mask: the cervix is `imaging.region`'s ellipse in a close-up. Each close-up is pasted
into a generated scene, in changed colours. Only odd case numbers are used, so phones.py can test on the even ones.
"""

import argparse
import textwrap
from pathlib import Path

import cv2
import numpy as np
import scenes
from sklearn.linear_model import LogisticRegression

from colpo_core.imaging.decode import decode
from colpo_core.imaging.region import cervix_region
from colpo_core.imaging.resize import resize
from colpo_core.imaging.synthetic import synthetic_photo
from colpo_core.networks import cervix, cervix_weights
from colpo_core.networks.backbone import Backbone
from colpo_core.networks.fetch import fetch_weights

SCENES, SIDE, GRID = 600, 224, 16
GENERATED = 45
PATCHES = 128  # of each scene
PENALTY = 0.01


def recoloured(random: np.random.Generator, photo: np.ndarray) -> np.ndarray:
    """As it is, or as if through a green filter, after iodine, or in grey."""
    shade = photo[..., 1:2].astype(np.float32) / 255
    looks = [photo, shade * (150, 290, 200), shade**2 * (420, 240, 90), shade * (300, 300, 300)]
    return scenes.as_bytes(looks[random.choice(4, p=[0.76, 0.1, 0.1, 0.04])])


def wall_of(random: np.random.Generator, photo: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The side of a close-up that has the least cervix, mirrored and repeated."""
    width = photo.shape[1] // 6
    strip = photo[:, :width] if mask[:, :width].sum() < mask[:, -width:].sum() else photo[:, -width:]
    wall = np.tile(np.hstack([strip, strip[:, ::-1]]), (1, random.integers(1, 4), 1))
    return np.ascontiguousarray(np.rot90(wall, random.integers(4)))


def example(
    random: np.random.Generator, photos: list[tuple[np.ndarray, np.ndarray]], others: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Prepared pixels, and each patch's share of cervix."""
    size = [(400, 300), (300, 400), (340, 340), (450, 300)][random.integers(4)]
    photo, mask = photos[random.integers(len(photos))]
    other = others[random.integers(len(others))]
    left, top, right, bottom = scenes.place(random, other.shape[1::-1], random.uniform(0.1, 1))
    scene = resize(other[top:bottom, left:right], *size) if random.random() < 0.3 else scenes.clutter(random, size)
    shares, kind = np.zeros(size[::-1], np.float32), random.choice(["close", "wide", "none"], p=[0.2, 0.7, 0.1])
    share = np.exp(random.uniform(np.log(0.05), np.log(0.8)))
    box = (0, 0, *size) if kind == "close" else scenes.place(random, size, share, random.uniform(0.9, 1.5))
    if kind != "close" and random.random() < 0.65:
        wall = wall_of(random, *photos[random.integers(len(photos))]) if random.random() < 0.5 else None
        scene = scenes.in_speculum(random, scene, box, wall)
    if kind != "none":
        scene = scenes.pasted(scene, recoloured(random, photo), box, kind == "wide" and random.random() < 0.7)
        shares[box[1] : box[3], box[0] : box[2]] = resize(mask, box[2] - box[0], box[3] - box[1])
    if random.random() < 0.3:
        scene = scenes.field_stop(scene, box, random.uniform(1, 1.5))
    light = np.array(scenes.BLUE_CAST) ** random.uniform(-1, 2) * random.uniform(0.9, 1.1, 3) * random.uniform(0.6, 1.3)
    scene = 255 * (resize(scene.astype(np.float32), SIDE, SIDE).clip(0) / 255) ** random.uniform(0.7, 1.3) * light
    scene = cv2.GaussianBlur(scene, (0, 0), random.uniform(0.1, 1)) + random.normal(
        0, random.uniform(0, 3), scene.shape
    )
    turns = random.integers(4) * (random.random() < 0.5)
    return np.rot90(scenes.as_bytes(scene), turns), np.rot90(resize(shares, GRID, GRID), turns)


def generated(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """One of the demo's pictures, which must pass for close-ups."""
    photo = synthetic_photo(10**6 + seed, seed % 2 == 1, [(320, 240), (800, 600), (96, 96)][seed % 3]).pixels
    return resize(photo, SIDE, SIDE), resize(cervix_region(photo).mask.astype(np.float32), GRID, GRID)


def close_up(file: Path) -> tuple[np.ndarray, np.ndarray]:
    photo = resize(decode(file.read_bytes(), 384), 384, 384)
    inside = scenes.radius((384, 384), (0, 0, 384, 384)) < 1
    return photo, (cervix_region(photo).mask & inside).astype(np.float32)


def fit(patches: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, float]:
    """Logistic regression on standardised patches, each drawn as cervix with the probability of its share."""
    mean, scale = patches.mean(0), patches.std(0)
    labels = np.random.default_rng(0).random(len(shares)) < shares
    model = LogisticRegression(C=1 / (2 * PENALTY * len(shares)), max_iter=300).fit((patches - mean) / scale, labels)
    weights = model.coef_[0] / scale
    return weights, float(model.intercept_[0] - weights @ mean)


def write(weights: np.ndarray, bias: float, norm: list[float]) -> None:
    numbers = textwrap.fill(
        " ".join(f"{value:.4f}," for value in weights), 120, initial_indent="    ", subsequent_indent="    "
    )
    Path(cervix_weights.__file__).write_text(
        '"""The cervix probe, as benchmarks/fit_cervix_probe.py wrote it. Fitted on AnnoCerv (CC BY 4.0)."""\n\n'
        f"NORM = {tuple(round(value, 3) for value in norm)}  # the first scales of the network's final norm\n"
        f"BIAS = {bias:.4f}\nWEIGHTS = (\n{numbers}\n)  # fmt: skip\n"
    )


def main(folder: Path, others_folder: Path) -> None:
    photos = [close_up(file) for file in sorted(folder.glob("Case *[13579]/*Aceto*.jpg"))]
    others = [decode(file.read_bytes()) for file in sorted(others_folder.iterdir())]
    weights, random, drawn = fetch_weights(cervix.NETWORK), np.random.default_rng(0), np.random.default_rng(1)
    backbone, patches, shares = Backbone(weights, SIDE, "fp32"), [], []
    for number in range(SCENES + GENERATED):
        pixels, share = example(random, photos, others) if number < SCENES else generated(number)
        maps = np.vstack([x[0].reshape(len(x[0]), -1) for x, _ in backbone.blocks(pixels[None])[cervix.BLOCKS]])
        chosen = drawn.choice(GRID**2, PATCHES, replace=False)
        patches.append(maps.T[chosen])
        shares.append(share.ravel()[chosen])
    write(*fit(np.vstack(patches), np.hstack(shares)), weights.state()["norm.weight"][:6].tolist())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--others", type=Path, required=True, help="a folder of photos of other subjects")
    arguments = parser.parse_args()
    main(arguments.folder, arguments.others)
