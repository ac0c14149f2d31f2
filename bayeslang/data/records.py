"""Reads JSON and JSON Lines, in the shapes that Stan, pandas and databases write."""

import json
import re
from collections import Counter
from typing import Any

import numpy as np

from bayeslang.data.columns import Column, TextColumn, quoted
from bayeslang.data.convert import INFINITIES, to_table
from bayeslang.errors import Problem

_NEXT_VALUE = re.compile(r"\S")


def read_json(text: str, file: str, notes: list[str]) -> dict[str, Column]:
    values = _values(text, file)
    is_one_value = len(values) == 1 and file.lower().endswith(".json")
    table = to_table(_unwrapped(values[0]) if is_one_value else values, file)
    return {name: _with_infinities(column) for name, column in table.items()}


def _values(text: str, file: str) -> list[object]:
    """The file's values: one, or one a line."""

    def record(pairs: list[tuple[str, object]]) -> dict[str, object]:
        if len(fields := dict(pairs)) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            message = f"An object in {file} gives {quoted(key)} twice."
            raise Problem("data", message, "Rename or remove one of the two.")
        return fields

    decoder, end = json.JSONDecoder(object_pairs_hook=record), 0
    values: list[object] = []
    try:
        while (found := _NEXT_VALUE.search(text, end)) or not values:
            value, end = decoder.raw_decode(text, found.start() if found else end)
            values.append(value)
    except json.JSONDecodeError as error:
        raise Problem(
            "data",
            f"{file} is not JSON at line {error.lineno}, column {error.colno}: {error.msg}.",
            "It should hold one object of columns, one list of rows, or a row on each line.",
        ) from None
    except (RecursionError, ValueError):
        message = f"{file} nests too deeply, or holds a number with thousands of digits."
        raise Problem("limit", message, "Save it as flat columns or rows.") from None
    return values


def _unwrapped(value: Any) -> object:
    """Columns or rows, from the other shapes in which a table is written."""
    match value:
        case {"schema": {"fields": list()}, "data": list(rows)}:  # pandas, orient="table"
            return rows
        case {"columns": list(names), "data": [list(), *_] as rows, **rest} if (
            rest.keys() == {"index"} and isinstance(rest["index"], list)
        ) and all(isinstance(row, list) and len(row) == len(names) for row in rows):
            columns = zip(map(str, names), map(list, zip(*rows, strict=True)), strict=True)
            return _indexed(rest["index"], dict(columns))
        case dict() if value and all(isinstance(inner, dict) for inner in value.values()):
            index = next(iter(value.values())).keys()
            if _is_numbered(index) and all(_is_column(each, index) for each in value.values()):
                table = {name: [each[key] for key in index] for name, each in value.items()}
                return _indexed(list(map(float, index)), table)  # pandas by default
    inner = value
    while isinstance(inner, dict) and len(inner) == 1:  # a wrapper: {"data": [rows]}
        [inner] = inner.values()
    return inner if isinstance(inner, list) and inner and isinstance(inner[0], dict) else value


def _is_numbered(keys: Any) -> bool:
    return bool(keys) and all(map(str.isdecimal, keys))


def _is_column(cells: dict[str, object], index: Any) -> bool:
    return cells.keys() == index and {list, dict}.isdisjoint(map(type, cells.values()))


def _indexed(index: list[Any], columns: dict[str, Any]) -> dict[str, object]:
    """An index that does more than count the rows is a column without a name."""
    return columns if index == list(range(len(index))) else {"": index} | columns


def _with_infinities(column: Column) -> Column:
    """JSON has only words for them, so a value that is nothing but those words is numbers."""
    if isinstance(column, TextColumn) and INFINITIES.union(["NaN"]).issuperset(column.levels):
        return np.asarray(np.array([*map(float, column.levels), np.nan])[column.codes])
    return column
