"""A system of differential equations: its slope as a graph, and how finely it is to be solved."""

from __future__ import annotations

import functools
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Bounds, Node, Variable
from bayeslang.graph.replay import Replay
from bayeslang.numerics.ode.breaks import Breaks, breaks_of
from bayeslang.numerics.ode.extrapolation import Field
from bayeslang.numerics.ode.stepping import Equations, Paths

TOLERANCE = 1e-8  # of a step; what it leaves in the solution is usually ten times less
FINEST, ROUGHEST = 1e-10, 1e-3  # the check of a finer tolerance would be lost in rounding
STEPS = 2000  # for one draw, besides those that end at a time: a few hundred cycles
_FINER, _PATIENCE = 100, 10  # of the solution that checks another, in tolerance and in steps
_ROUGHER = 1000  # the tolerance of a solution that needs few digits
_KEPT = 64  # compiled slopes, each for one size of batch; and systems of sensitivities


@dataclass(frozen=True, eq=False)
class System:
    slope: Node
    time: Variable
    state: Variable
    held: tuple[Variable, ...]
    jacobian: Node  # of the first elements, which the others are derivatives of
    breaks: Breaks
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
    def rough(self) -> System:
        """For a gradient that only steers a chain."""
        return replace(self, tolerance=min(self.tolerance * _ROUGHER, ROUGHEST))

    @functools.cached_property
    def hasty(self) -> System:
        """For a search, which tries absurd values."""
        return replace(self.rough, is_hasty=True)

    @functools.cached_property
    def _breaks(self) -> g.Program:
        return g.Program(self.held, [self.breaks.times])

    @functools.cached_property
    def _watched(self) -> Node:
        signs = self.breaks.signs
        return self.slope if signs is None else g.concatenate([self.slope, signs])

    def _compiled(self, parameters: Array, ways: int) -> tuple[Field, Field]:
        return self._field(self._watched, parameters, ways), self._field(
            self.jacobian, parameters, 1
        )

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
        stops = np.fmax(np.vstack([times, np.minimum(breaks, np.fmax.reduce(times))]), origin)
        order = np.argsort(stops, axis=0)
        equations = Equations(
            self._compiled,
            self.jacobian.shape[0],
            self.tolerance,
            self.steps,
            self.is_hasty,
            self.time in self.slope.free,
            self.breaks.signs is not None,
        )
        parameters = np.vstack([origin[:0], *held])
        rising = np.take_along_axis(stops, order, 0)
        paths = Paths(equations, parameters, origin[0], start, rising, order >= len(times))
        places = np.argsort(order, axis=0)[None, : len(times)]
        return np.where(times >= origin, np.take_along_axis(paths.states, places, 1), np.nan), paths


@functools.lru_cache(_KEPT)
def _replay(inputs: Sequence[Variable], output: Node, ways: int, count: int, _: int) -> Replay:
    """A thread needs its own, which the last argument names."""
    return Replay(inputs, [output], ways * count)


def system_of(
    slope: Node, time: Variable, state: Variable, span: Bounds, tolerance: float, steps: int
) -> tuple[System, list[Node]]:
    """And the values that it holds: all that does not change with time, computed beforehand."""
    values: dict[Variable, Node] = {}
    stand_ins: dict[Node, Node] = {}

    def stays(node: Node) -> bool:
        """A rate and its negative would each need their own sensitivities."""
        return time in node.free or state in node.free or node.op == "negative"

    for node in g.walk([slope], stays):
        if not stays(node) and (node.free or g.error_of(node).any()):
            holder = Variable("held", (node.size,), node.bounds, g.is_discrete(node))
            values[holder], shaped = g.flatten(node + 0.0), g.reshape(holder, node.shape)
            stand_ins[node] = g.truth(shaped) if node.is_truth else shaped
    parts: dict[Node, Node] = {}
    for node in g.walk([slope], lambda n: n not in stand_ins):  # constants are replaced too
        args = [parts[arg] for arg in node.args] if node not in stand_ins else ()
        parts[node] = g.rebuild(node, args) if args else stand_ins.get(node, node)
    slope = parts[slope]
    jacobian, breaks = g.jacobian(slope, [state])[0], breaks_of(slope, time, state, span)
    system = System(slope, time, state, tuple(values), jacobian, breaks, tolerance, steps)
    return system, list(values.values())


@functools.lru_cache(_KEPT)
def with_sensitivities(system: System, varying: tuple[Variable, ...]) -> System:
    """The state, followed by its derivative by each element of these variables, among which the
    state stands for its own start."""
    state, count = system.state, sum(v.size for v in varying)
    seed = Variable("seed", state.shape)
    moves = {v: Variable("move", v.shape) for v in dict.fromkeys([state, *varying])}
    # Reverse differentiation, twice over, gives the derivative in one direction.
    pulled = zip(g.gradient(system.slope, list(moves), seed), moves.values(), strict=True)
    (pushed,) = g.gradient(g.add_all(g.total(a * b) for a, b in pulled), [seed])
    whole = Variable("state", ((1 + count) * state.size,))
    blocks = g.reshape(whole, (1 + count, state.size))
    directions: dict[Variable, Node] = {moves[v]: g.constant(x) for v, x in units(varying).items()}
    directions[moves[state]] = g.take(blocks, np.arange(1, 1 + count))
    slopes = g.flatten(g.vectorise(pushed, directions))
    if any(node.op in ("sqrt", "power") for node in g.walk([system.slope])):
        slopes = g.where(g.is_nan(slopes), 0.0, slopes)  # a root is upright where it starts at zero
    first, (times, signs) = {state: g.take(blocks, 0)}, system.breaks
    slope = g.substitute(g.concatenate([system.slope, slopes]), first)
    breaks = Breaks(times, None if signs is None else g.substitute(signs, first))
    jacobian = g.substitute(system.jacobian, first)
    return replace(system, slope=slope, state=whole, jacobian=jacobian, breaks=breaks)


def units(variables: Sequence[Variable]) -> dict[Variable, Array]:
    """The columns of an identity matrix, shared out among the variables."""
    ends = np.cumsum([v.size for v in variables])
    return dict(zip(variables, np.split(np.eye(ends[-1]), ends[:-1], axis=1), strict=True))
