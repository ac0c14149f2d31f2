"""Writes tables, and any other output, without harm to the files already there."""

import io
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np

from bayeslang.data.columns import Column, TextColumn, distinct_names, quoted
from bayeslang.data.convert import number_text
from bayeslang.data.spelling import escape
from bayeslang.errors import Problem

_ROWS_AT_ONCE = 10_000  # Bounds the memory that cells take as separate strings.


def write(
    path: Path,
    table: dict[str, Column],
    protected: Collection[Path],
    awaited: Iterable[Path] = (),
) -> None:
    """Saves the table in the format that the extension names.

    An `awaited` file is yet to be read. It may be made, but not changed.
    """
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
    _write_unless_awaited(path, content, protected, awaited)


def write_text(path: Path, text: str, protected: Collection[Path], awaited: Iterable[Path]) -> None:
    _write_unless_awaited(path, text.encode(errors="replace"), protected, awaited)


def _write_unless_awaited(
    path: Path, content: bytes, protected: Collection[Path], awaited: Iterable[Path]
) -> None:
    is_awaited = os.path.isfile(path) and any(_is_same(path, other) for other in awaited)
    if is_awaited and not _holds(path, content):
        message = f"Saving to {path.name} would overwrite a file that this script reads."
        raise Problem("data", message, "Save under another name, or delete that file first.")
    write_atomically(path, content, protected)


def _holds(path: Path, content: bytes) -> bool:
    with suppress(OSError):
        return path.stat().st_size == len(content) and path.read_bytes() == content
    return False


def write_atomically(path: Path, content: bytes, protected: Collection[Path]) -> None:
    """Replaces the file whole or not at all, and never one of the protected files."""
    try:
        target = Path(os.path.realpath(path))  # A link stays a link.
        for other in protected:
            if _is_same(target, other):
                message = (
                    f"Saving to {path.name} would overwrite {other.name}, which this run reads."
                )
                raise Problem("data", message, "Save under another name.")
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            message = f"{path} is not a file that may be replaced."
            raise Problem("data", message, "Save under another name.")
        _replace(target, content)
    except (OSError, ValueError) as error:
        message = f"{path} cannot be written: {getattr(error, 'strerror', error)}."
        hint = "Check that its folder exists, has room, and may be written to."
        raise Problem("data", message, hint) from None


def _is_same(target: Path, other: Path) -> bool:
    if os.path.exists(target) and os.path.exists(other):
        return target.samefile(other)
    return target == Path(os.path.realpath(other))


def _replace(target: Path, content: bytes) -> None:
    draft = target.with_name(f".{os.urandom(8).hex()}.part")
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                draft.chmod(target.stat().st_mode & 0o777)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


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
