"""Cropping the photos in which the cervix is small. Close-ups keep their pixels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from colpo_core.imaging.decode import image_size
from colpo_core.imaging.framing import box_around, is_wide_shot, largest_region
from colpo_core.imaging.preprocess import Box, Prepared, Preprocessing, Source, content, prepare_part
from colpo_core.networks.backbone import Backbone
from colpo_core.networks.batch import Batch
from colpo_core.networks.feeder import Feeder
from colpo_core.networks.pooling import gaussian

_WORTH_A_LOOK = 0.2  # a probability
_ROOM = 1.5  # times each side, for the second look
_CONFIRMED = 0.08  # of the second look, in which a cervix would fill about a quarter
_CONVINCING = 0.6  # of the crop's centre. A crop that shows less may have cut the cervix away


def crop_wide_shots(whole: Batch, preprocessing: Preprocessing, backbones: Sequence[Backbone], feeder: Feeder) -> Batch:
    """Finish what `prepare` began under `region="auto"`, and say how much cervix each frame then shows.

    A small cervix spans few patches, so its outline is taken from a second, closer look.
    """
    finder = next((backbone for backbone in backbones if backbone.finds_cervix), None)
    if preprocessing.region != "auto" or finder is None or not whole.photos:
        return whole

    def closer(batch: Batch, numbers: Sequence[int], first: bool) -> tuple[Batch, list[int]]:
        """The photos that have a closer look, and their numbers in `whole`."""
        regions = feeder.map(partial(_region, first), batch.outputs(finder)["chances"]) if numbers else []
        found = [
            (n, photo, one) for n, photo, one in zip(numbers, batch.photos, regions, strict=True) if one is not None
        ]
        asked = [(photo.source, photo.box, region) for _, photo, region in found]
        looks = feeder.map(partial(_closer_look, preprocessing, _ROOM if first else 1), asked)
        return Batch(looks), [number for number, _, _ in found]

    def near_centre(batch: Batch) -> list[float]:
        chances = batch.outputs(finder)["chances"]
        return (chances * gaussian(*chances.shape[1:])).sum((1, 2)).tolist()

    rows = list(range(len(whole.photos)))
    tight, numbers = closer(*closer(whole, rows, first=True), first=False)
    for place, (number, share) in enumerate(zip(numbers, near_centre(tight) if numbers else (), strict=True)):
        rows[number] = len(rows) + place if share >= _CONVINCING else number
    final = whole.followed_by(tight).taking(rows) if numbers else whole
    shares = zip(final.photos, near_centre(final), strict=True)
    return replace(final, photos=[replace(photo, cervix=share, source=b"") for photo, share in shares])


def _region(first: bool, chances: np.ndarray) -> np.ndarray | None:
    """Where to look closer, if anywhere."""
    region = largest_region(chances, _WORTH_A_LOOK) if first else largest_region(chances)
    return region if (is_wide_shot(region) if first else region.mean() >= _CONFIRMED) else None


def _closer_look(preprocessing: Preprocessing, room: float, asked: tuple[Source, Box, np.ndarray]) -> Prepared:
    source, seen, region = asked
    width, height = image_size(data := content(source))
    return prepare_part(data, preprocessing, box_around(region, seen, width / height, room))
