"""The two kinds of column, and the small operations that every format needs."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from bayeslang.data.spelling import is_word

_COMMENT_SIGNS = ("# ", "##", "% ", "//", "sep=")
LARGEST_EXACT = 2**53  # Past this, neighbouring whole numbers share one float.


class TextColumn(NamedTuple):
    """Labels, each stored once."""

    codes: np.ndarray  # positions in levels, of any shape; -1 is missing
    levels: tuple[str, ...]  # distinct; sorted, unless they have an order of their own
    stray: str = ""  # why a column that looks like numbers is text
    is_ordered: bool = False


Column = np.ndarray | TextColumn


class Row(NamedTuple):
    """A row that is not empty, and the line on which it starts."""

    line: int
    cells: Sequence[str]

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith(_COMMENT_SIGNS) or list(self.cells) == ["#"]

    @property
    def is_remark(self) -> bool:
        """Whether it could be a title or a note: a comment, or one cell of words."""
        return self.is_comment or (self.filled == 1 and is_word(self.cells[0]))


class Cells(NamedTuple):
    """A column as it was spelled: cell i is spellings[codes[i]]."""

    codes: np.ndarray
    spellings: Sequence[str]


Split = Sequence[Cells | np.ndarray]  # a table's columns; an array is numbers already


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


def _composed(text: str) -> str:
    """Unicode has two ways to write an accented letter; names in a script use this one."""
    return normalize("NFC", text)


def gather(cells: Sequence[str]) -> Cells:
    """Cells with each spelling kept once, so that it is examined once."""
    positions = dict(zip(dict.fromkeys(cells), range(len(cells)), strict=False))
    return Cells(np.fromiter(map(positions.get, cells), np.intp, len(cells)), list(positions))


def text_column(
    codes: np.ndarray, labels: Sequence[str | None], stray: str = "", is_ordered: bool = False
) -> TextColumn:
    """The column labels[codes]. Labels may repeat, and None is missing."""
    labels = [label and _composed(label) for label in labels]
    distinct = [label for label in dict.fromkeys(labels) if label is not None]
    levels = distinct if is_ordered else sorted(distinct)
    positions: dict[str | None, int] = dict(zip(levels, range(len(levels)), strict=True))
    recoded = np.fromiter(map(positions.get, labels, repeat(-1)), np.intp, len(labels))
    return TextColumn(np.asarray(recoded[codes]), tuple(levels), stray, is_ordered)


def distinct_names(names: Sequence[str]) -> list[str]:
    """Names every column: a blank by its place (x3), and repeats by number (y_1, y_2)."""
    names = list(map(_composed, names))
    uses = Counter(names)
    taken = set(names)
    seen: Counter[str] = Counter()
    distinct = []
    for place, name in enumerate(names, 1):
        if not name or uses[name] > 1:
            seen[name] += 1
            name = f"{name}_{seen[name]}" if name else f"x{place}"
            while name in taken:
                name += "_"
            taken.add(name)
        distinct.append(name)
    return distinct


def note_left_out(rows: Sequence[Row], file: str, what: str, notes: list[str]) -> None:
    """Names each row by its number and its first cell that is filled."""
    if rows:
        named = (f"{line} ({quoted(next(filter(str.strip, cells), ''))})" for line, cells in rows)
        noun, verb = ("Rows", "were") if len(rows) > 1 else ("Row", "was")
        notes.append(f"{noun} {', '.join(named)} of {file} {verb} left out as {what}.")


def quoted(text: str) -> str:
    """A user's text, cut short and free of control characters, for a message."""
    shown = "".join(c if c.isprintable() else " " for c in text[:40])
    return f'"{shown}…"' if len(text) > 40 else f'"{shown}"'
