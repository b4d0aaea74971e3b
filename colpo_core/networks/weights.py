"""A file of pretrained weights, known by its hash."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from safetensors import safe_open

from colpo_core.errors import UserError

if TYPE_CHECKING:
    from torch import Tensor


class Range(NamedTuple):
    """What each input channel of a layer spans in int8, and its mean."""

    layer: str
    lows: tuple[float, ...]
    highs: tuple[float, ...]
    means: tuple[float, ...]


def ranges_from_json(saved: list[Any]) -> tuple[Range, ...]:
    return tuple(Range(layer, *map(tuple, values)) for layer, *values in saved)


@dataclass(frozen=True)
class Weights:
    name: str  # "resnet50.tv_in1k", or "torchvision/googlenet"
    architecture: str  # "resnet50", or "torchvision/googlenet"
    mean: tuple[float, ...]
    std: tuple[float, ...]
    sha256: str
    file: Path
    ranges: tuple[Range, ...] = field(default=(), hash=False, repr=False)  # they make it a quantised network
    quarters: bool = False  # a transformer of `fetch.OTHER_TRANSFORMERS`; format 1 read its last three layers instead
    arguments: str = ""  # JSON: how a repository on the Hugging Face Hub departs from the architecture

    @classmethod
    def from_json(cls, saved: dict[str, Any], file: Path) -> Weights:
        mean, std = tuple(saved["mean"]), tuple(saved["std"])
        ranges = ranges_from_json(saved["ranges"])
        layout = saved.get("quarters", False), saved.get("arguments", "")
        return cls(saved["name"], saved["architecture"], mean, std, saved["sha256"], file, ranges, *layout)

    def state(self) -> dict[str, Tensor]:
        """The tensors by name. No code in the file is run."""
        import torch
        from safetensors.torch import load_file

        is_safetensors = self._checked_format()
        try:
            state: Any = load_file(self.file) if is_safetensors else torch.load(self.file, "cpu", weights_only=True)
        except Exception as error:
            raise UserError(
                f"{self.file} is not a file of weights ({type(error).__name__}). "
                "Give a .safetensors file, or a state dict saved by torch.save."
            ) from error
        state = state.get("state_dict", state.get("model", state))
        return {name.removeprefix("module."): tensor for name, tensor in state.items()}

    def arrays(self) -> dict[str, np.ndarray]:
        """The fp32 tensors of a safetensors file, which can be read without torch. Another file gives none."""
        if not self._checked_format():
            return {}
        with safe_open(self.file, "numpy") as opened:
            names = opened.keys()
            return {name: opened.get_tensor(name) for name in names if opened.get_slice(name).get_dtype() == "F32"}

    def _checked_format(self) -> bool:
        """Whether the file is safetensors, by its content: files in the Hugging Face cache have no suffix."""
        if file_hash(self.file) != self.sha256:
            raise UserError(f"The weights in {self.file} have changed or are damaged. Restore the file.")
        with self.file.open("rb") as opened:
            return opened.read(9)[8:] == b"{"

    def misfit(self, detail: str) -> UserError:
        return UserError(
            f"{self.file} does not hold weights for {self.architecture}: {detail}. "
            "Name the architecture that the file was saved from."
        )


def file_hash(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()
