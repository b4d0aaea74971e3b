"""Filling in the vectors that the store lacks."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Literal
from uuid import uuid4

import pyarrow as pa

from colpo_core.cohorts.photos import CRASHES, Photos
from colpo_core.errors import UserError
from colpo_core.networks.hardware import Precision
from colpo_core.pipeline.compute import cluster
from colpo_core.pipeline.compute.placement import MOST_THREADS, Placement
from colpo_core.pipeline.compute.pool import run_on_actors
from colpo_core.pipeline.extraction.plan import Plan, plan_dataset, plan_keys
from colpo_core.pipeline.extraction.sets import feature_sets
from colpo_core.recipes.loading import RecipeLike, Settings, load_recipe
from colpo_core.recipes.schema import PooledRecipe
from colpo_core.store.catalog import read_description
from colpo_core.store.features import FeatureSet, declare, feature_ledger
from colpo_core.store.tables import IMAGES
from colpo_core.store.workspace import WorkspaceLike, open_workspace

# The fewest and the most vectors that a worker takes at a time. A GPU waits between two such lots, so its own are
# large, and are committed in parts. A killed job loses seconds of work.
CPU_LOT, GPU_LOT = (8, 128), (512, 32_768)
SECONDS_PER_VECTOR = 0.1  # on one core, for a network like ResNet50 at 224 pixels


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
    photos = Photos(opened, dataset, read_description(opened, dataset, [IMAGES]))
    sets = feature_sets(opened, chosen)
    with ExitStack() as cleanup:
        plan, images = plan_dataset(photos, sets, cleanup)
        filled, skipped = _carry_out(photos, plan, sets)
    return Extracted(dataset, [one.id for one in sets], filled.extracted, images - filled.extracted - skipped, skipped)


def summary(dataset: str, sets: Sequence[FeatureSet], images: pa.Table, filled: Filled) -> Extracted:
    skipped = sum(image_id in filled.unusable for image_id in images["image_id"].to_pylist()) if filled.unusable else 0
    reused = len(images) - filled.extracted - skipped
    return Extracted(dataset, [one.id for one in sets], filled.extracted, reused, skipped)


def fill(photos: Photos, images: pa.Table, wanted: Sequence[tuple[FeatureSet, pa.Table]]) -> Filled:
    """Compute the wanted keys that each feature set lacks. If it lacks none, nothing is started."""
    return _carry_out(photos, plan_keys(photos, images, wanted), [one for one, _ in wanted])[0]


def _carry_out(photos: Photos, plan: Plan, sets: Sequence[FeatureSet]) -> tuple[Filled, int]:
    """Also returns how many files could not be used."""
    unusable, files = _compute(photos, plan) if plan.sets else ({}, [])
    if unusable:
        photos.give_up(unusable, pa.Table.from_pylist(files))
    for feature_set in sets:
        feature_ledger(photos.workspace, feature_set.id).sweep()
    return Filled(len(plan.work) - len(unusable), unusable), len(files)


def _compute(photos: Photos, plan: Plan) -> tuple[dict[str, str], list[dict[str, str]]]:
    """Returns the reason for each `image_id` that could not be used, and those images' files."""
    from colpo_core.pipeline.extraction.extractor import Assignment, Extractor

    photos.check_visible()
    each = plan.vectors / len(plan.work)

    def batch(placement: Placement) -> tuple[int, int]:
        fewest, most = GPU_LOT if placement.gpus else CPU_LOT
        threads = 1 if placement.gpus else min(placement.cpus, MOST_THREADS)
        return max(1, round(fewest / each)), max(1, round(most * threads * len(plan.sets) / each))

    for feature_set in plan.sets:
        declare(photos.workspace, feature_set)
    assignments = [Assignment.of(one, planned) for one, planned in plan.sets.items()]
    start = partial(Extractor, photos, assignments, uuid4().hex)
    unusable, files = dict[str, str](), []
    use_gpus = any(one.precision != "int8" for one in plan.sets)
    for outcome in run_on_actors(start, plan.work, "Extracting", batch, use_gpus, each * SECONDS_PER_VECTOR):
        reasons = {outcome.rows[0]["image_id"]: CRASHES} if outcome.result is None else outcome.result
        unusable |= reasons
        failed = (row for row in outcome.rows if row["image_id"] in reasons)
        files += [{"image_id": row["image_id"], "path": path} for row in failed for path in row["paths"]]
    return unusable, files
