"""Matrices and tables as lines of text."""

from collections.abc import Callable
from functools import partial
from typing import Any

from bayeslang import graph as g
from bayeslang.display.layout import GAP, abridged, ends, table
from bayeslang.display.phrases import cell
from bayeslang.display.terminal import Terminal
from bayeslang.errors import counted
from bayeslang.inference.model import label_text
from bayeslang.runtime.values import Labels, labels_of

MOST_ROWS, MOST_COLUMNS = 21, 12  # the middle of what is longer is left out


def grid_lines(matrix: Any, labels: Labels, terminal: Terminal) -> list[str]:
    def name(axis: int, i: int) -> str:
        return label_text(own[i]) if (own := labels[axis]) else str(i + 1)

    return _grid(matrix.shape, MOST_COLUMNS, name, lambda i, j: cell(matrix, (i, j)), terminal)


def table_lines(columns: dict[str, Any], count: int, terminal: Terminal) -> list[str]:
    names, (labels,) = list(columns), labels_of(next(iter(columns.values())))
    return _grid(
        (count, len(names)),
        3 * MOST_COLUMNS,
        lambda axis, i: names[i] if axis else label_text(labels[i] if labels else i + 1),
        lambda i, j: cell(columns[names[j]], (i,)),
        terminal,
    )


def _grid(
    shape: g.Shape,
    most_columns: int,
    name: Callable[[int, int], str],
    entry: Callable[[int, int], str],
    terminal: Terminal,
) -> list[str]:
    """`name` takes an axis and a position on it; `entry` a row and a column."""
    height, width = shape
    header = ["", *abridged(range(width), partial(name, 1), most_columns)]
    body = [
        [GAP] * len(header)
        if i is None
        else [name(0, i), *abridged(range(width), partial(entry, i), most_columns)]
        for i in ends(height, MOST_ROWS)
    ]
    lines = table(header, body, terminal)
    size = f"{counted(height, 'row')}, {counted(width, 'column')}"
    return lines + (
        terminal.wrap(size, "faint") if height > MOST_ROWS or width > most_columns else []
    )
