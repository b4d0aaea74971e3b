"""A sheet's header and rows, and the problems found in them."""

from collections.abc import Collection
from dataclasses import dataclass, field

from colpo_core.datasets.cells import HEADER_WITHIN, UNCALCULATED, Grid, read_grids
from colpo_core.datasets.words import column_name, name_key, quoted, tidy
from colpo_core.errors import UserError
from colpo_core.files import Location

PROBLEMS_SHOWN = 200


class NoHeader(UserError):
    """The file has none of the columns that were looked for."""


@dataclass
class Sheet:
    file: Location
    columns: list[str]  # as `column_name` spells them; "" where a column has no title
    header_row: int = 0
    rows: list[tuple[int, list[str]]] = field(default_factory=list)  # numbered as a spreadsheet does
    problems: list[tuple[int, str]] = field(default_factory=list)
    group_titles: list[str] = field(default_factory=list)  # by column, from the row above the header

    def complain(self, row: int, problem: str) -> None:
        self.problems.append((row, problem))

    def check(self) -> None:
        """Report all the problems at once."""
        if not self.problems:
            return
        lines = [f"{self.file.name}, row {row}: {problem}" for row, problem in sorted(set(self.problems))]
        if len(lines) > PROBLEMS_SHOWN:
            lines[PROBLEMS_SHOWN:] = [f"... and {len(lines) - PROBLEMS_SHOWN:,} more problems."]
        raise UserError("\n".join([*lines, "Correct the sheet and ingest again. Nothing was changed."]))


def read_sheet(file: Location, wanted: Collection[str], worksheet: str | None = None) -> Sheet:
    """Read the table whose header is the row with most of the `wanted` column names."""

    def fit(row: list[str]) -> tuple[int, int]:
        found = len({column_name(cell) for cell in row} & set(wanted))
        return found, found and sum(map(bool, row))

    def score(grid: Grid) -> tuple[tuple[int, int], int]:
        top = grid[:HEADER_WITHIN]
        return max(map(fit, top), default=(0, 0)), sum(map(len, top))

    grids = read_grids(file, score)
    if worksheet and "" not in grids:
        named = {title: grid for title, grid in grids.items() if name_key(title) == name_key(worksheet)}
        if not named:
            raise UserError(f'{file.name} has no worksheet "{worksheet}". It has {quoted(grids)}.')
        grids = named
    # A lone "Patient" is a title or a line of a legend, and is a table only if nothing else is.
    tables = {title: grid for title, grid in grids.items() if score(grid)[0] >= (1, 2)}
    tables = tables or {title: grid for title, grid in grids.items() if score(grid)[0][0]}
    if len(tables) > 1:
        raise UserError(f"{file.name} has tables in the worksheets {quoted(tables)}. Name one with --worksheet.")
    if not tables:
        top = [row for grid in grids.values() for row in grid[:HEADER_WITHIN]]
        widest = [tidy(cell)[:40] for cell in max(top, key=lambda row: sum(map(bool, row)), default=[]) if cell]
        raise NoHeader(f"{file.name} has the columns {quoted(widest, 30)}." if widest else f"{file.name} is empty.")
    (grid,) = tables.values()
    header = max(range(min(len(grid), HEADER_WITHIN)), key=lambda index: fit(grid[index]))
    sheet = _table(file, grid, header)
    if "" in grids:
        _check_short_rows(sheet, grid)
    return sheet


def _table(file: Location, grid: Grid, header: int) -> Sheet:
    sheet = Sheet(file, [column_name(title) for title in grid[header]], header + 1)
    width = max(index for index, name in enumerate(sheet.columns) if name) + 1
    del sheet.columns[width:]
    sheet.group_titles = [*map(column_name, grid[header - 1] if header else []), *[""] * width][:width]
    titles = [name_key(title) for title in grid[header][:width]]
    for number, row in enumerate(grid[header + 1 :], header + 2):
        cells = row[:width] + [""] * (width - len(row))
        if not any(map(tidy, row)) or all(name_key(a) == b for a, b in zip(cells, titles, strict=True)):
            continue  # blank, or the header again where two exports were joined
        if extra := [cell for cell in row[width:] if cell]:
            sheet.complain(
                number,
                f"{quoted(extra)} stands beyond the last column. "
                "Give its column a title, or quote the value that holds a separator.",
            )
        elif UNCALCULATED in cells:
            sheet.complain(number, "a formula has no saved result. Open the sheet in Excel and save it.")
        else:
            sheet.rows.append((number, cells))
    return sheet


def _check_short_rows(sheet: Sheet, grid: Grid) -> None:
    """A line may leave out blank cells at its end. One that lost a cell earlier has shifted the rest."""
    width = len(sheet.columns)
    short = {number: grid[number - 1] for number, _ in sheet.rows if len(grid[number - 1]) < width}
    whole = [cells for number, cells in sheet.rows if number not in short] if short else []
    seen = [{name_key(cells[at]) for cells in whole} for at in range(width)]
    for number, cells in short.items():
        last, at = name_key(cells[-1]), len(cells) - 1
        if last and last not in seen[at] and last in seen[at + 1]:
            problem = f'it has {len(cells)} of {width} cells, which puts "{cells[-1]}" under "{sheet.columns[at]}".'
            sheet.complain(number, f"{problem} Add the missing separator.")
