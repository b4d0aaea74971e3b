"""What each row of a user's sheet says: whose it is, which file, and the labels."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

from colpo_core.datasets import redcap
from colpo_core.datasets.personal import is_personal
from colpo_core.datasets.rows import NONE, Options, Record
from colpo_core.datasets.sheets import NoHeader, Sheet, read_sheet
from colpo_core.datasets.views import VIEWS, view_of
from colpo_core.datasets.words import (
    column_name,
    is_no_result,
    name_key,
    plain_number,
    quoted,
    results,
    tidy,
    value_key,
)
from colpo_core.errors import UserError
from colpo_core.files import Location

# Besides its own name, the titles that leave no doubt about a column's role.
ROLES = {
    "path": ("file", "filename", "file_name", "filepath", "file_path", "image_path", "image_file", "image"),
    "patient": ("patient_id", "patientid", "patient_no", "patient_number"),
    "visit": ("visit_id", "visit_no", "visit_number"),
    "view": (),
    "site": ("site_id",),
    "cervix_mask": (),
    "lesion_mask": (),
}
MASKS = ("cervix_mask", "lesion_mask")


@dataclass
class Records:
    sheet: Sheet
    roles: dict[str, str]  # role to column
    rows: list[Record]
    personal_columns: list[str]  # left out of the rows
    notes: list[str]
    is_redcap: bool


def read_records(file: Location, options: Options) -> Records:
    """Read a sheet. Problems in rows are gathered in its `sheet`, for the caller to add to and check."""
    given = {role: column_name(name) for role in ROLES if (name := getattr(options, f"{role}_column"))}
    keys = [name for role in ("path", "patient") for name in (given.get(role), role, *ROLES[role]) if name]
    try:
        sheet = read_sheet(file, [*keys, *redcap.REPEAT, redcap.EVENT[0]], options.worksheet)
    except NoHeader as error:
        raise NoHeader(
            f'{error} A sheet needs a header with a "path" or a "patient" column. '
            "If yours have other titles, pass --path-column TITLE and --patient-column TITLE."
        ) from None
    roles, is_redcap = _roles(sheet, given), redcap.is_redcap(sheet.columns)
    if is_redcap:
        defaults = redcap.default_roles(sheet.columns).items()
        roles = {role: name for role, name in defaults if role not in given and name not in roles.values()} | roles
    if not sheet.rows and not sheet.problems:
        sheet.complain(sheet.header_row, "there are no rows below the header.")
    named = {*roles.values(), *_kept_columns(sheet, options)}
    personal = [name for name in dict.fromkeys(sheet.columns) if is_personal(name) and name not in named]
    for name, count in Counter(filter(None, sheet.columns)).items():
        if count > 1 and name not in personal:
            sheet.complain(sheet.header_row, f'{count} columns are called "{name}". Rename all but one.')
    role_places = {role: sheet.columns.index(name) for role, name in roles.items()}
    no_labels = {"", *roles.values(), *personal, *(redcap.OWN_COLUMNS if is_redcap else ())}
    label_places = {name: at for at, name in enumerate(sheet.columns) if name not in no_labels}
    rows = []
    for number, cells in sheet.rows:
        facts = {role: fact for role, at in role_places.items() if (fact := _fact(sheet, number, role, cells[at]))}
        labels = {name: value for name, at in label_places.items() if (value := _label(cells[at]))}
        rows.append(Record(number, facts, labels))
    notes: list[str] = []
    if is_redcap:
        by_record: dict[str, list[Record]] = {}
        at = sheet.columns.index(redcap.record_column(sheet.columns))
        for (number, cells), record in zip(sheet.rows, rows, strict=True):
            by_record.setdefault(name_key(_label(cells[at])) or f" {number}", []).append(record)
        rows, notes = redcap.fill_in(by_record.values(), "path" in roles)
    return Records(sheet, roles, rows, personal, notes, is_redcap)


def _kept_columns(sheet: Sheet, options: Options) -> list[str]:
    kept = [name for name in map(column_name, options.keep_columns) if name != NONE]
    if absent := [name for name in kept if name not in sheet.columns]:
        raise UserError(
            f"{sheet.file.name} has no column {quoted(absent)}, which --keep-column named, now or earlier. "
            f"Pass --keep-column with one of {quoted(filter(None, sheet.columns), 30)}, or with {NONE}."
        )
    return kept


def merge(sheet: Sheet, first: Record, second: Record, subject: str) -> None:
    """Add a later row about the same thing to the first one. They must not contradict each other."""
    for kept, added, key in ((first.facts, second.facts, name_key), (first.labels, second.labels, value_key)):
        for name, value in added.items():
            earlier = kept.setdefault(name, value)
            if key(earlier) == key(value) or value not in (stated := results([earlier, value])):
                continue
            if earlier not in stated:
                kept[name] = value
            else:
                values = f'"{earlier}" (row {first.row}) and "{value}"'
                sheet.complain(second.row, f'{subject} has two values for "{name}": {values}.')


def _roles(sheet: Sheet, given: dict[str, str]) -> dict[str, str]:
    roles = {}
    titles = quoted(filter(None, sheet.columns), 30)
    for role, others in ROLES.items():
        option = f"--{role.replace('_', '-')}-column"
        if given.get(role) == NONE:
            continue
        if role in given:
            if given[role] not in sheet.columns:
                raise UserError(
                    f'{sheet.file.name} has no column "{given[role]}", which {option} named, now or '
                    f"earlier. Pass {option} with one of {titles}, or with {NONE}."
                )
            roles[role] = given[role]
            continue
        free = [name for name in dict.fromkeys(sheet.columns) if name not in given.values()]
        found = [role] if role in free else [name for name in free if name in others]
        if len(found) > 1:
            raise UserError(f"{sheet.file.name}: each of {quoted(found)} may be the {role}. Choose with {option}.")
        if found:
            roles[role] = found[0]
    return roles


@lru_cache(maxsize=4096)
def _label(cell: str) -> str:
    return plain_number(tidy(cell))


def _fact(sheet: Sheet, row: int, role: str, cell: str) -> str | None:
    if role == "path":
        return cell
    text = tidy(cell)
    if is_no_result(text):
        return None
    if role in MASKS:
        return cell
    if role == "view":
        if not (view := view_of(text)):
            remedy = f"Use {', '.join(VIEWS)}, or pass --view-column {NONE}"
            sheet.complain(row, f'"{text}" is not a view. {remedy} if the column means something else.')
        return view
    if re.fullmatch(r"\d([.,]\d+)?E\+\d+", text, re.IGNORECASE):
        sheet.complain(row, f'a spreadsheet has rounded the {role} to "{text}". Format the column as text.')
    return plain_number(text)
