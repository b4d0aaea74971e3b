"""A sheet with a row per image."""

from collections.abc import Iterator

from colpo_core.datasets.records import MASKS, Records, merge
from colpo_core.datasets.rows import LeftOut, Listing, Photo, Record
from colpo_core.datasets.tree import Tree
from colpo_core.datasets.words import name_key, quoted
from colpo_core.files import Listed


def find_photos(listing: Listing, tree: Tree, records: Records, whole_folder: bool) -> dict[str, Record]:
    """Make the listing's photos those that the rows name, and return the row of each by its path."""
    sheet = records.sheet
    known = {photo.path: photo for photo in listing.photos}
    rows: dict[str, Record] = {}
    masks: set[str] = set()
    listing.photos = []
    for record, file in _located(listing, tree, records):
        for role in MASKS:
            if written := record.facts.pop(role, None):
                if len(found := tree.find(written, sheet.file, outside=True)) == 1:
                    record.facts[role] = found[0].path
                    masks.add(found[0].path)
                else:
                    listing.left_out[written] = _missing(records, record, role)
        if file.path in rows:
            merge(sheet, rows[file.path], record, f'the image "{file.path}"')
        else:
            rows[file.path] = record
            listing.photos.append(known.get(file.path) or Photo(file))
    for path in masks & rows.keys():
        sheet.complain(rows[path].row, f'"{path}" is named both as an image and as a mask.')
    absent = [record for record in records.rows if rows.get(record.facts.get("path", "")) is not record]
    masks |= {
        file.path
        for record in absent
        for role in MASKS
        if role in record.facts
        for file in tree.find(record.facts[role], sheet.file)
    }
    for path, photo in known.items():
        if path in rows or path in masks:
            continue
        if whole_folder:
            listing.has_no_row(photo, sheet.file)
        else:
            listing.photos_without_row.append(path)
    for path in rows:
        if path in listing.left_out:
            del listing.left_out[path]  # whatever its extension, a listed file goes to the decoder
    return rows


def _located(listing: Listing, tree: Tree, records: Records) -> Iterator[tuple[Record, Listed]]:
    sheet = records.sheet
    for record in records.rows:
        if not (written := record.facts.get("path")):
            if "patient" in record.facts:
                if not records.is_redcap:  # where a patient with no photo yet is no mistake
                    listing.left_out[f"{sheet.file.name}, row {record.row}"] = _missing(records, record, "path")
                listing.rows_without_photo.append(f"row {record.row}: no path")
            elif "patient" not in records.roles:  # else the blank patient is reported
                sheet.complain(record.row, "the path is blank. Fill it in, or remove the row.")
            continue
        found = tree.find(written, sheet.file, outside=sheet.file.parent == tree.root)
        if found[1:]:  # cameras number each patient's photos from 1
            names = {name_key(record.facts[role]) for role in ("patient", "visit", "site") if role in record.facts}
            found = [file for file in found if names and names <= set(name_key(file.path).split("/"))] or found
        if found[1:]:
            paths = quoted((file.path for file in found), 3)
            sheet.complain(record.row, f'"{written}" may be any of {paths}. Write its whole path.')
        elif found:
            record.facts["path"] = found[0].path
            yield record, found[0]
        else:
            listing.left_out[written.replace("\\", "/")] = _missing(records, record, "file")
            listing.rows_without_photo.append(f"row {record.row}: {written}")


def _missing(records: Records, record: Record, what: str) -> LeftOut:
    reason = f"{records.sheet.file.name}, row {record.row}: the {what.replace('_', ' ')} is missing"
    return LeftOut(reason, record.facts.get("site"), record.facts.get("patient"))
