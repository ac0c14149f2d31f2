"""Reads CSV, TSV and bare columns of numbers."""

from collections.abc import Iterator, Sequence
from itertools import islice

from bayeslang.data.bulk import split_columns
from bayeslang.data.cells import Origin, interpret
from bayeslang.data.columns import Column
from bayeslang.data.layout import Row, find_layout, table_rows, transposed
from bayeslang.data.separator import find_separator, first_rows, lines_of, split_rows
from bayeslang.data.spelling import shows_mark


def read_delimited(
    text: str,
    file: str,
    sep: str | None = None,
    decimal: str | None = None,
    skip: int | None = None,
    header: bool | None = None,
) -> dict[str, Column]:
    sep = sep or find_separator(text, file, skip or 0, decimal)
    sample = first_rows(text, sep, file, skip or 0)
    filled = [row for row in sample if row.filled]
    names, start = find_layout(filled, file, header, titles=skip is None)
    sample = [row for row in sample if not start or row.line > filled[start - 1].line]
    above = sample[0].line - 1 if sample else text.count("\n") + 1
    names = _fitted_names(names, sample, sep) if sample else names

    def rows() -> Iterator[Row]:
        return table_rows(split_rows(text, sep, file, above, strict=True), len(names), file)

    marks = decimal or (",." if sep == ";" else ".,")
    origin = Origin(file, lambda i: next(islice(rows(), i, None)).line, marks)
    if sample and not (len(names) > 1 and _ends_in_remark(text, sep, file)):
        mark, fractions = _fractions(sample, marks)
        body = text[sum(map(len, islice(lines_of(text), above))) :].encode()
        if columns := split_columns(body, sep, len(names), fractions, mark):
            if len(getattr(columns[0], "codes", columns[0])) == body.rstrip().count(b"\n") + 1:
                origin = origin._replace(row_number=lambda i: above + 1 + i)  # a row a line
            return interpret(names, columns, origin, mark if fractions else "")
    return interpret(names, transposed(rows(), len(names)), origin)


def _fitted_names(names: Sequence[str], sample: Sequence[Row], sep: str) -> Sequence[str]:
    """Allows for a header that alone ends in a separator, and for R's unnamed row numbers."""
    surplus = len(sample[0].cells) - len(names)
    if surplus == -1 and not names[-1].strip():
        return names[:-1]
    is_numbered = all(row.cells[0] == str(number) for number, row in enumerate(sample, 1))
    # Between commas, the surplus may come from a decimal comma.
    if surplus == 1 and is_numbered and sep != "," and any(row.cells[-1] for row in sample):
        return ["", *names]
    return names


def _ends_in_remark(text: str, sep: str, file: str) -> bool:
    """Whether the last row may be a note under the table."""
    tail = list(split_rows(text[-1000:], sep, file, skip=1))
    return bool(tail) and tail[-1].is_remark


def _fractions(sample: Sequence[Row], marks: str) -> tuple[str, set[int]]:
    """A decimal mark, and the columns that plainly use it and so cannot be codes such as 007."""
    columns = list(zip(*(row.cells for row in sample), strict=False))
    for mark in marks:
        places = {i for i, cells in enumerate(columns) if any(shows_mark(c, mark) for c in cells)}
        if places:
            return mark, places
    return ".", set()
