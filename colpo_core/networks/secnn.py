"""The squeeze-and-excitation CNN: five convolution blocks, and the three heads that its paper describes."""

from itertools import pairwise
from typing import Literal

from torch import Tensor, nn
from torch.nn import functional

Head = Literal["pooled", "reduced", "flat"]

CHANNELS = (64, 128, 256, 512, 512)
STRIDE = 2 ** len(CHANNELS)
SQUEEZE_RATIO = 16
DENSE = 4096
REDUCED = 32


class SqueezeExcitation(nn.Module):
    """Scales each channel by a gate that is computed from the means of all channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        squeezed = channels // SQUEEZE_RATIO
        self.gate = nn.Sequential(nn.Linear(channels, squeezed), nn.ReLU(), nn.Linear(squeezed, channels), nn.Sigmoid())

    def forward(self, maps: Tensor) -> Tensor:
        # Unlike that of `mean`, the gradient of a sum is a view, and not another map in the wrong layout.
        means = maps.sum((2, 3)) / (maps.shape[2] * maps.shape[3])
        return maps * self.gate(means)[:, :, None, None]


class Block(nn.Module):
    """Convolution, batch norm, ReLU, max pooling and squeeze-and-excitation. Halves the resolution."""

    def __init__(self, inputs: int, outputs: int, residual: bool) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        self.excitation = SqueezeExcitation(outputs)
        self.shortcut = _shortcut(inputs, outputs) if residual else None

    def forward(self, maps: Tensor) -> Tensor:
        # ReLU commutes with a maximum, and has a quarter of the work after it.
        pooled = functional.max_pool2d(self.norm(self.convolution(maps)), 2)
        excited = self.excitation(pooled.relu())
        return excited if self.shortcut is None else excited + self.shortcut(maps)


class SECNN(nn.Module):
    """Takes normalised NCHW images. `blocks` gives the feature map, `dense` the embedding."""

    def __init__(self, classes: int, head: Head = "pooled", dropout: float = 0.5, image_size: int = 224):
        super().__init__()
        sizes = enumerate(pairwise((3, *CHANNELS)))
        self.blocks = nn.Sequential(*(Block(a, b, residual=number > 0) for number, (a, b) in sizes))
        self.dense = _dense_layers(head, dropout, side=image_size // STRIDE)
        self.output = nn.Linear(REDUCED if head == "reduced" else DENSE, classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.output(self.dense(self.blocks(images)))


def _shortcut(inputs: int, outputs: int) -> nn.Module:
    # Averaging commutes with the projection, so it goes first.
    projection = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1, bias=False)
    return nn.Sequential(nn.AvgPool2d(2), projection)


def _dense_layers(head: Head, dropout: float, side: int) -> nn.Sequential:
    def dense(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(dropout)]

    channels = CHANNELS[-1]
    pool = [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    match head:
        case "pooled":
            return nn.Sequential(*pool, *dense(channels, DENSE), *dense(DENSE, DENSE))
        case "reduced":
            reduce = nn.Conv2d(channels, REDUCED, 1)
            # No dropout on the 32 units: half of so few would be most of the signal.
            narrow = [nn.Linear(DENSE, REDUCED), nn.ReLU()]
            return nn.Sequential(reduce, *pool, *dense(REDUCED, DENSE), *narrow)
        case "flat":
            return nn.Sequential(nn.Flatten(), *dense(channels * side * side, DENSE), *dense(DENSE, DENSE))
