"""The sizes of values, and the checks that their shapes and labels fit together."""

from __future__ import annotations

from collections.abc import Sequence

from bayeslang.distributions import Distribution
from bayeslang.errors import Problem
from bayeslang.graph import Node, Shape
from bayeslang.queries.summary import Summary
from bayeslang.runtime.values import (
    Items,
    Labelled,
    Labels,
    Record,
    Text,
    Value,
    describe,
    labels_of,
    size_words,
    unlabelled,
)


def fitted(source: Value, values: Value) -> Value:
    """A distribution that takes its length from the values that it describes."""
    if not isinstance(source, Distribution):
        return source
    return source.fitted_to(values.shape, (labels_of(values) or (None,))[-1])


def unequal(first: Shape, second: Shape) -> Problem:
    message = f"The lengths are unequal: {size_words(first)} meets {size_words(second)}."
    hint = "Only a single value is repeated to fit."
    if len(first) != len(second):
        hint += " For the matrix product write @; to repeat a vector as rows, outer(rep(1, n), v)."
    return Problem("type", message, hint)


def _mismatched_labels(both_have_them: bool) -> Problem:
    if both_have_them:
        hint = "Index both by the same column, as in a[d.group] + b[d.group]."
        return Problem("type", "These two have different labels.", hint)
    return Problem(
        "type",
        "A vector with labels meets one without: its sorted labels would pair with the rows.",
        "Index it by the column, as in x[d.group], or label the other with by(d.group, v).",
    )


def common_labels(each: Sequence[Labels]) -> Labels:
    """The labels of arrays that are combined element by element."""
    arrays = [labels for labels in each if labels]
    for labels in arrays[1:]:
        if labels != arrays[0]:
            raise _mismatched_labels(any(labels) and any(arrays[0]))
    return arrays[0] if arrays else ()


def conforming(values: Sequence[Value]) -> Labels:
    """The labels of the result, after checking that the arrays have one shape."""
    shapes = [shape for value in values if (shape := value.shape)]
    labelled = any(isinstance(value, Labelled) for value in values)
    labels = common_labels([labels_of(value) for value in values]) if labelled else ()
    for shape in shapes[1:]:
        if shape != shapes[0]:
            raise unequal(shapes[0], shape)
    return labels


def size_of(value: Value) -> int:
    """How many items, or rows, a value has."""
    plain = unlabelled(value)
    if isinstance(plain, Record):
        return rows_of(plain)
    if isinstance(plain, Summary):
        return len(plain.distinct_rows)
    if not isinstance(plain, Node | Text | Items) or not plain.shape:
        message = f"This must be a vector or a list, but it is {describe(value)}."
        raise Problem("type", message, "For the numbers from 1 to n, write 1..n.")
    return plain.shape[0]


def rows_of(table: Record) -> int:
    shapes: set[Shape] = {getattr(column, "shape", ())[:1] for column in table.fields.values()}
    if len(shapes) != 1 or () in shapes:
        message = "This record is not a table: its fields are not columns of one length."
        raise Problem("type", message, "Pick a field, as in r.name.")
    return shapes.pop()[0]
