"""What an ingest assumes where the user is silent: the dataset's name, and the options of its last ingest."""

import posixpath
import re
from dataclasses import asdict, replace
from typing import Any

from colpo_core.datasets.rows import NONE, Listing, Options
from colpo_core.errors import UserError
from colpo_core.files import Location
from colpo_core.store.catalog import Description

VAGUE_FOLDERS = ("dataset", "data", "images")


def default_name(source: Location) -> str:
    name = source.name
    if not source.is_folder():
        name = posixpath.splitext(name)[0]
        if name.lower() == "labels":  # one name for a folder and for its own sheet
            return default_name(source.parent)
    elif name.lower() in VAGUE_FOLDERS:
        name = source.parent.name or name
    return re.sub(r"[^\w.-]+", "-", name).strip("-.")[:100] or "dataset"


def recall(given: dict[str, Any], last: Description | None, root: Location) -> Options:
    """The options given now, and those of the last ingest where none replaces them."""
    given = {key: value for key, value in given.items() if value not in (None, (), [])}
    if given.get("each_image_a_patient") and given.get("patient_pattern", NONE) != NONE:
        raise UserError("--each-image-a-patient contradicts --patient-pattern. Pass one of them.")
    if given.get("masks_drawn_on") not in (None, "upright", "stored"):
        raise UserError(f'masks_drawn_on is "upright" or "stored", not "{given["masks_drawn_on"]}".')
    if given.get("labels", NONE) != NONE:
        given["labels"] = Location.of(given["labels"]).uri
    remembered = dict(last.options) if last else {}
    if last and remembered.get("labels", NONE) != NONE:
        remembered["labels"] = replace(last, root=root.uri).locate(remembered["labels"]).uri
    if given.keys() & {"patient_column", "patient_pattern"}:
        remembered.pop("each_image_a_patient", None)
    if given.get("each_image_a_patient") or given.get("patient_pattern") == NONE:
        given["patient_pattern"] = None
    return Options(**remembered | given)


def to_remember(options: Options, listing: Listing) -> dict[str, Any]:
    if listing.sheet:  # relative where it can be, so that it follows a folder that moves
        options = replace(options, labels=listing.sheet.uri.removeprefix(f"{listing.root}/"))
    remembered = {key: value for key, value in asdict(options).items() if value and key != "needs_patients"}
    return remembered if options.shared_ids is None else remembered | {"shared_ids": options.shared_ids}
