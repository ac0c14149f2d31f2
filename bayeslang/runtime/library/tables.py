"""Columns: their missing values, their categories, and the groups that those make."""

from __future__ import annotations

from functools import partial
from itertools import pairwise

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.graph import Node
from bayeslang.inference.model import label_text
from bayeslang.runtime import coerce, loops, mapping, operators, shapes, text
from bayeslang.runtime.context import Context
from bayeslang.runtime.library.arrays import concat
from bayeslang.runtime.library.define import Known, built_in
from bayeslang.runtime.values import (
    Function,
    Label,
    Labelled,
    OrderedLabels,
    OrderedLevels,
    Record,
    Text,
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


@built_in('codes(["mid", "low"], ["low", "mid", "high"])')
def codes(run: Context, column: Value, levels: Value = None) -> Value:
    """The position of each value among the levels, by default its categories, or sorted values."""
    listed = text.distinct_labels(column) if levels is None else text.listed(levels, "The levels")
    if isinstance(listed, OrderedLabels):
        listed = listed.levels  # A category keeps its code in rows that lack some of the others.
    at = text.missing_as_nan(run, text.positions_of(run, column, listed))
    return with_labels(at + 1, labels_of(column))


@built_in("cut([15, 40, 70], [0, 18, 65, inf])", elementwise=True)
def cut(run: Context, x: Value, breaks: Known, labels: Value = None, right: bool = True) -> Value:
    """The range of each value, as ordered categories. A range holds its right end, or its left."""
    if breaks.ndim != 1 or len(breaks) < 2 or not (np.diff(breaks) > 0).all():
        raise Problem("value", "The breaks of cut must be two or more numbers that rise.")
    node = coerce.numbers(x, "What is cut")
    if not run.is_known(node):
        raise coerce.not_known(node, "What is cut")
    ends = [label_text(end) for end in breaks]
    if bad := run.offence((node < breaks[0]) | (node > breaks[-1]), node):
        message = f"The value {bad.value:.10g}{bad.place} is outside {ends[0]} to {ends[-1]}."
        raise Problem("value", message, "Widen the breaks; they may be -inf and inf.")
    names = [f"({a}, {b}]" if right else f"[{a}, {b})" for a, b in pairwise(ends)]
    names[0] = names[0].replace("(", "[")  # both outer ends are included
    names[-1] = names[-1].replace(")", "]")
    if labels is not None:
        if len(given := text.listed(labels, "The labels of cut")) != len(names):
            raise Problem(
                "value", f"These breaks make {len(names)} ranges, which each need a label."
            )
        names = list(map(label_text, given))
    inner = breaks[1:-1]
    at = g.rank_in(node, inner) if right else len(inner) - g.rank_in(-node, -inner[::-1])
    ranges = with_levels(g.where(text.gaps_in(node), -1.0, at), OrderedLevels(names))
    return with_labels(ranges, labels_of(x))


def _grouped(
    run: Context, column: Value, role: str, listed: Value = None
) -> tuple[tuple[Label, ...], g.Array]:
    """The distinct values, and the position of each row among them; -1 where it is missing."""
    if isinstance(column, Text) and not column.shape:
        raise coerce.wrong(column, role, "a vector", "Give the column itself, as in d.g.")
    if listed is None:
        levels = text.distinct_labels(column, role)
    else:
        levels = tuple(text.listed(listed, "The levels"))
    at = coerce.vector(text.positions_of(run, column, levels), role)
    return levels, coerce.known(at, role).astype(np.intp)


@built_in('dummies(["b", "a", "c", "b"], base = "a")')
def dummies(run: Context, column: Value, base: Value = None, levels: Value = None) -> Node:
    """A 0/1 column for each level but the base; by default, the sorted values and the first."""
    levels, at = _grouped(run, column, "The column of dummies", levels)
    skipped = 0
    if base is not None:
        coerce.present_codes(base, "The base of dummies")
        skipped = int(coerce.number(text.positions_of(run, base, levels), "The base of dummies"))
    g.require_size([len(at), len(levels)])
    flags = at[:, None] == np.flatnonzero(np.arange(len(levels)) != skipped)
    return g.constant(np.where(at[:, None] < 0, np.nan, flags))


@built_in('tally(["b", "a", "b"])')
def tally(run: Context, column: Value) -> Value:
    """How often each distinct value occurs, labelled by it. Missing ones are not counted."""
    levels, at = _grouped(run, column, "The column of tally")
    return with_labels(g.constant(np.bincount(at[at >= 0], minlength=len(levels))), (levels,))


@built_in('by(["b", "a", "b"], [6, 5, 8], mean)\nby(["b", "a", "b"], [7, 5, 7])["a"]')
def by(run: Context, labels: Value, values: Value, f: Function | None = None) -> Value:
    """For each distinct label, f of its values or rows; without f, the value that they share."""
    levels, at = _grouped(run, labels, "The labels of by")
    if (count := shapes.size_of(values)) != len(at):
        raise shapes.unequal(at.shape, (count,))
    return _shared(levels, at, values) if f is None else _of_groups(run, levels, at, values, f)


def _of_groups(
    run: Context, levels: tuple[Label, ...], at: g.Array, values: Value, f: Function
) -> Value:
    """Groups of one size are the rows of a matrix, so f is called once for each size."""
    rows, sizes = np.argsort(at, kind="stable")[(at < 0).sum() :], np.bincount(at[at >= 0])
    starts, parts = np.cumsum(sizes) - sizes, []

    def of_group(members: Node, i: Node) -> Value:
        return f.call(run, [loops.item(run, values, g.take(members, i))], {})

    for size in g.distinct(sizes):
        members = g.positions(rows[starts[sizes == size, None] + np.arange(size)])
        parts.append(mapping.for_each(run, members.shape[0], partial(of_group, members)))
    places = g.positions(np.argsort(np.argsort(sizes, kind="stable")))

    def joined(parts: list[Value]) -> Value:
        if (keys := mapping.common_fields(parts)) is not None:
            return Record({key: joined([part.fields[key] for part in parts]) for key in keys})
        forms = {None if isinstance(x, Record) else (x.shape[1:], labels_of(x)[1:]) for x in parts}
        if len(forms) > 1 or None in forms:
            raise Problem("type", f"{f.name} must give a result of one shape for every group.")
        return with_labels(
            loops.item(run, concat(*parts), places), (levels, *labels_of(parts[0])[1:])
        )

    return joined(parts) if parts else operators.gather([])


def _shared(levels: tuple[Label, ...], at: g.Array, values: Value) -> Value:
    node, words = coerce.codes_or_numbers(values, "The values of by")
    rows = np.flatnonzero(at >= 0)
    groups = at[rows]
    first = rows[np.unique(groups, return_index=True)[1]]
    if len(first) < len(rows):
        cells = coerce.known(node, "The values of by, where labels repeat,")
        own, expected = cells[rows], cells[first[groups]]
        agrees = (own == expected) | (np.isnan(own) & np.isnan(expected))
        differs = ~agrees.reshape(len(rows), -1).all(1)
        if differs.any():
            label = label_text(levels[groups[np.argmax(differs)]])
            hint = "For group means, write by(labels, values, mean)."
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
