"""Decoding and denoising a cohort once, for every fold and epoch."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from colpo_core.cohorts.cohort import Cohort
from colpo_core.cohorts.photos import CRASHES, Photos, distinct
from colpo_core.errors import UserError
from colpo_core.imaging.augment import Augmentation, variant
from colpo_core.imaging.preprocess import Prepared, Preprocessing
from colpo_core.machine import usable_memory
from colpo_core.models.classifier import appearance
from colpo_core.models.screening import Looks
from colpo_core.models.views import recognise_views
from colpo_core.networks.feeder import feeder_for
from colpo_core.pipeline.compute.placement import Placement, limit_threads
from colpo_core.pipeline.compute.pool import run_on_actors
from colpo_core.pipeline.learners.learner import files_of
from colpo_core.validation.learner import Inputs

SHARE_OF_MEMORY = 0.25  # Ray's object store, through which trials share the pixels, takes 0.3


class Decoder:
    def __init__(self, preprocessing: Preprocessing, photos: Photos, device: str, threads: int) -> None:
        photos.check_visible()
        limit_threads(threads)
        self.photos, self.preprocessing = photos, preprocessing
        self.feeder = feeder_for(device, remote=not photos.description.locate("").is_local)

    def work(self, rows: list[dict[str, Any]], again: bool) -> list[Prepared | str]:
        return self.feeder.prepare([partial(self.photos.read, row) for row in rows], self.preprocessing)

    def probe(self, row: dict[str, Any]) -> None:
        Decoder.work(self, [row], True)


def load_pixels(cohort: Cohort, keys: pd.DataFrame, preprocessing: Preprocessing) -> Inputs:
    """Pixels for each image and variant."""
    shape = (len(keys), preprocessing.size, preprocessing.size, 3)
    if (needed := np.prod(shape, dtype=float)) > SHARE_OF_MEMORY * usable_memory():
        raise UserError(
            f"{len(keys)} decoded images take {needed / 1e9:.1f} GB, more than a quarter of this machine's memory. "
            "Lower image_size, select fewer with --where, or start the job on a larger machine."
        )
    pixels, unusable, prepared = np.zeros(shape, np.uint8), {}, {}
    positions, variants = keys.groupby("image_id").indices, keys.variant.tolist()
    for image_id, found in decoded(cohort, partial(Decoder, preprocessing), 0.1 if preprocessing.denoise else 0.02):
        if isinstance(found, str):
            unusable[image_id] = found
            continue
        for position in positions.get(image_id, ()):
            pixels[position] = variant(found.pixels, image_id, variants[position], Augmentation())
            prepared[position] = replace(found, pixels=pixels[position], measures=found.measures.copy())
    if not (usable := sorted(prepared)):
        raise UserError("No image could be read. Run `colpo ingest` again.")
    looks = Looks.of([prepared[position] for position in usable])
    unusable = {
        image_id: reason for image_id, reason in unusable.items() if positions.get(image_id, [-1])[0] not in prepared
    }
    keys, pixels = keys.iloc[usable].reset_index(drop=True), pixels[usable] if unusable else pixels
    return Inputs(keys, pixels, looks, recognise_views({}, None, looks.colour), appearance(looks), unusable)


def decoded(
    cohort: Cohort, worker: Callable[..., Decoder], seconds: float, use_gpus: bool = False
) -> Iterator[tuple[str, Any]]:
    """Each distinct image of each dataset, with the worker's result or why there is none. `seconds` are for one."""
    for dataset, images in cohort.everyone.groupby("dataset"):
        photos, files, unusable = cohort.sources[str(dataset)], files_of(images), dict[str, str]()
        photos.check_visible()
        outcomes = run_on_actors(partial(worker, photos), distinct(files), "Decoding", _lot, use_gpus, seconds)
        for outcome in outcomes:
            for row, found in zip(outcome.rows, outcome.result or [CRASHES], strict=True):
                unusable |= {row["image_id"]: found} if isinstance(found, str) else {}
                yield row["image_id"], found
        photos.give_up(unusable, files)


def _lot(placement: Placement) -> tuple[int, int]:
    """The fewest and the most photos that a worker takes at a time."""
    return min(8 * placement.cpus, 64), 64 * placement.cpus
