"""`x[i]` and `x.field`."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.errors import Problem
from bayeslang.graph import Node
from bayeslang.queries.summary import Summary
from bayeslang.runtime import coerce, domains, operators, ranges, results, shapes, text
from bayeslang.runtime.context import Context
from bayeslang.runtime.missing import has_gaps, missing_predictor, require_present
from bayeslang.runtime.values import (
    Items,
    Label,
    Labelled,
    NamedModel,
    PartialTruth,
    Record,
    Result,
    Text,
    Value,
    describe,
    is_belief,
    is_random,
    is_truth,
    labels_of,
    size_words,
    unlabelled,
    with_labels,
    with_levels,
    word,
)


def field(run: Context, value: Value, name: str) -> Value:
    match value:
        case Record(fields) | NamedModel(names=fields):
            if name not in fields:
                raise text.unknown_label(name, list(fields), "field")
            return fields[name]
        case Result():
            return results.field(run, value, name)
        case Summary():
            columns = results.summary_table(value).fields
            if name not in columns:
                hint = (
                    f'The columns are {", ".join(map(str, columns))}. For a row, write s["{name}"].'
                )
                raise Problem("name", f"A summary has no column {name}.", hint)
            return columns[name]
        case Items(values):
            return operators.gather([field(run, item, name) for item in values], ragged=True)
        case Labelled(Items(), labels):
            found = field(run, value.value, name)
            return with_labels(unlabelled(found), labels + labels_of(found)[1:])
    hint = f"Write {name}(x) to call a function." if run.prelude.function(name) else ""
    if isinstance(value, Labelled) and name in (value.labels[0] or ()):
        hint = f'A label goes in brackets: ["{name}"].'
    raise Problem("type", f"There is no field {name} in {describe(value)}.", hint)


def subscript(run: Context, target: Value, indices: Sequence[Value | None]) -> Value:
    """None stands for a whole axis."""
    plain = unlabelled(target)
    if isinstance(plain, Record):
        return _in_record(run, plain, indices)
    if isinstance(plain, Summary):
        return _in_summary(run, plain, indices)
    if not isinstance(plain, Node | Text | Items | Distribution):
        raise coerce.wrong(target, "What is indexed", "a vector, a matrix or a record")
    if len(indices) > len(plain.shape):
        message = f"There are {len(indices)} indices for {size_words(plain.shape)}."
        raise Problem("type", message if plain.shape else "A single value cannot be indexed.")
    labels = labels_of(target)
    if len(indices) == 1 and is_truth(mask := unlabelled(indices[0])) and mask.ndim > 1:
        return _masked_cells(run, target, indices[0])
    axes = [i for i, index in enumerate(indices) if index is not None]
    if not axes:
        return target
    at = [_positions(run, indices[i], plain.shape[i], labels[i]) for i in axes]
    picked = shapes.conforming(at) or (None,) * max(len(each.shape) for each in at)
    start = axes[0] if axes[-1] - axes[0] < len(axes) else 0  # as in NumPy
    rest = tuple(each for i, each in enumerate(labels) if i not in axes)
    taken = _taken(run, plain, axes, [unlabelled(each) for each in at], start)
    return with_labels(taken, (*rest[:start], *picked, *rest[start:]))


def _taken(run: Context, plain: Value, axes: list[int], at: list[Node], start: int) -> Value:
    """A position of -1, which only a branch not taken can hold, gives a missing value.

    So if a function then mixes that element with the others, they do not come out wrong.
    """
    absent = [x < 0 for x in at if run.masks and x.shape and run.is_known(x) and x.bounds[0] < 0]
    taken = _elements(plain, axes, [_inside(run, x) for x in at], start)
    for flags in absent:
        if isinstance(taken, Node) and not taken.is_truth and taken.shape == flags.shape:
            taken = taken * g.where(flags, math.nan, 1.0)
    return taken


def _inside(run: Context, at: Node) -> Node:
    return g.maximum(at, 0) if run.masks and run.is_known(at) and at.bounds[0] < 0 else at


def _elements(plain: Value, axes: list[int], at: list[Node], start: int) -> Value:
    if isinstance(plain, Items):
        return _among(plain.values, at[0])
    if isinstance(plain, Text):
        return plain._replace(codes=_take(plain.codes, axes, at, start))
    if is_belief(plain):
        return type(plain)(plain.posterior, _take(plain.node, axes, at, start), plain.levels)
    if isinstance(plain, Distribution):
        cells = g.constant(np.arange(math.prod(plain.shape)).reshape(plain.shape))
        return plain.marginals().select(_take(cells, axes, at, start), plain.shape)
    taken = _take(plain, axes, at, start)
    if isinstance(plain, PartialTruth) and not taken.free:
        truths = g.value_of(taken)
        return PartialTruth(truths) if has_gaps(taken) else g.constant(truths == 1)
    return taken


def _take(x: Node, axes: list[int], at: list[Node], start: int) -> Node:
    """Several indices pair up; the axes of the result go to `start`."""
    flat = at[0]
    for place, axis in enumerate(axes):
        x = g.move_axis(x, axis, place)
        flat = flat * x.shape[place] + at[place] if place else flat
    rows = g.reshape(x, (math.prod(x.shape[: len(axes)]), *x.shape[len(axes) :]))
    taken = g.take(rows, flat)
    for _ in range(flat.ndim if start else 0):
        taken = g.move_axis(taken, 0, start + flat.ndim - 1)
    return taken


def _kept(index: Value, shape: g.Shape) -> g.Array:
    mask = operators.holds(unlabelled(index))
    if mask.free:
        hint = "Keep the length fixed, as in sum(if c then x else 0)."
        message = "A random condition cannot pick elements: their number is unknown."
        raise Problem("type", message, hint)
    if mask.shape != shape:
        if not mask.shape:
            hint = "To choose by a truth value, write if c then a else b."
            raise Problem("type", "One truth value is not a position.", hint)
        raise shapes.unequal(shape, mask.shape)
    return np.flatnonzero(g.value_of(mask))


def _kept_in_each_pass(run: Context, mask: Node) -> Node:
    """The positions where a mask holds that varies with one traced loop, as in `y[group == j]`."""
    (position,), count = mask.free, coerce.count(run.common(g.total(mask)))
    passes = g.distinct(g.value_of(run.passes[position]))
    kept = np.nonzero(g.value_of(g.vectorise(mask, {position: g.constant(passes)})))[1]
    table = g.constant(kept.reshape(len(passes), count))
    return g.take(table, g.lookup(position, passes))


def _masked_cells(run: Context, target: Value, index: Value) -> Value:
    node, levels = coerce.codes_or_numbers(target)
    shapes.conforming([target, index])
    return with_levels(g.take(g.flatten(node), _kept(index, node.shape)), levels)


def _positions(run: Context, index: Value, length: int, labels: tuple[Label, ...] | None) -> Value:
    """Positions from 0, with the labels that the result's axes get."""
    if is_truth(unlabelled(index)):
        shapes.common_labels([(labels,), labels_of(index)])
        mask = operators.holds(unlabelled(index))
        if not labels and mask.shape == (length,) and len(mask.free) == 1 and run.is_known(mask):
            return _kept_in_each_pass(run, mask)
        kept = _kept(index, (length,))
        return with_labels(g.shared(kept), (labels and tuple(labels[i] for i in kept),))
    at = _by_label(run, index, labels) if labels else _counted(run, index, length)
    return with_labels(at, labels_of(index))


def _by_label(run: Context, key: Value, labels: Sequence[Label], noun: str = "label") -> Node:
    at = text.positions_of(run, key, labels, noun)
    if at.bounds[0] < 0 and run.offence(at < 0):
        raise missing_predictor(run)
    return at


def _counted(run: Context, index: Value, length: int) -> Node:
    if isinstance(unlabelled(index), Text) and not unlabelled(index).stray:
        hint = "Declare it with labels, as in param x[d.group], or label it with by(labels, v)."
        raise Problem("type", "This has no labels, so text cannot index it.", hint)
    node = coerce.numbers(index, "An index")
    if not run.is_known(node):
        ranges.require_positions(run, node, length)
        return node - 1
    if not node.free and 1 <= node.bounds[0] <= node.bounds[1] <= length:
        positions = g.value_of(node).astype(np.intp)
        if (positions == g.value_of(node)).all():
            return g.shared(np.asarray(positions - 1))
    require_present(run, node)
    domains.require_whole(run, node, "An index")
    if bad := run.offence((node < 1) | (node > length), node):
        hint = "Positions count from 1." if bad.value < 1 else ""
        raise Problem("value", f"The index {bad.value:.10g} is outside 1..{length}.", hint)
    if not run.masks:
        return node - 1
    return g.where((node >= 1) & (node <= length) & g.equal(node, g.floor(node)), node - 1, -1.0)


def _in_record(run: Context, record: Record, indices: Sequence[Value | None]) -> Value:
    keys = list(record.fields)
    if len(indices) == 2 and isinstance(indices[1], Text | None):
        rows = record if indices[0] is None else _rows(run, record, indices[0])
        return rows if indices[1] is None else _in_record(run, rows, indices[1:])
    if len(indices) > 1 or indices[0] is None:
        hint = 'Write d.name, d["name"] or d[rows]; matrix(d) makes a matrix.'
        raise Problem("type", "A record takes one index.", hint)
    key = unlabelled(indices[0])
    names_a_field = isinstance(key, Text) or float in map(type, keys)
    if (is_truth(key) and key.shape) or not names_a_field:
        return _rows(run, record, key)
    at = _inside(run, _by_label(run, key, keys, "field"))
    values = list(record.fields.values())
    if at.shape and not at.free and all(getattr(value, "shape", ()) for value in values):
        return Record({keys[int(i)]: values[int(i)] for i in g.value_of(at).ravel()})
    found = _among(values, at)
    return with_labels(found, labels_of(indices[0])) if any(labels_of(indices[0])) else found


def _in_summary(run: Context, summary: Summary, indices: Sequence[Value | None]) -> Value:
    """Rows by name, by their parameter's name, by position or by a condition; and then columns."""
    run.require_untraced()
    if len(indices) > 2:
        raise Problem("type", "A summary takes two indices at most.", 'Write s["mu", "mean"].')
    key, *columns = indices
    names, is_one = _summary_rows(run, summary, key)
    chosen = Summary({name: summary.rows[name] for name in names}, *summary[1:3])
    if not (is_one or columns):
        return chosen
    table = results.summary_table(chosen)
    if is_one:
        table = table.map(lambda column: subscript(run, column, [word(names[0])]))
    return table if not columns or columns[0] is None else _in_record(run, table, columns)


def _summary_rows(run: Context, summary: Summary, key: Value | None) -> tuple[list[str], bool]:
    """Their names, and whether one row alone was asked for."""
    names = list(summary.distinct_rows)
    if key is None:
        return names, False
    plain = unlabelled(key)
    if not isinstance(plain, Text):
        labels = tuple(names) if is_truth(plain) and isinstance(key, Labelled) else None
        at = coerce.known(_positions(run, key, len(names), labels), "An index")
        found = [names[int(i)] for i in at.ravel()]
        is_one = not at.shape
    else:
        found, is_one = [], not plain.shape
        for name in map(str, text.listed(key, "The rows")):
            elements = [each for each in names if each.startswith((f"{name}[", f"{name} =="))]
            if name not in summary.rows and not elements:
                raise text.unknown_label(name, names, "row")
            found += [name] if name in summary.rows else elements
            is_one &= name in summary.rows
    if not found:
        raise Problem("value", "No row of the summary is chosen.")
    return found, is_one


def _rows(run: Context, table: Record, index: Value) -> Record:
    length = shapes.rows_of(table)
    if any(isinstance(column, Labelled) for column in table.fields.values()):
        return table.map(lambda column: subscript(run, column, [index]))
    at = g.positions(unlabelled(_positions(run, index, length, None)))
    return table.map(lambda column: _taken(run, column, [0], [at], 0))


def _among(options: Sequence[Value], at: Node) -> Value:
    """The options at these positions, which may be random."""
    if not at.free and not at.shape:
        return options[int(g.value_of(at))]
    if all(isinstance(option, Distribution) for option in options) and (at.free or at.shape):
        return operators.choose_distribution([g.equal(at, i) for i in range(len(options))], options)
    if all(isinstance(o, Record) and o.fields.keys() == options[0].fields.keys() for o in options):
        keys = options[0].fields
        return Record({key: _among([o.fields[key] for o in options], at) for key in keys})
    stacked = operators.gather(options, ragged=not at.free)
    plain = unlabelled(stacked)
    if isinstance(plain, Items):
        if at.free:
            kind = "random" if is_random(at) else "changing"
            raise Problem("type", f"A {kind} index needs items of one kind and one length.")
        return Items(tuple(options[int(i)] for i in g.value_of(at).ravel()))
    node, levels = coerce.codes_or_numbers(plain)
    labels = (None,) * at.ndim + labels_of(stacked)[1:]
    return with_labels(with_levels(g.take(node, at), levels), labels)
