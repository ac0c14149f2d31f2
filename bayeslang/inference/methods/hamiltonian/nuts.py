"""The no-U-turn transition (Hoffman and Gelman 2014), in its multinomial form (Betancourt 2017).

Each chain doubles its own trajectory until that turns back, while the others wait. So it costs more
than `lockstep`, and is for a posterior whose scale differs from place to place.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayeslang.graph import Array
from bayeslang.inference.methods.hamiltonian.dynamics import (
    DIVERGENCE,
    Report,
    Tuning,
    diverged,
    energy,
    energy_error,
    jittered,
    leapfrog,
)
from bayeslang.inference.methods.hamiltonian.potential import Potential, State

_LEAVES = 6  # in a typical trajectory; the leapfrog steps between two leaves need no density
_LONGEST = 4  # times the steps that a trajectory in lockstep may take


class _End(NamedTuple):
    state: State
    momentum: Array  # whitened, and pointing out of the trajectory

    def unless(self, chosen: Array, other: _End) -> _End:
        momentum = np.where(chosen, other.momentum, self.momentum)
        return _End(self.state.unless(chosen, other.state), momentum)


class _Tree(NamedTuple):
    back: _End
    front: _End
    draw: State
    log_weight: Array
    is_open: Array  # it has neither turned nor diverged


class _Trajectories:
    def __init__(
        self, potential: Potential, tuning: Tuning, start: _End, rng: np.random.Generator
    ) -> None:
        self.potential, self.metric, self.rng = potential, tuning.metric, rng
        self.step = jittered(tuning.step, potential.chains, rng)
        self.stride, self.energy = -(-tuning.steps // _LEAVES), energy(*start)
        self.steps, self.is_divergent = 0, np.zeros(potential.chains, bool)
        self.leaves, self.accepted = np.zeros((2, potential.chains))

    def grown(self, end: _End, depth: int, is_open: Array) -> _Tree:
        """2 ^ depth leaves beyond this end, for the chains that are open."""
        if not depth:
            return self._leaf(end, is_open)
        first = self.grown(end, depth - 1, is_open)
        if not first.is_open.any():
            return first
        second = self.grown(first.front, depth - 1, first.is_open)
        return self.joined(first, second, np.logaddexp(first.log_weight, second.log_weight))

    def _leaf(self, end: _End, is_open: Array) -> _Tree:
        state, momentum = leapfrog(self.potential, self.metric, *end, self.step, self.stride)
        state = state._replace(gradient=state.gradient.copy())
        error = energy_error(state, momentum, self.energy)
        self.steps += self.stride
        self.is_divergent |= is_open & diverged(error, state)
        self.leaves += is_open
        self.accepted += is_open * np.exp(-error.clip(0))
        is_open = is_open & (error < DIVERGENCE)
        return _Tree(_End(state, -momentum), _End(state, momentum), state, -error, is_open)

    def joined(self, first: _Tree, second: _Tree, log_rival: Array) -> _Tree:
        """The second's draw is taken with the chance of its weight over the rival one."""
        chance = np.exp(second.log_weight - log_rival)
        draw = first.draw.unless(
            second.is_open & (self.rng.random(len(chance)) < chance), second.draw
        )
        back, front = first.back, second.front
        span = self.metric.whiten(front.state.points - back.state.points)
        spreads = ((span * front.momentum).sum(0) > 0) & ((span * back.momentum).sum(0) < 0)
        log_weight = np.logaddexp(first.log_weight, second.log_weight)
        return _Tree(back, front, draw, log_weight, second.is_open & spreads)


def no_u_turn(
    potential: Potential, tuning: Tuning, state: State, rng: np.random.Generator
) -> tuple[State, Report]:
    count, momentum = potential.chains, rng.normal(size=state.points.shape)
    ends = _End(state, -momentum), _End(state, momentum)
    tree = _Tree(*ends, state, np.zeros(count), np.ones(count, bool))
    paths, depth = _Trajectories(potential, tuning, tree.front, rng), 0
    while tree.is_open.any() and paths.stride << depth <= _LONGEST * tuning.most / 2:
        turn = rng.random(count) < 0.5
        back, front = tree.back.unless(turn, tree.front), tree.front.unless(turn, tree.back)
        extension = paths.grown(front, depth, tree.is_open)
        tree = paths.joined(tree._replace(back=back), extension, tree.log_weight)
        depth += 1
    return tree.draw, Report(paths.accepted / paths.leaves, paths.is_divergent, paths.steps)
