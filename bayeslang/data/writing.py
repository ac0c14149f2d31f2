"""Writes tables as CSV, TSV, JSON or Parquet."""

import io
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from bayeslang.data.columns import Column, TextColumn, distinct_names, quoted
from bayeslang.data.convert import number_text
from bayeslang.data.spelling import escape
from bayeslang.errors import Problem
from bayeslang.files import write_atomically

_ROWS_AT_ONCE = 10_000  # Bounds the memory that cells take as separate strings.


def write(
    path: Path, table: dict[str, Column], protected: Collection[Path], awaited: Iterable[Path] = ()
) -> None:
    """Saves the table in the format that the extension names."""
    match path.suffix.lower():
        case ".csv":
            content = _delimited(_rectangle(table), ",")
        case ".tsv":
            content = _delimited(_rectangle(table), "\t")
        case ".json":
            content = _json(table)
        case ".parquet":
            content = _parquet(_rectangle(table))
        case _:
            message = f"The name {path.name} does not end in a format that save writes."
            raise Problem("value", message, "End it in .csv, .tsv, .json or .parquet.")
    write_atomically(path, content, protected, awaited)


def _array(column: Column) -> np.ndarray:
    return column.codes if isinstance(column, TextColumn) else np.asarray(column)


def _rectangle(table: dict[str, Column]) -> dict[str, Column]:
    """Vectors of one length: scalars make one row, and a matrix X makes X[1], X[2], …"""
    names, columns = [], []
    for name, column in table.items():
        array = np.atleast_1d(_array(column))
        for index in np.ndindex(array.shape[1:]):
            part = array[:, *index]
            names.append(f"{name}[{','.join(str(i + 1) for i in index)}]" if index else name)
            columns.append(column._replace(codes=part) if isinstance(column, TextColumn) else part)
    if not columns:
        raise Problem("value", "There are no columns to save.", "Save a vector or a table.")
    lengths = [len(_array(column)) for column in columns]
    for name, length in zip(names, lengths, strict=True):
        if length != lengths[0]:
            raise Problem(
                "value",
                f"The columns {quoted(names[0])} and {quoted(name)} have {lengths[0]} and "
                f"{length} rows, so they do not make a table.",
                "Save them as .json, which takes values of any shape.",
            )
    return dict(zip(distinct_names(names), columns, strict=True))


def _objects(column: Column) -> np.ndarray:
    """The column as Python values, with None for a missing one."""
    if isinstance(column, TextColumn):
        return np.array(np.array([*column.levels, None], object)[column.codes], object)
    return np.where(np.isnan(column), np.array(None), column)


def _delimited(table: dict[str, Column], sep: str) -> bytes:
    def text_cell(text: str, is_header: bool = False) -> str:
        # Quotes guard every usual separator, whichever one a spreadsheet splits on.
        text = escape(text, is_header)
        is_plain = text and not any(sign in text for sign in ',;|\t "\r\n')
        return text if is_plain else '"' + text.replace('"', '""') + '"'

    def cells(column: Column) -> Iterator[str]:
        if isinstance(column, TextColumn):
            spellings = [*map(text_cell, column.levels), "NA"]
            yield from map(spellings.__getitem__, column.codes)
        elif column.dtype == bool:
            yield from ("TRUE" if value else "FALSE" for value in column)
        else:
            for start in range(0, len(column), _ROWS_AT_ONCE):
                values = column[start : start + _ROWS_AT_ONCE].astype(float).tolist()
                yield from (number_text(value) if value == value else "NA" for value in values)

    content = io.BytesIO()
    names = [text_cell(name, is_header=True) for name in table]
    rows = chain([names], zip(*map(cells, table.values()), strict=True))
    content.writelines(f"{sep.join(row)}\n".encode(errors="replace") for row in rows)
    return content.getvalue()


def _json(table: dict[str, Column]) -> bytes:
    import json

    def values(column: Column) -> object:
        objects = _objects(column)
        if not isinstance(column, TextColumn):
            objects[column == np.inf] = "inf"
            objects[column == -np.inf] = "-inf"
        return objects.tolist()

    record = {name: values(column) for name, column in table.items()}
    return (json.dumps(record, ensure_ascii=False) + "\n").encode(errors="backslashreplace")


def _parquet(table: dict[str, Column]) -> bytes:
    import pyarrow as pa
    from pyarrow.parquet import write_table

    def array(column: Column) -> object:
        if not isinstance(column, TextColumn):
            return pa.array(column, mask=np.isnan(column))
        if not column.is_ordered:
            return pa.array(_objects(column), pa.string())
        codes = pa.array(column.codes, pa.int32(), mask=column.codes < 0)
        return pa.DictionaryArray.from_arrays(codes, list(column.levels), ordered=True)

    content = io.BytesIO()
    write_table(pa.table({name: array(column) for name, column in table.items()}), content)
    return content.getvalue()
