"""Keeping a group of near copies together when some of its photos are deleted.

A large group is stored as a tree of pairs. Cut in two, its halves could fall into different folds.
"""

from collections.abc import Iterable
from dataclasses import replace

from colpo_core.ingestion.copies import other_datasets, with_near_copies
from colpo_core.store.catalog import Dataset, revise_dataset
from colpo_core.store.erasure import Erasure, among
from colpo_core.store.tables import FINGERPRINTS, NEAR_COPIES
from colpo_core.store.workspace import Workspace


def reconnect_copies(workspace: Workspace, erasure: Erasure, datasets: Iterable[str]) -> None:
    """Before the erasure: in one commit for each dataset, replace the pairs that will go by a new search."""

    def remaining(dataset: Dataset) -> Dataset:
        kept = dataset[FINGERPRINTS].filter(~among("image_id", erasure.gone))
        return replace(dataset, tables={**dataset.tables, FINGERPRINTS.name: kept})

    def reconnected(dataset: Dataset | None) -> Dataset | None:
        if dataset is None:
            return None
        others = [remaining(other) for other in other_datasets(workspace, dataset.name)]
        pairs = with_near_copies(remaining(dataset), dataset, others)[NEAR_COPIES]
        return replace(dataset, tables={**dataset.tables, NEAR_COPIES.name: pairs})

    for name in datasets:
        if erasure.subject.patient is not None or name != erasure.subject.dataset:
            revise_dataset(workspace, name, reconnected)
