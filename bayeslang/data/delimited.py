"""Reads CSV, TSV and bare columns of numbers."""

from collections.abc import Iterator, Sequence
from itertools import islice

from bayeslang.data.cells import interpret
from bayeslang.data.columns import Column, Origin, Row
from bayeslang.data.layout import (
    are_row_names,
    find_layout,
    row_names_header,
    table_rows,
    transposed,
)
from bayeslang.data.separator import find_separator, first_rows
from bayeslang.data.spelling import shows_mark
from bayeslang.data.splitting import SPACES, lines_of, split_columns, split_rows

ARROW_FROM = 600_000  # characters; from here on Arrow's speed repays its import


def read_delimited(
    text: str,
    file: str,
    notes: list[str],
    sep: str | None = None,
    decimal: str | None = None,
    skip: int | None = None,
    header: bool | None = None,
    totals: bool = False,
) -> dict[str, Column]:
    sep = sep or find_separator(text, file, skip or 0, decimal)
    sample = first_rows(text, sep, file, skip or 0)
    filled = [row for row in sample if row.filled]
    if header is not False and (top := _above_row_names(text, sep, filled)) is not None:
        notes.append(f"The header of {file} is one name short, so x1 holds the rows' names.")
        filled[top], header = Row(filled[top].line, ["", *filled[top].cells]), True
    names, start = find_layout(filled, file, notes, header, titles=skip is None)
    sample = [row for row in sample if not start or row.line > filled[start - 1].line]
    above = sample[0].line - 1 if sample else text.count("\n") + 1
    if sample and len(names) == len(sample[0].cells) + 1 and not names[-1].strip():
        names = names[:-1]  # the header alone ends in a separator

    def rows(notes: list[str]) -> Iterator[Row]:
        return table_rows(split_rows(text, sep, file, above, strict=True), len(names), file, notes)

    marks = decimal or (",." if sep == ";" else ".,")
    origin = Origin(file, lambda i: next(islice(rows([]), i, None)).line, marks)
    if len(text) >= ARROW_FROM and sample and not _ends_in_remark(text, sep, file, len(names)):
        mark, fractions = _fractions(sample, marks)
        body = text[sum(map(len, islice(lines_of(text), above))) :].encode()
        if columns := split_columns(body, sep, len(names), fractions, mark):
            if len(getattr(columns[0], "codes", columns[0])) == body.rstrip().count(b"\n") + 1:
                origin = origin._replace(row_number=lambda i: above + 1 + i)  # a row a line
            return interpret(names, columns, origin, notes, totals, mark if fractions else "")
    return interpret(names, transposed(rows(notes), len(names)), origin, notes, totals)


def _above_row_names(text: str, sep: str, rows: Sequence[Row]) -> int | None:
    """The position of a header as R's write.table writes it, with no name for the first column."""
    if (top := row_names_header(rows)) is None:
        return None
    lines = islice(lines_of(text), rows[top].line - 1, rows[top].line + 1)
    if all(line.startswith('"') for line in lines):
        return top
    # Without quotes, the surplus may come from a decimal comma, and a lone name may be a title.
    is_plain = sep != "," and (sep == SPACES or len(rows[top].cells) > 1)
    return top if is_plain and are_row_names(rows[top + 1 :]) else None


def _ends_in_remark(text: str, sep: str, file: str, width: int) -> bool:
    """Whether the last row may be a note under the table."""
    tail = list(split_rows(text[-1000:], sep, file, skip=1))
    return width > 1 and bool(tail) and tail[-1].is_remark


def _fractions(sample: Sequence[Row], marks: str) -> tuple[str, set[int]]:
    """A decimal mark, and the columns that plainly use it and so cannot be codes such as 007."""
    columns = list(zip(*(row.cells for row in sample), strict=False))
    for mark in marks:
        places = {i for i, cells in enumerate(columns) if any(shows_mark(c, mark) for c in cells)}
        if places:
            return mark, places
    return ".", set()
