"""A frozen network as an OpenVINO graph. It is converted from timm's once, and then runs without torch.

A graph is a folder. Its weight matrices are inputs, filled in at loading from the weights' own file, so it is small.
"""

import hashlib
import json
import os
import threading
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path
from safetensors.numpy import load_file

from colpo_core.networks.cervix import DIGEST
from colpo_core.networks.openvino_library import CORE, ops, ov
from colpo_core.networks.weights import Weights

VERSION = 1
_ONE_AT_A_TIME = threading.Lock()  # tracing changes the process's warning filters


class Graph:
    """Its first input takes one image. Each other one is named after a matrix of `matrices`."""

    def __init__(self, folder: Path, weights: Weights) -> None:
        described, stored = json.loads((folder / "graph.json").read_text()), weights.arrays()
        self.outputs: list[str] = described["outputs"]
        self.matrices = load_file(folder / "own.safetensors")
        self.matrices |= {name: stored[source] for name, source in described["stored"].items()}
        self.model = CORE.read_model(folder / "graph.xml")

    def copy(self) -> tuple[ov.Model, dict[str, ov.Node]]:
        """A model to rewrite, and the inputs that stand for its matrices."""
        model = self.model.clone()
        return model, {node.get_friendly_name(): node for node in model.get_parameters()[1:]}

    def filled(self, model: ov.Model, results: list[ov.Output]) -> ov.Model:
        """The part of a copy that gives these results, with the matrices as constants."""
        pixels, *others = model.get_parameters()
        for node in others:
            node.output(0).replace(ops.constant(self.matrices[node.get_friendly_name()], shared_memory=True).output(0))
        return ov.Model(results, [pixels])


def graph_folder(weights: Weights, size: int) -> Path | None:
    """Beside the weights, as in a registered model, or else in the user's cache. None if OpenVINO cannot run it."""
    depends_on = [VERSION, DIGEST, size, weights.sha256, weights.architecture, weights.mean, weights.std]
    depends_on += [weights.quarters, weights.arguments]
    name = f"graph-{hashlib.sha256(repr(depends_on).encode()).hexdigest()[:16]}"
    if _is_whole(beside := weights.file.with_name(name)):
        return beside
    if not _is_whole(kept := _cache() / name):
        with _ONE_AT_A_TIME, TemporaryDirectory(dir=kept.parent) as scratch:
            from colpo_core.networks.conversion import convert

            if not convert(weights, size, made := Path(scratch, name)):
                return None
            kept.mkdir(exist_ok=True)
            for file in made.iterdir():  # another worker may be writing the same
                file.replace(kept / file.name)
    return kept


def _is_whole(folder: Path) -> bool:
    return all((folder / name).is_file() for name in ("graph.xml", "graph.bin", "graph.json", "own.safetensors"))


def _cache() -> Path:
    """A process whose home is read-only converts for itself."""
    folder = user_cache_path("colpo") / f"graphs-openvino-{version('openvino')}"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    return Path(_scratch().name)


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory()
