"""Decides what each column of cells holds: numbers, truth values or text."""

from collections.abc import Collection, Sequence
from functools import cache
from itertools import compress, filterfalse
from typing import cast

import numpy as np

from bayeslang.data import spelling
from bayeslang.data.columns import (
    LARGEST_EXACT,
    Cells,
    Column,
    Origin,
    Row,
    Split,
    distinct_names,
    note_left_out,
    quoted,
    text_column,
)
from bayeslang.data.spelling import MISSING, MISSING_NUMBER, OTHER_MARK, TRUTHS
from bayeslang.data.summaries import A_SUMMARY, count_summaries, labels_in, named_statistics
from bayeslang.errors import Problem

_GLANCE = 50  # cells, spread over a column, that tell whether it is meant as numbers


def interpret(
    names: Sequence[str],
    columns: Split,
    origin: Origin,
    notes: list[str],
    totals: bool,
    mark: str = "",
) -> dict[str, Column]:
    """The table. Arrays are numbers already, read with the decimal mark given."""
    names = [spelling.unescape(" ".join(name.split()), is_header=True) for name in names]
    kept = [
        (name, column)
        for name, column in zip(names, map(_stripped, columns), strict=True)
        if name or not isinstance(column, Cells) or any(column.spellings)
    ]
    names, columns = distinct_names([name for name, _ in kept]), [column for _, column in kept]
    if not totals:
        columns = _without_summaries(columns, origin, notes)
    table: dict[str, Column | Cells] = dict(zip(names, columns, strict=True))
    spelled = {name: cells for name, cells in table.items() if isinstance(cells, Cells)}
    readings = {name: _readings(cells, origin.marks) for name, cells in spelled.items()}
    sound = {
        name: [m for m, values in readings[name].items() if not _strays(cells, values).any()]
        for name, cells in spelled.items()
    }
    # A file has one decimal mark: the one that its columns show, or of both the usual one.
    shown = {mark, *(marks[0] for marks in sound.values() if len(marks) == 1)}
    mark = next((each for each in origin.marks if each in shown), "")
    for name, cells in spelled.items():
        if len(sound[name]) > 1:
            table[name] = readings[name][_settle_mark(name, cells, mark, origin)][cells.codes]
        elif sound[name] in ([""], [mark]):
            values = readings[name][sound[name][0]]
            table[name] = _identifiers(name, cells, values, origin) or values[cells.codes]
        else:
            tried = readings[name].values()
            numbers = [spelling.numbers(cells.spellings, mark)] if sound[name] else tried
            table[name] = _words(cells, _stray_sentence(name, cells, numbers, origin))
    return cast(dict[str, Column], table)


def _stripped(column: Cells | np.ndarray) -> Cells | np.ndarray:
    if isinstance(column, Cells):
        return Cells(column.codes, list(map(str.strip, column.spellings)))
    return column


def _without_summaries(columns: Split, origin: Origin, notes: list[str]) -> Split:
    spelled = [column for column in columns if isinstance(column, Cells)]

    @cache
    def numbers() -> list[np.ndarray]:
        found = [column for column in columns if not isinstance(column, Cells)]
        for cells in spelled:
            found += [values[cells.codes] for values in _readings(cells, origin.marks).values()][:1]
        return found

    length = len(spelled[0].codes) if spelled else 0
    end = length - count_summaries(spelled, numbers)
    rows = [Row(origin.row_number(i), labels_in(spelled, i)) for i in range(end, length)]
    note_left_out(rows, origin.file, A_SUMMARY, notes)
    if end and np.sum in named_statistics(labels := labels_in(spelled, end - 1)) and numbers():
        notes.append(
            f"Row {origin.row_number(end - 1)} ({quoted(labels[0])}) of {origin.file} was kept "
            "as data, since it does not sum up every column above it."
        )
    return [_first(column, end) for column in columns] if rows else columns


def _first(column: Cells | np.ndarray, count: int) -> Cells | np.ndarray:
    if not isinstance(column, Cells):
        return column[:count]
    used, codes = np.unique(column.codes[:count], return_inverse=True)
    return Cells(codes, [column.spellings[i] for i in used])


def _readings(cells: Cells, marks: str) -> dict[str, np.ndarray]:
    """Each spelling's value under the likeliest marks, if the column is mostly numbers.

    The mark is "" where no cell has one.
    """
    joined = "".join(filterfalse(MISSING_NUMBER.__contains__, cells.spellings))
    used = marks if any(mark in joined for mark in ".,．，") else [""]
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
    name: str, cells: Cells, readings: Collection[np.ndarray], origin: Origin
) -> str:
    """Names the first stray cell, under the mark that leaves the fewest."""
    if not readings:
        return ""
    candidates = [_strays(cells, values) for values in readings]
    strays = min(candidates, key=lambda strays: strays[cells.codes].sum())
    is_mixed = all(map(spelling.is_number, compress(cells.spellings, strays)))
    reason = " with the decimal mark in use; the option decimal sets that" * is_mixed
    if strays[cells.codes[0]] and strays[cells.codes].sum() == 1 and not is_mixed:
        reason = "; if that row holds units or more names, give skip to pass over it"
    return f"{origin.cell(name, cells, strays)}, which is not a number{reason}."


def _settle_mark(name: str, cells: Cells, shown: str, origin: Origin) -> str:
    """The decimal mark for a column such as 1,234, from the one that the others show."""
    usual = origin.marks[0]
    mark = "," if any("," in text for text in cells.spellings) else "."
    if shown in (mark, usual) or (mark == usual and not shown):
        return shown or mark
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
