import pytest
import torch
from torch import nn
from torch.nn import functional

from colpo_core.networks.secnn import SECNN, Block

PAPER = [(64, 112, 112), (128, 56, 56), (256, 28, 28), (512, 14, 14), (512, 7, 7)]


@pytest.mark.parametrize(
    ("head", "dense"),
    [
        ("pooled", [(512, 4096), (4096, 4096)]),
        ("reduced", [(32, 4096), (4096, 32)]),
        ("flat", [(25088, 4096), (4096, 4096)]),
    ],
)
def test_shapes_are_the_papers(head, dense):
    with torch.device("meta"):
        model, maps = SECNN(3, head), torch.zeros(2, 3, 224, 224)
    assert model(maps).shape == (2, 3)
    for block, shape in zip(model.blocks, PAPER, strict=True):
        maps = block(maps)
        assert maps.shape[1:] == shape
    assert [block.shortcut is not None for block in model.blocks] == [False, True, True, True, True]
    assert [(m.in_features, m.out_features) for m in model.dense if isinstance(m, nn.Linear)] == dense
    assert {m.p for m in model.dense if isinstance(m, nn.Dropout)} == {0.5}


@pytest.mark.parametrize("size", [32, 75, 300])
def test_any_size_from_32(size):
    with torch.device("meta"):
        assert SECNN(2, "flat", image_size=size)(torch.zeros(2, 3, size, size)).shape == (2, 2)


def test_block_equals_the_textbook_order():
    torch.manual_seed(0)
    block, maps = Block(16, 32, residual=True), torch.randn(3, 16, 9, 9)
    nn.init.normal_(block.norm.weight)
    pooled = functional.max_pool2d(block.norm(block.convolution(maps)).relu(), 2)
    excited = pooled * block.excitation.gate(pooled.mean((2, 3)))[..., None, None]
    shortcut = functional.avg_pool2d(block.shortcut[1](maps), 2)
    torch.testing.assert_close(block(maps), excited + shortcut)
