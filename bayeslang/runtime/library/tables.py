"""Missing values, labels and predictors in words."""

from __future__ import annotations

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.graph import Node
from bayeslang.inference.model import label_text
from bayeslang.runtime import coerce, indexing, operators, shapes, text
from bayeslang.runtime.context import Context
from bayeslang.runtime.library.define import built_in
from bayeslang.runtime.values import (
    Label,
    Labelled,
    OrderedLabels,
    Record,
    Value,
    is_random,
    labels_of,
    unlabelled,
    with_labels,
    with_levels,
)


@built_in("is_missing([1, missing, 3])", elementwise=True)
def is_missing(x: Value) -> Value:
    """Whether each element is missing."""
    if is_random(x):
        raise Problem("type", "is_missing needs known values.", "Ask it of the data column.")
    return with_labels(text.gaps_in(x), labels_of(x))


@built_in("dropna({x: [1, missing, 3], y: [4, 5, 6]})")
def dropna(run: Context, x: Value) -> Value:
    """A vector without its missing elements, or a table without the rows that have one."""
    rows = shapes.size_of(x)
    columns = x.fields.values() if isinstance(x, Record) else [x]
    gaps = [coerce.known(text.gaps_in(column), "The argument of dropna") for column in columns]
    absent = np.any([each.any(tuple(range(1, each.ndim))) for each in gaps], axis=0)
    if not absent.any():
        return x
    run.notes.append(f"dropna left out {absent.sum():,} of {rows:,} rows.")
    first = (None,) if isinstance(x, Record) else labels_of(x)[:1]
    return indexing.subscript(run, x, [with_labels(g.constant(~absent), first)])


def _listed(levels: Value, role: str) -> list[Label]:
    words = coerce.codes_or_numbers(levels, role)[1]
    values = coerce.present_codes(levels, role).ravel().tolist()
    listed = values if words is None else [words[int(code)] for code in values]
    if len(set(listed)) < len(listed):
        raise Problem("value", f"{role} name a value twice.")
    return listed


@built_in('codes(["mid", "low"], ["low", "mid", "high"])')
def codes(run: Context, column: Value, levels: Value = None) -> Value:
    """The position of each value among the levels, by default its categories, or sorted values."""
    listed = text.distinct_labels(column) if levels is None else _listed(levels, "The levels")
    if isinstance(listed, OrderedLabels):
        listed = listed.levels  # A category keeps its code in rows that lack some of the others.
    at = text.missing_as_nan(run, text.positions_of(run, column, listed))
    return with_labels(at + 1, labels_of(column))


def _grouped(run: Context, column: Value, role: str) -> tuple[tuple[Label, ...], g.Array]:
    """The distinct values, and the position of each row among them; -1 where it is missing."""
    levels = text.distinct_labels(column, role)
    return levels, coerce.known(coerce.vector(text.positions_of(run, column, levels), role))


@built_in('dummies(["b", "a", "c", "b"], base = "a")')
def dummies(run: Context, column: Value, base: Value = None) -> Node:
    """A 0/1 column for each value but the base, in sorted order. The default base is the first."""
    levels, at = _grouped(run, column, "The column of dummies")
    skipped = 0
    if base is not None:
        coerce.present_codes(base, "The base of dummies")
        skipped = int(coerce.number(text.positions_of(run, base, levels), "The base of dummies"))
    g.require_size([len(at), len(levels)])
    flags = at[:, None] == np.flatnonzero(np.arange(len(levels)) != skipped)
    return g.constant(np.where(at[:, None] < 0, np.nan, flags))


@built_in('by(["b", "a", "b"], [7, 5, 7])["a"]')
def by(run: Context, labels: Value, values: Value) -> Value:
    """One value for each distinct label, from a column that is the same within each label."""
    levels, at = _grouped(run, labels, "The labels of by")
    node, words = coerce.codes_or_numbers(values, "The values of by")
    if node.shape[:1] != at.shape:
        raise shapes.unequal(at.shape, node.shape)
    rows = np.flatnonzero(at >= 0)
    groups = at[rows].astype(int)
    first = rows[np.unique(groups, return_index=True)[1]]
    if len(first) < len(rows):
        cells = coerce.known(node, "The values of by, where labels repeat,")
        own, expected = cells[rows], cells[first[groups]]
        agrees = (own == expected) | (np.isnan(own) & np.isnan(expected))
        differs = ~agrees.reshape(len(rows), -1).all(1)
        if differs.any():
            label = label_text(levels[groups[np.argmax(differs)]])
            hint = "For group means, write by(unique(g), [mean(v[g == k]) for k in unique(g)])."
            raise Problem("value", f"The values of by differ within the label {label}.", hint)
    return with_labels(with_levels(g.take(node, first), words), (levels, *labels_of(values)[1:]))


@built_in("labels({firm: 0.6, weak: 0.4})")
def labels(x: Value) -> Value:
    """The labels of a labelled vector, or the names of a record's fields."""
    found = tuple(x.fields) if isinstance(x, Record) else isinstance(x, Labelled) and x.labels[0]
    if not found:
        raise coerce.wrong(x, "The argument of labels", "a record or a vector with labels")
    return text.label_vector(found)


@built_in("values({firm: 0.6, weak: 0.4})")
def values(x: Value) -> Value:
    """The elements without their labels, in the order that labels(x) gives."""
    if isinstance(x, Record):
        return operators.gather(list(x.fields.values()), ragged=True)
    return unlabelled(x)
