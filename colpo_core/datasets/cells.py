"""The cells of a text, XLSX, XLS, ODS or Parquet file, as the text that its author saw."""

import csv
import datetime
import io
import os
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from colpo_core.errors import UserError
from colpo_core.files import Location

SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".parquet")
OTHER_SHEET_SUFFIXES = (".xls", ".ods")
# Unicode, and the code pages that Excel writes on Windows.
ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16"),
    *(f"cp{page}" for page in (1252, 1250, 1251, 1253, 1254, 1255, 1256, 1257, 874, 932, 936, 949, 950)),
)
HEADER_WITHIN = 50  # rows
UNCALCULATED = "\0formula"  # stands for a formula whose result was not saved

Grid = list[list[str]]


def read_grids(file: Location, score: Callable[[Grid], Any]) -> dict[str, Grid]:
    """Each worksheet's rows. Text is split at the separator under which its first rows score best."""
    suffix = file.name.rpartition(".")[2].lower()
    if suffix == "numbers":
        raise UserError(f"{file.name}: .{suffix} files cannot be read. Save it as XLSX or CSV.")
    try:
        data = file.read()
    except OSError as error:
        raise UserError(
            f"Cannot read the sheet {file}: {os.strerror(error.errno) if error.errno else error}. Check the path."
        ) from None
    if suffix in ("xlsx", "xlsm"):
        return _workbook(file.name, data)
    if f".{suffix}" in OTHER_SHEET_SUFFIXES:
        return _other_workbook(file.name, data)
    return {"": _parquet(file.name, data) if suffix == "parquet" else _separated(file.name, data, score)}


def _separated(name: str, data: bytes, score: Callable[[Grid], Any]) -> Grid:
    import chardet

    text = data.decode(
        chardet.detect(data, include_encodings=ENCODINGS, max_bytes=len(data) + 1)["encoding"] or "utf-8", "replace"
    )
    if "\0" in text:
        raise UserError(f'{name} is not text: it holds zero bytes. Save it as "CSV UTF-8" or XLSX.')

    def rows(separator: str, strict: bool) -> Iterator[list[str]]:
        lines = io.StringIO(text, newline="")
        return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)

    grid: Grid = []
    try:
        separator = max(",;\t|", key=lambda mark: score(list(islice(rows(mark, False), HEADER_WITHIN))))
        for row in rows(separator, True):
            grid.append([_unprotected(cell.strip()) for cell in row])
    except csv.Error as error:
        raise UserError(
            f"{name}, row {len(grid) + 1}: a quotation mark is misplaced or never closed ({error}). "
            "Correct it, or save the sheet again from a spreadsheet program."
        ) from None
    return grid


def _unprotected(cell: str) -> str:
    """Undo `="007"` and `'007`, which keep a spreadsheet from dropping the zeros."""
    if cell.startswith(("=", "'")) and (found := re.fullmatch(r'="(.*)"|\'(\d+)', cell)):
        return found[1] or found[2] or ""
    return cell


def _parquet(name: str, data: bytes) -> Grid:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.ParquetFile(pa.BufferReader(data)).read()
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{name} is not a whole Parquet file ({error}). Export it again.") from None
    kept = [
        index
        for index, column in enumerate(table.schema)
        if not (pa.types.is_nested(column.type) or column.name.startswith("__index_level_"))
    ]
    columns = [[table.column_names[index], *map(_text, table[index].to_pylist())] for index in kept]
    return [list(row) for row in zip(*columns, strict=True)]


def _workbook(name: str, data: bytes) -> dict[str, Grid]:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and validation rules, which are not read
            values = openpyxl.load_workbook(io.BytesIO(data), data_only=True)
            formulas = openpyxl.load_workbook(io.BytesIO(data), read_only=True)
    except Exception as error:  # openpyxl passes on whatever zipfile and the XML parser raise
        raise UserError(
            f"{name} is damaged, protected by a password or no XLSX file ({error}). Save it again as XLSX."
        ) from None
    visible = [sheet for sheet in values.worksheets if sheet.sheet_state == "visible"]
    return {sheet.title: _worksheet(sheet, formulas[sheet.title]) for sheet in visible}


def _worksheet(sheet: Any, formulas: Any) -> Grid:
    # Only the stored cells are visited: one formatted cell in a far corner would make iter_rows take hours.
    formulas.reset_dimensions()
    cells = {place: _shown(cell) for place, cell in sheet._cells.items() if cell.value is not None}
    for row in formulas.iter_rows():
        for cell in row:
            if cell.data_type == "f" and sheet.cell(cell.row, cell.column).data_type == "n":
                cells.setdefault((cell.row, cell.column), UNCALCULATED)
    return _grid(cells, [(merged.min_row, merged.max_row, merged.min_col) for merged in sheet.merged_cells.ranges])


def _other_workbook(name: str, data: bytes) -> dict[str, Grid]:
    """XLSX stays with openpyxl, which alone tells of number formats and of formulas with no result."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    is_xls = name.lower().endswith(".xls")
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        visible = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        sheets = {title: book.get_sheet_by_name(title, load_merged_cells=is_xls) for title in visible}
        content = b"" if is_xls else zipfile.ZipFile(io.BytesIO(data)).read("content.xml")
    except Exception as error:
        raise UserError(
            f"{name} is damaged, protected by a password or no workbook ({error}). Save it as XLSX or CSV."
        ) from None
    if re.search(rb'number-rows-spanned="(?!1")', content):  # calamine would leave the lower rows blank
        raise UserError(f"{name} has cells that are merged across rows. Unmerge them, or save it as XLSX.")
    grids = {}
    for title, sheet in sheets.items():
        rows = enumerate(sheet.to_python(skip_empty_area=False), 1)
        cells = {(row, at): _text(value) for row, values in rows for at, value in enumerate(values, 1) if value != ""}
        ranges = sheet.merged_cell_ranges if is_xls else None
        merged = [(top + 1, bottom + 1, left + 1) for (top, left), (bottom, _) in ranges or ()]
        grids[title] = _grid(cells, merged)
    return grids


def _grid(cells: dict[tuple[int, int], str], merged: list[tuple[int, int, int]]) -> Grid:
    """Rows from cells that are numbered from 1. A merged range (top, bottom, column) repeats its value downward."""
    height = max((row for row, _ in cells), default=0)
    for top, bottom, column in merged:
        if value := cells.get((top, column)):
            cells.update({(row, column): value for row in range(top, min(bottom, height) + 1)})
    grid: Grid = [[] for _ in range(height)]
    for (row, column), value in sorted(cells.items()):
        grid[row - 1] += [""] * (column - 1 - len(grid[row - 1])) + [value]
    return grid


def _shown(cell: Any) -> str:
    text = _text(cell.value)
    if cell.data_type == "n" and text.isdigit() and re.fullmatch("0+", cell.number_format):
        return text.zfill(len(cell.number_format))
    return text


def _text(value: object) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value).strip()
