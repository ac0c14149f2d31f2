"""Making, reducing and reordering vectors."""

from __future__ import annotations

import functools
import math
from fractions import Fraction

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.support import MAX_WHOLE
from bayeslang.errors import Problem
from bayeslang.graph import Node
from bayeslang.inference.model import label_text
from bayeslang.runtime import coerce, domains, loops, operators, shapes, text
from bayeslang.runtime.context import Context
from bayeslang.runtime.library.define import built_in, existing
from bayeslang.runtime.missing import has_gaps, require_present
from bayeslang.runtime.values import (
    Items,
    Label,
    Labelled,
    PartialTruth,
    Record,
    Text,
    Value,
    is_truth,
    labels_of,
    unlabelled,
    with_labels,
    with_levels,
)

_NEARLY = 1e-10  # of a step: an end that rounding put this much too near is still reached


def nonempty(x: Node, name: str) -> Node:
    if not x.size:
        raise Problem("value", f"{name} needs at least one value, but this vector is empty.")
    return x


@built_in("len([4, 5, 6])")
def len_(x: Value) -> Node:
    """The number of items of a vector, of rows of a matrix or table, or of fields of a record."""
    if isinstance(x, Record) and not all(getattr(f, "shape", ()) for f in x.fields.values()):
        return g.constant(len(x.fields))
    if isinstance(x, Node | Text) and not x.shape:
        return g.constant(1)
    return g.constant(shapes.size_of(x))


@built_in("shape([[1, 2, 3], [4, 5, 6]])")
def shape(x: Value) -> Node:
    """The length of each axis."""
    return g.constant(coerce.codes_or_numbers(x, "The argument of shape")[0].shape)


@built_in("sum([1, 2, 3])\nsum([[1, 2], [3, 4]], axis = 2)", has_axis=True)
def sum_(run: Context, x: Node) -> Node:
    """The sum of all the elements."""
    problem = Problem("value", "This sum has no value: it adds inf and -inf.")
    return existing(run, g.total(x), [x], problem) if x.size else g.constant(0)


@built_in("prod([2, 3, 4])", has_axis=True)
def prod(x: Node) -> Node:
    """The product of all the elements."""
    x = g.flatten(g.number(x) if x.is_truth else x)
    while x.size > 1:
        half, odd = divmod(x.size, 2)
        pairs = g.take(x, np.arange(half)) * g.take(x, half + np.arange(half))
        x = g.concatenate([pairs, g.take(x, [2 * half])]) if odd else pairs
    return g.reshape(x, ()) if x.size else g.constant(1)


@built_in("cumsum([1, 2, 3])", has_axis=True)
def cumsum(x: Value) -> Value:
    """The running sums of a vector."""
    return with_labels(g.cumsum(coerce.vector(x, "The argument of cumsum")), labels_of(x))


def _extreme(run: Context, name: str, x: Value, others: tuple[Value, ...]) -> Value:
    if not others:
        return g.reduce(name, nonempty(coerce.numbers(x, f"The argument of {name}"), name))
    pair = g.minimum if name == "min" else g.maximum
    return operators.elementwise(run, name, lambda *each: functools.reduce(pair, each), x, *others)


@built_in("min([3, 1, 2])\nmin([3, 1, 2], 2)", elementwise=True, has_axis=True)
def min_(run: Context, x: Value, *others: Value) -> Value:
    """The smallest element; of several arguments, the smaller element by element."""
    return _extreme(run, "min", x, others)


@built_in("max([3, 1, 2])\nmax([3, 1, 2], 2)", elementwise=True, has_axis=True)
def max_(run: Context, x: Value, *others: Value) -> Value:
    """The largest element; of several arguments, the larger element by element."""
    return _extreme(run, "max", x, others)


def _place_of_largest(run: Context, name: str, x: Value, sign: float) -> Value:
    if isinstance(x, Record):
        x = Labelled(operators.gather(list(x.fields.values())), (tuple(x.fields),))
    node = nonempty(coerce.vector(x, f"The argument of {name}"), name)
    require_present(run, node)
    at, labels = g.argmax(sign * node), labels_of(x)[0]
    return loops.item(run, text.label_vector(labels), at) if labels else at + 1


@built_in("argmin([3, 1, 2])", has_axis=True)
def argmin(run: Context, x: Value) -> Value:
    """The position, or the label, of the smallest element; the first if several tie."""
    return _place_of_largest(run, "argmin", x, -1)


@built_in("argmax([3, 1, 2])", has_axis=True)
def argmax(run: Context, x: Value) -> Value:
    """The position, or the label, of the largest element; the first if several tie."""
    return _place_of_largest(run, "argmax", x, 1)


def _order(x: Value, name: str) -> Node:
    plain = unlabelled(x)
    if isinstance(plain, Text):
        (codes,), levels = text.merged([plain], in_order=True)
        x = g.where(codes < 0, len(levels), codes)
    return g.argsort(coerce.vector(x, f"The argument of {name}"))


@built_in("order([30, 10, 20])", has_axis=True)
def order(x: Value) -> Node:
    """The positions that would sort a vector: d[order(d.age)] sorts a table."""
    return _order(x, "order") + 1


@built_in("sort([3, 1, 2])", has_axis=True)
def sort(x: Value) -> Value:
    """The elements in rising order, and then the missing ones."""
    node, levels = coerce.codes_or_numbers(x, "The argument of sort")
    return with_levels(g.take(node, _order(x, "sort")), levels)


@built_in("unique([3, 1, 3])")
def unique(x: Value) -> Value:
    """The distinct values of a known vector, sorted, without missing ones."""
    return text.label_vector(text.distinct_labels(x, "The argument of unique"))


def _quantified(run: Context, x: Value, name: str) -> Node:
    """Whether any element is true, or for `all` whether none is false."""
    truths = domains.event(run, x, f"The argument of {name}")
    sought = truths if name == "any" else operators.negate(truths)
    found = g.total(operators.holds(sought)) > 0 if truths.size else g.constant(False)
    if has_gaps(truths) and not g.value_of(found):
        return PartialTruth(math.nan)
    return found if name == "any" else ~found


@built_in("any([1, 5] > 3)", has_axis=True)
def any_(run: Context, x: Value) -> Node:
    """Whether at least one element is true."""
    return _quantified(run, x, "any")


@built_in("all([1, 5] > 3)", has_axis=True)
def all_(run: Context, x: Value) -> Node:
    """Whether every element is true."""
    return _quantified(run, x, "all")


@built_in("count([1, 5, 7] > 3)\ncount([2, 1, 2], 2)", has_axis=True)
def count(run: Context, x: Value, value: Value = None) -> Node:
    """How many elements are true, or how many equal the value."""
    if value is not None:
        x = operators.compare(run, "==", x, value)
    truths = operators.holds(domains.event(run, x, "What count counts"))
    return g.total(truths) if truths.size else g.constant(0)


@built_in("which([5, 1, 7] > 3)")
def which(run: Context, flags: Value) -> Value:
    """The positions, or the labels, of the elements that are true."""
    run.require_untraced()
    role = "The argument of which"
    truths = coerce.vector(operators.holds(domains.event(run, flags, role)), role)
    at, labels = np.flatnonzero(coerce.known(truths, role)), labels_of(flags)[0]
    return text.label_vector([labels[i] for i in at]) if labels else g.constant(at + 1)


@built_in("rep(0, 3)\nrep([1, 2], 2)")
def rep(x: Value, times: Value) -> Value:
    """x repeated end to end; with a vector of times, each element that many times."""
    node, levels = coerce.codes_or_numbers(x, "What rep repeats")
    counts = coerce.present(times, "The times of rep")
    rows = node if node.shape else g.reshape(node, (1,))
    if counts.shape:
        shapes.conforming([g.constant(np.zeros(rows.shape[0])), times])
        for extreme in (counts.min(initial=0), counts.sum(), (counts % 1).max(initial=0)):
            coerce.count(g.constant(extreme), "The times of rep")
        repeated = g.take(rows, np.repeat(np.arange(len(counts)), counts.astype(int)))
    else:
        n = coerce.count(times, "The times of rep")
        copies = g.broadcast(rows, (n, *rows.shape))
        repeated = g.reshape(copies, (n * rows.shape[0], *rows.shape[1:]))
    return with_levels(repeated, levels)


@built_in("seq(0, 1, 0.25)")
def seq(from_: float, to: float, step: float = 1) -> Node:
    """Evenly spaced numbers, on the decimals written; `to` is included when a step lands on it."""
    if step == 0 or not all(map(math.isfinite, (from_, to, step))):
        raise Problem("value", "seq needs finite ends and a step that is not zero.")
    first, last, stride = (Fraction(repr(float(x))) for x in (from_, to, step))  # as written
    steps = min(max((last - first) / stride + _NEARLY, -1), MAX_WHOLE)
    counts = np.arange(g.require_size([math.floor(steps) + 1]), dtype=float)
    unit = math.lcm(first.denominator, stride.denominator)
    if unit < MAX_WHOLE / max(1, abs(from_), abs(to), abs(step)):  # so it is rounded only once
        values = (int(first * unit) + int(stride * unit) * counts) / unit
    else:
        values = from_ + step * counts
    return g.constant(np.clip(values, min(from_, to), max(from_, to)))


@built_in("concat([1, 2], 3, [4, 5])")
def concat(*parts: Value) -> Value:
    """Values and vectors joined end to end; matrices and tables, one under another."""
    if any(isinstance(part, Record) for part in parts) and not any(
        isinstance(p, Items) for p in parts
    ):
        return _stacked([coerce.table(part, "What is joined to a table") for part in parts])
    plain = [unlabelled(part) for part in parts]
    if any(isinstance(part, Items) for part in plain):
        return Items(tuple(x for p in plain for x in (p.values if isinstance(p, Items) else [p])))
    plain = [part for part in plain if getattr(part, "shape", ()) != (0,)]
    if not plain:
        return operators.gather([])
    levels = None
    if all(isinstance(part, Text) for part in plain):
        nodes, levels = text.merged(plain)
    else:
        nodes = [coerce.numbers(part, "What is joined to numbers") for part in plain]
    rank = max(1, *[node.ndim for node in nodes])
    nodes = [node if node.ndim == rank else g.reshape(node, (1, *node.shape)) for node in nodes]
    for node in nodes:
        if node.shape[1:] != nodes[0].shape[1:]:
            raise shapes.unequal(nodes[0].shape, node.shape)
    whole = g.concatenate(nodes)
    if all(map(is_truth, plain)) and has_gaps(whole):
        return PartialTruth(g.value_of(whole))
    return with_levels(whole, levels)


def _stacked(tables: list[Record]) -> Record:
    names = dict.fromkeys(name for table in tables for name in table.fields)
    for number, table in enumerate(tables, 1):
        if absent := [name for name in names if name not in table.fields]:
            hint = "Add it with extend, as missing if need be."
            raise Problem("name", f"Table {number} has no column {label_text(absent[0])}.", hint)
        if any(getattr(column, "shape", ()) for column in table.fields.values()):
            shapes.rows_of(table)  # unless it is a single row
    columns = {name: [unlabelled(table.fields[name]) for table in tables] for name in names}
    return Record({name: concat(*_alike(name, parts)) for name, parts in columns.items()})


def _alike(name: Label, columns: list[Value]) -> list[Value]:
    """A column with nothing in it serves as text too."""
    if not any(isinstance(column, Text) for column in columns):
        return columns
    others = [column for column in columns if not isinstance(column, Text)]
    if not all(isinstance(x, g.Constant) and np.isnan(x.value).all() for x in others):
        message = f"The column {label_text(name)} holds text in one table, but not in another."
        raise Problem("type", message)
    return [x if isinstance(x, Text) else Text(g.broadcast(-1, x.shape), ()) for x in columns]


@built_in("softmax([0, log(3)])", has_axis=True)
def softmax(run: Context, x: Value) -> Value:
    """exp(x), scaled to add up to 1; for a matrix, row by row."""
    node = nonempty(coerce.numbers(x, "The argument of softmax"), "softmax")
    if not node.shape:
        raise coerce.wrong(x, "The argument of softmax", "a vector")
    problem = Problem("value", "softmax has no value here: it divides zeros or infinities.")
    return with_labels(existing(run, g.softmax(node), [x], problem), labels_of(x))


@built_in("logsumexp([1000, 1000])", has_axis=True)
def logsumexp(x: Node) -> Node:
    """log(sum(exp(x))), without overflow."""
    return g.log_sum_exp(g.flatten(x)) if x.size else g.constant(-math.inf)


@built_in("2 in set([1, 2, 5])")
def set_(values: Value) -> Value:
    """The domain that holds just these values."""
    return domains.set_of(values)


@built_in("reverse([1, 2, 3])", has_axis=True)
def reverse(x: Value) -> Value:
    """The elements from last to first."""
    node, levels = coerce.codes_or_numbers(x, "The argument of reverse")
    return with_levels(g.reverse(coerce.vector(node, "The argument of reverse")), levels)
