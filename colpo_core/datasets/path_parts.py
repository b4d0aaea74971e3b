"""Which part of the paths holds the patients, visits or sites that a sheet names."""

import posixpath
import re
from collections.abc import Iterable

from colpo_core.datasets.patients import unpadded
from colpo_core.datasets.rows import Listing, Photo, Record
from colpo_core.datasets.words import name_key, tidy

WHOLE_NAME = -1


def read_paths(photos: list[Photo], rows: list[Record], roles: list[str]) -> list[str]:
    """Fill in the roles that one part of the paths clearly holds, and return all that the photos now have."""
    folders = {posixpath.dirname(photo.path) for photo in photos}
    patients = {loosely("patient", record.facts["patient"]) for record in rows}
    flat = len(folders) == 1 and patients.isdisjoint(loosely("patient", name) for name in min(folders).split("/"))
    parts = [_parts(photo.path, flat) for photo in photos]
    levels: dict[int, set[str]] = {}
    for path in parts:
        for level, name in path.items():
            levels.setdefault(level, set()).add(name_key(name))
    if levels.get(WHOLE_NAME) == levels.get(0):
        levels.pop(WHOLE_NAME, None)
    found = []
    for role in roles:
        if any(getattr(photo, role) for photo in photos):
            taken = {name_key(getattr(photo, role) or "") for photo in photos}
            best = next((level for level in sorted(levels) if levels[level] == taken), None)
        else:
            written = {name_key(record.facts[role]) for record in rows if role in record.facts}
            best = _best_level(levels, written, role)
            if best is None or _may_be_a_counter(levels, best, written, role, flat):
                continue
            for photo, path in zip(photos, parts, strict=True):
                setattr(photo, role, path.get(best))
        found.append(role)
        levels = {level: names for level, names in levels.items() if level != best}
    return found


def _parts(path: str, flat: bool) -> dict[int, str]:
    """The folders of a path by their depth or, where all files share one, the words of its name."""
    if not flat:
        return dict(enumerate(map(tidy, path.split("/")[:-1])))
    stem = tidy(posixpath.splitext(posixpath.basename(path))[0])
    return {**dict(enumerate(re.split("[_ ]", stem))), WHOLE_NAME: stem}


def loosely(role: str, name: str) -> str:
    """A name without what a spreadsheet changes: 007 is 7. Also, `Visit 2` is 2 and 20240301 is 2024/3/1."""
    name = name_key(name)
    if role == "visit" and (date := re.fullmatch(r"(\d{4})(\d\d)(\d\d)|(\d{4})\D(\d\d?)\D(\d\d?)", name)):
        return "-".join(map(unpadded, filter(None, date.groups())))
    return unpadded(name if role == "patient" else re.sub(rf"^({role}|{role[0]})[ _-]?(?=\d+$)", "", name))


def _best_level(levels: dict[int, set[str]], written: set[str], role: str) -> int | None:
    loose = {loosely(role, name) for name in written}
    fits = {
        level: (sum(loosely(role, name) in loose for name in names), len(names & written))
        for level, names in levels.items()
    }
    best = [level for level, fit in fits.items() if fit[0] and fit == max(fits.values())]
    return best[0] if len(best) == 1 else None


def _may_be_a_counter(levels: dict[int, set[str]], level: int, written: set[str], role: str, flat: bool) -> bool:
    """Visits and photos are numbered like patients, so a match of plain numbers needs more behind it."""
    if not all(map(str.isdigit, written)):
        return False
    if role != "patient":
        return flat and all(map(str.isdigit, levels[level]))
    numbers = set(map(unpadded, written))
    matching = sum(unpadded(name) in numbers for name in levels[level])
    if flat:
        return level > 0 or 2 * matching <= len(levels[level])
    return any(len(names) > len(levels[level]) for above, names in levels.items() if above < level)


def names_in_sheet(listing: Listing, rows: list[Record], role: str) -> dict[str, str]:
    """What the sheet calls each name in the paths: the same or, where that leaves no doubt, loosely so."""

    def grouped(names: Iterable[str]) -> dict[str, set[str]]:
        groups: dict[str, set[str]] = {}
        for name in names:
            groups.setdefault(loosely(role, name), set()).add(name_key(name))
        return groups

    named = {getattr(photo, role) or "" for photo in listing.photos}
    ours, theirs = grouped(named), grouped(record.facts.get(role, "") for record in rows)
    names = {}
    for name in sorted(named):
        alike = theirs.get(loosely(role, name), set())
        if name_key(name) in alike:
            names[name] = name_key(name)
        elif len(alike) == len(ours[loosely(role, name)]) == 1:
            (names[name],) = alike
            if role == "patient":
                listing.near_matches.append(f'"{name}" in the paths is joined to "{names[name]}" in the sheet')
    return names
