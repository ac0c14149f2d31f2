"""Splits text into rows of cells, and finds the separator that does it."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from bayeslang.data.columns import quoted
from bayeslang.data.layout import SAMPLE_ROWS, Row
from bayeslang.data.spelling import is_number, is_word
from bayeslang.errors import Problem

SPACES = " "  # any run of spaces and tabs
NO_SEPARATOR = "\x1f"  # for a single column
_CANDIDATES = "\t;|,"  # A tie goes to the one that is rarer inside cells.
_QUOTED_THEN_SPACE = re.compile(r'"[^"\n]*" +"')  # how R's write.table opens a file


def lines_of(text: str) -> Iterator[str]:
    """The lines with their ends, one at a time, so that a look at the first few is cheap."""
    return map(re.Match.group, re.finditer(r".*\n|.+", text))


def blanks(sep: str) -> str:
    """The characters that an empty row may hold."""
    return " \t,;" if sep == NO_SEPARATOR else " \t" + sep


def split_rows(text: str, sep: str, file: str, skip: int, strict: bool = False) -> Iterator[Row]:
    """The rows that are not empty, after `skip` lines. `strict` checks the quotes."""
    lines: Iterator[str] = islice(lines_of(text), skip, None)
    if sep == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    padded = sep == SPACES or (strict and f'{sep} "' in text)
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=padded, strict=strict)
    line, blank = skip + 1, blanks(sep)
    try:
        for cells in reader:
            if sep == SPACES and cells[:1] in (["#"], ["%"]):  # a comment stays in one piece
                cells = [" ".join(cells)]
            # In a single column, "" is a missing value and not an empty row.
            if "".join(cells).strip(blank) or (sep == NO_SEPARATOR and cells == [""]):
                yield Row(line, cells)
            line = skip + reader.line_num + 1
    except csv.Error as error:
        raise Problem(
            "data",
            f"Row {line} of {file} cannot be split into cells: {error}.",
            "Look there for a quotation mark that is never closed. "
            "Inside a quoted cell, a quotation mark is written twice.",
        ) from None


def first_rows(text: str, sep: str, file: str, skip: int) -> list[Row]:
    """A sample of rows. Of the opening comments it keeps the last, which may be the header."""
    rows = split_rows(text, sep, file, skip)
    comment: list[Row] = []
    for row in rows:
        if not row.is_comment:
            return [*comment, row, *islice(rows, SAMPLE_ROWS - 1)]
        comment = [row]
    return comment


class _Trial(NamedTuple):
    """What a separator makes of the first rows."""

    sep: str
    table: list[Row]  # the rows of the commonest width
    is_regular: bool  # whether those are all the rows

    @property
    def digits(self) -> int:
        """How many digits end up in cells that are numbers."""
        figures = "".join(cell for row in self.table for cell in row.cells if is_number(cell))
        return sum(map(figures.count, "0123456789"))


def find_separator(text: str, file: str, skip: int, decimal: str | None) -> str:
    """The separator that gives the most regular table."""

    def sample(sep: str) -> list[Row]:
        return [row for row in first_rows(text, sep, file, skip) if not row.is_comment]

    def attempt(sep: str) -> _Trial | None:
        rows = sample(sep) if sep in seen else []
        table = _table(rows)
        return _Trial(sep, table, len(table) == len(rows)) if table else None

    lines = {row.line: row.cells[0] for row in sample(NO_SEPARATOR) if row.filled}
    seen = "".join(lines.values())
    trials = list(filter(None, map(attempt, _CANDIDATES)))
    if len(trials) > 1:
        trials = [max(trials, key=lambda t: (t.is_regular, t.digits, len(t.table)))]
    best = trials[0] if trials else None
    if (spaced := attempt(SPACES)) and (_QUOTED_THEN_SPACE.match(text) or _is_spaced(spaced, best)):
        best = spaced
    if best is None or (best.sep in ", " and _is_one_column(best, lines, file, decimal)):
        return NO_SEPARATOR
    return best.sep


def _table(rows: Sequence[Row]) -> list[Row]:
    """The rows of the commonest width, if the separator splits at least half of the lower rows."""
    widths = [len(row.cells) for row in rows[(len(rows) - 1) // 2 :]]
    split = Counter(width for width in reversed(widths) if width > 1)
    if not split or 2 * split.total() < len(widths):
        return []
    [(width, _)] = split.most_common(1)
    return [row for row in rows if len(row.cells) == width]


def _is_spaced(spaced: _Trial, rival: _Trial | None) -> bool:
    """Whether spaces separate cells, and not only the words of a cell."""
    table = spaced.table
    if rival and spaced.digits <= rival.digits:
        return False
    if not any(is_word(cell) for row in table[len(table) // 2 :] for cell in row.cells):
        return True
    unrivalled = not rival or 2 * len(rival.table) < len(table)
    return unrivalled and all(map(is_word, table[0].cells)) and any(map(is_number, table[-1].cells))


def _is_one_column(trial: _Trial, lines: dict[int, str], file: str, decimal: str | None) -> bool:
    """Whether the separator is part of each number, as in 1,5 or 1 500."""
    sep, split = trial.sep, {row.line for row in trial.table}
    above = list(takewhile(lambda line: is_word(lines[line]), lines))
    below = list(lines)[len(above) :]
    words = sum(is_word(lines[line]) for line in below)
    if not below or 4 * words > len(below):
        return False
    if above and above[-1] not in split:  # one name for the whole line
        return True
    if words or (above and (sep == SPACES or ", " not in lines[above[-1]])):
        return False
    if not split.issuperset(below) or decimal == sep:
        return True
    if decimal and sep == ",":
        return False
    raise Problem(
        "data",
        f"Row {below[0]} of {file} holds {quoted(lines[below[0]])}, "
        "which may be one number or several.",
        f'Give sep = "{sep}" for several columns, or '
        + ('decimal = "," for one.' if sep == "," else 'sep = ";" for one.'),
    )
