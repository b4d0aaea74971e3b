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
from colpo_core.imaging.preprocess import Prepared, prepare_all
from colpo_core.networks.descriptors import Pooled
from colpo_core.pipeline.compute.placement import Shipped, limit_threads
from colpo_core.store.feature_writer import FeatureWriter
from colpo_core.store.features import FeatureSet, feature_ledger, keys_of, parts_of
from colpo_core.store.ledger import Snapshot

Row = dict[str, Any]  # image_id and paths, with the `sets` and `variants` of the vectors to compute


class Assignment(NamedTuple):
    feature_set: FeatureSet
    weights: Shipped
    planned: Snapshot


class Input(NamedTuple):
    """What one forward pass takes."""

    lane: int
    image_id: str
    variant: int
    photo: Prepared  # with the variant's pixels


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
        self.keys.append((one.image_id, one.variant, photo.has_cervix, photo.measures, photo.colour, photo.box))
        self.pixels.append(photo.pixels)
        if len(self.pixels) >= self.backbone.batch:
            self._forward()

    def commit(self, writer: str) -> None:
        from colpo_core.networks.backbone import join

        self._forward()
        if self.keys:
            image_ids, variants, has_cervix, *others = zip(*self.keys, strict=True)
            keys = keys_of(image_ids, np.array(variants)).append_column("has_cervix", pa.array(has_cervix, pa.bool_()))
            pooled = [block if self.weighted else block._replace(wap=None) for block in join(self.pooled)]
            self.writer.commit(parts_of(keys, pooled, *(np.array(one, np.float32) for one in others)), writer)
        self.keys, self.pooled = [], []

    def _forward(self) -> None:
        if self.pixels:
            self.pooled.append(self.backbone.pool(np.stack(self.pixels)))
            self.pixels = []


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
            for feature_set, weights, planned in assignments
        ]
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
                for one in inputs():
                    self.lanes[one.lane].add(one)
            except BadImage as error:
                unusable[row["image_id"]] = str(error)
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
        return [
            Input(number, image_id, k, replace(photo, pixels=variant(photo.pixels, image_id, k, one.augmentation)))
            for number, k, one, photo in zip(row["sets"], row["variants"], sets, prepared, strict=True)
        ]
