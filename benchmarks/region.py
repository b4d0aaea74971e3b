"""How much of AnnoCerv's outlines the cervix region holds, beside a central disc of equal area.

    python benchmarks/region.py FOLDER [--sheet contact.png]

The method's constants were chosen on the odd-numbered cases.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from colpo_core.imaging.decode import decode
from colpo_core.imaging.region import cervix_region
from colpo_core.imaging.resize import resize

TILE, COLUMNS, ROWS = 150, 10, 7


def central_disc(like: np.ndarray) -> np.ndarray:
    height, width = like.shape
    y, x = np.ogrid[:height, :width]
    distance = np.hypot(x - (width - 1) / 2, y - (height - 1) / 2)
    return distance <= np.quantile(distance, like.mean())


def read_outline(photo: Path, shape: tuple[int, ...]) -> np.ndarray:
    if not photo.with_suffix(".png").exists():
        return np.zeros(shape, bool)
    alpha = np.array(Image.open(photo.with_suffix(".png")).convert("RGBA"))[..., 3]
    return resize(alpha, shape[1], shape[0]) > 0


def tile(pixels: np.ndarray, mask: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """The photo, dimmed outside the region, with the outline in green."""
    shown = np.where(mask[..., None], pixels, pixels // 3)
    shown[cv2.dilate(outline.astype(np.uint8), np.ones((3, 3))) > 0] = (0, 255, 0)
    return resize(shown, TILE, TILE)


def summarise(photos: pd.DataFrame) -> dict[str, float]:
    outlined = photos[photos.outline > 0]
    return {
        "photos": len(photos),
        "visible": photos.visible.sum(),
        "area": photos.area.mean(),
        "outlined": len(outlined),
        "their area": outlined.area.mean(),
        "region, mean": (outlined.region / outlined.outline).mean(),
        "disc, mean": (outlined.disc / outlined.outline).mean(),
        "region, pooled": outlined.region.sum() / outlined.outline.sum(),
        "disc, pooled": outlined.disc.sum() / outlined.outline.sum(),
    }


def main(folder: Path, sheet: Path | None) -> None:
    paths = sorted(folder.glob("Case */*Aceto*.jpg"))
    shown = set(paths[:: max(1, len(paths) // (COLUMNS * ROWS))][: COLUMNS * ROWS])
    rows, tiles = [], []
    for path in paths:
        pixels = decode(path.read_bytes(), at_least=384)
        region = cervix_region(pixels)
        outline = read_outline(path, region.mask.shape)
        rows.append(
            {
                "odd": int(path.parent.name.split()[1]) % 2 == 1,
                "visible": region.visible,
                "area": region.mask.mean(),
                "outline": outline.sum(),
                "region": outline[region.mask].sum(),
                "disc": outline[central_disc(region.mask)].sum(),
            }
        )
        if path in shown:
            tiles.append(tile(pixels, region.mask, outline))
    photos = pd.DataFrame(rows)
    halves = {"odd (tuning)": photos[photos.odd], "even (held out)": photos[~photos.odd], "all": photos}
    print(pd.DataFrame({name: summarise(half) for name, half in halves.items()}).round(3))
    if sheet:
        tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % COLUMNS)
        lines = [np.hstack(tiles[start : start + COLUMNS]) for start in range(0, len(tiles), COLUMNS)]
        Image.fromarray(np.vstack(lines)).save(sheet)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sheet", type=Path, help="where to write a contact sheet")
    arguments = parser.parse_args()
    main(arguments.folder, arguments.sheet)
