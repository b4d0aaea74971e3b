"""Generated cervix-like pictures with a planted lesion, for the demo, tests and benchmarks."""

import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

# Shapes and colours are painted on a small canvas and enlarged; only the grain is made at full size.
_CANVAS = 160
_Y, _X = np.mgrid[-1 : 1 : _CANVAS * 1j, -1 : 1 : _CANVAS * 1j].astype(np.float32)
_CERVIX, _WALL, _OS, _ACETOWHITE = (205, 118, 122), (120, 52, 56), (120, 30, 40), (232, 220, 216)
# A map that merely points at the middle of the frame must not find the lesion.
_OFF_CENTRE = (16 * (np.hypot(_X, _Y) - 0.1)).clip(0, 1)
_GRAIN_SLACK = 64


@dataclass(frozen=True)
class SyntheticPhoto:
    pixels: np.ndarray
    lesion_mask: np.ndarray
    cervix_mask: np.ndarray


def synthetic_photo(
    seed: int, lesion: bool, size: tuple[int, int] = (320, 240), patient_seed: int | None = None
) -> SyntheticPhoto:
    """RGB pixels and boolean masks. Photos with one `patient_seed` share colour, build and lesion site."""
    shot = np.random.default_rng([0, seed])
    patient = np.random.default_rng([1, seed if patient_seed is None else patient_seed])
    tint, radii = patient.uniform(-12, 12, 3), patient.uniform((0.6, 0.68), (0.72, 0.8))
    angle, distance, extent = patient.uniform((0, 0.52, 0.26), (2 * np.pi, 0.66, 0.34))
    centre = shot.uniform(-0.12, 0.12, 2)

    cervix = _blob(shot, centre, radii, roughness=0.02)
    site = centre + distance * radii * (np.cos(angle), np.sin(angle))
    patch = _blob(shot, site, np.full(2, extent), roughness=0.08) * cervix * _OFF_CENTRE * lesion
    canvas = np.full((_CANVAS, _CANVAS, 3), _WALL + tint, np.float32)
    canvas = _paint(canvas, cervix, _CERVIX + tint)
    canvas = _paint(canvas, _blob(shot, centre, shot.uniform((0.08, 0.04), (0.16, 0.08)), 0.1), _OS)
    canvas = _paint(canvas, 0.9 * patch, _ACETOWHITE)
    light = shot.uniform(0.95, 1.08) - 0.15 * (_X**2 + _Y**2)
    canvas *= (light * (1 + 0.03 * _noise(shot, 10) + 0.035 * _noise(shot, 44)))[..., None]
    for x, y in (centre + radii * shot.uniform(-0.6, 0.6, (8, 2)) + 1) * _CANVAS / 2:
        cv2.circle(canvas, (int(x), int(y)), 1, (255, 255, 255), -1)

    pixels = cv2.resize(canvas.clip(0, 255).astype(np.uint8), size)
    left, top = shot.integers(_GRAIN_SLACK, size=2)
    pixels = cv2.add(pixels, _grain(size)[top : top + size[1], left : left + size[0]], dtype=cv2.CV_8U)
    return SyntheticPhoto(pixels, cv2.resize(patch, size) > 0.5, cv2.resize(cervix, size) > 0.5)


def write_synthetic(
    folder: Path, patients: int, images_each: int = 2, size: tuple[int, int] = (320, 240), seed: int = 0
) -> Path:
    """Write photos, masks and their sheet, and return the sheet's path. Every other patient has a lesion."""
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    rows = [("path", "patient", "finding", "lesion_mask", "cervix_mask")]
    for number in range(patients):
        patient, lesion, patient_seed = f"P{number + 1:04}", number % 2 == 1, (seed << 32) + number
        for shot in range(images_each):
            photo = synthetic_photo((patient_seed << 32) + shot, lesion, size, patient_seed)
            stem = f"{patient}_{shot + 1}"
            path, masks = f"images/{stem}.jpg", (f"masks/{stem}_lesion.png", f"masks/{stem}_cervix.png")
            Image.fromarray(photo.pixels).save(folder / path, quality=90)
            for name, mask in zip(masks, (photo.lesion_mask, photo.cervix_mask), strict=True):
                Image.fromarray(mask).save(folder / name, compress_level=1)
            rows.append((path, patient, "lesion" if lesion else "normal", *masks))
    sheet = folder / "labels.csv"
    with sheet.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)
    return sheet


def _noise(rng: np.random.Generator, cells: int) -> np.ndarray:
    coarse = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (_CANVAS, _CANVAS), interpolation=cv2.INTER_CUBIC)


def _blob(rng: np.random.Generator, centre: np.ndarray, radii: np.ndarray, roughness: float) -> np.ndarray:
    """The opacity of an ellipse with a soft, uneven edge."""
    (x, y), (across, down) = centre.tolist(), radii.tolist()
    distance = np.sqrt(((_X - x) / across) ** 2 + ((_Y - y) / down) ** 2) + roughness * _noise(rng, 12)
    return (0.5 + 8 * (1 - distance)).clip(0, 1)


def _paint(canvas: np.ndarray, opacity: np.ndarray, colour: np.ndarray | tuple[int, ...]) -> np.ndarray:
    coat = cv2.merge([np.full_like(opacity, value) for value in colour])
    return cv2.blendLinear(coat, canvas, opacity, 1 - opacity)


@cache
def _grain(size: tuple[int, int]) -> np.ndarray:
    """Sensor noise, which gives the JPEGs a photo's size and decoding time."""
    shape = (size[1] + _GRAIN_SLACK, size[0] + _GRAIN_SLACK, 1)
    return np.random.default_rng(0).integers(-5, 6, shape, np.int8).repeat(3, axis=2)
