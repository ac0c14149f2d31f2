"""Readers for the formats that a library parses: MATLAB and Parquet."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from bayeslang.data.columns import Column
from bayeslang.data.convert import to_table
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


def read_matlab(content: bytes, file: str, notes: list[str]) -> dict[str, Column]:
    from scipy.io import loadmat, whosmat
    from scipy.io.matlab import MatlabOpaque

    with parsing(file, "a MATLAB file", "Save it in MATLAB with the option -v7."):
        with suppress(TypeError):  # An object has no shape.
            sizes = [np.prod(shape, dtype=float) for _, shape, _ in whosmat(io.BytesIO(content))]
            check_size(sum(sizes), MAX_CELLS, "cells", file)
        variables = loadmat(io.BytesIO(content), simplify_cells=True)
        plain = {
            name: value.toarray() if hasattr(value, "toarray") else value
            for name, value in variables.items()
            if not name.startswith("__") and not isinstance(value, MatlabOpaque)
        }
        # The contents of objects, even of those inside a struct, lie in that workspace.
        if "__function_workspace__" in variables or MatlabOpaque in map(type, variables.values()):
            message = f"{file} holds a table, a string or another object that only MATLAB opens."
            hint = "There, export a table with writetable, or convert it with table2struct."
            if not plain:
                raise Problem("data", message, hint)
            notes.append(f"{message} Its other variables were read. {hint}")
        return to_table(plain, file)


def read_parquet(content: bytes, file: str, notes: list[str]) -> dict[str, Column]:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    with parsing(file, "Parquet", "Check that it was copied whole, or save it again."):
        source = ParquetFile(pa.BufferReader(content))
        check_size(source.metadata.num_rows * source.metadata.num_columns, MAX_CELLS, "cells", file)
        return to_table(source.read().flatten(), file)
