"""Filling in the vectors that the store lacks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from colpo_core.cohorts.photos import CRASHES, Photos, distinct
from colpo_core.errors import UserError
from colpo_core.networks.hardware import Precision
from colpo_core.pipeline.compute import cluster
from colpo_core.pipeline.compute.placement import Placement, Shipped
from colpo_core.pipeline.extraction.sets import feature_sets
from colpo_core.recipes.loading import RecipeLike, Settings, load_recipe
from colpo_core.recipes.schema import PooledRecipe
from colpo_core.store.catalog import read_dataset
from colpo_core.store.features import KEY, FeatureSet, declare, feature_ledger, keys_of, missing
from colpo_core.store.ledger import Snapshot
from colpo_core.store.tables import IMAGES
from colpo_core.store.workspace import WorkspaceLike, open_workspace

# The fewest and the most vectors in a shard. A killed job loses one shard for each worker: seconds of work.
CPU_SHARD, GPU_SHARD = (8, 128), (512, 4096)


@dataclass(frozen=True)
class Extracted:
    dataset: str
    feature_sets: list[str]
    extracted: int  # distinct photos that went through a network
    reused: int  # images whose vectors were there already, or came with an identical file's
    skipped: int  # images that have changed or gone since ingest, or that crash the decoder


@dataclass(frozen=True)
class Filled:
    extracted: int
    unusable: dict[str, str]  # the reason, by image_id


@cluster.session()
def extract(
    dataset: str,
    *,
    backbones: Sequence[str] = (),
    precision: Precision | Literal["auto"] | None = None,
    recipe: RecipeLike = "default",
    settings: Settings = (),
    workspace: WorkspaceLike = None,
) -> Extracted:
    """Store the features of every image of a dataset, as the recipe prepares them.

    `backbones` and `precision` replace the recipe's. Augmented variants are left to `train`.
    """
    given = {"backbones": backbones, "precision": precision}
    chosen = load_recipe(load_recipe(recipe, settings), {key: value for key, value in given.items() if value})
    if not isinstance(chosen, PooledRecipe):
        raise UserError(f"The recipe {chosen.name} trains on pixels, so it has no features. Use `colpo train`.")
    opened = open_workspace(workspace)
    found = read_dataset(opened, dataset, [IMAGES])
    images, sets = found[IMAGES], feature_sets(opened, chosen)
    originals = keys_of(images["image_id"])
    filled = fill(Photos(opened, dataset, found.description), images, [(one, originals) for one in sets])
    return summary(dataset, sets, images, filled)


def summary(dataset: str, sets: Sequence[FeatureSet], images: pa.Table, filled: Filled) -> Extracted:
    skipped = sum(image_id in filled.unusable for image_id in images["image_id"].to_pylist()) if filled.unusable else 0
    reused = len(images) - filled.extracted - skipped
    return Extracted(dataset, [one.id for one in sets], filled.extracted, reused, skipped)


def fill(photos: Photos, images: pa.Table, wanted: Sequence[tuple[FeatureSet, pa.Table]]) -> Filled:
    """Compute the wanted keys that each feature set lacks. If it lacks none, nothing is started."""
    plans: dict[FeatureSet, Snapshot] = {}
    needs = []
    for feature_set in dict.fromkeys(one for one, _ in wanted):
        keys = pa.concat_tables(keys for one, keys in wanted if one == feature_set)
        lacking, snapshot = missing(feature_ledger(photos.workspace, feature_set.id), keys)
        if len(lacking):
            lacking = lacking.group_by(KEY, use_threads=False).aggregate([])
            needs.append(lacking.append_column("set", pa.array(np.full(len(lacking), len(plans)))))
            plans[feature_set] = snapshot
    filled = _compute(photos, images, plans, pa.concat_tables(needs)) if needs else Filled(0, {})
    for feature_set, _ in wanted:
        feature_ledger(photos.workspace, feature_set.id).sweep()
    return filled


def _compute(photos: Photos, images: pa.Table, plans: Mapping[FeatureSet, Snapshot], needs: pa.Table) -> Filled:
    from colpo_core.pipeline.compute.pool import run_on_actors
    from colpo_core.pipeline.extraction.extractor import Assignment, Extractor

    photos.check_visible()
    files = distinct(images)
    work = needs.group_by("image_id", use_threads=False).aggregate([("set", "list"), ("variant", "list")])
    work = work.rename_columns({"set_list": "sets", "variant_list": "variants"})
    work = work.append_column("paths", files["paths"].take(pc.index_in(work["image_id"], files["image_id"])))

    def batch(placement: Placement) -> tuple[int, int]:
        each = len(needs) / len(work)
        fewest, most = GPU_SHARD if placement.gpus else CPU_SHARD
        return max(1, round(fewest / each)), max(1, round(most * placement.cpus * len(plans) / each))

    for feature_set in plans:
        declare(photos.workspace, feature_set)
    assignments = [Assignment(one, Shipped.of(one.weights), planned) for one, planned in plans.items()]
    unusable: dict[str, str] = {}
    for outcome in run_on_actors(partial(Extractor, photos, assignments, uuid4().hex), work, "Extracting", batch):
        unusable |= {outcome.rows[0]["image_id"]: CRASHES} if outcome.result is None else outcome.result
    photos.give_up(unusable, images)
    return Filled(len(work) - len(unusable), unusable)
