"""A workspace's one quantised network for some weights: it is measured once, and then read back.

It is measured on generated images, so that no patient shapes the network that describes her.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from colpo_core.imaging.synthetic import synthetic_photo
from colpo_core.networks.weights import Weights, ranges_from_json
from colpo_core.store.ledger import Ledger
from colpo_core.store.workspace import Workspace

PROBES = 4


def quantised(workspace: Workspace, weights: Weights, size: int) -> Weights:
    """Another machine would measure slightly other ranges, so the first commit stands."""
    ledger = Ledger(workspace, "quantised", f"{weights.sha256[:16]}-{size}")
    if not ledger.snapshot().about:
        from colpo_core.networks.ranges import measure_ranges

        ranges = measure_ranges(weights, np.stack(list(_probes(size))))
        ledger.revise(lambda base: ((), base.about or {"ranges": ranges}))
    return replace(weights, ranges=ranges_from_json((ledger.snapshot().about or {})["ranges"]))


def _probes(size: int) -> Iterator[np.ndarray]:
    """Generated cervices, with the extremes that real photos add: glare, black borders and instruments."""
    random = np.random.default_rng(0)
    for seed in range(PROBES):
        pixels = synthetic_photo(seed, True, (size, size)).pixels.copy()
        for _ in range(12 * seed):
            (top, left), (height, width) = random.integers(size, size=2), 2 ** random.integers(1, 7, size=2)
            pixels[top : top + height, left : left + width] = random.choice([0, 255], random.choice([1, 1, 3]))
        yield pixels
