"""Tables and lists that fit the terminal."""

from collections.abc import Callable, Sequence
from typing import Any

from bayeslang.display.terminal import Terminal, harmless, width_of

GAP = "…"
# On a page, these start a table with a header, one without, and a cell. No user's text holds them.
HEADED, BARE, CELL = "\x01", "\x02", "\x03"
_BETWEEN = "  "
_WIDEST_CELL = 40


def table(
    header: Sequence[str] | None, rows: Sequence[Sequence[str]], terminal: Terminal
) -> list[str]:
    """The first column names the rows. Columns that do not fit go on below, under it again."""
    cells = _clipped_cells([header, *rows] if header else rows, terminal)
    if terminal.is_page:
        start = HEADED if header else BARE
        return [start * (i == 0) + CELL + CELL.join(row) for i, row in enumerate(cells)]
    widths = [max(map(width_of, column)) for column in zip(*cells, strict=True)]
    lines = []
    for chosen in _side_by_side(widths, terminal.width):
        block = [_line(row, chosen, widths) for row in cells]
        lines += [terminal.paint(block[0], "faint"), *block[1:]] if header else block
    return lines


def _clipped_cells(rows: Sequence[Sequence[str]], terminal: Terminal) -> list[list[str]]:
    widest = min(max(_WIDEST_CELL, terminal.width // 2), terminal.width - 6)
    return [[clipped(cell, widest, terminal) for cell in row] for row in rows]


def width_needed(rows: Sequence[Sequence[str]], terminal: Terminal) -> int:
    """For a table to have all its columns side by side."""
    columns = list(zip(*_clipped_cells(rows, terminal), strict=True))
    return sum(max(map(width_of, column)) + len(_BETWEEN) for column in columns) - len(_BETWEEN)


def fields(pairs: Sequence[tuple[str, str]], terminal: Terminal) -> list[str]:
    """Names in a column, each with its text wrapped beside it."""
    if terminal.is_page:
        return table(None, pairs, terminal)
    names = [terminal.spell(harmless(name)) for name, _ in pairs]
    column = min(max(map(width_of, names), default=0), terminal.width // 2) + len(_BETWEEN)
    beside = terminal._replace(width=terminal.width - column)
    lines = []
    for name, (_, text) in zip(names, pairs, strict=True):
        first, *rest = beside.wrap(text)
        padding = " " * max(column - width_of(name), len(_BETWEEN))
        lines += [terminal.paint(name, "accent") + (padding + first).rstrip()]
        lines += [" " * column + line for line in rest]
    return lines


def ends(count: int, most: int) -> list[int | None]:
    """The positions to show out of `count`: all, or both ends with None for the rest."""
    if count <= most:
        return list(range(count))
    return [*range(most - most // 3), None, *range(count - most // 3, count)]


def abridged(items: Any, write: Callable[[Any], str], most: int) -> list[str]:
    """Each item in words, with a gap for the middle of more than `most`."""
    return [GAP if i is None else write(items[i]) for i in ends(len(items), most)]


def aside(remark: str) -> str:
    """A remark in brackets, to follow a value. Brackets of its own give way to commas."""
    return f"  ({remark.replace(' (', ', ').replace(')', '')})" if remark else ""


def clipped(cell: str, widest: int, terminal: Terminal) -> str:
    cell = terminal.spell(harmless(cell))
    if len(cell) <= widest:
        return cell
    gap = terminal.spell(GAP)
    kept = widest - len(gap)
    return cell[: kept - kept // 3] + gap + cell[len(cell) - kept // 3 :]


def _side_by_side(widths: list[int], room: int) -> list[list[int]]:
    groups: list[list[int]] = [[]]
    for column in range(1, len(widths)):
        used = widths[0] + sum(widths[i] + len(_BETWEEN) for i in [*groups[-1], column])
        if used > room and groups[-1]:
            groups.append([])
        groups[-1].append(column)
    return groups


def _line(row: list[str], chosen: list[int], widths: list[int]) -> str:
    name = [row[0] + " " * (widths[0] - width_of(row[0]))] if widths[0] else []
    padded = [" " * (widths[i] - width_of(row[i])) + row[i] for i in chosen]
    return _BETWEEN.join([*name, *padded]).rstrip()
