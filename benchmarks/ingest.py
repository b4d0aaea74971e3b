"""How fast `colpo ingest` catalogs each format, and what near copies add to its time.

python -m benchmarks.ingest FOLDER [--photos 2000] [--only formats|copies]

FOLDER holds one folder of JPEGs for each patient, as AnnoCerv does.
"""

import argparse
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from benchmarks.duplicates import jpeg, shifted, tilt
from colpo_core.cohorts.patients import grouped
from colpo_core.store.catalog import read_dataset
from colpo_core.store.workspace import open_workspace
from tests.photos import dicom, encode

SIZE = (800, 600)
FORMATS: dict[str, tuple[str, Callable[[np.ndarray], bytes]]] = {
    "JPEG": ("jpg", lambda pixels: encode(pixels, quality=90)),
    "HEIC": ("heic", lambda pixels: encode(pixels, "HEIF", quality=50, enc_params={"preset": "ultrafast"})),
    "DICOM, uncompressed": ("dcm", lambda pixels: dicom(pixels)),
    "DICOM, JPEG": ("dcm", lambda pixels: dicom(pixels, "jpeg")),
    "DICOM, JPEG 2000": ("dcm", lambda pixels: dicom(pixels, "jpeg2000")),
    "DICOM, RLE": ("dcm", lambda pixels: dicom(pixels, "rle")),
}


def catalog(files: Iterable[bytes], suffix: str = "jpg") -> tuple[float, float, int]:
    """The seconds and the CPU seconds of the whole command, and the fold groups that it finds."""
    with TemporaryDirectory() as scratch:
        (folder := Path(scratch) / "photos").mkdir()
        for number, data in enumerate(files):
            (folder / f"{number}.{suffix}").write_bytes(data)
        command = ["ingest", str(folder), "--each-image-a-patient", "--workspace", f"{scratch}/workspace"]
        start, cpu = time.perf_counter(), _cpu_seconds()
        subprocess.run([sys.executable, "-m", "colpo_core", *command], check=True, capture_output=True)
        seconds, cpu = time.perf_counter() - start, _cpu_seconds() - cpu
        workspace = open_workspace(f"{scratch}/workspace")
        return seconds, cpu, grouped(workspace, [read_dataset(workspace, "photos")]).fold_group.nunique()


def _cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def mosaic(photos: list[Image.Image], random: np.random.Generator) -> Image.Image:
    """A new picture with the texture of real ones: four random photos, each in a quarter of the frame."""
    picture, (width, height) = Image.new("RGB", SIZE), (SIZE[0] // 2, SIZE[1] // 2)
    for at, number in enumerate(random.choice(len(photos), 4, replace=False)):
        left, top = random.integers(0, width), random.integers(0, height)
        picture.paste(photos[number].crop((left, top, left + width, top + height)), (at % 2 * width, at // 2 * height))
    return picture


def formats(photos: list[Image.Image], count: int) -> None:
    print(f"{count} photos of {SIZE[0]} x {SIZE[1]}\n{'Format':24}{'photos/s':>10}{'to JPEG':>10}{'CPU s':>8}")
    times = []
    for name, (suffix, write) in FORMATS.items():
        files = cycle(write(np.asarray(photo)) for photo in photos[::4])  # a first ingest decodes copies too
        seconds, cpu, _ = catalog(islice(files, count), suffix)
        times.append(seconds)
        print(f"{name:24}{count / seconds:10.0f}{times[0] / seconds:10.2f}{cpu:8.1f}", flush=True)


def copies(photos: list[Image.Image], count: int) -> None:
    random, apart = np.random.default_rng(0), photos[::3]
    sets = {
        "distinct": (mosaic(photos, random) for _ in range(count)),
        "frames of 10 photos": (shifted(apart[number % 10 * 9], random) for number in range(count)),
        "rotated copies of 90": (
            tilt(apart[number % 90].resize((693, 693)), random.uniform(0, 360)) for number in range(count)
        ),
    }
    print(f"{count} photos\n{'':24}{'seconds':>10}{'ratio':>10}{'CPU s':>8}{'groups':>8}")
    times = []
    for name, images in sets.items():
        seconds, cpu, groups = catalog(map(jpeg, images))
        times.append(seconds)
        print(f"{name:24}{seconds:10.1f}{seconds / times[0]:10.2f}{cpu:8.1f}{groups:8}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=2000, help="for the copies; each format gets a quarter")
    parser.add_argument("--only", choices=["formats", "copies"])
    arguments = parser.parse_args()
    distinct = {path.read_bytes(): path for path in sorted(arguments.folder.glob("*/*.jpg"))}
    real = [Image.open(path).convert("RGB").resize(SIZE) for path in distinct.values()]
    if arguments.only != "copies":
        formats(real, arguments.photos // 4)
    if arguments.only != "formats":
        copies(real, arguments.photos)
