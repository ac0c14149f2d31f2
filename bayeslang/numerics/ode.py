"""The solution of a differential equation as one node, whose derivative is the solution of more.

The node's arguments are the times, the origin, the start, and the values of the system's `held`
variables. Each is a vector, and they broadcast over any leading axes.
"""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Bounds, Node, Shape, Variable
from bayeslang.graph.arrays import leading, unbroadcast
from bayeslang.graph.node import Work, define
from bayeslang.graph.replay import Replay
from bayeslang.numerics.breaks import breaks_of, has_moving_jump
from bayeslang.numerics.extrapolation import EXPLICIT, IMPLICIT, Field
from bayeslang.numerics.stepping import Equations, Paths

TOLERANCE = 1e-8  # of a step; what it leaves in the solution is usually ten times less
STEPS = 2000  # for one draw, besides those that end at a stop: a few hundred cycles
_FINER, _PATIENCE = 100, 10  # of the solution that checks another, in tolerance and in steps
_ROUGHER = 1000  # the tolerance of a search
_USUAL_STEPS = 20  # that the estimate of the work assumes, besides one for each time
_BOOKKEEPING = Work(calls=70, operations=40)  # of a step, and for each element of the state
_BLOCK = 200_000  # numbers in the largest working array, so that it stays in the cache
_COMPILED = 64  # sizes of batch for which compiled slopes are kept
_DIFFERENCE = 1e-4  # relative; it balances the solver's error against that of a central difference


@dataclass(frozen=True, eq=False)
class System:
    slope: Node
    time: Variable
    state: Variable
    held: tuple[Variable, ...]
    jacobian: Node  # of the first elements, which the others are derivatives of
    breaks: Node  # times at which the solver should stop and start afresh
    tolerance: float
    steps: int
    is_hasty: bool = False

    @functools.cached_property
    def patient(self) -> System:
        return replace(self, steps=self.steps * _PATIENCE)

    @functools.cached_property
    def finer(self) -> System:
        return replace(self.patient, tolerance=self.tolerance / _FINER)

    @functools.cached_property
    def hasty(self) -> System:
        """For a search, which tries absurd values and needs few digits."""
        return replace(self, tolerance=self.tolerance * _ROUGHER, is_hasty=True)

    @functools.cached_property
    def _breaks(self) -> g.Program:
        return g.Program(self.held, [self.breaks])

    def _compiled(self, parameters: Array, ways: int) -> tuple[Field, Field]:
        return self._field(self.slope, parameters, ways), self._field(self.jacobian, parameters, 1)

    def _field(self, output: Node, parameters: Array, ways: int) -> Field:
        count, inputs = parameters.shape[1], (self.time, self.state, *self.held)
        replay = _replay(inputs, output, ways, count, threading.get_ident())
        columns = replay.input.reshape(-1, ways, count)
        time, state, held = columns[0], *np.split(columns[1:], [self.state.size])
        held[...] = parameters[:, None]
        result = replay.output.reshape(*output.shape, ways, count)

        def field(t: Array, y: Array) -> Array:
            time[...], state[...] = t, y
            replay.run()
            return result

        return field

    def follow(
        self, times: Array, origin: Array, start: Array, *held: Array
    ) -> tuple[Array, Paths]:
        """The states by element, time and problem, from arguments with a column for each."""
        breaks = g.widen(self._breaks(*held)[0], times.shape[1])
        stops = np.vstack([times, np.fmin(np.fmax(breaks, origin), times.max(0))])
        order = np.argsort(stops, axis=0)
        equations = Equations(
            self._compiled, self.jacobian.shape[0], self.tolerance, self.steps, self.is_hasty
        )
        parameters = np.vstack([origin[:0], *held])
        paths = Paths(equations, parameters, origin[0], start, np.take_along_axis(stops, order, 0))
        places = np.argsort(order, axis=0)[None, : len(times)]
        return np.take_along_axis(paths.states, places, 1), paths


@functools.lru_cache(_COMPILED)
def _replay(inputs: Sequence[Variable], output: Node, ways: int, count: int, _: int) -> Replay:
    """A thread needs its own, which the last argument names."""
    return Replay(inputs, [output], ways * count)


def system_of(
    slope: Node, time: Variable, state: Variable, span: Bounds, tolerance: float, steps: int
) -> tuple[System, list[Node]]:
    """And the values that it holds: all that does not change with time, computed beforehand."""
    values: dict[Variable, Node] = {}
    stand_ins: dict[Node, Node] = {}
    own = {time, state}
    for node in g.walk([slope], lambda n: not own.isdisjoint(n.free)):
        if own.isdisjoint(node.free) and (node.free or g.error_of(node).any()):
            holder = Variable("held", (node.size,), node.bounds, g.is_discrete(node))
            values[holder], shaped = g.flatten(node + 0.0), g.reshape(holder, node.shape)
            stand_ins[node] = g.truth(shaped) if node.is_truth else shaped
    parts = {}
    for node in g.walk([slope], lambda n: n not in stand_ins):  # constants are replaced too
        args = [parts[arg] for arg in node.args] if node not in stand_ins else ()
        parts[node] = g.rebuild(node, args) if args else stand_ins.get(node, node)
    slope = parts[slope]
    jacobian, breaks = g.jacobian(slope, [state])[0], breaks_of(slope, time, state, span)
    system = System(slope, time, state, tuple(values), jacobian, breaks, tolerance, steps)
    return system, list(values.values())


def solved(system: System, *args: Node) -> Node:
    """A row for each of the times."""
    return g.apply("ode", *args, static=(system,))


def solutions_in(roots: Iterable[Node]) -> list[Node]:
    return [node for node in g.walk(roots) if node.op == "ode"]


def with_systems(roots: Sequence[Node], other: Callable[[System], System]) -> list[Node]:
    """The roots, with each solution in them found in another way."""
    new: dict[Node, Node] = {}
    for node in g.walk(roots):
        args = [new.get(arg, arg) for arg in node.args]
        if node.op == "ode":
            new[node] = solved(other(node.static[0]), *args)
        elif any(arg in new for arg in node.args):
            new[node] = g.rebuild(node, args)
    return [new.get(root, root) for root in roots]


def _kernel(node: Node, system: System) -> Callable[..., Array]:
    leads, (length, size) = node.shape[:-2], node.shape[-2:]
    block = max(1, _BLOCK // (IMPLICIT.ways * (size + system.jacobian.size)))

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


def _shape(times: Shape, *rest: Shape | System) -> Shape:
    *shapes, system = rest
    leads = np.broadcast_shapes(*[shape[:-1] for shape in (times, *shapes)])
    return (*leads, times[-1], system.state.size)


def _work(node: Node) -> Work:
    system, (length, size) = node.static[0], node.shape[-2:]
    each, ways = g.work_of([system.slope]), EXPLICIT.ways
    slopes = 2 * ways + 1
    steps = _USUAL_STEPS + length + system.breaks.size
    operations = slopes * ways * (each.operations + size) + _BOOKKEEPING.operations * size
    calls = slopes * each.calls + _BOOKKEEPING.calls
    return Work(steps * calls, steps * operations * (node.size // (length * size)))


def _with_sensitivities(system: System, varying: tuple[Variable, ...]) -> System:
    """The state, followed by its derivative by each element of these variables, where the state
    stands for its own start (Gronwall 1919)."""
    state, count = system.state, sum(v.size for v in varying)
    seed = Variable("seed", state.shape)
    moves = {v: Variable("move", v.shape) for v in dict.fromkeys([state, *varying])}
    # Reverse differentiation, twice over, gives the derivative in one direction.
    pulled = zip(g.gradient(system.slope, list(moves), seed), moves.values(), strict=True)
    (pushed,) = g.gradient(g.add_all(g.total(a * b) for a, b in pulled), [seed])
    whole = Variable("state", ((1 + count) * state.size,))
    blocks = g.reshape(whole, (1 + count, state.size))
    directions = {moves[v]: g.constant(unit) for v, unit in _units(varying).items()}
    directions[moves[state]] = g.take(blocks, np.arange(1, 1 + count))
    slopes = g.flatten(g.vectorise(pushed, directions))
    slopes = g.where(g.is_nan(slopes), 0.0, slopes)  # as at the start of a root that is zero
    slope, jacobian = g.substitute_all(
        [g.concatenate([system.slope, slopes]), system.jacobian], {state: g.take(blocks, 0)}
    )
    return replace(system, slope=slope, state=whole, jacobian=jacobian)


def _units(variables: Sequence[Variable]) -> dict[Variable, Array]:
    """The columns of an identity matrix, shared out among the variables."""
    ends = np.cumsum([v.size for v in variables])
    return dict(zip(variables, np.split(np.eye(ends[-1]), ends[:-1], axis=1), strict=True))


def _beside(parts: Sequence[Node], leads: Shape) -> Node:
    """Joined along their last axis."""
    spread = [g.broadcast(part, (*leads, part.shape[-1])) for part in parts]
    return g.move_axis(g.concatenate([g.move_axis(part, -1, 0) for part in spread]), 0, -1)


def _by_sensitivities(node: Node, varying: tuple[Variable, ...]) -> Node:
    system, (times, origin, start, *held) = node.static[0], node.args
    larger = _with_sensitivities(system, varying)
    count = larger.state.size // system.state.size - 1
    first = _units(varying).get(system.state, np.zeros((count, system.state.size)))
    start = _beside([start, g.constant(first.ravel())], start.shape[:-1])
    found = solved(larger, times, origin, start, *held)
    blocks = g.move_axis(g.reshape(found, (*node.shape[:-1], 1 + count, node.shape[-1])), -2, 0)
    return g.take(blocks, np.arange(1, 1 + count))


def _by_differences(node: Node, varying: tuple[Variable, ...]) -> Node:
    """For a slope that jumps at a place that moves, of which its own derivatives say nothing."""
    system = node.static[0]
    values = dict(zip((system.state, *system.held), node.args[2:], strict=True))
    lengths: list[Node] = []
    for v, unit in _units(varying).items():
        size = g.absolute(values[v])
        move = _DIFFERENCE * g.where(size > 0, size, 1.0)
        move = move * unit.reshape(-1, *[1] * (node.ndim - 2), v.size)
        values[v] = g.stack([values[v] + move, values[v] - move])
        lengths.append(g.as_matrices(g.sum_last(move)))
    both = solved(system, *node.args[:2], *values.values())
    return (g.take(both, 0) - g.take(both, 1)) / (2 * sum(lengths[1:], lengths[0]))


@functools.lru_cache(1)  # they are asked for one after another
def _cotangents(node: Node, cotangent: Node) -> dict[Variable, Node]:
    """Of the start and of the held values that are random, with all the leading axes."""
    system, (_, origin, start, *held) = node.static[0], node.args
    varying = (system.state,) * bool(start.free or origin.free)
    varying += tuple(v for v, value in zip(system.held, held, strict=True) if value.free)
    is_jumpy = has_moving_jump(system.slope, [system.state, *varying])
    derivatives = (_by_differences if is_jumpy else _by_sensitivities)(node, varying)
    sums = g.move_axis(g.total(g.times(cotangent, derivatives), (-2, -1)), 0, -1)
    return {v: g.take_last(sums, unit.argmax(0)) for v, unit in _units(varying).items()}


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
       _shape, _pullback, mapped=leading, work=_work,
       rougher=lambda node: _kernel(node, node.static[0].patient))
# fmt: on
