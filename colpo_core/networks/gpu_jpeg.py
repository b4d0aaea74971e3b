"""Decoding and shrinking JPEG files on the GPU, in the steps that `imaging.preprocess` takes on a CPU."""

import io
import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from functools import lru_cache

import numpy as np
import torch
import torchvision
from PIL import Image
from torch import Tensor
from torch.nn import functional

from colpo_core.imaging.decode import PlainJpeg, plain_jpeg
from colpo_core.imaging.preprocess import Preprocessing, prepare
from colpo_core.imaging.resize import resize

_WITH_A_JPEG_UNIT = {(8, 0), (9, 0), (10, 0)}  # A100 and A30, H100 and H200, B200. Other cards decode on one CPU core
_SHRUNK_AT_ONCE = 64
_MOST_DIFFERENCE = 0.5  # on average, in levels of 255


class GpuJpegDecoder:
    def __init__(self, device: str) -> None:
        self.device, self._one_at_a_time = device, threading.Lock()
        # torchvision writes to new memory without waiting for its stream, so that stream must hold no other work.
        self._stream = None if device == "cpu" else torch.cuda.Stream(device)

    def decode(self, files: Sequence[PlainJpeg], size: int) -> np.ndarray:
        """A square of RGB bytes for each file. Raises RuntimeError if the card refuses any."""
        with self._one_at_a_time, torch.cuda.stream(self._stream) if self._stream else nullcontext():
            contents = [torch.frombuffer(file.content, dtype=torch.uint8) for file in files]
            photos = torchvision.io.decode_jpeg(contents, torchvision.io.ImageReadMode.RGB, self.device)
            alike = defaultdict(list)
            for number, (photo, file) in enumerate(zip(photos, files, strict=True)):
                alike[photo.shape, file.reduction].append(number)
            squares = [
                _shrunk(torch.stack([photos[n] for n in numbers[start : start + _SHRUNK_AT_ONCE]]), reduction, size)
                for (_, reduction), numbers in alike.items()
                for start in range(0, len(numbers), _SHRUNK_AT_ONCE)
            ]
            order = np.argsort([number for numbers in alike.values() for number in numbers])
            on_host = torch.empty(len(files), size, size, 3, dtype=torch.uint8, pin_memory=bool(self._stream))
            return on_host.copy_(torch.cat(squares)[torch.from_numpy(order)]).numpy()

    def agrees_with_the_cpu(self) -> bool:
        """On a generated photo. The card's decoder is the driver's, and may be absent or read colours otherwise."""
        coarse, file = np.random.default_rng(0).integers(40, 216, (24, 32, 3), np.uint8), io.BytesIO()
        Image.fromarray(resize(coarse, 640, 480)).save(file, "JPEG", quality=90)
        expected, plain = prepare(file.getvalue(), Preprocessing()).pixels, plain_jpeg(file.getvalue(), 224)
        try:
            return (
                plain is not None and np.abs(self.decode([plain], 224) - expected.astype(int)).mean() < _MOST_DIFFERENCE
            )
        except (RuntimeError, AttributeError):  # torchvision is to lose its decoders
            return False


def gpu_decoder(device: str) -> GpuJpegDecoder | None:
    """None unless the card has a unit for JPEG that gives the CPU's pixels."""
    if torch.version.hip or torch.cuda.get_device_capability(device) not in _WITH_A_JPEG_UNIT:
        return None
    return decoder if (decoder := GpuJpegDecoder(device)).agrees_with_the_cpu() else None


def _shrunk(photos: Tensor, reduction: int, size: int) -> Tensor:
    """The mean of each block stands for the CPU's decoding at a reduced size."""
    reduced = functional.avg_pool2d(photos.half(), reduction, ceil_mode=True).float()
    down, across = (_resizing(side, size, photos.device) for side in reduced.shape[2:])
    return (down @ (reduced @ across.T)).round().to(torch.uint8).permute(0, 2, 3, 1)


@lru_cache(maxsize=1024)
def _resizing(side: int, size: int, device: torch.device) -> Tensor:
    """`resize` along one side, as a matrix."""
    return torch.tensor(resize(np.eye(side, dtype=np.float32), side, size), device=device)
