"""Decides what each column of cells holds: numbers, truth values or text."""

from collections.abc import Callable, Collection, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from bayeslang.data import spelling
from bayeslang.data.columns import (
    LARGEST_EXACT,
    Cells,
    Column,
    Split,
    distinct_names,
    quoted,
    text_column,
)
from bayeslang.data.spelling import MISSING, MISSING_NUMBER, OTHER_MARK, TRUTHS
from bayeslang.errors import Problem

_TOTALS = {"total", "totals", "grand total", "sum", "celkem", "součet", "spolu", "súčet", "summe"}
_GLANCE = 50  # cells, spread over a column, that tell whether it is meant as numbers


class Origin(NamedTuple):
    """Where cells came from."""

    file: str
    row_number: Callable[[int], int]  # of the i-th cell, as an editor or a spreadsheet counts
    marks: str  # the decimal marks allowed, the one usual for such a file first

    def cell(self, name: str, cells: Cells, chosen: Sequence[bool] | np.ndarray) -> str:
        """Names the first cell with a chosen spelling, to open a sentence."""
        first = int(np.asarray(chosen)[cells.codes].argmax())
        text = quoted(cells.spellings[cells.codes[first]])
        return f"In {self.file}, row {self.row_number(first)} of column {quoted(name)} holds {text}"


def interpret(
    names: Sequence[str], columns: Split, origin: Origin, marks_seen: Collection[str] = ()
) -> dict[str, Column]:
    """The table. Arrays are numbers already, read with the decimal marks in marks_seen."""
    names = [spelling.unescape(" ".join(name.split()), is_header=True) for name in names]
    kept = [
        (name, column)
        for name, column in zip(names, map(_stripped, columns), strict=True)
        if name or not isinstance(column, Cells) or any(column.spellings)
    ]
    names, columns = distinct_names([name for name, _ in kept]), [column for _, column in kept]
    if _ends_in_total(columns, origin.marks):
        columns = list(map(_without_last, columns))
    table: dict[str, Column] = dict.fromkeys(names, np.empty(0))
    seen, undecided = set(marks_seen), []
    for name, cells in zip(names, columns, strict=True):
        if not isinstance(cells, Cells):
            table[name] = cells
            continue
        readings = _readings(cells, origin.marks)
        strays = {mark: _strays(cells, values) for mark, values in readings.items()}
        sound = [mark for mark in readings if not strays[mark].any()]
        if len(sound) > 1:
            undecided.append((name, cells, readings))
        elif sound:
            seen.update(sound[0])
            values = readings[sound[0]]
            table[name] = _identifiers(name, cells, values, origin) or values[cells.codes]
        else:
            table[name] = _words(cells, _stray_sentence(name, cells, strays.values(), origin))
    for name, cells, readings in undecided:
        table[name] = readings[_settle_mark(name, cells, seen, origin)][cells.codes]
    return table


def _stripped(column: Cells | np.ndarray) -> Cells | np.ndarray:
    if isinstance(column, Cells):
        return Cells(column.codes, list(map(str.strip, column.spellings)))
    return column


def _ends_in_total(columns: Split, marks: str) -> bool:
    """Whether the last row is labelled as a total, and does add up a column above it."""
    if not (columns and isinstance(label := columns[0], Cells) and len(label.codes) > 2):
        return False
    if label.spellings[label.codes[-1]].lower().rstrip(":") not in _TOTALS:
        return False
    numbers = [column for column in columns if not isinstance(column, Cells)]
    for cells in columns:
        if isinstance(cells, Cells):
            numbers += [values[cells.codes] for values in _readings(cells, marks).values()]
    with np.errstate(all="ignore"):
        return any(np.isclose(np.nansum(x[:-1]), x[-1], rtol=0.005) for x in numbers)


def _without_last(column: Cells | np.ndarray) -> Cells | np.ndarray:
    if not isinstance(column, Cells):
        return column[:-1]
    used, codes = np.unique(column.codes[:-1], return_inverse=True)
    return Cells(codes, [column.spellings[i] for i in used])


def _readings(cells: Cells, marks: str) -> dict[str, np.ndarray]:
    """Each spelling's value under the likeliest marks, if the column is mostly numbers.

    The mark is "" where no cell has one.
    """
    joined = "".join(cells.spellings)
    used = marks if "." in joined or "," in joined else [""]
    spread = (cells.spellings[code] for code in cells.codes[:: len(cells.codes) // _GLANCE + 1])
    sample = [text for text in spread if text not in MISSING_NUMBER]
    fits = {mark: ~np.isnan(spelling.numbers(sample, mark or ".")) for mark in used}
    if 2 * np.any(list(fits.values()), axis=0).sum() < len(sample):
        return {}
    most = max(fit.sum() for fit in fits.values())
    likeliest = [mark for mark, fit in fits.items() if fit.sum() == most]
    return {mark: spelling.numbers(cells.spellings, mark or ".") for mark in likeliest}


def _strays(cells: Cells, values: np.ndarray) -> np.ndarray:
    """Which spellings are neither numbers nor missing."""
    strays = np.isnan(values)
    strays[strays] = [text not in MISSING_NUMBER for text in compress(cells.spellings, strays)]
    return strays


def _stray_sentence(
    name: str, cells: Cells, candidates: Collection[np.ndarray], origin: Origin
) -> str:
    """Names the first stray cell, under the mark that leaves the fewest."""
    if not candidates:
        return ""
    strays = min(candidates, key=lambda strays: strays[cells.codes].sum())
    is_mixed = all(map(spelling.is_number, compress(cells.spellings, strays)))
    reason = "is not a number with the decimal mark in use" if is_mixed else "is not a number"
    return f"{origin.cell(name, cells, strays)}, which {reason}."


def _settle_mark(name: str, cells: Cells, seen: set[str], origin: Origin) -> str:
    """The decimal mark for a column such as 1,234, from what the other columns use."""
    usual = origin.marks[0]
    mark = "." if any("." in text for text in cells.spellings) else ","
    if seen == {mark} or (mark == usual and seen != {OTHER_MARK[usual]}):
        return mark
    if seen == {usual}:
        return usual
    place = origin.cell(name, cells, [mark in text for text in cells.spellings])
    raise Problem(
        "data",
        f'{place}, where "{mark}" may be a decimal mark or may separate thousands.',
        f'Give decimal = "{mark}" for a fraction, or decimal = "{OTHER_MARK[mark]}" for thousands.',
    )


def _identifiers(name: str, cells: Cells, values: np.ndarray, origin: Origin) -> Column | None:
    """The column as text, if it is whole numbers that would lose digits: 007, or a long code."""
    if not all(text.isdigit() or text in MISSING_NUMBER for text in cells.spellings):
        return None
    padded = [text[:1] == "0" and len(text) > 1 for text in cells.spellings]
    if any(padded):
        why = f"{origin.cell(name, cells, padded)}, whose leading zero makes the column text."
    elif (long := values >= LARGEST_EXACT).any():
        why = f"{origin.cell(name, cells, long)}, which has too many digits for a number."
    else:
        return None
    labels = [None if text in MISSING_NUMBER else text for text in cells.spellings]
    return text_column(cells.codes, labels, why)


def _words(cells: Cells, stray: str) -> Column:
    """A column that is not numbers: truth values, or text."""
    if all(text in MISSING_NUMBER or text.lower() in TRUTHS for text in cells.spellings):
        truths = np.array([TRUTHS.get(text.lower(), np.nan) for text in cells.spellings])
        return (truths if np.isnan(truths).any() else truths.astype(bool))[cells.codes]
    labels = [None if text in MISSING else spelling.unescape(text) for text in cells.spellings]
    return text_column(cells.codes, labels, stray)
