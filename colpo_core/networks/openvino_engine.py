"""Running a frozen network on a CPU."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from colpo_core.machine import compute_threads
from colpo_core.networks.graphs import Graph
from colpo_core.networks.hardware import Precision
from colpo_core.networks.openvino_library import CORE, ov
from colpo_core.networks.quantised import quantise
from colpo_core.networks.weights import Range

_HINTS = {"fp32": "f32", "bf16": "bf16", "int8": "f32"}
_MANY = 8  # images
_MOST_STREAMS = 16


class _Compiled(NamedTuple):
    model: ov.CompiledModel
    outputs: list[str]
    streams: int  # images that it takes at once


class OpenVinoEngine:
    """Images go through one at a time, which keeps the activations in the cache.

    For many images, each core takes its own. For a few, or for their maps, all cores share each image.
    Either way is compiled on first use.
    """

    def __init__(self, graph: Graph, precision: Precision, ranges: Sequence[Range] = ()) -> None:
        self.graph, self.precision, self.ranges, self.outputs = graph, precision, ranges, graph.outputs
        self._compiled: dict[bool, _Compiled] = {}

    def warm_up(self) -> None:
        self._way(shared=True)

    def place(self, images: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        return images

    def run(self, images: Sequence[np.ndarray], wanted: Sequence[str]) -> dict[str, np.ndarray]:
        few = len(images) < _MANY and {*self._compiled} != {False}  # a short last batch does not repay compiling
        compiled, outputs, streams = self._way(shared=few or any(name.startswith("map") for name in wanted))
        numbers = [outputs.index(name) for name in wanted]

        def forward(image: np.ndarray) -> list[np.ndarray]:
            request = compiled.create_infer_request()
            found = request.infer(np.ascontiguousarray(image)[None], share_outputs=True)
            return [found[number].copy() for number in numbers]

        with ThreadPoolExecutor(streams) as threads:
            results = list((threads.map if streams > 1 else map)(forward, images))
        return dict(zip(wanted, map(np.concatenate, zip(*results, strict=True)), strict=True))

    def _way(self, shared: bool) -> _Compiled:
        if shared not in self._compiled:
            self._compiled[shared] = self._compile(shared)
        return self._compiled[shared]

    def _compile(self, shared: bool) -> _Compiled:
        model, matrices = self.graph.copy()
        quantise(self.graph, matrices, self.ranges)
        results = zip(self.outputs, model.get_results(), strict=True)
        kept = {name: result.input_value(0) for name, result in results if shared or not name.startswith("map")}
        threads = compute_threads()
        streams = 1 if shared else min(threads, _MOST_STREAMS)
        settings = {
            "INFERENCE_PRECISION_HINT": _HINTS[self.precision],
            "INFERENCE_NUM_THREADS": threads,
            "NUM_STREAMS": str(streams),
            "ENABLE_HYPER_THREADING": True,
            "ENABLE_CPU_PINNING": False,  # every worker would pin itself to the same cores
        }
        compiled = CORE.compile_model(self.graph.filled(model, [*kept.values()]), "CPU", settings)
        return _Compiled(compiled, [*kept], streams)
