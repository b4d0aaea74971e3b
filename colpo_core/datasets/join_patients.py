"""A sheet with a row per patient or visit, joined to a folder by the names in its paths."""

import re

from colpo_core.datasets.path_parts import names_in_sheet, read_paths
from colpo_core.datasets.patients import no_patients, skeleton
from colpo_core.datasets.records import MASKS, Records, merge
from colpo_core.datasets.rows import Listing, Photo, Record
from colpo_core.datasets.views import view_of
from colpo_core.datasets.words import name_key, quoted
from colpo_core.errors import UserError

Key = tuple[str, ...]


def match_patients(listing: Listing, records: Records, shared_ids: bool) -> dict[str, Record]:
    """Each photo's row, by its path. A photo that has none stays only if its patient was stated."""
    sheet = records.sheet
    if misplaced := [records.roles[role] for role in ("view", *MASKS) if role in records.roles]:
        raise UserError(
            f"{sheet.file.name} has {quoted(misplaced)}, which describes an image, but no path column. "
            "Name that with --path-column TITLE."
        )
    stated = any(photo.patient for photo in listing.photos)
    roles: list[str] = [role for role in ("patient", "site", "visit") if role in records.roles]
    rows = _one_row_each(records, roles)
    in_paths = read_paths(listing.photos, rows, roles)
    if listing.photos and "patient" not in in_paths:
        sheet.check()
        some = quoted(dict.fromkeys(record.facts["patient"] for record in rows), 3)
        cause = f"The patients of {sheet.file.name} ({some}) do not clearly match one part of the paths."
        raise no_patients(cause, listing.photos[0].path)

    by_key: dict[Key, list[Record]] = {}
    for record in rows:
        by_key.setdefault(tuple(name_key(record.facts.get(role, "")) for role in in_paths), []).append(record)
    names = [names_in_sheet(listing, rows, role) for role in in_paths]
    matched: dict[str, Record] = {}
    kept, strangers = [], set()
    for photo in listing.photos:
        key = tuple(name.get(getattr(photo, role) or "", "?") for role, name in zip(in_paths, names, strict=True))
        if found := by_key.get(key):
            for other in found[1:]:
                _complain_of_doubt(records, found[0], other, shared_ids)
            matched[photo.path] = found[0]
        else:
            strangers.add(photo.patient or "")
            listing.has_no_row(photo, sheet.file)
        if found or (stated and (photo.site or "site" not in roles)):
            listing.left_out.pop(photo.path, None)
            kept.append(photo)
    listing.photos = kept
    for role in set(roles) - set(in_paths) if not sheet.problems else ():
        _check_one_occasion(records, kept, matched, role)
    used = {record.row for record in matched.values()}
    unused = [record for record in rows if record.row not in used]
    listing.rows_without_photo += [f"row {r.row}: patient {r.facts['patient']}" for r in unused]
    listing.near_matches += _near_matches(strangers, {record.facts["patient"] for record in unused})
    if kept and not matched:
        sheet.check()
        raise UserError(
            f"No photo has a row in {sheet.file.name}. The paths give {quoted(sorted(strangers), 3)}, "
            f"and the sheet has {quoted((r.facts['patient'] for r in unused), 3)}. "
            "Make them agree with --patient-pattern or --patient-column."
        )
    return matched


def _one_row_each(records: Records, roles: list[str]) -> list[Record]:
    rows: dict[Key, Record] = {}
    for record in records.rows:
        if "patient" in record.facts:
            first = rows.setdefault(tuple(name_key(record.facts.get(role, "")) for role in roles), record)
            if first is not record:
                merge(records.sheet, first, record, f'patient "{record.facts["patient"]}"')
    return list(rows.values())


def _complain_of_doubt(records: Records, first: Record, other: Record, shared_ids: bool) -> None:
    role = "visit" if name_key(first.facts.get("visit", "")) != name_key(other.facts.get("visit", "")) else "site"
    if role == "site" and shared_ids:
        other.facts["site"] = first.facts.get("site", "")
        merge(records.sheet, first, other, f'patient "{first.facts["patient"]}"')
        return
    records.sheet.complain(
        other.row,
        f'patient "{other.facts["patient"]}" has another {role} in row {first.row}, and the paths do not '
        f"tell which a photo is from. Write the {role} as its folder is named, add a path column, "
        f"or mark the {{{role}}} in --patient-pattern.",
    )


def _check_one_occasion(records: Records, photos: list[Photo], rows: dict[str, Record], role: str) -> None:
    """A row for one visit or site must not label the folders of another that the sheet spells otherwise."""
    first: dict[int, str] = {}
    for photo in photos:
        if record := rows.get(photo.path):
            names = [name for name in photo.path.split("/")[:-1] if not view_of(name)]
            if role == "site":  # which stands above her folder
                names = names[: names.index(photo.patient)] if photo.patient in names else []
            folder = "/".join(names)
            if role in record.facts and first.setdefault(record.row, folder) != folder:
                records.sheet.complain(
                    record.row,
                    f'the {role} "{record.facts[role]}" may be "{first[record.row]}" or "{folder}". '
                    f"Write it as the folder is named, or pass --{role}-column none if it holds for both.",
                )


def _near_matches(in_paths: set[str], in_sheet: set[str]) -> list[str]:
    def likeness(name: str) -> str:
        lookalikes = re.sub(r"(?<=\d)o|o(?=o*\d)", "0", name_key(name))
        return re.sub(r"^\D+(?=\d)", "", skeleton(lookalikes))

    written = {likeness(name): name for name in sorted(in_sheet)}
    return [
        f'"{name}" in the paths and "{other}" in the sheet are not joined'
        for name in sorted(in_paths)
        if (other := written.get(likeness(name))) and name_key(other) != name_key(name)
    ]
