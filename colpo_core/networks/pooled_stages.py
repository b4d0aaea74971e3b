"""A frozen network with all its poolings, as one torch module. torch runs it on a GPU, and OpenVINO on a CPU."""

from functools import cache

import torch
from torch import Tensor, nn

from colpo_core.networks.cervix import can_find_cervix, cervix_chances, is_pretrained
from colpo_core.networks.cervix_weights import WEIGHTS
from colpo_core.networks.pooling import following_cervix, gaussian
from colpo_core.networks.timm_models import TimmStages
from colpo_core.networks.weights import Weights

Block = tuple[Tensor, Tensor | None]  # a map as [images, channels, height, width], and the class token


class PooledStages(nn.Module):
    """Raise `graphs.VERSION` with any change to what this computes."""

    scale: Tensor
    shift: Tensor
    probe: Tensor

    def __init__(self, weights: Weights, size: int) -> None:
        super().__init__()
        self.stages, self.dtype = TimmStages(weights, size).requires_grad_(False), torch.float32
        self.finds_cervix = can_find_cervix([weights.architecture], size) and is_pretrained(
            self.stages.network.norm.weight
        )
        mean, std = torch.tensor(weights.mean), torch.tensor(weights.std)
        self.register_buffer("scale", 1 / (255 * std))
        self.register_buffer("shift", -mean / std)
        self.register_buffer("probe", torch.tensor(WEIGHTS))
        self.eval()

    def blocks(self, images: Tensor) -> list[Block]:
        return self.stages(images)

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        """From RGB bytes as [images, height, width, 3] to `map1`, `gap1`, `gmp1`, `wap1`, `cls1`, ... and `chances`."""
        blocks = self.blocks((pixels.float() * self.scale + self.shift).to(self.dtype).permute(0, 3, 1, 2))
        found = {"chances": cervix_chances([x for x, _ in blocks], self.probe)} if self.finds_cervix else {}
        for number, (x, token) in enumerate(blocks, start=1):
            found[f"map{number}"] = x
            found[f"gap{number}"] = x.mean((2, 3), dtype=torch.float32)
            found[f"gmp{number}"] = x.amax((2, 3))
            found[f"wap{number}"] = weighted_mean(x, found.get("chances"))
            if token is not None:
                found[f"cls{number}"] = token
        return found


def weighted_mean(activations: Tensor, chances: Tensor | None = None) -> Tensor:
    """Under the Gaussian. In fp32, since a mean over thousands of cells is too coarse in half precision."""
    cells = _gaussian(int(activations.shape[2]), int(activations.shape[3]), activations.device)
    cells = cells if chances is None else following_cervix(cells, chances)
    return (activations * cells[:, None]).sum((2, 3))


@cache
def _gaussian(height: int, width: int, device: torch.device) -> Tensor:
    return torch.tensor(gaussian(height, width), device=device)
