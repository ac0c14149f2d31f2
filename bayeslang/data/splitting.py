"""Splits text into cells: any text by the csv module, and a large regular table by Arrow."""

import csv
import re
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

import numpy as np

from bayeslang.data.columns import Cells, Row, Split
from bayeslang.data.spelling import MISSING_NUMBER
from bayeslang.errors import Problem

SPACES = " "  # any run of spaces and tabs
NO_SEPARATOR = "\x1f"  # for a single column


def lines_of(text: str) -> Iterator[str]:
    """The lines with their ends, one at a time, so that a look at the first few is cheap."""
    return map(re.Match.group, re.finditer(r".*\n|.+", text))


def _blanks(sep: str) -> str:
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
    line, blank = skip + 1, _blanks(sep)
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


def split_columns(
    body: bytes, sep: str, width: int, fractions: Collection[int], mark: str
) -> Split | None:
    """The columns of UTF-8 rows, or None if they are irregular.

    Those in `fractions` become numbers if they all are: Arrow can infer nothing else for them.
    """
    import pyarrow as pa
    from pyarrow import csv as arrow

    blank = f"[{re.escape(_blanks(sep))}]" + ('|""' if width > 1 else "")
    body = re.sub(rf"\n(?:{blank})++(?=\n|\Z)".encode(), b"", body)  # empty rows
    if sep == SPACES and b'"' not in body:
        body = _single_spaced(body)
    text = pa.dictionary(pa.int32(), pa.string())
    types = {str(place): text for place in range(width) if place not in fractions}
    try:
        table = arrow.read_csv(
            pa.BufferReader(body),
            arrow.ReadOptions(column_names=[str(place) for place in range(width)]),
            arrow.ParseOptions(delimiter=sep, newlines_in_values=b'"' in body),
            arrow.ConvertOptions(
                column_types=types, null_values=MISSING_NUMBER, decimal_point=mark
            ),
        )
    except ValueError:
        return None
    columns = [_from_arrow(column.combine_chunks()) for column in table.columns]
    return None if any(map(_is_doubtful, columns)) else columns


def _single_spaced(body: bytes) -> bytes:
    body = body.replace(b"\t", b" ")
    while b"  " in body:
        body = body.replace(b"  ", b" ")
    return body.replace(b" \n", b"\n").replace(b"\n ", b"\n").strip(b" ")


def _is_doubtful(column: Cells | np.ndarray) -> bool:
    """Whether a cell hints at a misplaced quotation mark, which Arrow lets pass."""
    text = "\0" + "\0".join(getattr(column, "spellings", ()))
    return "\n" in text or '\0 "' in text


def _from_arrow(array: Any) -> Cells | np.ndarray:
    """Reads the buffers, because Arrow's own to_numpy imports pandas where it is installed."""
    if hasattr(array, "dictionary"):
        return Cells(np.from_dlpack(array.indices), array.dictionary.to_pylist())
    if array.type != "double":
        return Cells(np.arange(len(array)), array.to_pylist())
    validity, content = array.buffers()
    values = np.frombuffer(content, np.float64, len(array))
    if not array.null_count:
        return values.copy()
    present = np.unpackbits(np.frombuffer(validity, np.uint8), count=len(array), bitorder="little")
    return np.where(present, values, np.nan)
