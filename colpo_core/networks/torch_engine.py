"""Running a frozen network in torch: on a GPU, and on a CPU where OpenVINO cannot."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from colpo_core.networks.feeder import CPU_BATCH, GPU_BATCH
from colpo_core.networks.hardware import DTYPES, Precision
from colpo_core.networks.memory import is_out_of_memory
from colpo_core.networks.pooled_stages import PooledStages
from colpo_core.networks.speedups import forbid_tf32
from colpo_core.networks.timm_models import fold_batch_norm

_IMAGES_FOR_A_THREAD = 4  # more than this and the activations fall out of the cache


class TorchEngine:
    def __init__(self, network: PooledStages, size: int, precision: Precision, device: str) -> None:
        forbid_tf32()
        self.device = device
        self.batch = min(_IMAGES_FOR_A_THREAD * torch.get_num_threads(), CPU_BATCH) if device == "cpu" else GPU_BATCH
        self.network, network.dtype = network.to(device), getattr(torch, DTYPES[precision])
        if not network.stages.layers:
            network.stages.network = fold_batch_norm(network.stages.network)
        network.stages.requires_grad_(False).to(network.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.outputs = list(network(self.place([np.zeros((size, size, 3), np.uint8)])))

    def warm_up(self) -> None:
        """The trial pass above has done that."""

    def place(self, images: Sequence[np.ndarray]) -> Tensor:
        """From pinned memory, a GPU takes the images while the caller goes on."""
        stacked = torch.empty(len(images), *images[0].shape, dtype=torch.uint8, pin_memory=self.device != "cpu")
        np.stack(images, out=stacked.numpy())
        return stacked.to(self.device, non_blocking=True)

    @torch.no_grad()
    def run(self, images: Tensor, wanted: Sequence[str]) -> dict[str, np.ndarray]:
        batches, done = [], 0
        while done < len(images):
            try:
                found = self.network(images[done : done + self.batch])
                batches.append([found[name].float().numpy(force=True) for name in wanted])
                done += self.batch
            except RuntimeError as error:
                if self.batch == 1 or not is_out_of_memory(error):
                    raise
                self.batch //= 2
        return dict(zip(wanted, map(np.concatenate, zip(*batches, strict=True)), strict=True))
