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


def test_the_centre_moves_by_at_most_a_tenth_of_the_side_and_each_flip_is_as_likely():
    torch.manual_seed(0)
    pixels = torch.zeros(400, 41, 41, 3, dtype=torch.uint8)
    pixels[:, 19:22, 19:22, 0] = pixels[:, 9:12, 9:12, 1] = 200
    peaks = augment(pixels).flatten(1, 2).argmax(1)
    centre, corner = (torch.stack([peaks[:, n] // 41, peaks[:, n] % 41], 1) - 20 for n in (0, 1))
    assert 4 <= centre.abs().max() <= 6  # 4.1 pixels, turned by up to 15 degrees, and the spot's own radius
    quadrants = torch.bincount((corner > centre).long() @ torch.tensor([1, 2]))
    assert quadrants.tolist() == pytest.approx([100] * 4, abs=25)
