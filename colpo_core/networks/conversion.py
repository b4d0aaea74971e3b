"""Converting a frozen network from torch to the folder that graphs.py reads."""

import json
import warnings
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save_file
from torch import Tensor, nn

from colpo_core.networks.openvino_library import CORE, ov
from colpo_core.networks.pooled_stages import PooledStages
from colpo_core.networks.weights import Weights

_TOLERANCE = 1e-3  # of an output's norm


class _WithMatrixInputs(nn.Module):
    def __init__(self, network: PooledStages, layers: list[nn.Module]) -> None:
        super().__init__()
        self.network, self.layers = network, layers
        for layer in layers:
            del layer.weight

    def forward(self, pixels: Tensor, *matrices: Tensor) -> tuple[Tensor, ...]:
        for layer, matrix in zip(self.layers, matrices, strict=True):
            layer.weight = matrix
        return tuple(self.network(pixels).values())


def convert(weights: Weights, size: int, folder: Path) -> bool:
    """Write the graph, if it gives torch's outputs. Returns whether it does."""
    network = PooledStages(weights, size)
    layers = {name: layer for name, layer in network.named_modules() if isinstance(layer, nn.Conv2d | nn.Linear)}
    matrices = {name: layer.weight.detach() for name, layer in layers.items()}
    pixels = torch.randint(256, (1, size, size, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        expected = network(pixels)
    inputs = {"pixels": pixels} | matrices
    example, module = tuple(inputs.values()), _WithMatrixInputs(network, list(layers.values()))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that the trace holds for this size alone
            traced = torch.jit.trace(module, example, check_trace=False)
            model = ov.convert_model(traced, example_input=example, input=[list(one.shape) for one in example])
        for node, name in zip(model.get_parameters(), inputs, strict=True):
            node.set_friendly_name(name)
        compiled = CORE.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        found = compiled([one.numpy() for one in example]).to_tuple()
    except Exception:  # Either library raises many types for a layer that it cannot express.
        return False
    pairs = zip(found, (one.numpy() for one in expected.values()), strict=True)
    if not all(np.linalg.norm(ours - theirs) <= _TOLERANCE * np.linalg.norm(theirs) for ours, theirs in pairs):
        return False

    folder.mkdir()
    ov.save_model(model, folder / "graph.xml", compress_to_fp16=False)
    arrays = {name: np.ascontiguousarray(matrix.numpy()) for name, matrix in matrices.items()}
    stored = _names_in_file(arrays, weights.arrays())
    save_file({name: array for name, array in arrays.items() if name not in stored}, folder / "own.safetensors")
    (folder / "graph.json").write_text(json.dumps({"outputs": [*expected], "stored": stored}))
    return True


def _names_in_file(matrices: dict[str, np.ndarray], stored: dict[str, np.ndarray]) -> dict[str, str]:
    """Matched by content, since timm renames layers and reshapes some."""
    pairs = ((name, source) for name, matrix in matrices.items() for source in stored if _equal(matrix, stored[source]))
    return dict(pairs)


def _equal(one: np.ndarray, other: np.ndarray) -> bool:
    return one.shape == other.shape and one.flat[0] == other.flat[0] and np.array_equal(one, other)
