"""The two kinds of column, and the small operations that every format needs."""

from collections import Counter
from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

LARGEST_EXACT = 2**53  # Past this, neighbouring whole numbers share one float.


class TextColumn(NamedTuple):
    """Labels, each stored once."""

    codes: np.ndarray  # positions in levels, of any shape; -1 is missing
    levels: tuple[str, ...]  # distinct and sorted
    stray: str = ""  # why a column that looks like numbers is text


Column = np.ndarray | TextColumn


class Cells(NamedTuple):
    """A column as it was spelled: cell i is spellings[codes[i]]."""

    codes: np.ndarray
    spellings: Sequence[str]


Split = Sequence[Cells | np.ndarray]  # a table's columns; an array is numbers already


def _composed(text: str) -> str:
    """Unicode has two ways to write an accented letter; names in a script use this one."""
    return normalize("NFC", text)


def gather(cells: Sequence[str]) -> Cells:
    """Cells with each spelling kept once, so that it is examined once."""
    positions = dict(zip(dict.fromkeys(cells), range(len(cells)), strict=False))
    return Cells(np.fromiter(map(positions.get, cells), np.intp, len(cells)), list(positions))


def text_column(codes: np.ndarray, labels: Sequence[str | None], stray: str = "") -> TextColumn:
    """The column labels[codes]. Labels may repeat, and None is missing."""
    labels = [label and _composed(label) for label in labels]
    levels = sorted(label for label in dict.fromkeys(labels) if label is not None)
    positions: dict[str | None, int] = dict(zip(levels, range(len(levels)), strict=True))
    recoded = np.fromiter(map(positions.get, labels, repeat(-1)), np.intp, len(labels))
    return TextColumn(np.asarray(recoded[codes]), tuple(levels), stray)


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


def quoted(text: str) -> str:
    """A user's text, cut short and free of control characters, for a message."""
    shown = "".join(c if c.isprintable() else " " for c in text[:40])
    return f'"{shown}…"' if len(text) > 40 else f'"{shown}"'
