"""A listing as the rows of the catalog, reusing all that the last ingest found out."""

import posixpath
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from colpo_core.datasets.rows import Listing, Photo
from colpo_core.files import Listed
from colpo_core.ingestion.contents import Examined, examine
from colpo_core.store.catalog import Dataset, Description
from colpo_core.store.forgotten import Forgotten
from colpo_core.store.tables import FINGERPRINTS, IMAGES, LABELS, REJECTED, Table

MAX_FILE_BYTES = 10**9
SCORES = ("width", "height", "blur", "glare", "exposure", "recoloured")
# Extraction once gave this reason for a worker that was killed from outside, too.
UNPROVEN_CRASH = "it crashes the decoder"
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
    recoloured: frozenset[str] = frozenset()  # newly inspected photos whose colour profile is converted
    reread: bool = False

    @property
    def unread(self) -> dict[str, str]:
        """The cause, by path, for files that a passing failure kept from being read."""
        return {path: found.problem or "" for path, found in self.by_path.items() if found.passing}


def read_contents(photos: list[Photo], description: Description, before: Dataset | None, reread: bool) -> Contents:
    """Read the files whose size or time has changed, and inspect those whose content is new."""
    scores = {row[0]: row[1:] for row in columns(before, IMAGES, "image_id", *SCORES)}
    fingerprints: dict[str, bytes] = dict(columns(before, FINGERPRINTS, "image_id", "fingerprint"))
    # A row with no `recoloured` is from before colour profiles were applied, and is inspected again.
    seen = frozenset(image_id for image_id in scores.keys() & fingerprints.keys() if scores[image_id][-1] is not None)
    same_root = before if before and before.description.root == description.root and not reread else None
    stamps = {row[1:]: row[0] for row in columns(same_root, IMAGES, "image_id", "path", "bytes", "modified_ns")}
    by_path, unread, recoloured = {}, {}, set()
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
            recoloured |= {found.image_id} if found.inspection.recoloured else set()
    return Contents(by_path, scores, fingerprints, frozenset(recoloured), reread)


def unopened(photos: list[Photo]) -> Contents:
    """For a dry run: every photo is taken to be sound and unlike the others."""
    paths = [photo.path for photo in photos]
    blank = (None,) * len(SCORES)
    return Contents({path: Examined(path) for path in paths}, dict.fromkeys(paths, blank), dict.fromkeys(paths, b""))


def tabulate(
    name: str, listing: Listing, contents: Contents, before: Dataset | None, forgotten: Forgotten
) -> tuple[dict[str, pa.Table], int]:
    """Images, labels, rejections and fingerprints, and how many deleted patients' photos were kept out."""
    # Only extraction gives a rejection an image_id. Its verdict holds until the content changes or is reread.
    verdicts = [] if contents.reread else columns(before, REJECTED, "image_id", "reason")
    crashed = {image_id: why for image_id, why in verdicts if image_id and why != UNPROVEN_CRASH}
    rows_before = columns(before if contents.unread else None, IMAGES, "path", "bytes", "modified_ns", "image_id")
    earlier = {row[0]: (Listed(*row[:3]), row[3]) for row in rows_before if row[3] in contents.fingerprints}
    rejected: list[dict[str, Any]] = []
    kept: list[tuple[Photo, str]] = []
    kept_out = []
    for photo in listing.photos:
        found = contents.by_path.get(photo.path)
        if found and found.passing:
            if photo.path not in earlier:
                continue
            file, image_id = earlier[photo.path]  # its row stays as it was, so the next ingest looks again
            photo, found = replace(photo, file=file), Examined(image_id)
        row = {"path": photo.path, "patient": photo.patient, "site": photo.site}
        if not found or forgotten.covers(name, photo.site, photo.patient or "", found.image_id):
            kept_out.append(photo.path)
        elif found.image_id and found.image_id in crashed:
            rejected.append(row | {"reason": crashed[found.image_id], "image_id": found.image_id})
        elif found.image_id and not found.problem:
            kept.append((photo, found.image_id))
        else:
            rejected.append(row | {"reason": found.problem or ""})
    # A path may name a deleted patient, so what else lies in her folder is not listed either.
    hers = set(map(posixpath.dirname, kept_out)) - {posixpath.dirname(photo.path) for photo, _ in kept}
    rejected += [
        {"path": path, **row._asdict()}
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
