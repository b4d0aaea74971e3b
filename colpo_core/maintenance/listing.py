"""What a workspace holds."""

import json
from dataclasses import dataclass
from typing import Any

from colpo_core.store.catalog import descriptions, find_dataset
from colpo_core.store.features import key_files
from colpo_core.store.ledger import Ledger
from colpo_core.store.rewriting import stored_images
from colpo_core.store.tables import FEATURES, IMAGES, LABELS, REJECTED
from colpo_core.store.workspace import WorkspaceLike, open_workspace


@dataclass(frozen=True)
class ListedDataset:
    dataset: str
    images: int
    patients: int
    rejected: int
    targets: list[str]
    layout: str
    root: str


@dataclass(frozen=True)
class ListedFeatureSet:
    feature_set: str
    backbone: str
    precision: str
    preprocessing: dict[str, Any]
    images: int
    vectors: int  # one for each image and variant
    files: int
    bytes: int


def list_datasets(*, workspace: WorkspaceLike = None) -> list[ListedDataset]:
    opened, listed = open_workspace(workspace), []
    for name in descriptions(opened):
        if found := find_dataset(opened, name, (IMAGES, LABELS, REJECTED)):
            images, about = found[IMAGES], found.description
            patients = images.group_by(["patient"] if about.options.get("shared_ids") else ["site", "patient"])
            counts = len(images), len(patients.aggregate([])), len(found[REJECTED])
            targets = sorted(found[LABELS]["target"].unique().to_pylist())
            listed.append(ListedDataset(name, *counts, targets, about.layout, about.root))
    return listed


def list_feature_sets(*, workspace: WorkspaceLike = None) -> list[ListedFeatureSet]:
    listed = []
    for ledger in Ledger.all(open_workspace(workspace), "feature_set"):
        snapshot = ledger.snapshot()
        if about := snapshot.about:
            files = snapshot.files(FEATURES)
            listed.append(
                ListedFeatureSet(
                    feature_set=ledger.value,
                    backbone=about["backbone"],
                    precision=about["precision"],
                    preprocessing=json.loads(about["preprocessing"]),
                    images=len(stored_images(ledger)),
                    vectors=sum(file.rows for file in key_files(snapshot.shards)),
                    files=len(files),
                    bytes=sum(file.size for file in files),
                )
            )
    return listed
