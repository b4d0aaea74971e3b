"""The extraction worker: it reads its own photos, and commits its own shards."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
import pyarrow as pa

from colpo_core.cohorts.photos import Photos
from colpo_core.imaging.augment import variant
from colpo_core.imaging.decode import BadImage
from colpo_core.imaging.preprocess import Prepared, Preprocessing, prepare_all
from colpo_core.networks.descriptors import Pooled
from colpo_core.networks.hardware import best_precision
from colpo_core.networks.weights import Weights
from colpo_core.pipeline.compute.placement import Shipped, limit_threads
from colpo_core.store.feature_writer import FeatureWriter
from colpo_core.store.features import FeatureSet, feature_ledger, keys_of, parts_of
from colpo_core.store.ledger import Snapshot

Row = dict[str, Any]  # image_id and paths, with the `sets` and `variants` of the vectors to compute


class Assignment(NamedTuple):
    feature_set: FeatureSet
    weights: Shipped
    planned: Snapshot
    finder: Shipped | None = None

    @classmethod
    def of(cls, feature_set: FeatureSet, planned: Snapshot) -> Assignment:
        finder = Shipped.of(feature_set.finder) if feature_set.finder else None
        return cls(feature_set, Shipped.of(feature_set.weights), planned, finder)


class Input(NamedTuple):
    """What one forward pass takes."""

    lane: int
    image_id: str
    variant: int
    photo: Prepared  # with the variant's pixels, unless it still waits for `Cropper`


@dataclass
class Lane:
    """One feature set's way through a worker: pixels gather into batches, and batches into a shard."""

    backbone: Any
    writer: FeatureWriter
    weighted: bool

    def __post_init__(self) -> None:
        self.keys: list[tuple[Any, ...]] = []
        self.pixels: list[np.ndarray] = []
        self.pooled: list[list[Pooled]] = []

    def add(self, one: Input) -> None:
        photo = one.photo
        self.keys.append(
            (one.image_id, one.variant, photo.has_cervix, photo.cervix, photo.measures, photo.colour, photo.box)
        )
        self.pixels.append(photo.pixels)
        if len(self.pixels) >= self.backbone.batch:
            self._forward()

    def commit(self, writer: str) -> None:
        from colpo_core.networks.backbone import join

        self._forward()
        if self.keys:
            image_ids, variants, has_cervix, cervix, *others = zip(*self.keys, strict=True)
            keys = keys_of(image_ids, np.array(variants)).append_column("has_cervix", pa.array(has_cervix, pa.bool_()))
            keys = keys.append_column("cervix", pa.array(cervix, pa.float64(), from_pandas=True))
            pooled = [block if self.weighted else block._replace(wap=None) for block in join(self.pooled)]
            self.writer.commit(parts_of(keys, pooled, *(np.array(one, np.float32) for one in others)), writer)
        self.keys, self.pooled = [], []

    def _forward(self) -> None:
        if self.pixels:
            self.pooled.append(self.backbone.pool(np.stack(self.pixels)))
            self.pixels = []


class Cropper:
    """Gathers photos into batches for `crop_wide_shots`, so that each is searched once for all lanes and variants."""

    def __init__(self, finder: Any, preprocessing: Preprocessing, pass_on: Callable[[Input], None]) -> None:
        self.finder, self.preprocessing, self.pass_on = finder, preprocessing, pass_on
        self.photos: dict[str, Prepared] = {}
        self.waiting: list[Input] = []

    def add(self, one: Input) -> None:
        if one.image_id not in self.photos and len(self.photos) >= self.finder.batch:
            self.flush()
        self.photos[one.image_id] = one.photo
        self.waiting.append(one)

    def flush(self) -> None:
        from colpo_core.networks.wide_shots import crop_wide_shots

        cropped = crop_wide_shots([*self.photos.values()], self.preprocessing, [self.finder])
        photos, waiting = dict(zip(self.photos, cropped, strict=True)), self.waiting
        self.photos, self.waiting = {}, []
        for one in waiting:
            self.pass_on(one._replace(photo=photos[one.image_id]))


class Extractor:
    def __init__(self, photos: Photos, assignments: Sequence[Assignment], job: str, device: str, threads: int) -> None:
        photos.check_visible()
        from colpo_core.networks.backbone import Backbone
        from colpo_core.networks.speedups import keep_freed_memory

        limit_threads(threads)
        keep_freed_memory()
        self.photos, self.job = photos, job
        self.sets = [assignment.feature_set for assignment in assignments]
        self.lanes = [
            Lane(
                Backbone(weights.here(), feature_set.preprocessing.size, feature_set.precision, device),
                FeatureWriter(feature_ledger(photos.workspace, feature_set.id), planned),
                feature_set.weighted,
            )
            for feature_set, weights, planned, _ in assignments
        ]
        loaded = {
            (one.weights, one.preprocessing): lane.backbone for one, lane in zip(self.sets, self.lanes, strict=True)
        }
        croppers: dict[tuple[Weights, Preprocessing], Cropper] = {}
        for one, _, _, finder in assignments:
            if finder and (key := (finder.weights, one.preprocessing)) not in croppers:
                # The finder has no lane here if its own vectors are all stored.
                precision = best_precision(device) if one.precision == "int8" else one.precision
                backbone = loaded.get(key) or Backbone(finder.here(), one.preprocessing.size, precision, device)
                croppers[key] = Cropper(backbone, one.preprocessing, self._add)
        self.croppers = [croppers[one.finder, one.preprocessing] if one.finder else None for one in self.sets]
        # Threads decode ahead of the network, unless the two would only take turns on one core and spoil its cache.
        local = photos.description.locate("").is_local
        decoders = min(16, os.cpu_count() or 1) if device != "cpu" else threads if local else 8
        self.decoders = ThreadPoolExecutor(decoders) if decoders > 1 else None
        self.ahead = max(2 * decoders, *(lane.backbone.batch for lane in self.lanes))

    def work(self, rows: list[Row], again: bool) -> dict[str, str]:
        """Store the rows' vectors. Returns the reason for each image that could not be used."""
        writer = uuid4().hex if again else self.job
        unusable = {}
        for row, inputs in self._decoded(self._still_missing(rows, writer)):
            try:
                ready = inputs()
            except BadImage as error:
                unusable[row["image_id"]] = str(error)
                continue
            for one in ready:
                (self.croppers[one.lane] or self.lanes[one.lane]).add(one)
        for cropper in filter(None, self.croppers):
            cropper.flush()
        for lane in self.lanes:
            lane.commit(writer)
        return unusable

    def probe(self, row: Row) -> None:
        with suppress(BadImage):
            self._inputs(row)

    def _still_missing(self, rows: list[Row], writer: str) -> list[Row]:
        """Another job, or an earlier attempt, may have stored some since."""
        needed = set()
        for number, lane in enumerate(self.lanes):
            wanted = [
                (row["image_id"], k)
                for row in rows
                for n, k in zip(row["sets"], row["variants"], strict=True)
                if n == number
            ]
            if wanted:
                image_ids, variants = zip(*wanted, strict=True)
                needed.update(np.array(image_ids)[lane.writer.is_new(keys_of(image_ids, np.array(variants)), writer)])
        return [row for row in rows if row["image_id"] in needed]

    def _decoded(self, rows: list[Row]) -> Iterator[tuple[Row, Callable[[], list[Input]]]]:
        queue: deque[tuple[Row, Callable[[], list[Input]]]] = deque()
        queued = 0
        for row in rows:
            decode = partial(self._inputs, row)
            queue.append((row, self.decoders.submit(decode).result if self.decoders else decode))
            queued += len(row["variants"])
            while queued > 2 * self.ahead and len(queue) > 1:
                queued -= len(queue[0][0]["variants"])
                yield queue.popleft()
        yield from queue

    def _inputs(self, row: Row) -> list[Input]:
        """A photo is decoded once for all its variants and backbones."""
        image_id, sets = row["image_id"], [self.sets[number] for number in row["sets"]]
        prepared = prepare_all(self.photos.read(row), [one.preprocessing for one in sets])
        inputs = (
            Input(n, image_id, k, photo) for n, k, photo in zip(row["sets"], row["variants"], prepared, strict=True)
        )
        return [one if self.croppers[one.lane] else self._varied(one) for one in inputs]

    def _varied(self, one: Input) -> Input:
        pixels = variant(one.photo.pixels, one.image_id, one.variant, self.sets[one.lane].augmentation)
        return one._replace(photo=replace(one.photo, pixels=pixels))

    def _add(self, cropped: Input) -> None:
        self.lanes[cropped.lane].add(self._varied(cropped))
