"""The ranges with which a network runs in int8.

They are measured on generated images, so that no patient shapes the network that describes her.
"""

from collections.abc import Iterator
from functools import lru_cache

import cv2
import numpy as np

from colpo_core.imaging.synthetic import synthetic_photo
from colpo_core.networks.graphs import Graph, graph_folder
from colpo_core.networks.quantised import measure_ranges
from colpo_core.networks.weights import Range, Weights

PROBES = 8


@lru_cache(maxsize=4)
def ranges_of(weights: Weights, size: int) -> tuple[Range, ...]:
    """There are none for a network that OpenVINO cannot run."""
    folder = graph_folder(weights, size)
    return measure_ranges(Graph(folder, weights), np.stack(list(_probes(size)))) if folder else ()


def _probes(size: int) -> Iterator[np.ndarray]:
    """Generated cervices, with what real photos add: texture, casts, glare, black borders and instruments."""
    random = np.random.default_rng(0)

    def noise(side: int) -> np.ndarray:
        coarse = random.normal(size=(side, side, 1)) + 0.35 * random.normal(size=(side, side, 3))
        return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)

    for seed in range(PROBES):
        texture = np.sum([noise(side) * side**-0.4 for side in (3, 6, 12, 24, 48, 96)], axis=0)
        light = random.uniform(0.7, 1.2, 3) * (1 + random.uniform(0.05, 0.3) * texture)
        glare = 400 * (noise(64) + texture - 2.5)[..., :1].clip(min=0)
        pixels = synthetic_photo(seed, seed % 2 == 1, (size, size)).pixels * light + glare
        for _ in range(8 if seed % 4 == 3 else 0):
            (top, left), (height, width) = random.integers(size, size=2), 2 ** random.integers(1, 7, size=2)
            pixels[top : top + height, left : left + width] = random.choice([0, 255], random.choice([1, 1, 3]))
        yield pixels.clip(0, 255).astype(np.uint8)
