"""Tables made from tables."""

from __future__ import annotations

import math

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.graph import Array
from bayeslang.inference.model import label_text
from bayeslang.runtime import coerce, indexing, loops, operators, shapes, text
from bayeslang.runtime.context import Context
from bayeslang.runtime.library.arrays import concat
from bayeslang.runtime.library.define import Table, built_in
from bayeslang.runtime.values import Label, Record, Text, Value, labels_of, unlabelled, with_labels


def _columns_named(table: Record, names: Value, role: str) -> list[Label]:
    if not isinstance(unlabelled(names), Text):
        raise coerce.wrong(names, role, 'names in quotes, such as "x" or ["x", "y"]')
    listed = text.listed(names, role)
    for name in listed:
        if name not in table.fields:
            raise text.unknown_label(name, list(table.fields), "column")
    return listed


@built_in('dropna({x: [1, missing, 3], y: [4, 5, missing]}, "x")')
def dropna(run: Context, x: Value, columns: Value = None) -> Value:
    """A vector without its missing elements, or a table without rows that have one in `columns`."""
    rows = shapes.size_of(x)
    checked = list(x.fields.values()) if isinstance(x, Record) else [x]
    if columns is not None:
        table = coerce.table(x, "What has columns")
        checked = [table.fields[k] for k in _columns_named(table, columns, "The columns of dropna")]
    gaps = [coerce.known(text.gaps_in(column), "The argument of dropna") for column in checked]
    absent = np.any([each.any(tuple(range(1, each.ndim))) for each in gaps], axis=0)
    if not absent.any():
        return x
    run.notes.append(f"dropna left out {absent.sum():,} of {rows:,} rows.")
    first = (None,) if isinstance(x, Record) else labels_of(x)[:1]
    return indexing.subscript(run, x, [with_labels(g.constant(~absent), first)])


def _as_column(value: Value) -> Value:
    return value if getattr(value, "shape", ()) else operators.gather([value])


@built_in("extend({x: [1, 2]}, square = [1, 4], unit = 1)")
def extend(run: Context, table: Table, /, **columns: Value) -> Record:
    """The table with these columns added or replaced. A single value fills its column."""
    count, first = shapes.rows_of(table), next(iter(table.fields.values()))
    fields = dict(table.fields)
    for name, value in columns.items():
        shape = coerce.codes_or_numbers(value, f"The column {name}")[0].shape
        if not shape:
            value = loops.item(run, _as_column(value), g.constant(np.zeros(count)))
        elif shape[0] != count:
            message = f"The table has {count:,} rows, but the column {name} has {shape[0]:,}."
            raise Problem("type", message)
        else:
            shapes.common_labels([labels_of(first)[:1], labels_of(value)[:1]])
        fields[name] = value
    return Record(fields)


def _with_rows(run: Context, table: Record, at: Array) -> dict[Label, Value]:
    rows = g.positions(at)
    return {name: loops.item(run, column, rows) for name, column in table.fields.items()}


def _side_by_side(parts: list[dict[Label, Value]], hint: str) -> Record:
    fields: dict[Label, Value] = {}
    for part in parts:
        for name in filter(fields.__contains__, part):
            raise Problem("name", f"Two columns would be called {label_text(name)}.", hint)
        fields |= part
    return Record(fields)


@built_in('crossing(age = 1..3, sex = ["f", "m"])')
def crossing(run: Context, /, *tables: Table, **columns: Value) -> Record:
    """A row for every combination of the tables' rows and the values; the last runs fastest."""
    for name, value in columns.items():
        coerce.codes_or_numbers(value, f"The column {name}")
    parts = [*tables, *[Record({name: _as_column(x)}) for name, x in columns.items()]]
    if not parts:
        raise Problem("type", "crossing needs columns.", "Write crossing(a = v, b = w).")
    sizes = [shapes.rows_of(part) for part in parts]
    count, crossed = g.require_size(sizes), []
    for i, part in enumerate(parts):
        crossed.append(
            _with_rows(run, part, np.arange(count) // math.prod(sizes[i + 1 :]) % sizes[i])
        )
    return _side_by_side(crossed, "Give each its own name.")


def _keys(a: Record, b: Record, names: list[Label]) -> Array:
    """A number from 0 for each row of a and then of b, the same where those columns all agree."""
    keys: Array = 0
    for name in names:
        role, pair = f"The column {label_text(name)}", [a.fields[name], b.fields[name]]
        if len({isinstance(unlabelled(column), Text) for column in pair}) > 1:
            raise Problem("type", f"{role} holds text in one table, and numbers in the other.")
        both = concat(*pair)
        cells = coerce.known(coerce.vector(coerce.codes_or_numbers(both, role)[0], role), role)
        own = np.unique(cells, return_inverse=True)[1]
        gaps = np.flatnonzero(g.value_of(text.gaps_in(both)))
        own[gaps] = len(own) + gaps  # a missing value matches nothing
        keys = np.unique(keys * 2 * len(own) + own, return_inverse=True)[1]
    return keys


@built_in('join({town: ["b", "a", "b"]}, {town: ["a", "b"], size: [10, 20]}, on = "town")')
def join(run: Context, a: Table, b: Table, on: Value = None) -> Record:
    """Each row of a, with the one row of b that matches it; by default in all shared columns."""
    names = [name for name in a.fields if name in b.fields]
    if on is not None:
        _columns_named(a, on, "The on of join")
        names = _columns_named(b, on, "The on of join")
    if not names:
        raise Problem("value", "These tables have no column in common to be joined on.")
    keys = _keys(a, b, names)
    own, theirs = np.split(keys, [shapes.rows_of(a)])
    matches = np.bincount(theirs, minlength=len(keys))[own]
    for row in np.flatnonzero(matches != 1)[:1]:
        key = ", ".join(f"{label_text(k)} = {text.spelled(a.fields[k], row)}" for k in names)
        found = f"{matches[row]:,} rows" if matches[row] else "no row"
        message = f"The second table has {found} with {key}, which row {row + 1} of the first has."
        raise Problem("value", message, "Each row of the first needs exactly one match.")
    row_of = np.zeros(len(keys), int)
    row_of[theirs] = np.arange(len(theirs))
    rest = Record({name: column for name, column in b.fields.items() if name not in names})
    hint = 'Join on it too, or pick the columns that you want, as in b[["key", "x"]].'
    return _side_by_side([a.fields, _with_rows(run, rest, row_of[own])], hint)
