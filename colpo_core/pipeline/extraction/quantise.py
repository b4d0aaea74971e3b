"""A workspace's one quantised network for some weights: it is measured once, and then read back.

It is measured on generated images, so that no patient shapes the network that describes her.
"""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from colpo_core.imaging.synthetic import synthetic_photo
from colpo_core.networks.weights import Weights, ranges_from_json
from colpo_core.store.ledger import Ledger
from colpo_core.store.workspace import Workspace

PROBES = 8
SCHEME = 2  # Raise it when networks/quantised.py reads ranges otherwise.


def quantised(workspace: Workspace, weights: Weights, size: int) -> Weights:
    """Another machine would measure slightly other ranges, so the first commit stands.

    A network that OpenVINO cannot run gets no ranges.
    """
    ledger = Ledger(workspace, "quantised", f"{weights.sha256[:16]}-{size}-{SCHEME}")
    if not ledger.snapshot().about:
        from colpo_core.networks.graphs import Graph, graph_folder
        from colpo_core.networks.quantised import measure_ranges

        folder = graph_folder(weights, size)
        ranges = measure_ranges(Graph(folder, weights), np.stack(list(_probes(size)))) if folder else ()
        ledger.revise(lambda base: ((), base.about or {"ranges": ranges}))
    return replace(weights, ranges=ranges_from_json((ledger.snapshot().about or {})["ranges"]))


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
