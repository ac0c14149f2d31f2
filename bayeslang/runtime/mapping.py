"""A function applied along an axis, or to groups of rows. It is traced once, as a loop is."""

from __future__ import annotations

import math
from collections.abc import Callable

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.graph import Node, Variable
from bayeslang.runtime import coerce, loops, operators
from bayeslang.runtime.context import Context, Untraceable
from bayeslang.runtime.values import (
    Items,
    Label,
    PartialTruth,
    Record,
    Text,
    Value,
    labels_of,
    size_words,
    unlabelled,
    with_labels,
)


def for_each(run: Context, count: int, compute: Callable[[Node], Value]) -> Value:
    """What `compute` gives for each position from 0, along a new first axis of each field."""

    def trace() -> Value:
        with loops.tracing(run, count) as position:
            return _in_every_pass(run, compute(position), {position: g.constant(range(count))})

    def repeat() -> Value:
        return _gathered([compute(g.constant(i)) for i in range(count)])

    with run.rearranging():
        return loops.traced_or_repeated(run, count, trace, repeat)


def _in_every_pass(run: Context, found: Value, passes: dict[Variable, Node]) -> Value:
    if isinstance(found, Record):
        return found.map(lambda each: _in_every_pass(run, each, passes))
    if not isinstance(unlabelled(found), Node | Text):
        raise Untraceable
    run.require_narrow(coerce.codes_or_numbers(found)[0])
    each = _moved(found, lambda node: g.vectorise(node, passes))
    return with_labels(each, (None, *labels_of(found)))


def _gathered(found: list[Value]) -> Value:
    if (keys := common_fields(found)) is None:
        return operators.gather(found, ragged=True)
    return Record({key: _gathered([each.fields[key] for each in found]) for key in keys})


def common_fields(values: list[Value]) -> list[Label] | None:
    """The names of their fields, if these are records that all have the same."""
    names = {tuple(x.fields) if isinstance(x, Record) else None for x in values}
    return list(values[0].fields) if len(names) == 1 and None not in names else None


def _moved(value: Value, move: Callable[[Node], Node]) -> Value:
    """Numbers, truth values or text, rearranged and without their labels."""
    plain = unlabelled(value)
    if isinstance(plain, Text):
        return plain._replace(codes=move(plain.codes))
    moved = move(plain)
    return PartialTruth(g.value_of(moved)) if isinstance(plain, PartialTruth) else moved


def along(run: Context, x: Value, axis: Value, function: Callable[[Value], Value]) -> Value:
    """The function of each vector along an axis, counted from 1, in place of that vector."""
    shape = coerce.codes_or_numbers(x, "What has an axis")[0].shape
    at = coerce.count(axis, "The axis", least=1) - 1
    if at >= len(shape):
        raise Problem("value", f"There is no axis {at + 1} in {size_words(shape)}.")
    labels, others = labels_of(x), shape[:at] + shape[at + 1 :]
    count = math.prod(others)
    lanes = _moved(x, lambda node: g.reshape(g.move_axis(node, at, -1), (count, shape[at])))
    lanes = with_labels(lanes, (None, labels[at]))
    found = for_each(run, count, lambda i: function(loops.item(run, lanes, i)))
    if isinstance(found, Items) or len(found.shape) > 2:
        raise Problem("type", "Along an axis, each result must be one value or one vector.")
    own = found.shape[1:]

    def restored(node: Node) -> Node:
        whole = g.reshape(node, others + own)
        return g.move_axis(whole, -1, at) if own else whole

    return with_labels(
        _moved(found, restored), (*labels[:at], *labels_of(found)[1:], *labels[at + 1 :])
    )
