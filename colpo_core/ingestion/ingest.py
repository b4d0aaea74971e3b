"""Catalog a folder or a sheet."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from colpo_core.datasets.rows import Listing
from colpo_core.datasets.source import read_source
from colpo_core.datasets.words import counted, few
from colpo_core.errors import UserError
from colpo_core.files import Location
from colpo_core.imaging.masks import Frame
from colpo_core.ingestion import copies, findings, rows
from colpo_core.ingestion.masks import check_masks
from colpo_core.ingestion.options import default_name, recall, to_remember
from colpo_core.ingestion.recoloured import drop_stale_features
from colpo_core.store.catalog import Dataset, Description, check_name, find_dataset, revise_dataset
from colpo_core.store.forgotten import read_forgotten
from colpo_core.store.tables import IMAGES, NEAR_COPIES, REJECTED
from colpo_core.store.workspace import WorkspaceLike, open_workspace


@dataclass(frozen=True)
class Ingested:
    dataset: str
    images: int
    patients: int
    rejected: int
    root: str
    layout: str
    dry_run: bool
    changes: findings.Changes | None  # a dry run opens no image, so it cannot tell
    views: dict[str, int]
    classes: dict[str, dict[str, dict[str, int]]]  # target, value, then "images" and "patients"
    rejections: dict[str, str]  # path to reason
    forgotten: int  # photos of deleted patients that were kept out
    photos_without_row: list[str]
    rows_without_photo: list[str]
    near_matches: list[str]
    conflicts: list[findings.Conflict]
    shared_photos: list[findings.SharedPhoto]
    copies_elsewhere: dict[str, int]  # other dataset to the number of these photos that it holds
    personal_columns: list[str]  # left out, for their titles announce names and the like
    notes: list[str]


def ingest(
    source: str | os.PathLike[str],
    *,
    name: str | None = None,
    labels: str | os.PathLike[str] | None = None,
    worksheet: str | None = None,
    path_column: str | None = None,
    patient_column: str | None = None,
    visit_column: str | None = None,
    view_column: str | None = None,
    site_column: str | None = None,
    cervix_mask_column: str | None = None,
    lesion_mask_column: str | None = None,
    patient_pattern: str | None = None,
    each_image_a_patient: bool | None = None,
    shared_ids: bool | None = None,
    lesion_mask_value: str | int | None = None,
    cervix_mask_value: str | int | None = None,
    masks_drawn_on: Frame | None = None,
    keep_columns: Sequence[str] | None = None,
    new_root: bool = False,
    allow_empty: bool = False,
    reread: bool = False,
    dry_run: bool = False,
    synthetic: bool = False,
    workspace: WorkspaceLike = None,
) -> Ingested:
    """Catalog a folder, or a sheet with a path column, as a dataset, or bring that dataset up to date.

    An option left at None keeps its value from the dataset's last ingest. A `dry_run` reads names, sheets and
    DICOM headers only, and stores nothing.
    """
    given = {
        "labels": labels,
        "worksheet": worksheet,
        "path_column": path_column,
        "patient_column": patient_column,
        "visit_column": visit_column,
        "view_column": view_column,
        "site_column": site_column,
        "cervix_mask_column": cervix_mask_column,
        "lesion_mask_column": lesion_mask_column,
        "patient_pattern": patient_pattern,
        "each_image_a_patient": each_image_a_patient,
        "shared_ids": shared_ids,
        "lesion_mask_value": None if lesion_mask_value is None else str(lesion_mask_value),
        "cervix_mask_value": None if cervix_mask_value is None else str(cervix_mask_value),
        "masks_drawn_on": masks_drawn_on,
        "keep_columns": [keep_columns] if isinstance(keep_columns, str) else keep_columns,
    }
    space, place = open_workspace(workspace), Location.of(source)
    name = check_name(name or default_name(place))
    if not (place.is_folder() or place.is_file()):
        raise UserError(f"{place} does not exist. Check the path, and that its drive is mounted.")
    root = place if place.is_folder() else place.parent
    if labels and place != root and Location.of(labels) != place:
        raise UserError("--labels joins a sheet to a folder. Give the folder of images as the source.")
    before = find_dataset(space, name)
    _check_root(before, root, new_root)
    last = before.description if before else None
    options = recall(given, last, root)
    listing = read_source(place, options, space.root)
    synthetic = synthetic or bool(last and last.synthetic and last.root == root.uri)
    remembered = to_remember(options, listing)
    description = Description(
        root.uri, listing.layout, remembered, listing.targets, listing.masks_are_outlines, synthetic
    )

    forgotten = read_forgotten(space)
    photos = [photo for photo in listing.photos if not forgotten.covers(name, photo.site, photo.patient or "")]
    if dry_run:
        tables, kept_out = rows.tabulate(name, listing, rows.unopened(photos), before, forgotten)
        dataset = Dataset(name, description, tables | {NEAR_COPIES.name: NEAR_COPIES.of([])})
        return _summarise(dataset, listing, None, kept_out, [])

    check_masks(listing, photos, description)
    contents = rows.read_contents(photos, description, before, reread)
    if len(contents.unread) == len(photos):
        _check_all_read(contents, "Nothing was changed.")
    drop_stale_features(space, contents)
    attempts = []

    def revised(latest: Dataset | None) -> Dataset:
        # Reading may have taken hours, in which other jobs ingested, rejected images or deleted patients.
        _check_root(latest, root, new_root)
        tables, kept_out = rows.tabulate(name, listing, contents, latest, read_forgotten(space))
        others = copies.other_datasets(space, name)
        dataset = copies.with_near_copies(Dataset(name, description, tables), latest, others)
        _check_not_empty(dataset, allow_empty)
        summary = _summarise(dataset, listing, findings.compare(latest, dataset), kept_out, others)
        attempts.append((summary, copies.image_ids(dataset, *others)))
        space.create()
        return dataset

    revise_dataset(space, name, revised)
    summary, compared = attempts[-1]
    copies.catch_up(space, name, compared)
    _check_all_read(contents, "The others are catalogued.")
    return summary


def _check_all_read(contents: rows.Contents, outcome: str) -> None:
    """A dataset that lacks good photos must not pass for a whole one."""
    if unread := [f"{path} ({cause})" for path, cause in contents.unread.items()]:
        raise UserError(
            f"{counted(len(unread), 'photo')} could not be read in several attempts: {few(unread, 3)}. {outcome} "
            "Run the command again once the storage answers or more memory is free, or move those files away."
        )


def _check_root(before: Dataset | None, root: Location, new_root: bool) -> None:
    if before and before.description.root != root.uri and not new_root:
        raise UserError(
            f'The dataset "{before.name}" was ingested from {before.description.root}, not from {root}. '
            "Give the new one another --name, or pass --new-root if the folder has moved."
        )


def _check_not_empty(dataset: Dataset, allow_empty: bool) -> None:
    if dataset[IMAGES].num_rows or allow_empty:
        return
    rejected = [f"{path} ({reason})" for path, reason in rows.columns(dataset, REJECTED, "path", "reason")]
    raise UserError(
        f"Found no usable image in {dataset.description.root}, so nothing was changed. "
        + (f"Left out: {few(rejected, 3)}. " if rejected else "")
        + "Check the path and that its drive is mounted. A sheet's paths are relative to the sheet, or "
        "to the folder in `colpo ingest FOLDER --labels SHEET`. To empty the dataset, pass --allow-empty."
    )


def _summarise(
    dataset: Dataset, listing: Listing, changes: findings.Changes | None, kept_out: int, others: list[Dataset]
) -> Ingested:
    labels, patients = findings.labels_by_path(dataset), findings.patients_by_path(dataset)
    classes = findings.count_classes(dataset, labels, patients)
    stated = findings.findings_only(labels, classes)
    return Ingested(
        dataset=dataset.name,
        images=len(patients),
        patients=len(set(patients.values())),
        rejected=dataset[REJECTED].num_rows,
        root=dataset.description.root,
        layout=listing.layout,
        dry_run=changes is None,
        changes=changes,
        views=dict(Counter(filter(None, dataset[IMAGES]["view"].to_pylist())).most_common()),
        classes=classes,
        rejections=dict(rows.columns(dataset, REJECTED, "path", "reason")),
        forgotten=kept_out,
        photos_without_row=listing.photos_without_row,
        rows_without_photo=listing.rows_without_photo,
        near_matches=listing.near_matches,
        conflicts=findings.find_conflicts(dataset, stated, patients),
        shared_photos=findings.find_shared_photos(dataset, stated, patients),
        copies_elsewhere=findings.count_copies_elsewhere(dataset, others),
        personal_columns=listing.personal_columns,
        notes=listing.notes,
    )
