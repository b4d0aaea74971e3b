"""Near copies of a dataset's photos, within it and in the workspace's other datasets."""

from collections.abc import Iterable
from dataclasses import replace

from colpo_core.imaging.duplicates import near_copies
from colpo_core.ingestion.rows import columns
from colpo_core.store.catalog import Dataset, descriptions, find_dataset, revise_dataset
from colpo_core.store.tables import FINGERPRINTS, NEAR_COPIES
from colpo_core.store.workspace import Workspace


def other_datasets(workspace: Workspace, name: str) -> list[Dataset]:
    others = (other for other in descriptions(workspace) if other != name)
    return list(filter(None, (find_dataset(workspace, other, (FINGERPRINTS, NEAR_COPIES)) for other in others)))


def image_ids(*datasets: Dataset | None) -> set[str]:
    return {image_id for dataset in datasets for (image_id,) in columns(dataset, FINGERPRINTS, "image_id")}


def copy_pairs(*datasets: Dataset | None) -> list[tuple[str, ...]]:
    return [pair for dataset in datasets for pair in columns(dataset, NEAR_COPIES, "image_id", "other_image_id")]


def with_near_copies(dataset: Dataset, before: Dataset | None, others: list[Dataset]) -> Dataset:
    """Keep the pairs whose photos are still there, and search for the new fingerprints alone."""
    present = image_ids(dataset, *others)
    kept = [pair for pair in copy_pairs(before) if present.issuperset(pair)]
    # A large group of copies may have hung together through a photo that is gone.
    orphans = {each for pair in copy_pairs(before) if not present.issuperset(pair) for each in pair} & present
    new = (image_ids(dataset) - image_ids(before)) | orphans
    # Apart, so that no two of our photos hang together through another dataset's alone.
    ours, datasets = new & image_ids(dataset), [dataset, *others]
    return _with_pairs(dataset, kept + _search(ours, datasets) + _search(new - ours, datasets))


def catch_up(workspace: Workspace, name: str, compared: set[str]) -> None:
    """Compare with the photos that other ingests committed during this one, for they could not see ours."""
    others = other_datasets(workspace, name)
    if not (late := image_ids(*others) - compared):
        return

    def revised(dataset: Dataset | None) -> Dataset | None:
        return dataset and _with_pairs(dataset, copy_pairs(dataset) + _search(late, [dataset, *others]))

    revise_dataset(workspace, name, revised)


def _search(new: set[str], datasets: list[Dataset]) -> list[tuple[str, ...]]:
    if not new:
        return []
    known = {row[0]: row[1] for each in datasets for row in columns(each, FINGERPRINTS, "image_id", "fingerprint")}
    fresh = {image_id: known.pop(image_id) for image_id in sorted(new)}
    ids = [*fresh, *known]
    return [(ids[i], ids[j]) for i, j in near_copies(list(fresh.values()), list(known.values()))]


def _with_pairs(dataset: Dataset, pairs: Iterable[tuple[str, ...]]) -> Dataset:
    """Each pair stands once, with a photo of this dataset first."""
    ours = image_ids(dataset)
    ordered = {tuple(sorted(pair, key=lambda each: (each not in ours, each))) for pair in pairs}
    table = NEAR_COPIES.of([{"image_id": a, "other_image_id": b} for a, b in sorted(ordered) if a in ours])
    return replace(dataset, tables={**dataset.tables, NEAR_COPIES.name: table})
