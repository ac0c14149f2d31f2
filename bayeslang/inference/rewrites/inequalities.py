"""The inequalities that a density's guards state, and solving one for a variable."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.events import each_of, opposite
from bayeslang.inference.joint import is_guards, places_of


class Inequality(NamedTuple):
    """small < large in every element; for a continuous quantity, ties make no difference."""

    small: Node
    large: Node


class Solved(NamedTuple):
    """side < limit if `is_upper`, and otherwise side > limit."""

    side: Node
    limit: Node
    is_upper: bool


class Bound(NamedTuple):
    """Each of these flat positions of a variable lies above its limit, which may be shared."""

    at: Array
    limit: Node


def inequalities_in(terms: Iterable[Node]) -> Iterator[Inequality]:
    """Some of those that hold wherever the density is not zero."""
    for term, weight in g.Sum(filter(is_guards, terms)).terms.items():
        if g.is_guard(term):
            counted = np.flatnonzero(g.value_of(g.broadcast(weight, term.shape)) > 0)
            event = term.args[0]
            is_whole = len(counted) == term.size
            yield from _implied_by(event if is_whole else g.elements(event, counted, term.shape))


def _implied_by(event: Node) -> Iterator[Inequality]:
    if (each := each_of(event)) is not None:
        yield from _implied_by(each)
    elif event.op in ("and", "reshape", "broadcast", "transpose", "concatenate"):
        for part in event.args:
            yield from _implied_by(part)
    elif event.op == "not" and (other := opposite(event.args[0])) is not event:
        yield from _implied_by(other)
    elif event.op in ("less", "at_most") and event.size:
        yield from _by_variable(*_plainest(*event.args))


def _plainest(small: Node, large: Node) -> Inequality:
    """A single unknown need only pass the nearest of many known values."""
    if not small.free and not large.shape:
        small = g.reduce("max", small)
    if not large.free and not small.shape:
        large = g.reduce("min", large)
    if not small.free and large.op == "subtract":
        return Inequality(large.args[1] + small, large.args[0])
    if not large.free and small.op == "subtract":
        return Inequality(small.args[0], small.args[1] + large)
    return Inequality(small, large)


def _by_variable(small: Node, large: Node) -> Iterator[Inequality]:
    """A side that lists the elements of several variables is taken apart."""
    shape = g.broadcast_shapes(small.shape, large.shape)
    for is_large, side in enumerate((small, large)):
        variables = g.in_order(side.free)
        if len(variables) > 1 and (listed := g.positions_in(side, variables)) is not None:
            listed = np.broadcast_to(listed, shape).ravel()
            for v, own in places_of(variables).items():
                if len(rows := np.flatnonzero((listed >= own.min()) & (listed <= own.max()))):
                    mine = g.take(g.flatten(v), listed[rows] - own.min()) if v.shape else v
                    other = g.elements(small if is_large else large, rows, shape)
                    yield from _by_variable(*((other, mine) if is_large else (mine, other)))
            return
    yield Inequality(small, large)


def isolated(x: Variable, small: Node, large: Node) -> list[Solved]:
    """Whatever is added to the side that holds x, or scales it, moves to the other side. Rows
    whose known multipliers differ in sign are solved apart."""
    found = Solved(small, large, True) if x in small.free else Solved(large, small, False)
    while simpler := _undone(x, *found):
        found = simpler
    side, limit, is_upper = found
    known = [arg for arg in side.args if not arg.free and side.op in ("multiply", "divide")]
    if x.discrete or not known or not known[0].bounds[0] < 0 < known[0].bounds[1]:
        return [found]
    shape = g.broadcast_shapes(side.shape, limit.shape)
    signs = np.sign(np.broadcast_to(g.value_of(known[0]), shape)).ravel()
    parts = []
    for rows in (np.flatnonzero(signs == sign) for sign in g.distinct(signs)):
        own = g.rebuild(side, [g.elements(arg, rows, shape) for arg in side.args])
        pair = own, g.elements(limit, rows, shape)
        parts += isolated(x, *(pair if is_upper else pair[::-1]))
    return parts


def _undone(x: Variable, side: Node, limit: Node, is_upper: bool) -> Solved | None:
    holds = [x in arg.free for arg in side.args]
    if side.op == "negative":
        return Solved(side.args[0], -limit, not is_upper)
    if sorted(holds) != [False, True]:
        return None
    inner, other = side.args if holds[0] else side.args[::-1]
    if side.op == "add":
        return Solved(inner, limit - other, is_upper)
    if side.op == "subtract":
        return Solved(inner, limit + other if holds[0] else other - limit, is_upper == holds[0])
    low, high = other.bounds
    if x.discrete or low <= 0 <= high:  # a rounded quotient could let a whole number in or out
        return None
    if side.op == "multiply" or (side.op == "divide" and holds[0]):
        moved = limit / other if side.op == "multiply" else limit * other
        return Solved(inner, moved, is_upper == (low > 0))
    return None


def per_element(bound: Bound, size: int) -> Node:
    """The highest limit of each element, or -inf; a single number if that holds for them all."""
    at, limit = bound
    if not limit.free:
        highest = np.full(size, -math.inf)
        np.fmax.at(highest, at, g.value_of(limit))
        return g.constant(highest[0] if (highest == highest[0]).all() else highest)
    counts = np.bincount(at, minlength=size)
    if size == 1 or (counts.all() and not limit.shape):
        return g.reduce("max", limit)
    rows = g.concatenate([g.broadcast(limit, at.shape), g.constant([-math.inf])])
    turn = np.arange(counts.max())
    places = np.where(turn < counts[:, None], (np.cumsum(counts) - counts)[:, None] + turn, len(at))
    table = np.append(np.argsort(at), len(at))[places]
    return (
        g.reduce("max", g.take(rows, table), (-1,)) if len(turn) > 1 else g.take(rows, table[:, 0])
    )
