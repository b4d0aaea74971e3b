"""The IARC Colposcopy and VIA Image Banks: `Case 001/AAAW1.jpg`, a sheet of images and a sheet of cases."""

import posixpath
import re
from collections.abc import Iterator

from colpo_core.datasets.annocerv import SWEDE
from colpo_core.datasets.rows import LeftOut, Listing, Photo, declare, yes_no
from colpo_core.datasets.sheets import NoHeader, Sheet, read_sheet
from colpo_core.datasets.tree import Tree
from colpo_core.datasets.views import view_of
from colpo_core.datasets.words import column_name, is_no_result, name_key, plain_number, tidy, value_key
from colpo_core.errors import UserError
from colpo_core.files import Location

CASE_COLUMNS = ("case_number", "casenumber")
CASE = re.compile(r"(?:.*/)?case ?(\d+)/([^/]+)", re.IGNORECASE)
CANCER = re.compile(r"carcinoma|cancer")
LESION = re.compile(
    r"\b([lh]sil|cin ?\d?|spi|abnormal)\b|(low|high)[ -]grade|intraepithelial|neoplas|carcinoma|cancer|invasi"
)
HISTOLOGY = ("normal", "CIN1", "CIN2", "CIN3", "cancer")
TARGETS = {
    "tz_type": declare("The type of the transformation zone.", "Type 1", "Type 2", "Type 3"),
    "histology": declare("The gravest histology. No biopsy counts as normal.", *HISTOLOGY, unverified="no_biopsy"),
    "cin": declare(
        "The highest CIN grade in the histology, where there is no cancer.", "CIN1", "CIN2", "CIN3", grade="histology"
    ),
    "cin2plus": declare(
        "CIN2 or worse. A patient with no biopsy is an unverified negative.",
        *("no", "yes"),
        grade="histology",
        unverified="no_biopsy",
    ),
    "no_biopsy": declare("The histology says that no biopsy was done.", "no", "yes"),
    "abnormal": declare("The provisional diagnosis names a lesion or cancer.", "no", "yes"),
    "swede": SWEDE,
    "hpv": declare("The HPV test.", "Negative", "Positive"),
    "via": declare("The result of VIA.", "Negative", "Positive", "Suspicious of cancer"),
}
COPIED = {"tz_type": "transformation_zone", "swede": "swedefinal", "hpv": "hpv", "via": "via"}
KNOWN_COLUMNS = (*CASE_COLUMNS, *COPIED.values(), "histopathology", "histology_findings", "provisional_diagnosis")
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
    sheet.columns = ["swedefinal" if name == "swede_final" else name for name in sheet.columns]
    if missing := [name for name in needed if name not in sheet.columns]:
        raise UserError(f'{file.name} has no column "{missing[0]}". Restore the file as IARC sent it.')
    return sheet


def _case_sheet(root: Location, paths: list[str]) -> Sheet:
    """The VIA bank's goes by several names, so it is known by its columns."""
    found: list[Sheet] = []
    for path in paths:
        try:
            sheet = _read(root / path)
        except NoHeader:
            continue
        is_copy = any((sheet.columns, sheet.rows) == (other.columns, other.rows) for other in found)
        if {"histopathology", "via"} & set(sheet.columns) and not is_copy:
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
    names = _distinct_names(sheet)
    for row, values in sheet.rows:
        cells = dict(zip(names, map(tidy, values), strict=True))
        number = next(cells[name] for name in CASE_COLUMNS if name in cells)
        if not (found := re.fullmatch(r"(?:case ?)?(\d+)", name_key(number))):
            sheet.complain(row, f'"{number}" is not a case number.')
        elif once and seen.setdefault(int(found[1]), cells) != cells:
            sheet.complain(row, f"case {number} has an earlier row that says something else.")
        else:
            yield row, int(found[1]), cells
    sheet.check()


def _distinct_names(sheet: Sheet) -> list[str]:
    """A title that recurs gets that of the merged cell above it in front or, failing that, a number behind."""
    names: list[str] = []
    group = ""
    for title, above in zip(sheet.columns, sheet.group_titles, strict=True):
        group = above or group
        is_first_known = title in KNOWN_COLUMNS and title not in names
        stem = (
            f"{group}_{title}" if title and group and sheet.columns.count(title) > 1 and not is_first_known else title
        )
        numbered = (f"{stem}_{number}" for number in range(2, len(sheet.columns) + 2))
        names.append(stem and next(name for name in (stem, *numbered) if name not in names))
    return names


def _labels(cells: dict[str, str]) -> dict[str, str]:
    """The derived targets, and every other column as it stands."""
    skipped = {"", *CASE_COLUMNS, *COPIED.values(), *TARGETS}
    labels = {name: plain_number(value) for name, value in cells.items() if value and name not in skipped}
    for target, column in COPIED.items():
        if (value := cells.get(column)) and (target, value_key(value)) != ("swede", NO_SWEDE):
            classes = {value_key(name): name for name in TARGETS[target]["classes"]}
            labels[target] = classes.get(value_key(value), value)
    if histology := name_key(cells.get("histopathology") or cells.get("histology_findings") or ""):
        labels |= _histology_labels(histology)
    if diagnosis := name_key(cells.get("provisional_diagnosis", "")):
        if LESION.search(diagnosis):
            labels["abnormal"] = "yes"
        elif "normal" in diagnosis:
            labels["abnormal"] = "no"
    return labels


def _histology_labels(histology: str) -> dict[str, str]:
    cin = max(map(int, re.findall(r"cin[ -]?([123])", histology)), default=0)
    cancer = CANCER.search(histology) is not None
    grade = 4 if cancer else max(cin, 2 * ("hsil" in histology), int("lsil" in histology))
    labels = {
        "histology": HISTOLOGY[grade],
        "cin2plus": yes_no(grade >= 2),
        "no_biopsy": yes_no(is_no_result(histology)),
    }
    return labels | ({"cin": f"CIN{cin}"} if cin and not cancer else {})
