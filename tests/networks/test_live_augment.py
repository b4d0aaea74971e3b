import pytest
import torch

from colpo_core.networks.live_augment import augment


@pytest.mark.parametrize("count", [2, 7, 32])
def test_copies_of_one_image_all_differ_and_get_no_black_corners(count):
    torch.manual_seed(0)
    pixels = torch.randint(120, 200, (1, 33, 33, 3), dtype=torch.uint8).repeat(count, 1, 1, 1)
    before, varied = pixels.clone(), augment(pixels)
    assert (varied.shape, varied.dtype) == (pixels.shape, torch.uint8)
    assert len(varied.unique(dim=0)) == count
    assert varied.min() > 80
    assert torch.equal(pixels, before)


def test_images_keep_their_places():
    torch.manual_seed(0)
    colours = torch.randint(3, (11,))
    pixels = (200 * torch.eye(3, dtype=torch.uint8))[colours][:, None, None].repeat(1, 32, 32, 1)
    assert torch.equal(augment(pixels)[:, 16, 16].argmax(1), colours)
