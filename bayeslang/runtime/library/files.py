"""Reading, saving and printing."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.files import write_atomically
from bayeslang.graph import Node
from bayeslang.inference.model import label_text
from bayeslang.queries.summary import Summary
from bayeslang.runtime import coerce, inquiries, plain, results, text
from bayeslang.runtime.context import Context
from bayeslang.runtime.library import queries
from bayeslang.runtime.library.define import built_in
from bayeslang.runtime.library.inputs import files_to_read
from bayeslang.runtime.values import (
    Function,
    Items,
    Labelled,
    OrderedLevels,
    Record,
    Result,
    Text,
    Value,
    is_belief,
    is_random,
    parts_of,
    unknowns_in,
    unlabelled,
)


@built_in('save({x: [1, 2], y: [3, 5]}, "points.csv")\nread("points.csv").y')
def read(
    run: Context, path: str, sep: str | None = None, decimal: str | None = None,
    encoding: str | None = None, skip: int | None = None, header: bool | None = None,
    sheet: Value = None, labels: bool | None = None, totals: bool | None = None,
) -> Value:  # fmt: skip
    """The table in a CSV, xlsx, JSON, Parquet, MATLAB, SPSS, Stata or R file."""
    from bayeslang import data

    if sheet is not None:
        sheet = (coerce.words if isinstance(sheet, Text) else coerce.number)(sheet, "The sheet")
    file = run.folder / path
    columns = data.read(
        file, sep=sep, decimal=decimal, encoding=encoding, skip=skip, header=header, sheet=sheet,
        labels=labels, totals=totals, notes=run.notes,
    )  # fmt: skip
    run.protected.add(file)
    return plain.from_column(columns)


@built_in('save({x: [1, 2], y: [3, 5]}, "points.csv")')
def save(run: Context, value: Value, path: str) -> None:
    """Writes a table, an array, a summary, a text, or the draws of a random quantity, to a file."""
    from bayeslang import data

    run.require_untraced()
    file, name = run.folder / path, inquiries.subject_text(run)
    if file.suffix.lower() in (".bayes", ".txt") and isinstance(value, Text) and not value.shape:
        content = coerce.words(value).encode(errors="replace")
        return write_atomically(file, content, run.protected, files_to_read(run))
    if is_random(value) or is_belief(unlabelled(value)):
        value = queries.draws(run, value)
    table = _columns(value, name if name.isidentifier() else "value")
    return data.write(file, table, run.protected, files_to_read(run))


def _columns(value: Value, name: str) -> dict[str, Any]:
    from bayeslang.data import TextColumn

    if isinstance(value, Result):
        fields = {key: results.field(None, value, key) for key in results.field_names(value)}
        value = Record({key: x for key, x in fields.items() if not isinstance(x, Function)})
    if isinstance(value, Summary):
        columns = results.summary_table(value).fields
        value = Record({key: unlabelled(column) for key, column in columns.items()})
    if isinstance(value, Record):
        table: dict[str, Any] = {}
        for key, field in value.fields.items():
            inner = _columns(field, label_text(key))
            prefix = f"{label_text(key)}." if isinstance(field, Record) else ""
            table |= {prefix + each: column for each, column in inner.items()}
        return table
    if isinstance(value, Labelled):
        table = _columns(text.label_vector(value.labels[0]), "label") if value.labels[0] else {}
        if len(value.labels) != 2 or not value.labels[1] or not isinstance(value.value, Node):
            return table | _columns(value.value, name)
        cells = coerce.known(value).T
        return table | {
            f"{name}[{label_text(k)}]": x for k, x in zip(value.labels[1], cells, strict=True)
        }
    if isinstance(value, Text):
        codes = coerce.known(value.codes).astype(np.intp)
        return {name: TextColumn(codes, value.levels, "", isinstance(value.levels, OrderedLevels))}
    if not isinstance(value, g.Constant):
        hint = "Save numbers taken from it, such as sample(F, 1000)."
        raise coerce.wrong(
            value, "What is saved", "a table, an array, a summary or a random quantity", hint
        )
    return {name: value.value}


@built_in('print("The total is", 2 + 3)')
def print_(run: Context, *values: Value) -> None:
    """Shows its arguments on one line."""
    run.require_untraced()
    if any(part.free - unknowns_in(part) for v in values for part in parts_of(v)):
        raise Problem("type", "This cannot be printed: it has no value yet.")
    span = run.written[0].span if run.written and not run.calls else run.statement
    run.emit(span, Items(tuple(inquiries.shown(run, value) for value in values)), "print")
