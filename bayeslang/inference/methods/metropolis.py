"""Metropolis-Hastings chains in lockstep: a tuned random walk, or the user's own proposal."""

import math
from collections.abc import Callable

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Noise
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.budget import Goal
from bayeslang.inference.fit import Handover, MonteCarlo
from bayeslang.inference.methods.chains import (
    has_settled,
    require_proper_at,
    restarts,
    starting_points,
    superchain_starts,
)
from bayeslang.inference.methods.crossings import jump
from bayeslang.inference.methods.declared import Declared
from bayeslang.inference.methods.running import Sampler, run_chains
from bayeslang.inference.methods.textbook import having_visited
from bayeslang.inference.target import Target
from bayeslang.numerics.optimise import Mode
from bayeslang.provenance import sampler

_CHAINS = 32
_MAX_WINDOWS = 40
_SETTLING = 100  # draws in which the chains of a superchain forget their shared start
_OVERHEAD = 2  # a move does about as much work around the density as in it
_STEP = 2.4  # sds over the root of the dimensions, the best for a Normal (Gelman et al. 1996)
_ACCEPTANCE, _MORE_IN_ONE = 0.234, 0.2  # that such steps have in many dimensions, and in one
_WINDOW, _WINDOW_EACH, _MOST_COUNTED = 100, 15, 100  # moves; more for each of so many dimensions
_HALF_TRUSTED = 50  # dimensions at which a window's correlations are shrunk by half
_LEAST_VARIANCE = 1e-3  # of a step's, for a direction in which the chains did not move
_REACH_POINTS, _REACH_TRIALS = 10 * _CHAINS, 30  # from which a stated proposal must return


class _Walk:
    """Normal steps, shaped like the chains' own spread."""

    def __init__(self, target: Target, modes: list[Mode], rng: np.random.Generator) -> None:
        self.rng = rng
        self.log_density: Callable[[Array], Array] = target.log_density
        self.factor = modes[0].factor if modes and modes[0].is_regular else np.eye(target.size)
        self.step = _STEP / math.sqrt(target.size)
        self._wanted = _ACCEPTANCE + _MORE_IN_ONE / target.size
        self._is_shaped = len(modes) > 1  # the spread between peaks is no guide to a step

    def propose(self, points: Array) -> tuple[Array, Array]:
        """New points, and the log ratio of the proposal's densities, backwards to forwards."""
        return points + self.step * self.factor @ self.rng.standard_normal(points.shape), 0.0

    def tune(self, acceptance: float) -> None:
        self.step *= math.exp(0.5 * (acceptance - self._wanted))

    def reshape(self, points: Array) -> None:
        spread = np.atleast_2d(np.cov(np.linalg.solve(self.factor, points)))
        if not self._is_shaped and np.isfinite(spread).all():
            trust = 1 / (1 + len(spread) / _HALF_TRUSTED)
            shrunk = trust * spread + (1 - trust) * np.diag(np.diag(spread))
            floor = _LEAST_VARIANCE * self.step**2 * np.eye(len(spread))
            self.factor = self.factor @ np.linalg.cholesky(shrunk + floor)
            self.step = _STEP / math.sqrt(len(spread))


class _Stated(_Walk):
    """The user's proposal, on the user's scale; it is never tuned."""

    def __init__(
        self, target: Target, proposal: Callable[[Node], Distribution], rng: np.random.Generator
    ) -> None:
        self.rng, self.factor = rng, np.eye(target.size)
        self.declared = declared = Declared(target)
        self.log_density = declared.log_density
        discrete = not target.joint.continuous
        here, there = (Variable("x", declared.shape, declared.node.bounds, discrete) for _ in "ab")
        law, noise = proposal(here), Noise(rng)
        if not isinstance(law, Distribution) or not law.free <= {here}:
            raise Problem(
                "type",
                "A proposal must give a distribution that depends only on the current value.",
                "Write, for example, proposal = fn(x) = Normal(x, 0.5).",
            )
        declared.require_fitting(law)
        anywhere = Variable("y", declared.shape)
        self._draw = g.Program([here, noise.batch], [law.draw(noise, declared.shape)]).run
        forwards = g.substitute(g.total(law.log_density(anywhere)), {anywhere: there})
        backwards = g.substitute(forwards, {here: there, there: here})
        self._correction = g.Program([here, there], [backwards - forwards])

    def propose(self, points: Array) -> tuple[Array, Array]:
        here = self.declared.vector(points)
        (there,) = self._draw(here, np.zeros(points.shape[1]))
        there = g.widen(there, points.shape[1])
        return self.declared.points(there), self._correction(here, there)[0]

    def tune(self, acceptance: float) -> None:
        pass

    def reshape(self, points: Array) -> None:
        pass


class _Chains(Sampler):
    method = sampler("metropolis")

    def __init__(
        self, target: Target, modes: list[Mode], walk: _Walk, points: Array, goal: Goal
    ) -> None:
        super().__init__(target, modes, points.shape[1])
        self.walk, self.rng, self.budget = walk, walk.rng, goal.budget
        self.work = _OVERHEAD * target.work(self.count)
        self.spacing = 1 if goal.draws else target.size  # the steps a walk needs to get anywhere
        self.rates: list[float] = []
        self.place(points)

    def place(self, points: Array) -> None:
        self.points, self.logp = points, self.walk.log_density(points)

    def move(self) -> Array:
        points, correction = self.walk.propose(self.points)
        logp = self.walk.log_density(points)
        moved = np.log(self.rng.random(self.count)) < logp - self.logp + correction
        moved &= (logp < np.inf) & np.isfinite(points).all(0)
        self.points = np.where(moved, points, self.points)
        self.logp = np.where(moved, logp, self.logp)
        self.rates.append(moved.mean())
        self.budget.spend(self.work)
        return self.points

    def warm_up(self) -> None:
        size = len(self.points)
        for window in range(_MAX_WINDOWS):
            seen, logps = [], []
            for _ in range(_WINDOW + _WINDOW_EACH * min(size, _MOST_COUNTED)):
                seen.append(self.move())
                logps.append(self.logp)
                self.walk.tune(self.rates[-1])
            if window >= 3 and has_settled(np.array(logps), size):
                break
            self.place(self.points[:, restarts(self.logp, size, self.rng)])
            self.walk.reshape(np.hstack(seen[len(seen) // 2 :]))
        self.place(
            self.points[:, superchain_starts(np.linalg.solve(self.walk.factor, self.points))]
        )
        for _ in range(_SETTLING):
            self.advance()
        self.rates.clear()

    def advance(self) -> Array:
        for _ in range(self.spacing):
            self.move()
        if len(self.modes) > 1 and not isinstance(self.walk, _Stated):
            self.place(jump(self.target.log_density, self.modes, self.rng, self.points))
        return self.points

    def report(self) -> dict[str, float]:
        return {"acceptance": float(np.mean(self.rates))}


def _require_reach(walk: _Walk, points: Array) -> None:
    """No chain arrives at a point to which the proposal cannot return, so none would miss it."""
    is_cut_off = np.ones(points.shape[1], bool)
    for _ in range(_REACH_TRIALS):
        is_cut_off &= ~(walk.propose(points)[1] > -np.inf)
    if is_cut_off.any():
        raise Handover("the proposal never reaches some values that the posterior allows")


def metropolis(
    target: Target,
    modes: list[Mode],
    rng: np.random.Generator,
    goal: Goal,
    start: Array = None,
    proposal: Callable[[Node], Distribution] | None = None,
) -> MonteCarlo:
    walk = _Stated(target, proposal, rng) if proposal else _Walk(target, modes, rng)
    if proposal:
        _require_reach(walk, starting_points(target, modes, rng, _REACH_POINTS))
    goal.budget.report(_Chains.method, "warming up")
    chains = _Chains(target, modes, walk, starting_points(target, modes, rng, _CHAINS, start), goal)
    chains.warm_up()
    require_proper_at(target.joint, target.values(chains.points), rng)
    fit = run_chains(chains, goal, rng)
    return having_visited(modes, fit, target) if proposal else fit


def plain_metropolis(
    target: Target,
    modes: list[Mode],
    rng: np.random.Generator,
    goal: Goal,
    points: Array,
    proposal: Callable[[Node], Distribution] | None = None,
) -> Sampler:
    """One move for each draw. A walk is tuned beforehand, on other chains."""
    walk = _Stated(target, proposal, rng) if proposal else _Walk(target, modes, rng)
    if not proposal:
        _Chains(target, modes, walk, starting_points(target, modes, rng, _CHAINS), goal).warm_up()
    chains = _Chains(target, [], walk, points, goal)
    chains.spacing = 1
    return chains
