"""Wide shots made from close-ups: a photo inside drawn walls, speculum, skin, gloves and drapes."""

from collections.abc import Sequence

import cv2
import numpy as np

from colpo_core.imaging.resize import resize

Size = tuple[int, int]
Random = np.random.Generator

SKINS = [(238, 200, 178), (222, 170, 140), (190, 135, 105), (150, 100, 75), (100, 66, 52), (58, 40, 34)]
WALLS = [(200, 120, 125), (170, 90, 100), (130, 60, 68), (215, 150, 150), (165, 110, 130), (90, 40, 45)]
CLOTHS = [(70, 130, 200), (60, 140, 120), (235, 235, 230), (230, 215, 170), (130, 100, 190), (30, 30, 35)]
BLUE_CAST = (0.85, 1.0, 1.2)


def noise(random: Random, size: Size, cells: Size) -> np.ndarray:
    coarse = random.standard_normal(cells[::-1], np.float32)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)[..., None]


def surface(random: Random, size: Size, colours: Sequence[tuple[int, int, int]]) -> np.ndarray:
    """One of the colours, with shading, folds and grain."""
    colour = (random.choice(colours) * random.uniform(0.92, 1.08, 3)).astype(np.float32)
    folds = noise(random, size, tuple(random.permutation([3, random.integers(6, 40)])))
    grain = noise(random, size, (size[0] // 3, size[1] // 3))
    return colour * (1 + 0.15 * noise(random, size, (4, 4)) + random.uniform(0, 0.12) * folds + 0.02 * grain)


def clutter(random: Random, size: Size) -> np.ndarray:
    """Skin with hair, and drapes, gloved fingers and instruments across it."""
    scene, side = surface(random, size, SKINS if random.random() < 0.7 else WALLS + CLOTHS), min(size)
    for _ in range(random.choice([0, 80])):
        strand = random.uniform(0, size) + random.normal(0, 0.012 * side, (6, 2)).cumsum(0)
        cv2.polylines(scene, [strand.astype(np.int32)], False, (25, 18, 15))
    for _ in range(random.integers(2, 8)):
        shape = np.zeros(size[::-1], np.float32)
        ends = random.uniform(-0.1, 1.1, (2, 2)) * size
        cv2.line(shape, *ends.astype(int).tolist(), 1, int(side * random.uniform(0.03, 0.3)))
        kind = [CLOTHS, SKINS, WALLS, [(170, 172, 178)]][random.integers(4)]
        scene = over(scene, surface(random, size, kind), cv2.blur(shape, (5, 5)))
    return scene


def over(below: np.ndarray, above: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    opacity = opacity.clip(0, 1).astype(np.float32)
    return cv2.blendLinear(above.astype(np.float32), below.astype(np.float32), opacity, 1 - opacity)


def radius(size: Size, box: Sequence[float]) -> np.ndarray:
    """Each pixel's distance from the middle of a box of pixels: 1 on the ellipse that fits it."""
    left, top, right, bottom = box
    down, across = np.ogrid[: size[1], : size[0]]
    return np.hypot((2 * across - left - right) / (right - left), (2 * down - top - bottom) / (bottom - top))


def place(random: Random, size: Size, share: float, aspect: float = 1) -> tuple[int, int, int, int]:
    """A box of this share of the frame, anywhere in it."""
    sides = np.minimum(np.sqrt(share * size[0] * size[1] * np.array([aspect, 1 / aspect])), size).astype(int)
    left, top = random.integers(size - sides + 1).tolist()
    return left, top, left + int(sides[0]), top + int(sides[1])


def in_speculum(random: Random, scene: np.ndarray, box: Sequence[int], wall: np.ndarray | None = None) -> np.ndarray:
    """Draw wet vaginal walls around the box, and a metal or clear plastic ring around those."""
    size = scene.shape[1], scene.shape[0]
    away = radius(size, box) + 0.05 * noise(random, size, (6, 6))[..., 0]
    reach, width = random.uniform(1.1, 1.9), random.uniform(0.1, 0.5)
    wall = surface(random, size, WALLS) if wall is None else resize(wall, *size)
    scene = over(scene, wall * random.uniform(0.5, 1.1), 10 * (reach - away))
    sheen = np.interp(away, np.linspace(reach, reach + width, 7), random.uniform(0.3, 1.5, 7))[..., None]
    ring = surface(random, size, [(175, 178, 185), (200, 210, 230), (60, 60, 65)]) * sheen
    scene = over(scene, ring, random.choice([0.45, 1]) * (20 * (width / 2 - abs(away - reach - width / 2))).clip(0, 1))
    glare = noise(random, size, (70, 50)) * noise(random, size, (8, 8))
    return over(scene, np.full_like(scene, 255), (glare[..., 0] - 2.2) * (away < reach + width))


def pasted(scene: np.ndarray, photo: np.ndarray, box: Sequence[int], feathered: bool) -> np.ndarray:
    left, top, right, bottom = box
    size, scene = (right - left, bottom - top), scene.astype(np.float32)
    opacity = 6 * (1.08 - radius(size, (0, 0, *size))) if feathered else np.ones(size[::-1])
    scene[top:bottom, left:right] = over(scene[top:bottom, left:right], resize(photo, *size), opacity)
    return scene


def field_stop(scene: np.ndarray, box: Sequence[int], reach: float) -> np.ndarray:
    """Black outside a circle, which holds the box and lies between its middle and the frame's."""
    size = np.array(scene.shape[1::-1])
    middle = np.add(box[:2], box[2:]) / 2
    centre = (middle + size / 2) / 2
    far = reach * (np.linalg.norm(middle - centre) + max(np.subtract(box[2:], box[:2])) / 2)
    return over(np.zeros_like(scene), scene, 40 * (1 - radius(tuple(size), [*(centre - far), *(centre + far)])))


def as_bytes(scene: np.ndarray) -> np.ndarray:
    return scene.clip(0, 255).astype(np.uint8)
