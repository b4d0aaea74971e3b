"""Decoding and denoising a cohort once, for every fold and epoch."""

from __future__ import annotations

from functools import partial
from typing import Any

import cv2
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa

from colpo_core.errors import UserError
from colpo_core.imaging.augment import Augmentation, variant
from colpo_core.imaging.decode import BadImage
from colpo_core.imaging.preprocess import Preprocessing, prepare
from colpo_core.models.classifier import NO_CERVIX
from colpo_core.pipeline.photos import CRASHES, Photos, distinct
from colpo_core.pipeline.pool import run_on_actors

SHARE_OF_MEMORY = 0.25  # Ray's object store, through which trials share the pixels, takes 0.3


class Decoder:
    def __init__(self, photos: Photos, preprocessing: Preprocessing, device: str, threads: int) -> None:
        photos.check_visible()
        cv2.setNumThreads(threads)
        self.photos, self.preprocessing = photos, preprocessing

    def work(self, rows: list[dict[str, Any]], again: bool) -> list[np.ndarray | str]:
        return [self._pixels(row) for row in rows]

    def probe(self, row: dict[str, Any]) -> None:
        self._pixels(row)

    def _pixels(self, row: dict[str, Any]) -> np.ndarray | str:
        try:
            prepared = prepare(self.photos.read(row), self.preprocessing)
        except BadImage as error:
            return str(error)
        return NO_CERVIX if prepared.has_cervix is False else prepared.pixels


def load_pixels(
    photos: Photos, files: pa.Table, keys: pd.DataFrame, preprocessing: Preprocessing
) -> tuple[np.ndarray, dict[str, str]]:
    """Pixels for each image and variant, and the reason for each image that has none."""
    shape = (len(keys), preprocessing.size, preprocessing.size, 3)
    if (needed := np.prod(shape, dtype=float)) > SHARE_OF_MEMORY * psutil.virtual_memory().total:
        raise UserError(
            f"{len(keys)} decoded images take {needed / 1e9:.1f} GB, more than a quarter of this machine's memory. "
            "Lower image_size, select fewer with --where, or start the job on a larger machine."
        )
    photos.check_visible()
    pixels, reasons = np.zeros(shape, np.uint8), {}
    positions, variants = keys.groupby("image_id").indices, keys.variant.tolist()
    start = partial(Decoder, photos, preprocessing)
    for outcome in run_on_actors(start, distinct(files), "Decoding", lambda _: (8, 64), use_gpus=False):
        for row, found in zip(outcome.rows, outcome.result or [CRASHES], strict=True):
            image_id = row["image_id"]
            if isinstance(found, str):
                reasons[image_id] = found
                continue
            for position in positions.get(image_id, ()):
                pixels[position] = variant(found, image_id, variants[position], Augmentation())
    photos.give_up({image_id: reason for image_id, reason in reasons.items() if reason != NO_CERVIX}, files)
    return pixels, reasons
