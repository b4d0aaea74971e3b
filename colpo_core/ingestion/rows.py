"""A listing as the rows of the catalog, reusing all that the last ingest found out."""

import posixpath
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from colpo_core.datasets.rows import Listing, Photo
from colpo_core.ingestion.contents import Examined, examine
from colpo_core.store.catalog import Dataset, Description
from colpo_core.store.forgotten import Forgotten
from colpo_core.store.tables import FINGERPRINTS, IMAGES, LABELS, REJECTED, Table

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


def read_contents(photos: list[Photo], description: Description, before: Dataset | None, reread: bool) -> Contents:
    """Read the files whose size or time has changed, and inspect those whose content is new."""
    scores = {row[0]: row[1:] for row in columns(before, IMAGES, "image_id", *SCORES)}
    fingerprints: dict[str, bytes] = dict(columns(before, FINGERPRINTS, "image_id", "fingerprint"))
    seen = frozenset(scores.keys() & fingerprints.keys())
    same_root = before if before and before.description.root == description.root and not reread else None
    stamps = {row[1:]: row[0] for row in columns(same_root, IMAGES, "image_id", "path", "bytes", "modified_ns")}
    by_path, unread = {}, {}
    for photo in photos:
        if (image_id := stamps.get(photo.file)) in seen:
            by_path[photo.path] = Examined(image_id)
        elif photo.file.size > MAX_FILE_BYTES:
            by_path[photo.path] = Examined(problem=f"the file is over the limit of {MAX_FILE_BYTES // 10**9} GB")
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
    return Contents({path: Examined(path) for path in paths}, dict.fromkeys(paths, blank), dict.fromkeys(paths, b""))


def tabulate(
    name: str, listing: Listing, contents: Contents, before: Dataset | None, forgotten: Forgotten
) -> tuple[dict[str, pa.Table], int]:
    """Images, labels, rejections and fingerprints, and how many deleted patients' photos were kept out."""
    # Only extraction gives a rejection an image_id, and its verdict holds for as long as the content does.
    crashed = {image_id: why for image_id, why in columns(before, REJECTED, "image_id", "reason") if image_id}
    rejected: list[dict[str, str]] = []
    kept: list[tuple[Photo, str]] = []
    kept_out = []
    for photo in listing.photos:
        found = contents.by_path.get(photo.path)
        if not found or forgotten.covers(name, photo.site, photo.patient or "", found.image_id):
            kept_out.append(photo.path)
        elif found.image_id and found.image_id in crashed:
            rejected.append({"path": photo.path, "reason": crashed[found.image_id], "image_id": found.image_id})
        elif found.image_id and not found.problem:
            kept.append((photo, found.image_id))
        else:
            rejected.append({"path": photo.path, "reason": found.problem or ""})
    # A path may name a deleted patient, so what else lies in her folder is not listed either.
    hers = set(map(posixpath.dirname, kept_out)) - {posixpath.dirname(photo.path) for photo, _ in kept}
    rejected += [
        {"path": path, "reason": row.reason}
        for path, row in listing.left_out.items()
        if posixpath.dirname(path) not in hers and not (row.patient and forgotten.covers(name, row.site, row.patient))
    ]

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
    return tables, len(kept_out)
