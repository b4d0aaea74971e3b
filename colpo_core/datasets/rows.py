"""What reading a folder or a sheet takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from colpo_core.files import Listed, Location

NONE = "none"  # as an option's value, switches off what would be found or remembered


@dataclass(frozen=True)
class Options:
    """What the user said about a source. A dataset remembers it."""

    labels: str | None = None
    worksheet: str | None = None
    path_column: str | None = None
    patient_column: str | None = None
    visit_column: str | None = None
    view_column: str | None = None
    site_column: str | None = None
    cervix_mask_column: str | None = None
    lesion_mask_column: str | None = None
    patient_pattern: str | None = None
    each_image_a_patient: bool = False
    shared_ids: bool | None = None  # None where the user has not said
    lesion_mask_value: str | None = None  # mask values or outline labels, separated by commas
    cervix_mask_value: str | None = None
    masks_drawn_on: str | None = None  # "upright" or "stored", for photos with an EXIF rotation
    keep_columns: Sequence[str] = ()  # stored although their titles announce personal details
    needs_patients: bool = True  # False for photos that are only to be classified; never remembered


@dataclass(slots=True)
class Photo:
    file: Listed  # its path is relative to the root, or absolute where it lies outside
    patient: str | None = None
    visit: str | None = None
    view: str | None = None
    site: str | None = None
    cervix_mask: str | None = None
    lesion_mask: str | None = None
    labels: dict[str, str] = field(default_factory=dict)

    @property
    def path(self) -> str:
        return self.file.path


@dataclass(slots=True)
class Record:
    """What one row of a sheet says."""

    row: int
    facts: dict[str, str]  # by role; blank cells are left out
    labels: dict[str, str]


class LeftOut(NamedTuple):
    reason: str
    site: str | None = None
    patient: str | None = None  # where known, so that a deleted patient leaves no row here either


@dataclass
class Listing:
    """A source's photos, as far as names and sheets tell. No image has been opened."""

    root: Location
    layout: str
    photos: list[Photo] = field(default_factory=list)
    left_out: dict[str, LeftOut] = field(default_factory=dict)  # by path
    sheet: Location | None = None  # the user's own
    published_sheets: list[Location] = field(default_factory=list)  # those that came with the layout
    targets: dict[str, dict[str, Any]] = field(default_factory=dict)  # name to classes, positive and about
    masks_are_outlines: bool = False
    photos_without_row: list[str] = field(default_factory=list)
    rows_without_photo: list[str] = field(default_factory=list)
    near_matches: list[str] = field(default_factory=list)
    personal_columns: list[str] = field(default_factory=list)  # left out
    notes: list[str] = field(default_factory=list)

    def leave_out(self, photo: Photo, reason: str) -> None:
        self.left_out[photo.path] = LeftOut(reason, photo.site, photo.patient)

    def has_no_row(self, photo: Photo, sheet: Location) -> None:
        self.photos_without_row.append(photo.path)
        self.leave_out(photo, f"{sheet.name} has no row for this photo")


def declare(about: str, *classes: str, **columns: str) -> dict[str, Any]:
    """A target as a dataset describes it. Classes come mildest first, and of two the second is the positive one.

    `grade=COLUMN` names the ordered label beneath the target, and `unverified=COLUMN` a label that is "yes"
    for patients with no reference test.
    """
    return {"classes": list(classes), "positive": classes[1] if len(classes) == 2 else None, "about": about, **columns}


def yes_no(answer: bool) -> str:
    return "yes" if answer else "no"
