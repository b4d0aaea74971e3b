"""Decoding and denoising a cohort once, for every fold and epoch."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import cv2
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa

from colpo_core.cohorts.photos import CRASHES, Photos, distinct
from colpo_core.errors import UserError
from colpo_core.imaging.augment import Augmentation, variant
from colpo_core.imaging.decode import BadImage
from colpo_core.imaging.preprocess import Prepared, Preprocessing, prepare
from colpo_core.models.screening import Looks
from colpo_core.pipeline.compute.pool import run_on_actors
from colpo_core.pipeline.learners.learner import Inputs

SHARE_OF_MEMORY = 0.25  # Ray's object store, through which trials share the pixels, takes 0.3


class Decoder:
    def __init__(self, photos: Photos, preprocessing: Preprocessing, device: str, threads: int) -> None:
        photos.check_visible()
        cv2.setNumThreads(threads)
        self.photos, self.preprocessing = photos, preprocessing

    def work(self, rows: list[dict[str, Any]], again: bool) -> list[Prepared | str]:
        return [self._pixels(row) for row in rows]

    def probe(self, row: dict[str, Any]) -> None:
        self._pixels(row)

    def _pixels(self, row: dict[str, Any]) -> Prepared | str:
        try:
            return prepare(self.photos.read(row), self.preprocessing)
        except BadImage as error:
            return str(error)


def load_pixels(photos: Photos, files: pa.Table, keys: pd.DataFrame, preprocessing: Preprocessing) -> Inputs:
    """Pixels for each image and variant."""
    shape = (len(keys), preprocessing.size, preprocessing.size, 3)
    if (needed := np.prod(shape, dtype=float)) > SHARE_OF_MEMORY * psutil.virtual_memory().total:
        raise UserError(
            f"{len(keys)} decoded images take {needed / 1e9:.1f} GB, more than a quarter of this machine's memory. "
            "Lower image_size, select fewer with --where, or start the job on a larger machine."
        )
    photos.check_visible()
    pixels, unusable, prepared = np.zeros(shape, np.uint8), {}, {}
    positions, variants = keys.groupby("image_id").indices, keys.variant.tolist()
    start = partial(Decoder, photos, preprocessing)
    for outcome in run_on_actors(start, distinct(files), "Decoding", lambda _: (8, 64), use_gpus=False):
        for row, found in zip(outcome.rows, outcome.result or [CRASHES], strict=True):
            image_id = row["image_id"]
            if isinstance(found, str):
                unusable[image_id] = found
                continue
            for position in positions.get(image_id, ()):
                pixels[position] = variant(found.pixels, image_id, variants[position], Augmentation())
                prepared[position] = replace(found, pixels=pixels[position], measures=found.measures.copy())
    photos.give_up(unusable, files)
    if not (usable := sorted(prepared)):
        raise UserError("No image could be read. Run `colpo ingest` again.")
    looks = Looks.of([prepared[position] for position in usable])
    return Inputs(keys.iloc[usable].reset_index(drop=True), pixels[usable] if unusable else pixels, looks, unusable)
