"""Reads one sheet of an Excel workbook."""

import io
import re
from collections.abc import Iterable, Iterator
from typing import Any
from zipfile import ZipFile

import numpy as np
from openpyxl import load_workbook
from openpyxl.utils import range_boundaries
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from bayeslang.data.cells import interpret
from bayeslang.data.columns import Cells, Column, Origin, Row, gather, note_left_out, quoted
from bayeslang.data.convert import date_text, number_text
from bayeslang.data.formats import check_size, parsing
from bayeslang.data.layout import SAMPLE_ROWS, find_layout, table_rows
from bayeslang.data.spelling import MISSING_NUMBER, is_number, is_word
from bayeslang.data.summaries import A_SUMMARY
from bayeslang.errors import Problem

MAX_UNPACKED_BYTES = 500_000_000
MAX_SHEET_CELLS = 20_000_000  # Each is a Python object while the sheet is read.
_NEVER_CALCULATED = re.compile(rb'fullCalcOnLoad="(1|true)"')  # Spreadsheets clear this flag.
_REFERENCE = re.compile(r"(?<![!\w:])[A-Z]{1,3}\d+(?::[A-Z]{1,3}\d+)?(?![\w(])")
_TABLE_TOTAL = re.compile(r"SUBTOTAL\(\d+,[^@]*\[")  # as in a formatted table's row of totals

_Formulas = dict[int, dict[int, str]]  # by row and column, both from 1


class _StoredNumber(str):
    """The spelling of a cell that the workbook holds as a number, whose mark is never in doubt."""

    __slots__ = ()


class _Sheet(WorkSheetParser):
    """Keeps formulas beside their values, and merged ranges; openpyxl's fast mode gives neither."""

    def __init__(self, sheet: Any, file: str) -> None:
        book = sheet.parent
        formats = book._date_formats, book._timedelta_formats
        super().__init__(sheet._get_source(), sheet._shared_strings, True, book.epoch, *formats)
        self.file = file
        self.formulas: _Formulas = {}

    def parse_cell(self, element: Any) -> dict[str, Any]:
        cell = super().parse_cell(element)
        if (formula := element.findtext(FORMULA_TAG)) is not None:
            self.formulas.setdefault(cell["row"], {})[cell["column"]] = formula
        return cell

    def rows(self) -> Iterator[Row]:
        """The rows that are not empty, each up to its last cell with a value or a formula."""
        count, width = 0, 1
        for line, found in self.parse():
            spelled = ((cell["column"], _spelled(cell["value"])) for cell in found)
            cells = {column: text for column, text in spelled if text.strip()}
            if cells or line in self.formulas:
                last = max([*cells, *self.formulas.get(line, ())])
                count, width = count + 1, max(width, last)
                check_size(count * width, MAX_SHEET_CELLS, "cells", self.file)
                yield Row(line, [cells.get(column, "") for column in range(1, last + 1)])


def read_workbook(
    content: bytes,
    file: str,
    notes: list[str],
    decimal: str | None = None,
    skip: int | None = None,
    header: bool | None = None,
    sheet: str | float | None = None,
    totals: bool = False,
) -> dict[str, Column]:
    with parsing(file, "a workbook", "Save it again as .xlsx or .csv, without a password."):
        archive = ZipFile(io.BytesIO(content))
        check_size(sum(p.file_size for p in archive.infolist()), MAX_UNPACKED_BYTES, "bytes", file)
        book = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        chosen = _Sheet(_choose_sheet(book.worksheets, sheet, file), file)
        found = {line: list(cells) for line, cells in chosen.rows() if line > (skip or 0)}
        _spread_merged(found, getattr(chosen.merged_cells, "mergeCell", ()))
        if not totals:
            summaries = [Row(line, found.pop(line)) for line in _summaries(found, chosen.formulas)]
            note_left_out(summaries, file, A_SUMMARY, notes)
        parts = (archive.read(name) for name in archive.namelist() if name.endswith("workbook.xml"))
        if any(map(_NEVER_CALCULATED.search, parts)) and _clear_stand_ins(found, chosen.formulas):
            notes.append(
                f"{file} has formulas that were never calculated, so their values are missing. "
                "Open it in a spreadsheet, calculate it and save it."
            )
    rows = _cropped([Row(line, cells) for line, cells in found.items() if any(cells)])
    names, start = find_layout(rows[:SAMPLE_ROWS], file, notes, header, titles=skip is None)
    rows = list(table_rows(rows[start:], len(names), file, notes))
    columns = [_column([row.cells[i] for row in rows]) for i in range(len(names))]
    origin = Origin(file, lambda i: rows[i].line, decimal or ".,")
    return interpret(names, columns, origin, notes, totals)


def _choose_sheet(sheets: list[Any], wanted: str | float | None, file: str) -> Any:
    """The sheet asked for, or else the only visible one with numbers, or with anything at all."""
    if wanted is None:
        found = [s for s in sheets if s.sheet_state == "visible" and any(_Sheet(s, file).rows())]
        if len(found) > 1:
            found = [sheet for sheet in found if _has_numbers(sheet, file)] or found
        if len(found) <= 1:
            return (found or sheets)[0]
        message = f"{file} has several sheets with data."
    else:
        for place, sheet in enumerate(sheets, 1):
            if wanted in (place, sheet.title):
                return sheet
        name = quoted(wanted) if isinstance(wanted, str) else f"{wanted:g}"
        found, message = sheets, f"{file} has no sheet {name}."
    choices = " or ".join(f"sheet = {quoted(sheet.title)}" for sheet in found[:12])
    raise Problem("data", message, f"Give {choices}.")


def _has_numbers(sheet: Any, file: str) -> bool:
    return any(is_number(cell) for row in _Sheet(sheet, file).rows() for cell in row.cells)


def _spread_merged(rows: dict[int, list[str]], ranges: Iterable[Any]) -> None:
    """A merged cell belongs to each row that it spans. It makes no row of an empty one."""
    end = max(rows, default=0)
    for merged in ranges:
        left, top, _, bottom = merged.bounds
        if value := rows.get(top, [])[left - 1 : left]:
            for cells in filter(None, map(rows.get, range(top + 1, min(bottom, end) + 1))):
                cells += [""] * (left - len(cells))
                cells[left - 1 : left] = value


def _summaries(rows: dict[int, list[str]], formulas: _Formulas) -> list[int]:
    """The rows whose numbers are all formulas, of which one sums up its own column above."""
    found: dict[int, None] = {}

    def sums_up(line: int, column: int, formula: str) -> bool:
        ranges = map(range_boundaries, _REFERENCE.findall(formula.replace("$", "")))
        return bool(_TABLE_TOTAL.match(formula)) or any(
            left == column == right and bottom < line and (top < bottom or top in found)
            for left, top, right, bottom in ranges
        )

    for line in sorted(formulas.keys() & rows.keys()):
        numbers = {i for i, cell in enumerate(rows[line], 1) if isinstance(cell, _StoredNumber)}
        own = formulas[line]
        if numbers <= own.keys() and any(sums_up(line, *each) for each in own.items()):
            found[line] = None
    return list(found)


def _clear_stand_ins(rows: dict[int, list[str]], formulas: _Formulas) -> bool:
    """Empties the formulas of each column where all are 0, as a program that cannot add writes."""
    places = [(rows[line], i - 1) for line in formulas.keys() & rows.keys() for i in formulas[line]]
    calculated = {i for cells, i in places if cells[i] not in ("0", "")}
    stand_ins = [(cells, i) for cells, i in places if i not in calculated]
    for cells, i in stand_ins:
        cells[i] = ""
    return bool(stand_ins)


def _spelled(value: object) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _StoredNumber(number_text(float(value)))
    if hasattr(value, "isoformat"):
        return date_text(value)
    return "" if value is None else unescape(str(value)).replace("\r\n", "\n")


def _cropped(rows: list[Row]) -> list[Row]:
    """Rows of one width, without the empty columns to the left."""
    left = min((next(i for i, c in enumerate(row.cells) if c.strip()) for row in rows), default=0)
    right = max((len(row.cells) for row in rows), default=0)
    return [Row(line, [*cells[left:], *[""] * (right - len(cells))]) for line, cells in rows]


def _column(cells: list[str]) -> Cells | np.ndarray:
    """Stored numbers stay what they are, whichever decimal mark the typed ones use."""
    typed = {cell for cell in cells if not isinstance(cell, _StoredNumber)}
    if any(map(is_word, typed)) or not any(isinstance(cell, _StoredNumber) for cell in cells):
        return gather(cells)
    if typed <= MISSING_NUMBER and cells[-1]:  # An empty last cell may mark a row of totals.
        return np.array([np.nan if cell in typed else float(cell) for cell in cells])
    return gather([_unmarked(c) if isinstance(c, _StoredNumber) else c for c in cells])


def _unmarked(number: str) -> str:
    """1.125 as 1125e-3."""
    digits, _, exponent = number.partition("e")
    whole, point, fraction = digits.partition(".")
    return f"{whole}{fraction}e{int(exponent or 0) - len(fraction)}" if point else number
