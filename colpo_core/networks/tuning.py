"""Tuning the last blocks of a vision transformer to predict a grade. The frozen blocks run once, beforehand."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from timm.models import VisionTransformer
from torch import Tensor, nn

from colpo_core.errors import UserError
from colpo_core.networks.descriptors import selection
from colpo_core.networks.hardware import Precision
from colpo_core.networks.inference import autocast
from colpo_core.networks.pooled_stages import weighted_mean
from colpo_core.networks.timm_models import TimmStages
from colpo_core.networks.weights import Weights

BATCH, WARM_UP, WEIGHT_DECAY, DECAY_PER_BLOCK = 48, 0.15, 0.05, 0.8
# Adam moves each of a thousand correlated weights by this much, so a higher rate makes the output overshoot.
OUTPUT_RATE = 3e-4
_AT_ONCE = {"cpu": 8, "cuda": BATCH}  # a CPU is quickest on what fits its cache


class SplitTransformer(nn.Module):
    """A transformer as a frozen trunk and its last `tuned` blocks, with the `weighted` descriptor for an output."""

    mean: Tensor
    std: Tensor

    def __init__(self, weights: Weights, size: int, tuned: int) -> None:
        super().__init__()
        stages = TimmStages(weights, size).requires_grad_(False)
        network = stages.network
        if not isinstance(network, VisionTransformer) or tuned > len(network.blocks):
            raise UserError(f"Tuning needs a vision transformer of {tuned} or more blocks last among the backbones.")
        self.blocks, network.blocks = network.blocks, nn.Sequential()
        self.norm, network.norm = network.norm, nn.Identity()
        self.embed, self.first = network, len(self.blocks) - tuned
        self.pooled_after = [stages.layers[block - 1] for block, _ in selection("weighted", len(stages.layers))]
        self.register_buffer("mean", 255 * torch.tensor(weights.mean))
        self.register_buffer("std", 255 * torch.tensor(weights.std))
        self.blocks[self.first :].requires_grad_(True)

    @torch.no_grad()
    def trunk(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The tokens that enter the tuned blocks, and the part of the descriptor that lies before those."""
        tokens = self.embed.forward_features(((pixels - self.mean) / self.std).permute(0, 3, 1, 2))
        return self._run(tokens, range(self.first), tokens.new_zeros(len(tokens), 0))

    def forward(self, tokens: Tensor, frozen: Tensor) -> Tensor:
        return self._run(tokens, range(self.first, len(self.blocks)), frozen)[1]

    def tuned_state(self) -> dict[str, Tensor]:
        """By their names in the whole transformer."""
        return {name: value for name, value in self.named_parameters() if value.requires_grad}

    def _run(self, tokens: Tensor, blocks: range, features: Tensor) -> tuple[Tensor, Tensor]:
        for number in blocks:
            tokens = self.blocks[number](tokens)
            if number in self.pooled_after:
                patches = self.norm(tokens)[:, self.embed.num_prefix_tokens :]
                grid = patches.mT.unflatten(2, (math.isqrt(patches.shape[1]), -1))
                features = torch.cat([features.float(), weighted_mean(grid)], 1)
        return tokens, features


@dataclass(frozen=True)
class Tokens:
    """The trunk's output, as [images, variants, ...]. Variant 0 is the photo, and 1 its mirror image."""

    tokens: np.ndarray
    frozen: np.ndarray


class Tuner:
    """Trains the tuned blocks and a linear output on z-scored features, by squared error, to the last epoch."""

    def __init__(
        self,
        network: SplitTransformer,
        inputs: Tokens,
        scaling: tuple[np.ndarray, np.ndarray],
        learning_rate: float,
        precision: Precision,
        device: str,
    ) -> None:
        self.network, self.inputs, self.device = network.to(device), inputs, torch.device(device)
        self.precision: Precision = "bf16" if precision != "fp32" else precision  # fp16 would need its loss scaled
        self.centre, self.scale = (torch.tensor(one, dtype=torch.float32, device=device) for one in scaling)
        self.output = nn.Linear(len(self.centre), 1, device=device)
        for parameter in self.output.parameters():
            nn.init.zeros_(parameter)
        tuned = enumerate(reversed(list(network.blocks)[network.first :]))
        rates = [(self.output, OUTPUT_RATE), *((block, learning_rate * DECAY_PER_BLOCK**n) for n, block in tuned)]
        groups = [{"params": list(part.parameters()), "lr": rate, "peak": rate} for part, rate in rates]
        self.optimiser, self.losses = torch.optim.AdamW(groups, weight_decay=WEIGHT_DECAY), list[float]()

    def step(self, rows: np.ndarray, variants: np.ndarray, grades: np.ndarray, steps: int) -> None:
        """Learn from one batch, at the learning rate of a warm-up and a cosine decay over `steps`."""
        done, warm, loss = len(self.losses), max(1, round(WARM_UP * steps)), 0.0
        factor = (done + 1) / warm if done < warm else (1 + math.cos(math.pi * (done - warm) / (steps - warm))) / 2
        for group in self.optimiser.param_groups:
            group["lr"] = factor * group["peak"]
        self.optimiser.zero_grad()
        for part in self._parts(len(rows)):
            wanted = torch.tensor(grades[part], dtype=torch.float32, device=self.device)
            error = (self._grades(rows[part], variants[part]) - wanted).square().sum() / len(rows)
            error.backward()
            loss += error.item()
        nn.utils.clip_grad_norm_([one for group in self.optimiser.param_groups for one in group["params"]], 1)
        self.optimiser.step()
        self.losses.append(loss)

    @torch.no_grad()
    def predict(self, rows: np.ndarray) -> np.ndarray:
        """The grade of each image, averaged with that of its mirror image."""
        both, mirrored = np.tile(rows, 2), np.arange(2).repeat(len(rows))
        found = [self._grades(both[part], mirrored[part]).numpy(force=True) for part in self._parts(len(both))]
        return np.concatenate([np.zeros(0), *found]).reshape(2, -1).mean(0)

    def linear(self) -> tuple[np.ndarray, float]:
        """The output as a weight and a bias on the raw descriptor."""
        weight = self.output.weight[0].detach() / self.scale
        return weight.numpy(force=True), float(self.output.bias.detach() - weight @ self.centre)

    def state_dict(self) -> dict[str, Any]:
        parts = {"output": self.output.state_dict(), "optimiser": self.optimiser.state_dict()}
        return parts | {"tuned": self.network.tuned_state(), "losses": self.losses}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.network.load_state_dict(saved["tuned"], strict=False)
        self.output.load_state_dict(saved["output"])
        self.optimiser.load_state_dict(saved["optimiser"])
        self.losses = saved["losses"]

    def _parts(self, count: int) -> list[slice]:
        size = _AT_ONCE[self.device.type]
        return [slice(start, start + size) for start in range(0, count, size)]

    def _grades(self, rows: np.ndarray, variants: np.ndarray) -> Tensor:
        arrays = self.inputs.tokens[rows, variants], self.inputs.frozen[rows, variants]
        with autocast(self.device, self.precision):
            features = self.network(*(torch.from_numpy(one).to(self.device).float() for one in arrays))
        return self.output((features - self.centre) / self.scale)[:, 0]


def draw_batches(cases: np.ndarray, variants: int, epochs: int, seed: int) -> list[np.ndarray]:
    """Batches as [examples, 2] of an example's number and its variant. An epoch has one photo of each case."""
    random, (_, case, sizes) = np.random.default_rng(seed), np.unique(cases, return_inverse=True, return_counts=True)
    order, starts = case.argsort(kind="stable"), np.cumsum(sizes) - sizes
    drawn = np.concatenate([random.permutation(len(sizes)) for _ in range(epochs)])
    examples = np.c_[order[starts[drawn] + random.integers(sizes[drawn])], random.integers(variants, size=len(drawn))]
    return np.array_split(examples, math.ceil(len(examples) / BATCH))
