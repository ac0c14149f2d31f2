"""Splits a regular table in compiled code. Anything irregular is left to the csv module."""

import io
import re
from collections.abc import Collection
from typing import Any

import numpy as np

from bayeslang.data.columns import Cells, Split, gather
from bayeslang.data.separator import SPACES, blanks
from bayeslang.data.spelling import MISSING_NUMBER

ARROW_FROM = 4_000_000  # bytes; from here on Arrow's speed repays its import


def split_columns(
    body: bytes, sep: str, width: int, fractions: Collection[int], mark: str
) -> Split | None:
    """The columns of UTF-8 rows, or None. Those in `fractions` become numbers if they all are."""
    blank = f"[{re.escape(blanks(sep))}]" + ('|""' if width > 1 else "")
    body = re.sub(rf"\n(?:{blank})++(?=\n|\Z)".encode(), b"", body)  # empty rows
    split = _by_arrow if len(body) >= ARROW_FROM and sep != SPACES else _by_numpy
    try:
        columns = split(body, sep, width, fractions, mark)
    except ValueError:
        return None
    return None if any(map(_is_doubtful, columns)) else columns


def _is_doubtful(column: Cells | np.ndarray) -> bool:
    """Whether a cell hints at a misplaced quotation mark, which these readers let pass."""
    if not isinstance(column, Cells):
        return False
    text = "\0" + "\0".join(column.spellings)
    return "\n" in text or '\0 "' in text


def _by_numpy(body: bytes, sep: str, width: int, fractions: Collection[int], mark: str) -> Split:
    def load(numeric: Collection[int]) -> np.ndarray:
        fields = [("", float if place in numeric else object) for place in range(width)]
        delimiter = None if sep == SPACES else sep
        lines = io.TextIOWrapper(io.BytesIO(body), "utf-8")
        return np.loadtxt(lines, fields, comments=None, delimiter=delimiter, quotechar='"', ndmin=1)

    try:
        rows = load(fractions if mark == "." else ())
    except ValueError:  # a missing or stray cell
        rows = load(())
    columns = [rows[name] for name in rows.dtype.names or ()]
    return [gather(c.tolist()) if c.dtype == object else c.copy() for c in columns]


def _by_arrow(body: bytes, sep: str, width: int, fractions: Collection[int], mark: str) -> Split:
    """A column with a fraction in it can only be inferred to be floats, or else text."""
    import pyarrow as pa
    from pyarrow import csv

    text = pa.dictionary(pa.int32(), pa.string())
    types = {str(place): text for place in range(width) if place not in fractions}
    table = csv.read_csv(
        pa.BufferReader(body),
        csv.ReadOptions(column_names=[str(place) for place in range(width)]),
        csv.ParseOptions(delimiter=sep, newlines_in_values=b'"' in body),
        csv.ConvertOptions(column_types=types, null_values=MISSING_NUMBER, decimal_point=mark),
    )
    return [_from_arrow(column.combine_chunks()) for column in table.columns]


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
