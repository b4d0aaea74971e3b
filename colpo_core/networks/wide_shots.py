"""Cropping the photos in which the cervix is small. Close-ups keep their pixels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from colpo_core.imaging.decode import image_size
from colpo_core.imaging.framing import box_around, is_wide_shot, largest_region
from colpo_core.imaging.preprocess import Prepared, Preprocessing, prepare_part
from colpo_core.networks.backbone import Backbone
from colpo_core.networks.pooling import cell_weights

_WORTH_A_LOOK = 0.2  # a probability
_ROOM = 1.5  # times each side, for the second look
_CONFIRMED = 0.08  # of the second look, in which a cervix would fill about a quarter
_CONVINCING = 0.6  # of the crop's centre. A crop that shows less may have cut the cervix away


def crop_wide_shots(
    photos: Sequence[Prepared], preprocessing: Preprocessing, backbones: Sequence[Backbone]
) -> list[Prepared]:
    """Finish what `prepare` began under `region="auto"`, and say how much cervix each frame then shows.

    A small cervix spans few patches, so its outline is taken from a second, closer look.
    """
    finder = next((backbone for backbone in backbones if backbone.finds_cervix), None)
    if preprocessing.region != "auto" or finder is None:
        return list(photos)

    def look(frames: dict[int, Prepared]) -> dict[int, np.ndarray]:
        pixels = [frame.pixels for frame in frames.values()]
        return dict(zip(frames, finder.find_cervix(np.stack(pixels)), strict=True)) if frames else {}

    def closer(frame: Prepared, region: np.ndarray, room: float) -> Prepared:
        width, height = image_size(frame.source)
        return prepare_part(frame.source, preprocessing, box_around(region, frame.box, width / height, room))

    whole = dict(enumerate(photos))
    chances = look(whole)
    regions = {n: largest_region(one, _WORTH_A_LOOK) for n, one in chances.items()}
    loose = {n: closer(whole[n], region, _ROOM) for n, region in regions.items() if is_wide_shot(region)}
    regions = {n: largest_region(one) for n, one in look(loose).items()}
    tight = {n: closer(loose[n], region, 1) for n, region in regions.items() if region.mean() >= _CONFIRMED}
    seen = {n: _near_centre(one) for n, one in chances.items()}
    for n, one in look(tight).items():
        if (share := _near_centre(one)) >= _CONVINCING:
            whole[n], seen[n] = tight[n], share
    return [replace(frame, cervix=seen[n], source=b"") for n, frame in whole.items()]


def _near_centre(chances: np.ndarray) -> float:
    grid = torch.from_numpy(chances)
    return float((grid * cell_weights("wap", grid[None, None])).sum())
