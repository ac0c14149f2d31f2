"""Finds a table among rows of cells: titles above it, its header, notes below it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise, takewhile

from bayeslang.data.columns import Cells, Row, gather, note_left_out, quoted
from bayeslang.data.spelling import MISSING_NUMBER, is_name, is_number, is_word
from bayeslang.errors import Problem, counted

SAMPLE_ROWS = 30  # Enough to see past a preamble, and few enough to cost no time.


def find_layout(
    rows: Sequence[Row], file: str, notes: list[str], header: bool | None, titles: bool
) -> tuple[Sequence[str], int]:
    """The names, blank where the file gives none, and how many rows stand above the data.

    Without `titles`, the table starts at the first row.
    """
    if not rows:
        raise Problem("data", f"{file} holds no data.", "Check that it is the file you meant.")
    numeric = _numeric_columns(lower_half(rows))
    top = _top(rows, numeric) if titles else 0
    first = rows[top]
    if header is None:
        header = _is_header(first, rows[top + 1 :], numeric, file)
    note_left_out([row for row in rows[:top] if not row.is_comment], file, "a title", notes)
    return (first.cells, top + 1) if header else ([""] * len(first.cells), top)


def lower_half(rows: Sequence[Row]) -> Sequence[Row]:
    """The part of a sample that is taken to be data, and so shows what data looks like."""
    return rows[len(rows) // 2 :]


def are_row_names(rows: Sequence[Row]) -> bool:
    """Whether the first cells could name the rows: distinct words, or rising whole numbers."""
    cells = _column(rows, 0)
    if all(map(str.isdecimal, cells)):
        return all(float(a) < float(b) for a, b in pairwise(cells))
    return all(map(is_word, cells)) and len(set(cells)) == len(cells)


def row_names_header(rows: Sequence[Row]) -> int | None:
    """The position of a row of names that has one cell fewer than all the rows right under it."""
    data = list(takewhile(lambda row: len(row.cells) == len(rows[-1].cells), reversed(rows)))
    if (top := len(rows) - len(data) - 1) < 0:
        return None
    names, first = rows[top], data[-1]
    is_short = len(names.cells) + 1 == len(first.cells) and any(row.cells[-1] for row in data)
    if not is_short or names.is_comment or first.line > names.line + 1:
        return None
    numeric = _numeric_columns(lower_half(rows[top + 1 :]))
    is_data = not any(is_word(first.cells[place]) for place in numeric)
    return top if is_data and first.cells[0] and any(map(is_name, names.cells)) else None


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
    usual = sorted(len(row.cells) for row in lower_half(rows))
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
    if corner and rest and first.filled == len(first.cells) - 1 and are_row_names(rest):
        is_labelled = is_word(rest[0].cells[0]) or rest[0].cells[0] in ("0", "1")
        if is_labelled and (len(figures) > 1 or all(map(str.isdecimal, figures.values()))):
            return True
    elif not words and not _could_be_names(figures, first, rest):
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


def table_rows(rows: Iterable[Row], width: int, file: str, notes: list[str]) -> Iterator[Row]:
    """The rows of data, each checked to fill the table; comments and closing notes are left out."""
    remarks: list[Row] = []
    last = math.inf
    for row in rows:
        line, cells = row
        if len(cells) != width and row.is_comment:
            continue
        if (remarks or (line > last + 1 and " " in cells[0].strip())) and width > 1:
            if row.is_remark:
                remarks.append(row)
                continue
            yield from (_fitted(remark, width, file) for remark in remarks)
            remarks.clear()
        last = line
        yield row if len(cells) == width else _fitted(row, width, file)
    note_left_out(remarks, file, "a note under the table", notes)


def _fitted(row: Row, width: int, file: str) -> Row:
    if len(row.cells) >= width and not "".join(row.cells[width:]).strip():
        return Row(row.line, row.cells[:width])
    raise Problem(
        "data",
        f"Row {row.line} of {file}, which starts with {quoted(row.cells[0])}, has "
        f"{counted(len(row.cells), 'cell')} where the table has {width:,}.",
        "Mend that row, with quotes around any cell that holds the separator. "
        "If the table was misjudged, give sep, or skip for the lines above its header.",
    )


def transposed(rows: Iterable[Row], width: int) -> list[Cells]:
    """The columns of rows that have one width."""
    cells = list(chain.from_iterable(row.cells for row in rows))
    return [gather(cells[place::width]) for place in range(width)]
