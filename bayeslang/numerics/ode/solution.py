"""The solution of a differential equation as one node, whose derivative is the solution of more.

The node's arguments are the times, the origin, the start, and the values of the system's `held`
variables. Each is a vector, and they broadcast over any leading axes.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Node, Shape, Variable
from bayeslang.graph.arrays import leading, unbroadcast
from bayeslang.graph.node import Work, define
from bayeslang.numerics.ode.breaks import has_moving_jump
from bayeslang.numerics.ode.extrapolation import EXPLICIT, IMPLICIT
from bayeslang.numerics.ode.stepping import MANY_TIMES
from bayeslang.numerics.ode.systems import System, units, with_sensitivities

_USUAL_STEPS = 20  # that the estimate of the work assumes, besides those that end at a time
_BOOKKEEPING = Work(calls=70, operations=40)  # of a step, and for each element of the state
_BLOCK = 1_000_000  # numbers in the working arrays of the problems that are solved together
_DIFFERENCE = 1e-4  # relative; it balances the solver's error against that of a central difference


def solved(system: System, *args: Node) -> Node:
    """A row for each of the times."""
    return g.apply("ode", *args, static=(system,))


def solutions_in(roots: Iterable[Node]) -> list[Node]:
    return [node for node in g.walk(roots) if node.op == "ode"]


def _rewritten(roots: Sequence[Node], rule: Callable[[Node, list[Node]], Node]) -> list[Node]:
    """The rule takes a solution and its rewritten arguments, which may hold earlier solutions."""
    new: dict[Node, Node] = {}
    for node in g.walk(roots):
        args = [new.get(arg, arg) for arg in node.args]
        if node.op == "ode":
            new[node] = rule(node, args)
        elif any(arg in new for arg in node.args):
            new[node] = g.rebuild(node, args)
    return [new.get(root, root) for root in roots]


def with_systems(roots: Sequence[Node], other: Callable[[System], System]) -> list[Node]:
    """The roots, with each solution in them found in another way."""
    return _rewritten(roots, lambda node, args: solved(other(node.static[0]), *args))


def solved_once(gradients: Sequence[Node], root: Node) -> list[Node]:
    """The gradients of a root, reading its solutions from those that give their derivatives."""
    plain = [node for node in solutions_in([root]) if not _is_jumpy(node)]

    def rule(node: Node, args: list[Node]) -> Node:
        if node in plain and _varying(node):
            return g.take(_with_derivatives(node.static[0], _varying(node), *args), 0)
        return solved(node.static[0], *args)

    return _rewritten(gradients, rule)


def _kernel(node: Node, system: System) -> Callable[..., Array]:
    leads, (length, size) = node.shape[:-2], node.shape[-2:]
    block = max(1, _BLOCK // (EXPLICIT.shares.size * size + IMPLICIT.ways * system.jacobian.size))

    def run(*values: Array) -> Array:
        batch = g.batch_of(values)
        spread = [np.broadcast_to(x, (*leads, x.shape[-2], batch)) for x in values]
        columns = [np.moveaxis(x, -2, 0).reshape(x.shape[-2], -1).astype(float) for x in spread]
        states = np.empty((size, length, math.prod(leads) * batch))
        for first in range(0, states.shape[-1], block):
            part = slice(first, first + block)
            states[..., part] = system.follow(*[x[:, part] for x in columns])[0]
        return np.moveaxis(states.reshape(size, length, *leads, batch), (0, 1), (-2, -3))

    return run


def _shape(times: Shape, *rest: Any) -> Shape:
    *shapes, system = rest
    leads = np.broadcast_shapes(*[shape[:-1] for shape in (times, *shapes)])
    return (*leads, times[-1], system.state.size)


def _mapped(node: Node, args: list[Node], has: list[bool], length: int) -> Node:
    """Problems that differ only in their times, as the points of a curve do, are one problem."""
    if any(has[1:]):
        return leading(node, args, has, length)
    times = g.move_axis(args[0], 0, -2)
    merged = solved(
        node.static[0], g.reshape(times, (*times.shape[:-2], length * times.shape[-1])), *args[1:]
    )
    return g.move_axis(g.reshape(merged, (*node.shape[:-2], length, *node.shape[-2:])), -3, 0)


def _work(node: Node) -> Work:
    system, (length, size) = node.static[0], node.shape[-2:]
    each, steps = g.work_of([system.slope]), min(length, MANY_TIMES) + system.breaks.times.size
    calls = EXPLICIT.slopes * each.calls + _BOOKKEEPING.calls
    operations = EXPLICIT.shares.size * (each.operations + size) + _BOOKKEEPING.operations * size
    steps += _USUAL_STEPS
    return Work(steps * calls, steps * operations * math.prod(node.shape[:-2]))


def _varying(node: Node) -> tuple[Variable, ...]:
    """The held variables that are random, and the state if its start is."""
    system, (_, origin, start, *held) = node.static[0], node.args
    parameters = [v for v, value in zip(system.held, held, strict=True) if value.free]
    return (system.state, *parameters) if start.free or origin.free else tuple(parameters)


def _is_jumpy(node: Node) -> bool:
    return has_moving_jump(node.static[0].slope, [node.static[0].state, *_varying(node)])


def _with_derivatives(system: System, varying: tuple[Variable, ...], *args: Node) -> Node:
    """The solution, and then its derivative by each element of these, along a first axis."""
    times, origin, start, *held = args
    count, size = sum(v.size for v in varying), system.state.size
    first = units(varying).get(system.state, np.zeros((count, size)))
    start = _beside([start, g.constant(first.ravel())], start.shape[:-1])
    found = solved(with_sensitivities(system, varying), times, origin, start, *held)
    return g.move_axis(g.reshape(found, (*found.shape[:-1], 1 + count, size)), -2, 0)


def _beside(parts: Sequence[Node], leads: Shape) -> Node:
    """Joined along their last axis."""
    spread = [g.broadcast(part, (*leads, part.shape[-1])) for part in parts]
    return g.move_axis(g.concatenate([g.move_axis(part, -1, 0) for part in spread]), 0, -1)


def _by_differences(node: Node, varying: tuple[Variable, ...]) -> Node:
    """For a slope that jumps at a place that moves, of which its own derivatives say nothing."""
    system = node.static[0]
    values = dict(zip((system.state, *system.held), node.args[2:], strict=True))
    span = g.expand(g.reduce("max", node.args[0] - node.args[1], (-1,)))
    lengths: list[Node] = []
    for v, unit in units(varying).items():
        size = g.absolute(values[v])
        size = g.minimum(size, g.maximum(span, _DIFFERENCE * size))  # it may be a date
        move = _DIFFERENCE * g.where(size > 0, size, 1.0)
        move = move * unit.reshape(-1, *[1] * (node.ndim - 2), v.size)
        values[v] = g.stack([values[v] + move, values[v] - move])
        lengths.append(g.as_matrices(g.sum_last(move)))
    both = solved(system, *node.args[:2], *values.values())
    return (g.take(both, 0) - g.take(both, 1)) / (2 * sum(lengths[1:], lengths[0]))


@functools.lru_cache(1)  # they are asked for one after another
def _cotangents(node: Node, cotangent: Node) -> dict[Variable, Node]:
    """Of the start and of the held values that are random, with all the leading axes."""
    varying = _varying(node)
    if _is_jumpy(node):
        derivatives = _by_differences(node, varying)
    else:
        blocks = _with_derivatives(node.static[0], varying, *node.args)
        derivatives = g.take(blocks, np.arange(1, blocks.shape[0]))
    sums = g.move_axis(g.total(g.times(cotangent, derivatives), (-2, -1)), 0, -1)
    return {v: g.take_last(sums, unit.argmax(0)) for v, unit in units(varying).items()}


def _pullback(node: Node, cotangent: Node, i: int) -> Node:
    system, (times, origin, start, *held) = node.static[0], node.args

    def along_slope(weights: Node, at: Node, rows: Node) -> Node:
        values = {v: _as_row(x) for v, x in zip(system.held, held, strict=True)}
        slopes = g.for_each_element(system.slope, values | {system.time: at, system.state: rows})
        return g.sum_last(g.times(weights, slopes))

    if i == 0:
        whole = along_slope(cotangent, times, node)
    elif i == 1:
        by_start = _cotangents(node, cotangent)[system.state]
        whole = -along_slope(_as_row(by_start), origin, _as_row(start))
    else:
        whole = _cotangents(node, cotangent)[(system.state, *system.held)[i - 2]]
    return unbroadcast(whole, node.args[i].shape)


def _as_row(x: Node) -> Node:
    return g.reshape(x, (*x.shape[:-1], 1, x.shape[-1]))


# fmt: off
define("ode", lambda node: _kernel(node, node.static[0] if node.free else node.static[0].finer),
       _shape, _pullback, mapped=_mapped, work=_work,
       rougher=lambda node: _kernel(node, node.static[0].patient))
# fmt: on
