"""Finds a table among rows of cells: titles above it, its header, notes below it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from bayeslang.data.columns import Cells, gather, quoted
from bayeslang.data.spelling import MISSING_NUMBER, is_name, is_number, is_word
from bayeslang.errors import Problem

SAMPLE_ROWS = 30  # Enough to see past a preamble, and few enough to cost no time.
_COMMENT_SIGNS = ("# ", "##", "% ", "//", "sep=")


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


class Layout(NamedTuple):
    names: Sequence[str]  # blank where the file gives none
    start: int  # how many of the rows stand above the data


def find_layout(rows: Sequence[Row], file: str, header: bool | None, titles: bool) -> Layout:
    """The layout, from the first rows. Without `titles`, the table starts at the first."""
    if not rows:
        raise Problem("data", f"{file} holds no data.", "Check that it is the file you meant.")
    lower = rows[len(rows) // 2 :]
    numeric = _numeric_columns(lower)
    top = _top(rows, numeric) if titles else 0
    first = rows[top]
    if header is None:
        header = _is_header(first, rows[top + 1 :], numeric, file)
    return Layout(first.cells, top + 1) if header else Layout([""] * len(first.cells), top)


def _column(rows: Iterable[Row], place: int) -> list[str]:
    return [row.cells[place].strip() for row in rows if place < len(row.cells)]


def _numeric_columns(rows: Sequence[Row]) -> list[int]:
    """The places of the columns that are mostly numbers."""
    places = []
    for place in range(max(len(row.cells) for row in rows)):
        cells = [cell for cell in _column(rows, place) if cell not in MISSING_NUMBER]
        half = (len(cells) + 1) // 2
        if cells and len(list(islice(filter(is_number, cells), half))) == half:
            places.append(place)
    return places


def _top(rows: Sequence[Row], numeric: Sequence[int]) -> int:
    """The position of the table's first row."""
    usual = sorted(len(row.cells) for row in rows[len(rows) // 2 :])
    width = usual[len(usual) // 2]
    full = max(row.filled for row in rows if len(row.cells) == width)

    def heads_numbers(row: Row) -> bool:
        above = [row.cells[place] for place in numeric if place < len(row.cells)]
        are_words = any(above) and all(is_word(cell) for cell in above if cell.strip())
        return row.filled >= full and are_words and any(map(is_name, row.cells))

    for top, (row, below) in enumerate(pairwise(rows)):
        if row.is_comment and (len(row.cells) != width or not _starts_numbers([below], numeric)):
            continue
        if heads_numbers(row):
            if not (heads_numbers(below) and _is_title(row, below)):
                return top
        elif (row.filled >= full and len(row.cells) == width) or not any(map(is_word, row.cells)):
            break  # This is data, which is never passed over.
    # No full row of names stands over numbers, so only plain remarks are passed over.
    for top, row in enumerate(rows):
        could_be_data = len(row.cells) == width and (
            full == 1 or (0 not in numeric and _starts_numbers(rows[top + 1 :], numeric))
        )
        if not row.is_comment and (not row.is_remark or could_be_data):
            return top
    return 0


def _starts_numbers(rows: Sequence[Row], numeric: Sequence[int]) -> bool:
    return any(is_number(cell) for place in numeric for cell in _column(rows[:1], place))


def _is_title(row: Row, below: Row) -> bool:
    """Of two rows that could each be the header, whether the upper one is a title."""

    def is_prose(row: Row) -> bool:
        return len(row.cells) > 1 and row.cells[1].startswith(" ")

    return (
        below.line > row.line + 1
        or len(row.cells) != len(below.cells)
        or (is_prose(row) and not is_prose(below))
        or (row.filled == 1 and " " in "".join(row.cells).strip())
    )


def _is_header(first: Row, rest: Sequence[Row], numeric: Sequence[int], file: str) -> bool:
    """Whether the first row names the columns, judged by what stands over numbers."""
    above = {place: cell for place in numeric for cell in _column([first], place)}
    figures = {place: cell for place, cell in above.items() if is_number(cell)}
    words = [cell for cell in above.values() if is_word(cell)]
    corner = not first.cells[0].strip()  # the unnamed column of row labels
    if not figures and (not words or any(map(is_name, first.cells))):
        return bool(words) or not numeric or (corner and any(map(is_word, first.cells)))
    if not words and not _could_be_names(figures, first, rest):
        return False
    raise Problem(
        "data",
        f"Row {first.line} of {file} holds {quoted([*figures.values(), *words][0])}, "
        "so it may be the names of the columns or the first row of data.",
        "Give header = true if it names the columns, header = false if it is data, "
        "or skip for lines above the table.",
    )


def _could_be_names(figures: dict[int, str], first: Row, rest: Sequence[Row]) -> bool:
    """Whether numbers look like headings, such as years or doses, and unlike those below."""
    if not rest or not all(cell.isdecimal() and len(cell) < 9 for cell in figures.values()):
        return False
    values = [int(cell) for cell in figures.values()]
    below = [_column(rest, place) for place in figures]

    def is_year(cell: str) -> bool:
        return len(cell) == 4 and cell.isdecimal() and "1800" <= cell <= "2100"

    if all(map(is_year, figures.values())):
        return not any(is_year(cell) for cells in below for cell in cells)
    rising = len(values) > 1 and all(a < b for a, b in pairwise(values))
    fractions = not any(cell.isdecimal() for cells in below for cell in cells)
    return rising and (fractions or len(values) < first.filled)


def table_rows(rows: Iterable[Row], width: int, file: str) -> Iterator[Row]:
    """The rows of data, each checked to fill the table; comments and closing notes are left out."""
    notes: list[Row] = []
    last = None
    for row in rows:
        if len(row.cells) != width and row.is_comment:
            continue
        set_apart = last is not None and row.line > last + 1 and " " in row.cells[0].strip()
        if width > 1 and (notes or set_apart) and row.is_remark:
            notes.append(row)
            continue
        for note in notes:
            yield _fitted(note, width, file)
        notes.clear()
        last = row.line
        yield row if len(row.cells) == width else _fitted(row, width, file)


def _fitted(row: Row, width: int, file: str) -> Row:
    if len(row.cells) >= width and not "".join(row.cells[width:]).strip():
        return Row(row.line, row.cells[:width])
    raise Problem(
        "data",
        f"Row {row.line} of {file}, which starts with {quoted(row.cells[0])}, has "
        f"{len(row.cells)} cell{'s' * (len(row.cells) != 1)} where the table has {width}.",
        "Mend that row, with quotes around any cell that holds the separator. "
        "If the table was misjudged, give sep, or skip for the lines above its header.",
    )


def transposed(rows: Iterable[Row], width: int) -> list[Cells]:
    """The columns of rows that have one width."""
    cells: list[str] = []
    for row in rows:
        cells.extend(row.cells)
    return [gather(cells[place::width]) for place in range(width)]
