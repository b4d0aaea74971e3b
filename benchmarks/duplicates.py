"""Both error rates of near-copy detection, and how it scales.

python benchmarks/duplicates.py FOLDER [--sizes 10000 100000]

FOLDER holds one folder of JPEGs for each patient, as AnnoCerv does.
"""

import argparse
import io
import resource
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from colpo_core.imaging.duplicates import near_copies
from colpo_core.imaging.inspection import inspect
from colpo_core.imaging.synthetic import synthetic_photo


def jpeg(image: Image.Image, quality: int = 85) -> bytes:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return file.getvalue()


def trim(image: Image.Image, left: float, top: float, right: float, bottom: float) -> Image.Image:
    width, height = image.size
    return image.crop((left * width, top * height, (1 - right) * width, (1 - bottom) * height))


def tilt(image: Image.Image, degrees: float) -> Image.Image:
    return image.rotate(degrees, Image.Resampling.BILINEAR)


def shifted(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """Moved by up to 2% of the frame, as the frames of a clip are."""
    right, down = random.uniform(-0.02, 0.02, 2) * image.size
    return image.rotate(0, Image.Resampling.BILINEAR, translate=(right, down))


def framed(image: Image.Image) -> Image.Image:
    """The same round field stop, caption and crosshair on every photo, as one device would add."""
    field = Image.new("L", (384, 384))
    ImageDraw.Draw(field).ellipse((20, 20, 364, 364), fill=255)
    result = Image.composite(image.resize(field.size), Image.new("RGB", field.size), field)
    draw = ImageDraw.Draw(result)
    draw.text((12, 12), "COLPOSCOPY UNIT 2   x7.5   ACETIC", font_size=20)
    draw.text((12, 350), "2020-01-01  10:00   WHITE LIGHT", font_size=20)
    draw.text((192, 192), "+", font_size=40, anchor="mm")
    return result


EDITS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "resized to 160x160": lambda image: image.resize((160, 160)),
    "resized to 800x600": lambda image: image.resize((800, 600)),
    "JPEG quality 30": lambda image: Image.open(io.BytesIO(jpeg(image, 30))),
    "20% brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.2),
    "mirrored": ImageOps.mirror,
    "rotated 90 degrees": lambda image: image.transpose(Image.Transpose.ROTATE_90),
    "rotated 3 degrees": lambda image: tilt(image, 3),
    "rotated 5 degrees": lambda image: tilt(image, -5),
    "rotated 10 degrees": lambda image: tilt(image, 10),
    "2% cut from each side": lambda image: trim(image, 0.02, 0.02, 0.02, 0.02),
    "5% cut from each side": lambda image: trim(image, 0.05, 0.05, 0.05, 0.05),
    "10% cut from one side": lambda image: trim(image, 0.1, 0, 0, 0),
    "10% cut from each side": lambda image: trim(image, 0.1, 0.1, 0.1, 0.1),
    "flipped, rotated 2 degrees, cut and resized": lambda image: trim(
        tilt(ImageOps.flip(image), 2), 0.04, 0.02, 0.02, 0.03
    ).resize((320, 240)),
}


def fingerprint(image: Image.Image) -> bytes:
    return inspect(jpeg(image)).fingerprint


def error_rates(folder: Path) -> None:
    distinct = {path.read_bytes(): path for path in sorted(folder.glob("*/*.jpg"), reverse=True)}
    paths, originals = list(distinct.values()), [inspect(data).fingerprint for data in distinct]
    count = len(paths)
    print(f"{count} distinct photos\n\n{'Edit':46}{'found':>8}{'missed':>8}")
    for name, edit in EDITS.items():
        pairs = near_copies([fingerprint(edit(Image.open(path))) for path in paths], originals)
        found = sum(j == count + i for i, j in pairs)
        print(f"{name:46}{found:8}{1 - found / count:8.1%}")

    strangers = sum(a.parent != b.parent for a in paths for b in paths) // 2
    with_frame = [fingerprint(framed(Image.open(path))) for path in paths]
    for name, fingerprints in (("As they are", originals), ("With one frame and caption", with_frame)):
        pairs = [(paths[i], paths[j]) for i, j in near_copies(fingerprints)]
        across = [(a, b) for a, b in pairs if a.parent != b.parent]
        print(f"\n{name}: {len(across)} of {strangers} pairs from different folders are joined,")
        print(f"and {len(pairs) - len(across)} pairs within a folder")
        for a, b in across:
            print(f"  {a.relative_to(folder)}  {b.relative_to(folder)}")


def scaling(sizes: list[int]) -> None:
    """Distinct generated photos, with a copy of every hundredth."""
    print(f"\n{'Photos':>8}{'copies':>8}{'found':>8}{'false':>8}{'CPU s':>8}{'peak MB':>9}")
    originals: list[bytes] = []
    copies: list[bytes] = []
    for size in sorted(sizes):
        for seed in range(len(originals), size):
            image = Image.fromarray(synthetic_photo(seed, seed % 2 == 1).pixels)
            originals.append(fingerprint(image))
            if seed % 100 == 0:
                copies.append(fingerprint(EDITS["2% cut from each side"](ImageOps.mirror(image))))
        start = time.process_time()
        pairs = near_copies(originals + copies)
        seconds = time.process_time() - start
        found = sum(i == 100 * (j - size) for i, j in pairs)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{size:8}{len(copies):8}{found:8}{len(pairs) - found:8}{seconds:8.1f}{peak:9.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sizes", type=int, nargs="*", default=[10_000, 100_000])
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    error_rates(arguments.folder)
    scaling(arguments.sizes)
