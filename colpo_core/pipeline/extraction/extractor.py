"""The extraction worker: it reads its own photos, and commits its own shards."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
import pyarrow as pa

from colpo_core.cohorts.photos import Photos
from colpo_core.imaging.augment import Augmentation, variant
from colpo_core.imaging.decode import BadImage
from colpo_core.imaging.preprocess import Preprocessing, prepare
from colpo_core.networks.backbone import Backbone, join
from colpo_core.networks.batch import Batch
from colpo_core.networks.descriptors import Pooled
from colpo_core.networks.feeder import feeder_for
from colpo_core.networks.hardware import Precision, network_precision
from colpo_core.networks.weights import Weights
from colpo_core.networks.wide_shots import crop_wide_shots
from colpo_core.pipeline.compute.placement import Shipped, limit_threads
from colpo_core.store.feature_writer import FeatureWriter
from colpo_core.store.features import FeatureSet, feature_ledger, keys_of, parts_of
from colpo_core.store.ledger import Snapshot

Row = dict[str, Any]  # image_id and paths, with the `sets` and `variants` of the vectors to compute
Keys = tuple[tuple[int, int], ...]  # each a photo's number in a batch, and a variant

SHARD = 2048  # vectors of one feature set, after which they are committed while the work goes on


class Assignment(NamedTuple):
    feature_set: FeatureSet
    weights: Shipped
    planned: Snapshot
    finder: Shipped | None = None

    @classmethod
    def of(cls, feature_set: FeatureSet, planned: Snapshot) -> Assignment:
        finder = Shipped.of(feature_set.finder) if feature_set.finder else None
        return cls(feature_set, Shipped.of(feature_set.weights), planned, finder)


class Vectors(NamedTuple):
    """Some rows of one feature set."""

    keys: pa.Table
    pooled: list[Pooled]
    looks: list[np.ndarray]  # the photos' measures, colours and boxes


class Lane:
    """One feature set's way through a worker: batches gather into a shard, which is committed in the background."""

    def __init__(self, feature_set: FeatureSet, backbone: Backbone, writer: FeatureWriter) -> None:
        self.feature_set, self.backbone, self.writer = feature_set, backbone, writer
        self._gathered: list[Vectors] = []
        self._committing: Future[None] | None = None

    def vectors(self, batch: Batch, image_ids: list[str], variants: list[int]) -> Vectors:
        photos, keys = batch.photos, keys_of(image_ids, np.array(variants))
        keys = keys.append_column("has_cervix", pa.array([one.has_cervix for one in photos], pa.bool_()))
        keys = keys.append_column("cervix", pa.array([one.cervix for one in photos], pa.float64(), from_pandas=True))
        looks = [np.array([getattr(one, name) for one in photos], np.float32) for name in ("measures", "colour", "box")]
        pooled = batch.pooled(self.backbone)
        return Vectors(keys, pooled if self.feature_set.weighted else [one._replace(wap=None) for one in pooled], looks)

    def add(self, vectors: Vectors) -> bool:
        """Returns whether a shard is full."""
        self._gathered.append(vectors)
        return sum(len(one.keys) for one in self._gathered) >= SHARD

    def commit(self, threads: ThreadPoolExecutor, writer: str) -> None:
        self.wait()
        gathered, self._gathered = self._gathered, []
        self._committing = threads.submit(self._commit, gathered, writer) if gathered else None

    def wait(self) -> None:
        if self._committing:
            self._committing.result()

    def _commit(self, gathered: list[Vectors], writer: str) -> None:
        keys, pooled, looks = zip(*gathered, strict=True)
        whole = map(np.concatenate, zip(*looks, strict=True))
        self.writer.commit(parts_of(pa.concat_tables(keys), join(list(pooled)), *whole), writer)


class Extractor:
    def __init__(self, photos: Photos, assignments: Sequence[Assignment], job: str, device: str, threads: int) -> None:
        photos.check_visible()
        limit_threads(threads)
        self.photos, self.job, self.lanes = photos, job, list[Lane]()
        self.feeder = feeder_for(device, remote=not photos.description.locate("").is_local)
        if self.feeder.device != "cpu":  # giving a batch's memory back to the kernel would hold the interpreter's lock
            from colpo_core.networks.speedups import keep_freed_memory

            keep_freed_memory()
        # The lanes whose photos are prepared alike, and so only once, by the settings and the network that crops.
        self.alike: dict[tuple[Preprocessing, Backbone | None], list[int]] = defaultdict(list)
        loaded: dict[tuple[Weights, int, Precision], Backbone] = {}

        def backbone(weights: Shipped, one: FeatureSet) -> Backbone:
            precision = network_precision(one.precision, bool(weights.weights.ranges), device)
            key = weights.weights, one.preprocessing.size, precision
            if key not in loaded:
                loaded[key] = Backbone(weights.here(), *key[1:], device)
            return loaded[key]

        for number, (one, weights, planned, finder) in enumerate(assignments):
            writer = FeatureWriter(feature_ledger(photos.workspace, one.id), planned)
            self.lanes.append(Lane(one, backbone(weights, one), writer))
            self.alike[one.preprocessing, backbone(finder, one) if finder else None].append(number)

    def work(self, rows: list[Row], again: bool) -> dict[str, str]:
        """Store the rows' vectors. Returns the reason for each image that could not be used."""
        writer, unusable = uuid4().hex if again else self.job, dict[str, str]()
        rows = self._still_missing(rows, writer)
        frames = sum(len(set(row["variants"])) for row in rows)
        size = max(1, self.feeder.batch * len(rows) // max(1, frames))
        with ThreadPoolExecutor(len(self.lanes)) as threads:
            for found, reasons in self.feeder.in_batches(self._vectors, rows, size):
                unusable |= reasons
                for lane, vectors in found:
                    if lane.add(vectors):
                        lane.commit(threads, writer)
            for lane in self.lanes:
                lane.commit(threads, writer)
            for lane in self.lanes:
                lane.wait()
        return unusable

    def probe(self, row: Row) -> None:
        with suppress(BadImage):
            for preprocessing, _ in self.alike:
                prepare(self.photos.read(row), preprocessing)

    def _still_missing(self, rows: list[Row], writer: str) -> list[Row]:
        """Another job, or an earlier attempt, may have stored some since."""
        needed = set()
        for number, lane in enumerate(self.lanes):
            if keys := _keys(rows, number):
                places, variants = np.transpose(keys)
                image_ids = [rows[place]["image_id"] for place in places.tolist()]
                needed.update(places[lane.writer.is_new(keys_of(image_ids, variants), writer)].tolist())
        return [row for place, row in enumerate(rows) if place in needed]

    def _vectors(self, rows: list[Row]) -> tuple[list[tuple[Lane, Vectors]], dict[str, str]]:
        found, unusable, source = [], dict[str, str](), self.photos.read
        for (preprocessing, finder), numbers in self.alike.items():
            own = [row for row in rows if not set(numbers).isdisjoint(row["sets"])]
            read = self.feeder.prepare([partial(source, row) for row in own], preprocessing, catalogued=True)
            unusable |= {row["image_id"]: one for row, one in zip(own, read, strict=True) if isinstance(one, str)}
            own = [row for row, one in zip(own, read, strict=True) if not isinstance(one, str)]
            batch = Batch([one for one in read if not isinstance(one, str)])
            batch = crop_wide_shots(batch, preprocessing, [finder] if finder else [], self.feeder)
            chosen = cache(partial(self._chosen, batch, own))
            for number in numbers:
                lane, keys = self.lanes[number], _keys(own, number)
                for some in filter(None, (tuple(key for key in keys if bool(key[1]) == varied) for varied in (0, 1))):
                    image_ids, variants = [own[place]["image_id"] for place, _ in some], [k for _, k in some]
                    found.append((lane, lane.vectors(chosen(some, lane.feature_set.augmentation), image_ids, variants)))
        return found, unusable

    def _chosen(self, batch: Batch, rows: list[Row], keys: Keys, augmentation: Augmentation) -> Batch:
        """The keys are all of variant 0, which may have passed a network already, or all of others."""
        if not keys[0][1]:
            return batch.taking([place for place, _ in keys])
        asked = [(batch.photos[place].pixels, rows[place]["image_id"], k, augmentation) for place, k in keys]
        varied = zip(keys, self.feeder.map(_variant, asked), strict=True)
        return Batch([replace(batch.photos[place], pixels=pixels) for (place, _), pixels in varied])


def _keys(rows: list[Row], lane: int) -> Keys:
    return tuple(
        (place, k)
        for place, row in enumerate(rows)
        for n, k in zip(row["sets"], row["variants"], strict=True)
        if n == lane
    )


def _variant(asked: tuple[np.ndarray, str, int, Augmentation]) -> np.ndarray:
    return variant(*asked)
