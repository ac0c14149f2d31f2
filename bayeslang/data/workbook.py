"""Reads one sheet of an Excel workbook."""

import io
from collections.abc import Iterator
from typing import Any
from zipfile import ZipFile

import numpy as np
from openpyxl import load_workbook

from bayeslang.data.cells import Origin, interpret
from bayeslang.data.columns import Cells, Column, gather, quoted
from bayeslang.data.convert import date_text, number_text
from bayeslang.data.formats import check_size, parsing
from bayeslang.data.layout import SAMPLE_ROWS, Row, find_layout, table_rows
from bayeslang.data.spelling import MISSING_NUMBER, is_number, is_word
from bayeslang.errors import Problem

MAX_UNPACKED_BYTES = 500_000_000
MAX_SHEET_CELLS = 20_000_000  # Each is a Python object while the sheet is read.


class _StoredNumber(str):
    """The spelling of a cell that the workbook holds as a number, whose mark is never in doubt."""

    __slots__ = ()


def read_workbook(
    content: bytes,
    file: str,
    decimal: str | None = None,
    skip: int | None = None,
    header: bool | None = None,
    sheet: str | float | None = None,
) -> dict[str, Column]:
    with parsing(file, "a workbook", "Save it again as .xlsx or .csv, without a password."):
        size = sum(part.file_size for part in ZipFile(io.BytesIO(content)).infolist())
        check_size(size, MAX_UNPACKED_BYTES, "bytes", file)
        book = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        chosen = _choose_sheet(book.worksheets, sheet, file)
        rows = _cropped([row for row in _sheet_rows(chosen, file) if row.line > (skip or 0)])
    names, start = find_layout(rows[:SAMPLE_ROWS], file, header, titles=skip is None)
    rows = list(table_rows(rows[start:], len(names), file))
    columns = [_column([row.cells[i] for row in rows]) for i in range(len(names))]
    return interpret(names, columns, Origin(file, lambda i: rows[i].line, decimal or ".,"))


def _choose_sheet(sheets: list[Any], wanted: str | float | None, file: str) -> Any:
    """The sheet asked for, or else the only visible one with numbers, or with anything at all."""
    if wanted is None:
        found = [s for s in sheets if s.sheet_state == "visible" and any(_sheet_rows(s, file))]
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
    return any(is_number(cell) for row in _sheet_rows(sheet, file) for cell in row.cells)


def _sheet_rows(sheet: Any, file: str) -> Iterator[Row]:
    """The rows that are not empty, each up to its last filled cell."""
    sheet.reset_dimensions()  # Some programs record the wrong size.
    count, width = 0, 1
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = [_spelled(value) for value in values]
        while cells and not cells[-1].strip():
            cells.pop()
        count, width = count + bool(cells), max(width, len(cells))
        check_size(max(line, count * width), MAX_SHEET_CELLS, "cells", file)
        if cells:
            yield Row(line, cells)


def _spelled(value: object) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _StoredNumber(number_text(float(value)))
    if hasattr(value, "isoformat"):
        return date_text(value)
    return "" if value is None else str(value)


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
    if typed <= MISSING_NUMBER:
        return np.array([np.nan if cell in typed else float(cell) for cell in cells])
    return gather([_unmarked(c) if isinstance(c, _StoredNumber) else c for c in cells])


def _unmarked(number: str) -> str:
    """1.125 as 1125e-3."""
    digits, _, exponent = number.partition("e")
    whole, point, fraction = digits.partition(".")
    return f"{whole}{fraction}e{int(exponent or 0) - len(fraction)}" if point else number
