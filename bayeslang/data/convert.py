"""Columns from Python values. Frames are recognised by their methods, never imported."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from bayeslang.data.columns import (
    LARGEST_EXACT,
    Column,
    TextColumn,
    distinct_names,
    gather,
    quoted,
    text_column,
)
from bayeslang.data.spelling import MISSING_NUMBER
from bayeslang.errors import Problem

MAX_NESTING = 32  # of records within records
# How JSON, which has no such numbers, spells them.
INFINITIES = {sign + word for sign in ("", "+", "-") for word in ("inf", "Inf", "Infinity")}


class Indexed(NamedTuple):
    """A column with a label for each row."""

    column: Column
    labels: tuple[str, ...]


def to_column(values: object, name: str, depth: int = 0) -> Column | Indexed | dict[str, Any]:
    """A column, or a table from a dict, a frame or a list of dicts.

    The fields of a record within a record become columns named "outer.inner".
    """
    fields = _fields(values)
    if fields is None:
        column, labels = _column(values, name), _index_labels(values)
        return Indexed(column, labels) if labels else column
    if depth >= MAX_NESTING:
        raise Problem(
            "limit", f"The data nest records more than {MAX_NESTING} deep.", "Flatten them first."
        )
    names: list[str] = []
    columns: list[object] = []
    for key, field in fields:
        try:
            inner = to_column(field, f"{quoted(str(key))} in {name}", depth + 1)
        except Problem as problem:
            if isinstance(values, Mapping) or problem.kind == "limit":
                raise
            # One odd column of a table is a problem only for a script that uses it.
            cells: list[Any] = [None if cell is None else str(cell) for cell in field]
            inner = text_column(*gather(cells), problem.message)
        parts = inner if isinstance(inner, dict) else {"": inner}
        names += [f"{key}.{part}" if part else str(key) for part in parts]
        columns += parts.values()
    return dict(zip(distinct_names(names), columns, strict=True))


def to_table(values: object, file: str) -> dict[str, Column]:
    table: Any = to_column(values, file)
    return table if isinstance(table, dict) else {"x1": getattr(table, "column", table)}


def _index_labels(values: Any) -> tuple[str, ...]:
    """The index of a pandas Series, if it is distinct words."""
    index: Any = getattr(values, "index", None)
    if not getattr(index, "is_unique", False) or not all(isinstance(key, str) for key in index):
        return ()
    return tuple(distinct_names(index))


def _fields(values: Any) -> list[tuple[object, Any]] | None:
    """The named parts of anything like a record or a table."""
    if isinstance(values, Mapping):
        return list(values.items())
    if isinstance(values, np.ndarray):
        names = values.dtype.names
        return [(name, values[name]) for name in names] if names else None
    if hasattr(type(values), "column_names"):  # Arrow
        return list(zip(values.column_names, values.columns, strict=True))
    if hasattr(type(values), "get_columns"):  # Polars
        return [(series.name, series) for series in values.get_columns()]
    if hasattr(type(values), "columns") and hasattr(values, "items"):  # pandas
        index = [name for name in values.index.names if name not in (None, *values.columns)]
        columns = values.reset_index(drop=True).items()
        return [*((name, values.index.get_level_values(name)) for name in index), *columns]
    if isinstance(values, list | tuple) and dict in set(map(type, values)):
        if not all(isinstance(row, dict) or row is None for row in values):
            return None
        keys = dict.fromkeys(key for row in values if row for key in row)
        return [(key, [row.get(key) if row else None for row in values]) for key in keys]
    return None


def _column(values: Any, name: str) -> Column:
    if isinstance(values, TextColumn):
        return values
    if (categories := _ordered_categories(values)) is not None:
        return categories
    array = _array(_local_times(values), name)
    kind = array.dtype.kind
    if kind in "iu" and array.size and max(int(array.max()), -int(array.min())) >= LARGEST_EXACT:
        return _from_objects(array.astype(object), name)
    if kind == "b":
        return array
    if kind in "fiu":
        return array.astype(np.float64, copy=False)
    if kind == "M":
        dates = np.datetime_as_string(array, unit="auto").astype(object)
        return _from_objects(np.where(np.isnat(array), np.array(None), dates), name)
    if kind == "m":
        return np.asarray(array / np.timedelta64(1, "s"))
    return _from_objects(array.astype(object, copy=False), name)


def _ordered_categories(values: Any) -> TextColumn | None:
    """Ordered categories of pandas, Polars or Arrow, unless they are numbers."""
    kind: Any = getattr(values, "dtype", None) or getattr(values, "type", None)
    if type(kind).__name__ == "Enum":  # Polars
        codes, labels = values.to_physical().cast(int).fill_null(-1), kind.categories
    elif not getattr(kind, "ordered", False):
        return None
    elif hasattr(kind, "categories"):  # pandas
        codes, labels = getattr(values, "array", values).codes, kind.categories
    else:
        whole = values.combine_chunks() if hasattr(values, "chunks") else values
        codes, labels = whole.indices.cast("int64").fill_null(-1), whole.dictionary
    levels = _column(labels, "the categories")
    if not isinstance(levels, TextColumn):
        return None
    words = [levels.levels[code] for code in levels.codes]
    return text_column(np.asarray(codes), [*words, None], is_ordered=True)


def _local_times(values: Any) -> Any:
    """Times with a zone as its clocks show them, where NumPy would turn them to UTC."""
    if getattr(getattr(values, "type", None), "tz", None):  # Arrow
        from pyarrow.compute import local_timestamp

        return local_timestamp(values)
    if getattr(getattr(values, "dtype", None), "time_zone", None):  # Polars
        return values.dt.replace_time_zone(None)
    return values


def _array(values: Any, name: str) -> np.ndarray:
    if hasattr(values, "filled") and hasattr(values, "mask"):  # a masked array
        values = values.tolist()
    if hasattr(getattr(values, "type", None), "index_type"):
        values = values.cast(values.type.value_type)  # Arrow's categories would lose their gaps.
    try:
        if not hasattr(values, "__array__"):
            return np.array(values, object)
        array = np.asarray(values)
        as_list = getattr(values, "to_pylist", None) or getattr(values, "to_list", None)
        if as_list and array.dtype == float and (np.abs(array) >= LARGEST_EXACT).any():
            return np.array(as_list(), object)  # a gap may have turned long codes into floats
        if array.dtype == object and array.ndim == 1 and len(array) and np.ndim(array[0]):
            return np.array([np.asarray(row).tolist() for row in array], object)
        return array
    except ValueError:
        raise _uneven(name) from None


def _uneven(name: str) -> Problem:
    return Problem(
        "data",
        f"The rows of {name} differ in length.",
        "Fill the short rows with missing values, or list the values beside a column of groups.",
    )


def _from_objects(array: np.ndarray, name: str) -> Column:
    items = array.ravel().tolist()
    types = set(map(type, items))
    if types == {bool}:
        return array.astype(bool)
    if types <= {float, bool, type(None)}:
        return array.astype(np.float64)
    if types <= {str, type(None)}:
        codes, labels = gather(items)
        return text_column(codes.reshape(array.shape), labels)
    items = [_scalar(item, name) for item in items]
    words = [i for i, item in enumerate(items) if isinstance(item, str)]
    count = len(items) - items.count(None) - len(words)  # of numbers
    special = MISSING_NUMBER | INFINITIES if count else ()
    strays = [i for i in words if items[i] not in special]
    if not strays:
        for i in words:
            items[i] = None if items[i] in MISSING_NUMBER else float(items[i])
        return np.array(items, np.float64).reshape(array.shape)
    stray = ""
    if count >= len(strays):
        first = strays[0]
        stray = f"Element {first + 1} of {name} is {quoted(items[first])}, which is not a number."
    texts = [number_text(item) if isinstance(item, float) else item for item in items]
    codes, labels = gather(texts)
    return text_column(codes.reshape(array.shape), labels, stray)


def _scalar(item: Any, name: str) -> Any:
    """A float, a text, or None for a missing value."""
    if item is None or isinstance(item, str):
        return item and str(item)
    if type(item).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(item, int | np.integer) and abs(int(item)) >= LARGEST_EXACT:
        return str(item)  # an identifier, which a float would spoil
    if isinstance(item, Real | np.bool_) or type(item).__name__ == "Decimal":
        value = float(item)
        return None if math.isnan(value) else value
    if hasattr(item, "isoformat"):
        return date_text(item)
    if type(item).__name__ in ("Interval", "Period"):  # pandas
        return str(item)
    if isinstance(item, list | tuple | np.ndarray):
        raise _uneven(name)
    raise Problem(
        "data",
        f"A value of type {type(item).__name__} stands in {name}, where numbers or text belong.",
        "Convert it to real numbers or text, or leave it out.",
    )


def number_text(value: float) -> str:
    """The shortest spelling that reads back as the same number; whole ones have no decimals."""
    text = repr(value)
    return text.removesuffix(".0") if abs(value) < LARGEST_EXACT else text


def date_text(value: Any) -> str:
    """A date or a time in ISO 8601, which sorts in order; one with a zone, by the local clock."""
    local = value.replace(tzinfo=None) if getattr(value, "tzinfo", None) else value
    return str(local.isoformat()).removesuffix("T00:00:00")
