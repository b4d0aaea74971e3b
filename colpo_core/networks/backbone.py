"""A frozen network: pixels in, every block's map and poolings out."""

import threading
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from colpo_core.errors import UserError
from colpo_core.networks.descriptors import Descriptor, Pooled, selection
from colpo_core.networks.hardware import Precision, runnable_precision
from colpo_core.networks.pooling import Map, cell_weights
from colpo_core.networks.weights import Weights

Outputs = dict[str, np.ndarray]  # of `PooledStages`, by name, in fp32

_ONE_AT_A_TIME = threading.Lock()  # a forward pass takes all the cores, or much of the GPU's memory


class Engine(Protocol):
    outputs: list[str]

    def warm_up(self) -> None:
        """Do now what the first image would wait for."""

    def place(self, images: Sequence[np.ndarray]) -> Any:
        """Put images of RGB bytes where `run` reads them."""

    def run(self, images: Any, wanted: Sequence[str]) -> Outputs: ...


class Backbone:
    """Its methods take any number of images, as RGB bytes of shape [images, height, width, 3]."""

    def __init__(
        self, weights: Weights, size: int, precision: Precision, device: str = "cpu", engine: Engine | None = None
    ) -> None:
        self.name, self.precision, self.device = weights.name, precision, "cpu" if precision == "int8" else device
        self.engine = engine or engine_for(weights, size, precision, self.device)
        self.finds_cervix, self.has_token = "chances" in self.engine.outputs, "cls1" in self.engine.outputs
        self._blocks = range(1, 1 + sum(name.startswith("map") for name in self.engine.outputs))

    def pool(self, pixels: np.ndarray) -> list[Pooled]:
        """Every pooling of each block."""
        return self.pooled(self.forward(self.engine.place(list(pixels))))

    def blocks(self, pixels: np.ndarray) -> list[tuple[np.ndarray, np.ndarray | None]]:
        """Each block's map as [images, channels, height, width], and its class token."""
        found = self.forward(self.engine.place(list(pixels)), maps=True)
        return [(found[f"map{block}"], found.get(f"cls{block}")) for block in self._blocks]

    def maps(self, pixels: np.ndarray, descriptor: Descriptor) -> list[Map]:
        """What each part of the descriptor is pooled from."""
        found, maps = self.forward(self.engine.place(list(pixels)), maps=True), []
        for block, pooling in selection(descriptor, len(self._blocks), self.has_token):
            x = found[f"cls{block}"][:, :, None, None] if pooling == "cls" else found[f"map{block}"]
            maps.append(Map(block, pooling, x, cell_weights(pooling, x, found.get("chances"))))
        return maps

    def forward(self, placed: Any, maps: bool = False) -> Outputs:
        """One pass over images that the engine has placed."""
        wanted = [name for name in self.engine.outputs if maps or not name.startswith("map")]
        with _ONE_AT_A_TIME:
            found = self.engine.run(placed, wanted)
        if not all(np.isfinite(found[f"gap{block}"]).all() for block in self._blocks):
            raise UserError(f"{self.name} overflows in {self.precision}. Use --precision bf16 or fp32.")
        return found

    def pooled(self, found: Outputs) -> list[Pooled]:
        return [Pooled(*(found.get(f"{name}{block}") for name in Pooled._fields)) for block in self._blocks]  # type: ignore[arg-type]


def engine_for(weights: Weights, size: int, precision: Precision, device: str) -> Engine:
    """OpenVINO on a CPU, which needs no torch once the network is converted. Otherwise torch.

    torch also emulates a half precision that the CPU lacks, for which OpenVINO would silently compute in fp32.
    """
    if device == "cpu" and runnable_precision(precision, device) == precision:
        from colpo_core.networks.graphs import Graph, graph_folder
        from colpo_core.networks.openvino_engine import OpenVinoEngine

        if folder := graph_folder(weights, size):
            return OpenVinoEngine(Graph(folder, weights), precision, weights.ranges)
    from colpo_core.networks.pooled_stages import PooledStages
    from colpo_core.networks.torch_engine import TorchEngine

    return TorchEngine(PooledStages(weights, size), size, precision, device)


def join(batches: list[list[Pooled]]) -> list[Pooled]:
    """Batches of every block as one batch of every block."""
    return [
        Pooled(*(None if parts[0] is None else np.concatenate(parts) for parts in zip(*block, strict=True)))  # type: ignore[arg-type]
        for block in zip(*batches, strict=True)
    ]
