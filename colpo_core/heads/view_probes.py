"""Ridge probes that tell green-filter and iodine photos from the others, for the networks that have one.

`benchmarks/views.py` fits and measures them, and writes `view_probes.yaml`.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import yaml

from colpo_core.imaging.preprocess import Preprocessing
from colpo_core.networks.weights import Weights

FILE = Path(__file__).with_suffix(".yaml")
SIZE = 224  # of the photos that they were fitted to


def probe_for(networks: Sequence[Weights], preprocessing: Preprocessing) -> dict[str, np.ndarray]:
    """The best probe on one of these networks, as part of a model's state. Empty if there is none."""
    hashes = [weights.sha256 for weights in networks]
    for probe in yaml.load(FILE.read_bytes(), yaml.CSafeLoader) if preprocessing.size == SIZE else ():
        if probe["sha256"] in hashes:
            return {
                "views.network": np.array(hashes.index(probe["sha256"])),
                "views.coefficients": np.frombuffer(probe["coefficients"], "<f4").reshape(len(probe["offsets"]), -1),
                "views.offsets": np.array(probe["offsets"]),
            }
    return {}
