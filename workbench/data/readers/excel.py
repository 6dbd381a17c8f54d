"""Reads Excel workbooks."""

from pathlib import Path
from typing import Any

lazy from python_calamine import CalamineError, CalamineWorkbook

from workbench.data.readers.base import ParsedFile, ReadOptions, check_row_count
from workbench.data.readers.grid import HEADER_SEARCH_LINES, Line, convert_to_rows, split_grid
from workbench.data.table import format_cell
from workbench.errors import InputError, format_close_match


def read_sheet(path: Path, options: ReadOptions) -> ParsedFile:
    """Read `options.sheet`, or else the only sheet that has the input columns, or else the only non-empty sheet."""
    lines_by_sheet = {}
    for name, cell_rows in _read_workbook(path, options.sheet).items():
        check_row_count(path, len(cell_rows))
        lines = (Line(number, [format_cell(cell) for cell in row]) for number, row in enumerate(cell_rows, 1))
        if non_blank_lines := [line for line in lines if line.width]:
            lines_by_sheet[name] = non_blank_lines
    matching_names = [name for name, lines in lines_by_sheet.items() if _has_input_columns(lines, options)]
    names = matching_names or list(lines_by_sheet)
    if len(names) > 1:
        raise InputError(f"{path} has data on several sheets ({', '.join(names)}). Name one: {path.name}#{names[0]}")
    grid = split_grid(path, lines_by_sheet[names[0]] if names else [], options)
    return ParsedFile(list(convert_to_rows(path, grid, options)), grid.layout)


def _has_input_columns(lines: list[Line], options: ReadOptions) -> bool:
    return any(set(options.inputs) <= set(line.cells) for line in lines[:HEADER_SEARCH_LINES])


def _read_workbook(path: Path, sheet_name: str | None) -> dict[str, list[list[Any]]]:
    """The cells of `sheet_name`, or of every sheet, by sheet name."""
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            if sheet_name and sheet_name not in workbook.sheet_names:
                suggestion = format_close_match(sheet_name, workbook.sheet_names)
                raise InputError(f"{path} has no sheet '{sheet_name}'. {suggestion}")
            names = [sheet_name] if sheet_name else workbook.sheet_names
            return {name: _read_cells(workbook.get_sheet_by_name(name, load_merged_cells=True)) for name in names}
    except CalamineError as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}") from error


def _read_cells(sheet: Any) -> list[list[Any]]:
    """The value of a vertically merged cell is copied to every row that it spans."""
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows
