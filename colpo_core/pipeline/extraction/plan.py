"""Working out which vectors the store lacks, as rows for the extraction workers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from colpo_core.cohorts.photos import Photos, distinct
from colpo_core.pipeline.compute.work import Rows
from colpo_core.store.catalog import dataset_ledger
from colpo_core.store.features import KEY, FeatureSet, feature_ledger, key_files, keys_of, missing
from colpo_core.store.ledger import Ledger, Snapshot
from colpo_core.store.spool import Spool, scan
from colpo_core.store.tables import IMAGES

ROWS_PER_BUCKET = 25_000  # of the catalog, that are in memory together
MOST_BUCKETS = 256


@dataclass(frozen=True)
class Plan:
    sets: dict[FeatureSet, Snapshot]  # those that lack something, each with the snapshot in which it does
    work: Rows  # one for each photo: `image_id`, `paths`, and its vectors' `variants` and numbers among the `sets`
    vectors: int


def plan_keys(photos: Photos, images: pa.Table, wanted: Sequence[tuple[FeatureSet, pa.Table]]) -> Plan:
    """For the wanted keys of each feature set."""
    sets, lacking = {}, []
    for feature_set in dict.fromkeys(one for one, _ in wanted):
        keys = pa.concat_tables(keys for one, keys in wanted if one == feature_set)
        keys, snapshot = missing(feature_ledger(photos.workspace, feature_set.id), keys)
        if len(keys):
            sets[feature_set] = snapshot
            lacking.append(keys.group_by(KEY, use_threads=False).aggregate([]))
    return Plan(sets, _work(images, lacking) if sets else pa.table({}), sum(map(len, lacking)))


def plan_dataset(photos: Photos, feature_sets: Sequence[FeatureSet], cleanup: ExitStack) -> tuple[Plan, int]:
    """For every image of the dataset, unaugmented. Also returns how many images there are.

    The catalog and the stored keys are dealt into buckets on disk by `image_id`, and compared a bucket at a time.
    So memory does not grow with the dataset. The plan can be read until `cleanup` ends.
    """

    def spool() -> Spool:
        return cleanup.enter_context(closing(Spool()))

    def spool_catalog(snapshot: Snapshot) -> tuple[Spool, int]:
        files, images = snapshot.files(IMAGES), spool()
        count = min(MOST_BUCKETS, math.ceil(sum(file.rows for file in files) / ROWS_PER_BUCKET))
        images.append_by_image(scan(photos.workspace.root, files, ["image_id", "path"]), count)
        return images, count

    def spool_lacking(ledger: Ledger, snapshot: Snapshot) -> tuple[Spool, Snapshot]:
        lacking = spool()
        with closing(Spool()) as stored:
            keys = scan(ledger.root, key_files(snapshot.shards), KEY)
            stored.append_by_image((rows.filter(pc.equal(rows["variant"], 0)) for rows in keys), buckets)
            for number in range(buckets):
                ids = images.bucket(number)["image_id"].unique()
                if len(stored):
                    ids = ids.filter(pc.invert(pc.is_in(ids, stored.bucket(number)["image_id"].combine_chunks())))
                lacking.append(keys_of(ids), number)
        return lacking, snapshot

    images, buckets = dataset_ledger(photos.workspace, photos.dataset).consistently(spool_catalog)
    sets, lacking, work = {}, [], spool()
    for feature_set in dict.fromkeys(feature_sets):
        ledger = feature_ledger(photos.workspace, feature_set.id)
        keys, snapshot = ledger.consistently(partial(spool_lacking, ledger))
        if len(keys):
            sets[feature_set] = snapshot
            lacking.append(keys)
    for number in range(buckets if sets else 0):
        work.append(_work(images.bucket(number), [keys.bucket(number) for keys in lacking]))
    return Plan(sets, work, sum(map(len, lacking))), len(images)


def _work(images: pa.Table, lacking: Sequence[pa.Table]) -> pa.Table:
    """A row for each photo, from the keys that each feature set lacks."""
    needs = pa.concat_tables(
        keys.append_column("set", pa.array(np.full(len(keys), number))) for number, keys in enumerate(lacking)
    )
    work = needs.group_by("image_id", use_threads=False).aggregate([("set", "list"), ("variant", "list")])
    work, files = work.rename_columns({"set_list": "sets", "variant_list": "variants"}), distinct(images)
    return work.append_column("paths", files["paths"].take(pc.index_in(work["image_id"], files["image_id"])))
