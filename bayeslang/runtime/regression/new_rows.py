"""A regression's variables at other rows, coded and scaled as the fitted ones were."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.inference.model import label_text
from bayeslang.runtime import coerce, shapes, text
from bayeslang.runtime.context import Context
from bayeslang.runtime.regression.frame import (
    Columns,
    Frame,
    Variable,
    checked,
    crossed,
    picked,
    positions,
    rewritten,
)
from bayeslang.runtime.regression.terms import name_of
from bayeslang.runtime.values import Label, Record, Text, Value, unlabelled
from bayeslang.syntax import tree

_ROUNDING = 1e-9  # of a variable's range; a larger change is more than a shift and a scale


def variables_at(run: Context, frame: Frame, table: Record, keys: list[str]) -> tuple[Columns, int]:
    """Those with these keys, and the number of rows. A single value goes for every row."""
    lists = {key: value for key, value in table.fields.items() if getattr(value, "shape", ())}
    size = shapes.rows_of(Record(lists)) if lists else 1
    if not size:
        raise Problem("value", "There are no rows to predict: this table is empty.")
    rows, columns = np.arange(size), {}
    for name in frame.sources(keys):
        if name not in table.fields:
            hint = f"They need {', '.join(frame.sources(keys))}."
            raise Problem("name", f"The rows have no column {name}.", hint)
        columns[name] = checked(name, unlabelled(table.fields[name]), rows)
    found = {}
    for key in frame.parts(keys):
        value = checked(key, _carried(run, frame, frame.variables[key], columns, size), rows)
        if value.shape[1:] != frame.rows[key].shape[1:]:
            raise Problem(
                "type", f"{key} has other columns here than in the rows that were fitted."
            )
        found[key] = (
            _recoded(key, value, frame.categories[key]) if key in frame.categories else value
        )
    for key in frame.crossings.keys() & keys:
        found[key] = crossed([found[part] for part in frame.crossings[key]])
    return found, size


def _recoded(key: str, value: Value, levels: tuple[Label, ...]) -> Value:
    """By how they are written, so that 2020 and "2020" are one level."""
    own, places = text.distinct_labels(value), {label_text(x): i for i, x in enumerate(levels)}
    for label in own:
        if label_text(label) not in places:
            message = f"No fitted row has {key} equal to {label_text(label)}, so it has no effect."
            raise Problem("value", message, f"Its levels are {text.listing(levels)}.")
    at = np.array([places[label_text(label)] for label in own])[positions(value, own)]
    return picked(text.label_vector(levels), at)


def _carried(run: Context, frame: Frame, variable: Variable, new: Columns, size: int) -> Value:
    """A function may look at all the rows, as `mean` and `standardize` do. So each call sees the
    new rows under the fitted ones, and is then held to what it gave for the fitted ones alone."""
    if isinstance(variable.node, tree.Name) and variable.sources:
        return new[variable.node.name]
    both = {name: _stacked(run, name, frame.columns[name], new[name]) for name in variable.sources}

    def held(node: Any) -> Any:
        if isinstance(node, tree.Binary | tree.Unary | tree.Conditional | tree.Membership):
            return None
        if not isinstance(node, tree.Call | tree.Subscript | tree.Comprehension):
            return node
        value = fitted = variable._replace(node=node).at(run, frame.columns)
        if getattr(fitted, "shape", ())[:1] == (frame.size,):
            inner = node
            if isinstance(node, tree.Call):
                inner = rewritten(node, lambda part: None if part is node else held(part))
            value = _as_fitted(name_of(node), variable._replace(node=inner).at(run, both), fitted)
        both[key := f"#{len(both)}"] = value
        return tree.Name(node.span, key)

    whole = variable._replace(node=rewritten(variable.node, held)).at(run, both)
    if not variable.sources:
        return whole
    if whole.shape[:1] != (frame.size + size,):
        raise _depends_on_other_rows(name_of(variable.node))
    return picked(whole, frame.size + np.arange(size))


def _stacked(run: Context, name: str, fitted: Value, new: Value) -> Value:
    if isinstance(fitted, Text) != isinstance(new, Text):
        raise coerce.wrong(
            new, f"The column {name}", "text" if isinstance(fitted, Text) else "numbers"
        )
    return coerce.function(run.prelude.function("concat")).call(run, [fitted, new], {})


def _as_fitted(name: str, value: Value, fitted: Value) -> Value:
    """The value, shifted and scaled if that is what makes its first rows the fitted ones."""
    if isinstance(fitted, Text):
        codes = g.value_of(text.recoded(value, fitted.levels))[: fitted.shape[0]]
        if not np.array_equal(codes, g.value_of(fitted.codes)):
            raise _depends_on_other_rows(name)
        return value
    old, new = coerce.known(fitted, name), coerce.known(value, name)
    top = new[: len(old)]
    if np.array_equal(top, old, equal_nan=True):
        return value
    if top.shape == old.shape:
        restored = old.mean(0) + (new - top.mean(0)) * old.std(0) / top.std(0)
        if (np.abs(restored[: len(old)] - old) <= _ROUNDING * np.ptp(old, 0)).all():
            return g.constant(restored)
    raise _depends_on_other_rows(name)


def _depends_on_other_rows(name: str) -> Problem:
    message = f"{name} changes with the rows that it is given, so it cannot be carried to new ones."
    return Problem("value", message, "Make it a column of the table, and of the new rows.")
