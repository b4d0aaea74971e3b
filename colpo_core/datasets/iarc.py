"""The IARC Colposcopy and VIA Image Banks: `Case 001/AAAW1.jpg`, a sheet of images and a sheet of cases."""

import posixpath
import re
from collections.abc import Iterator

from colpo_core.datasets.annocerv import SWEDE
from colpo_core.datasets.rows import LeftOut, Listing, Photo, declare, yes_no
from colpo_core.datasets.sheets import NoHeader, Sheet, read_sheet
from colpo_core.datasets.tree import Tree
from colpo_core.datasets.views import view_of
from colpo_core.datasets.words import column_name, name_key, tidy, value_key
from colpo_core.errors import UserError
from colpo_core.files import Location

CASE_COLUMNS = ("case_number", "casenumber")
CASE = re.compile(r"(?:.*/)?case ?(\d+)/([^/]+)", re.IGNORECASE)
CANCER = re.compile(r"carcinoma|cancer")
LESION = re.compile(
    r"\b([lh]sil|cin ?\d?|spi|abnormal)\b|(low|high)[ -]grade|intraepithelial|neoplas|carcinoma|cancer|invasi"
)
TARGETS = {
    "tz_type": declare("The type of the transformation zone.", "Type 1", "Type 2", "Type 3"),
    "cin": declare("The highest CIN grade in the histology, where there is no cancer.", "CIN1", "CIN2", "CIN3"),
    "cin2plus": declare("CIN2 or worse. A patient with no biopsy is an unverified negative.", "no", "yes"),
    "abnormal": declare("The provisional diagnosis names a lesion or cancer.", "no", "yes"),
    "swede": SWEDE,
    "hpv": declare("The HPV test.", "Negative", "Positive"),
    "via": declare("The result of VIA.", "Negative", "Positive", "Suspicious of cancer"),
}
COPIED = {"tz_type": "transformation_zone", "swede": "swedefinal", "hpv": "hpv", "via": "via"}
NO_SWEDE = "99"


def read_iarc(tree: Tree) -> Listing | None:
    workbooks = [file.path for file in tree.files if file.path.lower().endswith(".xlsx")]
    indexes = [path for path in workbooks if column_name(posixpath.basename(path)).startswith("cases_images")]
    if not indexes:
        return None
    if indexes[1:]:
        raise UserError(f"{tree.root} holds several IARC banks ({', '.join(indexes)}). Ingest each folder alone.")
    beside = [path for path in workbooks if posixpath.dirname(path) == posixpath.dirname(indexes[0])]
    index = _read(tree.root / indexes[0], "file", "type")
    cases = _case_sheet(tree.root, [path for path in beside if path != indexes[0]])
    labels = {case: _labels(cells) for _, case, cells in _cases(cases, once=True)}
    listing = Listing(tree.root, "iarc-via" if "via" in cases.columns else "iarc-colposcopy")
    listing.published_sheets = [index.file, cases.file]
    listing.targets = {name: TARGETS[name] for name in TARGETS if any(name in found for found in labels.values())}

    photos = {
        (int(found[1]), name_key(found[2])): Photo(file, str(int(found[1])))
        for file in tree.images()
        if (found := CASE.fullmatch(file.path))
    }
    listed = set()
    for row, case, cells in _cases(index):
        key = case, name_key(cells["file"])
        if key not in photos:
            path = f"Case {case:03}/{cells['file']}"
            listing.left_out[path] = LeftOut(f"{index.file.name}, row {row}: no such file", None, str(case))
            listing.rows_without_photo.append(f"row {row}: {path}")
        elif key not in listed:
            photos[key].view = view_of(cells["type"]) or ("other" if cells["type"] else None)
            photos[key].labels = dict(labels.get(case, {}))
            listing.photos.append(photos[key])
        listed.add(key)
    for key, photo in photos.items():
        if key not in listed:
            listing.has_no_row(photo, index.file)
    return listing


def _read(file: Location, *needed: str) -> Sheet:
    try:
        sheet = read_sheet(file, CASE_COLUMNS)
    except NoHeader as error:
        raise NoHeader(f'{error} An IARC sheet has "Case Number". Restore the file as IARC sent it.') from None
    if missing := [name for name in needed if name not in sheet.columns]:
        raise UserError(f'{file.name} has no column "{missing[0]}". Restore the file as IARC sent it.')
    return sheet


def _case_sheet(root: Location, paths: list[str]) -> Sheet:
    """The VIA bank's goes by several names, so it is known by its columns."""
    found = []
    for path in paths:
        try:
            sheet = _read(root / path)
        except NoHeader:
            continue
        if {"histopathology", "via"} & set(sheet.columns):
            found.append(sheet)
    if len(found) != 1:
        names = ", ".join(sheet.file.name for sheet in found) or "none"
        raise UserError(
            'An IARC bank has a sheet of cases, like "Cases Meta data.xlsx", beside "Cases - Images.xlsx". '
            f"{root} has: {names}. Keep exactly one there."
        )
    return found[0]


def _cases(sheet: Sheet, once: bool = False) -> Iterator[tuple[int, int, dict[str, str]]]:
    seen: dict[int, dict[str, str]] = {}
    for row, values in sheet.rows:
        # Reversed, so that the first of two columns with one name wins.
        cells = dict(zip(sheet.columns[::-1], map(tidy, values[::-1]), strict=True))
        number = next(cells[name] for name in CASE_COLUMNS if name in cells)
        if not (found := re.fullmatch(r"(?:case ?)?(\d+)", name_key(number))):
            sheet.complain(row, f'"{number}" is not a case number.')
        elif once and seen.setdefault(int(found[1]), cells) != cells:
            sheet.complain(row, f"case {number} has an earlier row that says something else.")
        else:
            yield row, int(found[1]), cells
    sheet.check()


def _labels(cells: dict[str, str]) -> dict[str, str]:
    labels = {}
    for target, column in COPIED.items():
        if (value := cells.get(column)) and (target, value_key(value)) != ("swede", NO_SWEDE):
            classes = {value_key(name): name for name in TARGETS[target]["classes"]}
            labels[target] = classes.get(value_key(value), value)
    if histology := name_key(cells.get("histopathology") or cells.get("histology_findings") or ""):
        grade = max(map(int, re.findall(r"cin[ -]?([123])", histology)), default=0)
        cancer = CANCER.search(histology) is not None
        labels["cin2plus"] = yes_no(cancer or grade >= 2 or "hsil" in histology)
        if grade and not cancer:
            labels["cin"] = f"CIN{grade}"
    if diagnosis := name_key(cells.get("provisional_diagnosis", "")):
        if LESION.search(diagnosis):
            labels["abnormal"] = "yes"
        elif "normal" in diagnosis:
            labels["abnormal"] = "no"
    return labels
