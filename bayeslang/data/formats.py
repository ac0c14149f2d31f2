"""Readers for the formats that a library parses: JSON, MATLAB and Parquet."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from bayeslang.data.columns import Column, quoted
from bayeslang.data.convert import to_column
from bayeslang.errors import Problem

MAX_CELLS = 200_000_000  # A small compressed file must not unpack into all of memory.


@contextmanager
def parsing(file: str, kind: str, hint: str) -> Iterator[None]:
    """A library meets a damaged file with any exception at all; each becomes a Problem."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (Problem, MemoryError, ImportError):
        raise
    except Exception as error:
        raise Problem("data", f"{file} cannot be read as {kind}.", hint) from error


def check_size(size: int, limit: int, unit: str, file: str) -> None:
    if size > limit:
        raise Problem(
            "limit",
            f"{file} unpacks to more than {limit:,} {unit}.",
            "Save only the rows and columns that the model needs.",
        )


def _as_table(values: object, file: str) -> dict[str, Column]:
    table = to_column(values, file)
    return table if isinstance(table, dict) else {"x1": table}


def read_json(text: str, file: str) -> dict[str, Column]:
    import json

    def record(pairs: list[tuple[str, object]]) -> dict[str, object]:
        fields: dict[str, object] = {}
        for key, value in pairs:
            if key in fields:
                message = f"An object in {file} gives {quoted(key)} twice."
                raise Problem("data", message, "Rename or remove one of the two.")
            fields[key] = value
        return fields

    try:
        values = json.loads(text, object_pairs_hook=record)
    except json.JSONDecodeError as error:
        raise Problem(
            "data",
            f"{file} is not JSON at line {error.lineno}, column {error.colno}: {error.msg}.",
            "It should hold one object of columns, or one list of rows.",
        ) from None
    except (RecursionError, ValueError):
        message = f"{file} nests too deeply, or holds a number with thousands of digits."
        raise Problem("limit", message, "Save it as flat columns or rows.") from None
    while isinstance(values, dict) and len(values) == 1:  # a wrapper: {"data": [rows]}
        [inner] = values.values()
        if not isinstance(inner[0] if isinstance(inner, list) and inner else inner, dict):
            break
        values = inner
    return _as_table(values, file)


def read_matlab(content: bytes, file: str) -> dict[str, Column]:
    from scipy.io import loadmat, whosmat

    with parsing(file, "a MATLAB file", "Save it in MATLAB with the option -v7."):
        shapes = [shape for _, shape, _ in whosmat(io.BytesIO(content))]
        check_size(sum(np.prod(shape, dtype=float) for shape in shapes), MAX_CELLS, "cells", file)
        variables = loadmat(io.BytesIO(content), simplify_cells=True)
        return _as_table(
            {
                name: value.toarray() if hasattr(value, "toarray") else value
                for name, value in variables.items()
                if not name.startswith("__")
            },
            file,
        )


def read_parquet(content: bytes, file: str) -> dict[str, Column]:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    with parsing(file, "Parquet", "Check that it was copied whole, or save it again."):
        source = ParquetFile(pa.BufferReader(content))
        check_size(source.metadata.num_rows * source.metadata.num_columns, MAX_CELLS, "cells", file)
        return _as_table(source.read().flatten(), file)
