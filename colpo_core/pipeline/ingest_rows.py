"""A listing as the rows of the catalog, reusing all that the last ingest found out."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from colpo_core.datasets.rows import Listing, Photo
from colpo_core.imaging.duplicates import near_copies
from colpo_core.pipeline.ingest_files import Examined, examine
from colpo_core.store.catalog import Dataset, Description, descriptions, find_dataset
from colpo_core.store.forgotten import Forgotten
from colpo_core.store.tables import FINGERPRINTS, IMAGES, LABELS, NEAR_COPIES, REJECTED, Table
from colpo_core.store.workspace import Workspace

MAX_FILE_BYTES = 10**9
SCORES = ("width", "height", "blur", "glare", "exposure")
FACTS = ("patient", "visit", "view", "site", "cervix_mask", "lesion_mask")


def columns(dataset: Dataset | None, table: Table, *names: str) -> list[tuple[Any, ...]]:
    """Some columns of a table, as rows."""
    return list(zip(*(dataset[table][name].to_pylist() for name in names), strict=True)) if dataset else []


@dataclass(frozen=True)
class Contents:
    """What is in the files."""

    by_path: dict[str, Examined]
    scores: dict[str, tuple[Any, ...]]  # by image_id
    fingerprints: dict[str, bytes]


def read_contents(photos: list[Photo], description: Description, before: Dataset | None) -> Contents:
    """Read the files whose size or time has changed, and inspect those whose content is new."""
    scores = {row[0]: row[1:] for row in columns(before, IMAGES, "image_id", *SCORES)}
    fingerprints: dict[str, bytes] = dict(columns(before, FINGERPRINTS, "image_id", "fingerprint"))
    seen = frozenset(scores.keys() & fingerprints.keys())
    same_root = before if before and before.description.root == description.root else None
    stamps = {
        row[1:]: row[0] for row in columns(same_root, IMAGES, "image_id", "path", "bytes", "modified_ns")
    }
    by_path, unread = {}, {}
    for photo in photos:
        if (image_id := stamps.get(photo.file)) in seen:
            by_path[photo.path] = Examined(image_id)
        elif photo.file.size > MAX_FILE_BYTES:
            by_path[photo.path] = Examined(
                problem=f"the file is over the limit of {MAX_FILE_BYTES // 10**9} GB"
            )
        else:
            unread[description.locate(photo.path)] = photo.path
    for file, found in examine(list(unread), seen).items():
        by_path[unread[file]] = found._replace(inspection=None)
        if found.image_id and found.inspection:
            scores[found.image_id] = tuple(getattr(found.inspection, name) for name in SCORES)
            fingerprints[found.image_id] = found.inspection.fingerprint
    return Contents(by_path, scores, fingerprints)


def unopened(photos: list[Photo]) -> Contents:
    """For a dry run: every photo is taken to be sound and unlike the others."""
    paths = [photo.path for photo in photos]
    blank = (None,) * len(SCORES)
    return Contents(
        {path: Examined(path) for path in paths}, dict.fromkeys(paths, blank), dict.fromkeys(paths, b"")
    )


def tabulate(
    name: str, listing: Listing, contents: Contents, before: Dataset | None, forgotten: Forgotten
) -> tuple[dict[str, pa.Table], int]:
    """Images, labels, rejections and fingerprints, and how many deleted patients' photos were kept out."""
    # Only extraction gives a rejection an image_id, and its verdict holds for as long as the content does.
    crashed = {image_id: why for image_id, why in columns(before, REJECTED, "image_id", "reason") if image_id}
    rejected = [
        {"path": path, "reason": row.reason}
        for path, row in listing.left_out.items()
        if not (row.patient and forgotten.covers(name, row.site, row.patient))
    ]
    kept: list[tuple[Photo, str]] = []
    kept_out = 0
    for photo in listing.photos:
        found = contents.by_path.get(photo.path)
        if not found or forgotten.covers(name, photo.site, photo.patient or "", found.image_id):
            kept_out += 1
        elif found.image_id in crashed:
            rejected.append(
                {"path": photo.path, "reason": crashed[found.image_id], "image_id": found.image_id}
            )
        elif found.image_id and not found.problem:
            kept.append((photo, found.image_id))
        else:
            rejected.append({"path": photo.path, "reason": found.problem or ""})

    images = {
        "path": [photo.path for photo, _ in kept],
        "image_id": [image_id for _, image_id in kept],
        "bytes": [photo.file.size for photo, _ in kept],
        "modified_ns": [photo.file.modified_ns for photo, _ in kept],
        **{fact: [getattr(photo, fact) for photo, _ in kept] for fact in FACTS},
        **{score: [contents.scores[image_id][at] for _, image_id in kept] for at, score in enumerate(SCORES)},
    }
    labels = {
        "path": [photo.path for photo, _ in kept for _ in photo.labels],
        "image_id": [image_id for photo, image_id in kept for _ in photo.labels],
        "target": [target for photo, _ in kept for target in photo.labels],
        "value": [value for photo, _ in kept for value in photo.labels.values()],
    }
    distinct = list(dict.fromkeys(image_id for _, image_id in kept))
    fingerprints = {"image_id": distinct, "fingerprint": [contents.fingerprints[each] for each in distinct]}
    tables = {
        IMAGES.name: pa.table(images, schema=IMAGES.stored),
        LABELS.name: pa.table(labels, schema=LABELS.stored),
        REJECTED.name: REJECTED.of(sorted(rejected, key=lambda row: row["path"])),
        FINGERPRINTS.name: pa.table(fingerprints, schema=FINGERPRINTS.stored),
    }
    return tables, kept_out


def other_datasets(workspace: Workspace, name: str, *tables: Table) -> list[Dataset]:
    found = (find_dataset(workspace, other, tables) for other in descriptions(workspace) if other != name)
    return [dataset for dataset in found if dataset]


def find_near_copies(own: pa.Table, before: Dataset | None, others: list[Dataset]) -> pa.Table:
    """Keep the pairs whose photos are still there, and search for the new fingerprints alone."""
    searched = before[FINGERPRINTS]["image_id"].combine_chunks() if before else pa.array([], pa.string())
    new = own.filter(pc.invert(pc.is_in(own["image_id"], searched)))
    ours = set(own["image_id"].to_pylist())
    everything = pa.concat_tables([own, *(other[FINGERPRINTS] for other in others)])
    present = set(everything["image_id"].to_pylist())
    pairs = [
        pair for pair in columns(before, NEAR_COPIES, "image_id", "other_image_id") if present >= {*pair}
    ]
    if new.num_rows:
        known = dict(zip(*everything.select(["image_id", "fingerprint"]).to_pydict().values(), strict=True))
        fresh = {image_id: known.pop(image_id) for image_id in new["image_id"].to_pylist()}
        ids = [*fresh, *known]
        pairs += [(ids[i], ids[j]) for i, j in near_copies(list(fresh.values()), list(known.values()))]
    # Each pair stands once, with a photo of this dataset first.
    ordered = {tuple(sorted(pair, key=lambda each: (each not in ours, each))) for pair in pairs}
    return NEAR_COPIES.of([{"image_id": a, "other_image_id": b} for a, b in sorted(ordered) if a in ours])
