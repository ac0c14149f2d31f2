"""Finds the separator: the one that makes the most regular table of the first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from bayeslang.data.columns import Row, quoted
from bayeslang.data.layout import SAMPLE_ROWS, are_row_names, lower_half
from bayeslang.data.spelling import is_number, is_word
from bayeslang.data.splitting import NO_SEPARATOR, SPACES, lines_of, split_rows
from bayeslang.errors import Problem

_CANDIDATES = "\t;|,"  # A tie goes to the one that is rarer inside cells.
_QUOTED_THEN_SPACE = re.compile(r'"[^"\n]*" +[^\s,;|]')  # No other separator allows this.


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
    rows: list[Row]
    table: list[Row]  # the rows of the commonest width

    @property
    def digits(self) -> int:
        """How many digits end up in cells that are numbers."""
        figures = "".join(cell for row in self.table for cell in row.cells if is_number(cell))
        return sum(map(figures.count, "0123456789"))


def find_separator(text: str, file: str, skip: int, decimal: str | None) -> str:
    def attempt(sep: str) -> _Trial | None:
        rows = [row for row in first_rows(text, sep, file, skip) if not row.is_comment]
        return _Trial(sep, rows, table) if (table := _table(rows)) else None

    trials = filter(None, map(attempt, _CANDIDATES))
    best = max(trials, key=lambda t: (t.rows == t.table, t.digits, len(t.table)), default=None)
    spaced = attempt(SPACES)
    end = max((trial.rows[-1].line for trial in (best, spaced) if trial), default=0)
    lines = ["", *map(str.strip, islice(lines_of(text), end))]  # by their numbers
    is_quoted = spaced and any(_QUOTED_THEN_SPACE.match(lines[row.line]) for row in spaced.table)
    if spaced and is_quoted and (not best or len(spaced.table) >= len(best.table)):
        return SPACES
    if spaced and _is_spaced(spaced, best):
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
    table, first = spaced.table, spaced.rows[0]
    cells = [cell for row in lower_half(table) for cell in row.cells]
    if rival and spaced.digits <= rival.digits:
        return False
    if not any(map(is_word, cells)):
        return True
    if (rival and 2 * len(rival.table) >= len(table)) or not any(map(is_number, cells)):
        return False
    has_row_names = len(table[0].cells) == len(first.cells) + 1 > 2 and are_row_names(table)
    return spaced.rows == table or has_row_names or all(map(is_word, table[0].cells))


def _is_one_column(trial: _Trial, lines: Sequence[str], file: str, decimal: str | None) -> bool:
    """Whether the separator is part of each number, as in 1,5 or 1 500."""
    sep, table = trial.sep, trial.table
    above = list(takewhile(lambda row: is_word(lines[row.line]), trial.rows))
    below = trial.rows[len(above) :]
    words = sum(is_word(lines[row.line]) for row in below)
    if not below or 4 * words > len(below):
        return False
    name = lines[above[-1].line] if above else ""
    if above and above[-1] not in table:  # one name for the whole line, unless it is a title
        may_be_title = re.search(r"\w \w", re.sub(r"[(\[].*", "", name))
        if words or not (may_be_title or (sep == SPACES and are_row_names(below))):
            return True
    elif words or (above and (sep == SPACES or ", " not in name)):
        return False
    if any(row not in table for row in below) or decimal == sep:
        return True
    if decimal and sep == ",":
        return False
    raise Problem(
        "data",
        f"Row {below[0].line} of {file} holds {quoted(lines[below[0].line])}, "
        "which may be one number or several.",
        f'Give sep = "{sep}" for several columns, or '
        + ('decimal = "," for one.' if sep == "," else 'sep = ";" for one.'),
    )
