"""A target compiled for a fixed number of chains, with its gradient in single precision."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array
from bayeslang.graph.replay import Replay
from bayeslang.inference.budget import CALL
from bayeslang.inference.target import Target
from bayeslang.numerics.ode.solution import with_systems

_HARMLESS = 1e-4  # the relative error of a gradient that does not lower the acceptance
_AROUND = 10  # calls of a leapfrog step, beside those of its gradient
# Further element operations that a function takes.
_DEAR = {"exp": 4, "log": 4, "logistic": 5, "softplus": 16, "log_add_exp": 24, "digamma": 30}


class State(NamedTuple):
    """Of every chain, a column each."""

    points: Array
    logp: Array
    gradient: Array

    def select(self, chains: Array) -> State:
        return State(*[x[..., chains] for x in self])

    def unless(self, moved: Array, other: State) -> State:
        return State(*[np.where(moved, new, old) for new, old in zip(other, self, strict=True)])


class Potential:
    """A rough gradient leaves the chains exact, since the full density judges each move."""

    def __init__(self, target: Target, chains: int, may_round: bool = True) -> None:
        self.target, self.chains = target, chains
        self.is_single = may_round and not target.is_opaque and target.cost > CALL
        inputs = list(target.coordinates.values())
        precision = np.float32 if self.is_single else float
        self._logp = Replay(inputs, [target.node], chains)
        gradients = with_systems(target.gradients, lambda s: s.rough if self.is_single else s)
        self._gradient = Replay(inputs, gradients, chains, precision)
        calls, operations = g.work_of(target.gradients)
        operations += sum(_DEAR.get(node.op, 0) * node.size for node in g.walk(target.gradients))
        self.work = CALL * (calls + _AROUND) + chains * operations / (1 + self.is_single)

    def gradient(self, points: Array) -> Array:
        """The result is overwritten by the next call."""
        return self._gradient(points)

    def logp(self, points: Array) -> Array:
        return self._logp(points)[0].copy()

    def at(self, points: Array) -> State:
        return State(points, self.logp(points), self.gradient(points).copy())

    def precise_enough(self, state: State, scale: Array) -> Potential:
        """This one, unless its rounding shows at these points."""
        if not self.is_single:
            return self
        exact = self.target.gradient(state.points)
        error, size = (np.abs(scale * x).sum(0) for x in (state.gradient - exact, exact))
        return self if (error < _HARMLESS * size).all() else self.in_double()

    def in_double(self) -> Potential:
        return Potential(self.target, self.chains, False) if self.is_single else self
