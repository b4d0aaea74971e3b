"""A sheet with a row per patient or visit, joined to a folder by the names in its paths."""

import posixpath
import re
from collections.abc import Iterable

from colpo_core.datasets.patients import no_patients, skeleton, unpadded
from colpo_core.datasets.records import MASKS, Record, Records, merge
from colpo_core.datasets.rows import Listing, Photo
from colpo_core.datasets.words import fold, quoted, tidy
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
    roles = [role for role in ("patient", "site", "visit") if role in records.roles]
    rows = _one_row_each(records, roles)
    in_paths = _read_paths(listing.photos, records, roles)
    if listing.photos and "patient" not in in_paths:
        sheet.check()
        some = quoted(dict.fromkeys(record.facts["patient"] for record in rows), 3)
        cause = f"The patients of {sheet.file.name} ({some}) do not clearly match one part of the paths."
        raise no_patients(cause, listing.photos[0].path)

    by_key: dict[Key, list[Record]] = {}
    for record in rows:
        by_key.setdefault(tuple(fold(record.facts.get(role, "")) for role in in_paths), []).append(record)
    names = [_names_in_sheet(listing, rows, role) for role in in_paths]
    matched: dict[str, Record] = {}
    kept, strangers = [], set()
    for photo in listing.photos:
        key = tuple(
            name.get(getattr(photo, role) or "", "?") for role, name in zip(in_paths, names, strict=True)
        )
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
            first = rows.setdefault(tuple(fold(record.facts.get(role, "")) for role in roles), record)
            if first is not record:
                merge(records.sheet, first, record, f'patient "{record.facts["patient"]}"')
    return list(rows.values())


def _complain_of_doubt(records: Records, first: Record, other: Record, shared_ids: bool) -> None:
    role = "visit" if fold(first.facts.get("visit", "")) != fold(other.facts.get("visit", "")) else "site"
    if role == "site" and shared_ids:
        other.facts["site"] = first.facts.get("site", "")
        merge(records.sheet, first, other, f'patient "{first.facts["patient"]}"')
        return
    records.sheet.complain(
        other.row,
        f'patient "{other.facts["patient"]}" has another {role} in row {first.row}, and the paths do not '
        f"tell which a photo is from. Add a path column, or mark the {{{role}}} in --patient-pattern.",
    )


def _parts(path: str, flat: bool) -> dict[int, str]:
    """The folders of a path by their depth or, where all files share one, the words of its name."""
    if not flat:
        return dict(enumerate(map(tidy, path.split("/")[:-1])))
    stem = tidy(posixpath.splitext(posixpath.basename(path))[0])
    words = re.split("[_ ]", stem)
    return {**dict(enumerate(words[:-1])), -1: words[-1]} if words[1:] else {0: stem}


def _read_paths(photos: list[Photo], records: Records, roles: list[str]) -> list[str]:
    """Fill in the roles that one part of the paths clearly holds, and return all that the photos now have."""
    flat = len({posixpath.dirname(photo.path) for photo in photos}) == 1
    parts = [_parts(photo.path, flat) for photo in photos]
    levels: dict[int, set[str]] = {}
    for path in parts:
        for level, name in path.items():
            levels.setdefault(level, set()).add(fold(name))
    sizes = {level: len(names) for level, names in levels.items()}
    found = []
    for role in roles:
        if any(getattr(photo, role) for photo in photos):
            found.append(role)
            taken = {fold(getattr(photo, role) or "") for photo in photos}
            levels = {level: names for level, names in levels.items() if names != taken}
            continue
        # Visits and photos are numbered like patients, but are fewer than the folders above them.
        eligible = {
            level: names
            for level, names in levels.items()
            if role != "patient" or all(sizes[level] >= sizes[at] for at in sizes if flat or at < level)
        }
        values = {fold(record.facts[role]) for record in records.rows if role in record.facts}
        if (best := _best_level(eligible, values)) is not None:
            found.append(role)
            del levels[best]
            for photo, path in zip(photos, parts, strict=True):
                setattr(photo, role, path.get(best))
    return found


def _best_level(levels: dict[int, set[str]], values: set[str]) -> int | None:
    loose = set(map(unpadded, values))
    fits = {
        level: (sum(unpadded(name) in loose for name in names), len(names & values))
        for level, names in levels.items()
    }
    best = [level for level, fit in fits.items() if fit[0] and fit == max(fits.values())]
    return best[0] if len(best) == 1 else None


def _names_in_sheet(listing: Listing, rows: list[Record], role: str) -> dict[str, str]:
    """What the sheet calls each name in the paths: the same or, where that leaves no doubt, 7 for 007."""
    written = {fold(record.facts.get(role, "")) for record in rows}
    named = {getattr(photo, role) or "" for photo in listing.photos}
    names = {name: fold(name) for name in named if fold(name) in written}
    ours, theirs = _grouped(named), _grouped(written)
    padded = sorted(number for number in ours if len(ours[number]) == len(theirs.get(number, ())) == 1)
    padded = [number for number in padded if ours[number][0] not in names]
    names.update({ours[number][0]: theirs[number][0] for number in padded})
    listing.near_matches += [
        f'{role} "{ours[number][0]}" in the paths is taken to be "{theirs[number][0]}" in the sheet'
        for number in padded
    ]
    return names


def _grouped(names: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name in filter(str.isdigit, names):
        groups.setdefault(unpadded(name), []).append(name)
    return groups


def _near_matches(in_paths: set[str], in_sheet: set[str]) -> list[str]:
    def likeness(name: str) -> str:
        lookalikes = re.sub(r"(?<=\d)o|o(?=o*\d)", "0", fold(name))
        return re.sub(r"^\D+(?=\d)", "", skeleton(lookalikes))

    written = {likeness(name): name for name in sorted(in_sheet)}
    return [
        f'"{name}" in the paths and "{other}" in the sheet are not joined'
        for name in sorted(in_paths)
        if (other := written.get(likeness(name))) and fold(other) != fold(name)
    ]
