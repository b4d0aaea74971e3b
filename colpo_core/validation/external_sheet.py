"""Reading a sheet of predictions, and finding the photos or patients that its rows are about."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from decimal import Decimal

import numpy as np
import pandas as pd

from colpo_core.datasets.patients import unpadded
from colpo_core.datasets.records import ROLES
from colpo_core.datasets.sheets import NoHeader, Sheet, read_sheet
from colpo_core.datasets.words import column_name, is_no_result, name_key, plain_number, quoted, tidy
from colpo_core.errors import UserError
from colpo_core.evaluation.target import Target
from colpo_core.files import Location

PREFIXES = ("", "p_", "prob_", "probability_")
ROUNDING = 0.021  # by which the probabilities of a row may miss 1
Cells = Mapping[str, str]  # a row, by role
Finder = Callable[[Cells], list[int]]  # the positions of a row's images


class Problem(Exception):
    """What is wrong with a row."""


def read_predictions(file: Location, images: pd.DataFrame, rejected: pd.DataFrame, target: Target) -> pd.DataFrame:
    """`probabilities` and `fold` by path, for each image that the sheet speaks of. Probabilities are None if blank.

    A row about a file or a patient that was rejected at ingest is passed over.
    """
    titles = {role: (role, *ROLES[role]) for role in ("path", "patient", "site", "visit")} | {"fold": ("fold",)}
    remedy = 'It needs "patient" or "path", and "probability" or a column for each class.'
    try:
        sheet = read_sheet(file, [*titles["path"], *titles["patient"], "probability"])
    except NoHeader as error:
        raise UserError(f"{error} {remedy}") from None
    roles = {role: place for role, names in titles.items() if (place := _place(sheet, *names)) is not None}
    if not roles.keys() & {"path", "patient"}:
        raise UserError(f"{file.name} has the columns {quoted(sheet.columns)}. {remedy}")
    places = _probability_columns(sheet, target)
    rejected = rejected[rejected.path.notna() & ~rejected.path.isin(images.path)]
    rows = pd.concat([images, rejected[["path", "patient", "site"]]], ignore_index=True)
    find = _by_path(rows) if "path" in roles else _by_patient(rows)

    answered: dict[int, int] = {}  # each image's row
    found, folds, cases = [], dict[float, str](), rows.case_id.to_numpy()
    for number, values in sheet.rows:
        cells = {role: tidy(values[place]) for role, place in roles.items()}
        try:
            own = [position for position in find(cells) if position < len(images)]
            answer = _probabilities({name: values[place] for name, place in places.items()}, target)
            if own and (earlier := answered.setdefault(own[0], number)) != number:
                raise Problem(f'"{cells.get("path", cells.get("patient"))}" already has an answer, in row {earlier}.')
            fold = _key(cells.get("fold", "0"))
            if own and (not fold or folds.setdefault(cases[own[0]], fold) != fold):
                raise Problem("the fold is blank, or is not that of the patient's other rows.")
            found += [(position, answer, fold) for position in own]
        except Problem as problem:
            sheet.complain(number, str(problem))
    try:
        sheet.check()
    except UserError as error:
        raise UserError(str(error).replace("and ingest again", "and run the command again")) from None
    given = pd.DataFrame(found, columns=["position", "probabilities", "fold"])
    return given.assign(fold=pd.factorize(given.fold, sort=True)[0]).set_axis(images.path.iloc[given.position])


def _place(sheet: Sheet, *titles: str) -> int | None:
    """Of the first of these titles that the sheet has."""
    title = next((title for title in titles if title in sheet.columns), None)
    if sheet.columns.count(title or "?") > 1:
        raise UserError(f'{sheet.file.name} has two columns "{title}". Keep one.')
    return None if title is None else sheet.columns.index(title)


def _probability_columns(sheet: Sheet, target: Target) -> dict[str, int]:
    """The place of each class's column. Of two classes, one will do."""
    places = {name: _place(sheet, *(prefix + column_name(name) for prefix in PREFIXES)) for name in target.classes}
    found = {name: place for name, place in places.items() if place is not None}
    if len(set(found.values())) == len(target.classes):
        return found
    if target.positive is not None:
        if (place := _place(sheet, "probability")) is not None:
            return {target.positive: place}
        if len(found) == 1:
            return found
    either = f'"probability", for that of "{target.positive}", or ' * (target.positive is not None)
    raise UserError(
        f"{sheet.file.name} has the columns {quoted(sheet.columns)}. It needs {either}a column for each of "
        f"{quoted(target.classes)}."
    )


def _probabilities(cells: Mapping[str, str], target: Target) -> np.ndarray | None:
    if all(map(is_no_result, cells.values())):
        return None
    given = {name: _probability(text) for name, text in cells.items()}
    values = np.array([given.get(name, 1 - sum(given.values())) for name in target.classes])
    if abs(values.sum() - 1) > ROUNDING:
        raise Problem(f"the probabilities add up to {values.sum():.3g}, not to 1.")
    return values / values.sum() if len(given) > 1 else values


def _probability(text: str) -> float:
    number = tidy(text).replace(",", ".")
    try:
        value = float(Decimal(number.removesuffix("%")) / (100 if number.endswith("%") else 1))
    except ArithmeticError:
        value = np.nan
    if not 0 <= value <= 1:
        raise Problem(f'"{tidy(text)}" is not a probability from 0 to 1.')
    return value


def _key(value: object) -> str:
    return name_key(plain_number(value)) if isinstance(value, str) else ""


def _by_patient(rows: pd.DataFrame) -> Finder:
    """A spreadsheet drops leading zeros, so an identifier that matches nobody is tried without them."""
    exact, loose = defaultdict(list), defaultdict(list)
    for position, patient in enumerate(map(_key, rows.patient.to_list())):
        exact[patient].append(position)
        loose[unpadded(patient)].append(position)
    facts, cases = {role: rows[role].to_list() for role in ("site", "visit")}, rows.case_id.to_numpy()

    def find(cells: Cells) -> list[int]:
        patient = _key(cells["patient"])
        known = patient and (exact.get(patient) or loose.get(unpadded(patient)))
        if not known:
            raise Problem(f'the dataset has no patient "{cells["patient"]}".')
        own = [n for n in known if not np.isnan(cases[n])]
        for role, values in facts.items():
            if cells.get(role) and any(_key(values[n]) for n in own):
                meant = {cases[n] for n in own if unpadded(_key(values[n])) == unpadded(_key(cells[role]))}
                if not (own := [n for n in own if cases[n] in meant]):
                    raise Problem(f'patient "{cells["patient"]}" has no {role} "{cells[role]}".')
        if len({cases[n] for n in own}) > 1:
            raise Problem(
                f'"{cells["patient"]}" fits several patients or visits. Write the identifier in full, and add a '
                '"site" or "visit" column.'
            )
        return own

    return find


def _by_path(rows: pd.DataFrame) -> Finder:
    """A path may have more folders before it than the dataset's has, or fewer."""

    def endings(path: str) -> list[str]:
        parts = [part for part in name_key(path).replace("\\", "/").split("/") if part not in ("", ".")]
        return ["/".join(parts[start:]) for start in range(len(parts))] or [""]

    paths, patients = rows.path.to_list(), rows.patient.to_list()
    exact, whole, ends = {path: [n] for n, path in enumerate(paths)}, defaultdict(list), defaultdict(list)
    for position, path in enumerate(paths):
        full, *rest = endings(path)
        whole[full].append(position)
        for ending in rest:
            ends[ending].append(position)

    def find(cells: Cells) -> list[int]:
        asked = endings(path := cells["path"])
        own = (
            exact.get(path)
            or whole.get(asked[0])
            or ends.get(asked[0])
            or next(filter(None, map(whole.get, asked)), [])
        )
        if not own:
            raise Problem(f'the dataset has no image "{path}".')
        if patient := unpadded(_key(cells.get("patient"))):
            own = [n for n in own if unpadded(_key(patients[n])) in (patient, "")]
            if not own:
                raise Problem(f'in the dataset, "{path}" is not a photo of patient "{cells["patient"]}".')
        if len(own) > 1:
            raise Problem(f'"{path}" fits {quoted([paths[n] for n in own], 3)}. Write its folders too.')
        return own

    return find
