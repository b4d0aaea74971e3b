"""A GPU's memory: telling that it ran out, and keeping training images in it."""

import numpy as np
import torch
from torch import Tensor

_RESIDENT_SHARE = 1 / 8  # of the free memory: several folds share a card, and activations need the most


def is_out_of_memory(error: RuntimeError) -> bool:
    """Only torch's own allocator raises OutOfMemoryError. The driver, cuBLAS and cuDNN say it in words."""
    words = ("out of memory", "_STATUS_ALLOC_FAILED", "ALLOCATION_FAILED")
    return isinstance(error, torch.OutOfMemoryError) or any(word in str(error) for word in words)


def gather(array: np.ndarray, indices: np.ndarray, device: torch.device) -> Tensor:
    """A copy of some rows on the device. From pinned memory, a GPU takes them while it computes."""
    rows = torch.from_numpy(array[indices])
    return rows.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else rows


def room_for_images(device: torch.device) -> float:
    """In bytes. A CPU reads them where they are."""
    return _RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0


class Images:
    """Batches of `pixels` on a device. The `used` rows are copied there once if they fit, or else batch by batch."""

    def __init__(self, pixels: np.ndarray, used: np.ndarray, device: torch.device) -> None:
        self._pixels, self._used, self._device = pixels, np.unique(used), device
        self._resident: Tensor | None = None
        self.kept = len(self._used) * pixels[0].nbytes <= room_for_images(device)

    def __len__(self) -> int:
        return len(self._pixels)

    def __getitem__(self, indices: np.ndarray) -> Tensor:
        if not self.kept:
            return gather(self._pixels, indices, self._device)
        if self._resident is None:
            self._resident = torch.from_numpy(self._pixels[self._used]).to(self._device)
        return self._resident[gather(self._used.searchsorted(indices), np.arange(len(indices)), self._device)]

    def release(self) -> None:
        self.kept, self._resident = False, None
