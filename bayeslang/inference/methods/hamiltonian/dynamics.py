"""The leapfrog integrator, and the transition that is built on it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from bayeslang.graph import Array
from bayeslang.inference.methods.hamiltonian.metric import Metric
from bayeslang.inference.methods.hamiltonian.potential import Potential, State

MAX_STEPS = 256
DIVERGENCE = 50.0  # an energy error in nats that no accurate trajectory makes
_DIVERGENT_SHARE = 0.002  # more than this, and part of the posterior may be out of reach
_BY_CHANCE = 2  # further divergences, so that a short run does not fail by one
_STEP_SIZES = (0.8, 1.2)  # jitter, which keeps trajectories from resonating
_SHORT_STEP, _SHORT_SHARE = 0.3, 0.1  # now and then; it lets a chain into and out of a narrow place
_GAIN, _WORST_MISS = 0.4, 4  # the most that a log step grows in a move; it may fall so much faster
_BLOCKED = 0.4  # of the trajectories, the share that may end beyond a wall
_OVERFLOW = 1e30  # a trajectory that ends beyond this blew up


class Density(Protocol):
    """What the dynamics need of a potential."""

    chains: int

    def gradient(self, points: Array, /) -> Array: ...

    def logp(self, points: Array, /) -> Array: ...


class Tuning(NamedTuple):
    metric: Metric
    step: Array  # one for all chains, or one for each
    duration: float = 1.5  # of a trajectory: about a quarter turn in a standard Normal
    most: int = MAX_STEPS
    lengths: tuple[float, float] = (0.4, 1.4)  # the jitter of the duration
    reach: float = 1.0  # the share of the duration that walls leave

    @property
    def steps(self) -> int:
        return min(math.ceil(self.reach * self.duration / float(np.median(self.step))), MAX_STEPS)

    def adapted(self, acceptance: Array, wanted: float, moves: int) -> Tuning:
        """After so many moves, by stochastic approximation (Andrieu and Thoms 2008). The miss is
        relative to the rejections that are wanted, or a step could never grow where few are."""
        miss = np.maximum((acceptance - wanted) / (1 - wanted), -_WORST_MISS)
        return self._replace(step=self.step * np.exp(_GAIN * miss / math.sqrt(moves)))

    def confined(self, blocked: float) -> Tuning:
        """After this share of the trajectories ended beyond a wall, which shorter steps over the
        same distance would not mend."""
        reach = min(self.reach * math.exp(_GAIN * (1 - blocked / _BLOCKED)), 1)
        step = np.minimum(self.step, reach * self.duration) if reach < 1 else self.step
        return self._replace(reach=reach, step=step)


class Report(NamedTuple):
    acceptance: Array  # for each chain
    is_divergent: Array
    steps: int
    is_blocked: Array = False  # it was sound, but ended beyond a wall


class Reports:
    """The running totals of a run's reports."""

    def __init__(self) -> None:
        self.moves = self.chains = self.divergences = self.steps = 0
        self.acceptance = 0.0

    def add(self, report: Report) -> None:
        self.moves, self.chains = self.moves + 1, len(report.acceptance)
        self.acceptance += float(report.acceptance.mean())
        self.divergences += int(report.is_divergent.sum())
        self.steps += report.steps

    @property
    def divergent_share(self) -> float:
        return self.divergences / self.moves / self.chains

    def figures(self) -> dict[str, float]:
        return {
            "acceptance": self.acceptance / self.moves,
            "divergences": self.divergences,
            "leapfrog_steps": round(self.steps / self.moves),
        }

    def fault(self, method: object, length: int) -> str:
        """If more have diverged than a run of this length may have."""
        if self.divergences > _DIVERGENT_SHARE * max(length, self.moves) * self.chains + _BY_CHANCE:
            share = f"{self.divergent_share:.1%} of the trajectories"
            return f"{share} of {method} diverged, as happens in a narrow funnel"
        return ""


Transition = Callable[[Potential, Tuning, State, np.random.Generator], tuple[State, Report]]


def leapfrog(
    potential: Density, metric: Metric, state: State, momentum: Array, step: Array, steps: int
) -> tuple[State, Array]:
    """The state and the whitened momentum after these steps."""
    points, covariance, step_squared = state.points.copy(), metric.covariance(), step**2
    velocity = step * metric.colour(momentum) + 0.5 * step_squared * covariance(state.gradient)
    for left in reversed(range(steps)):
        points += velocity
        gradient = potential.gradient(points)
        velocity += (step_squared if left else 0.5 * step_squared) * covariance(gradient)
    return State(points, potential.logp(points), gradient), metric.whiten(velocity) / step


def split(
    potential: Density, metric: Metric, state: State, momentum: Array, step: Array, steps: int
) -> tuple[State, Array]:
    """For a density near the standard Normal, whose own motion is solved (Shahbaba et al. 2014)."""
    points, gradient, cos, sin = state.points, state.gradient, np.cos(step), np.sin(step)
    for i in range(steps):
        momentum = momentum + (step if i else step / 2) * (gradient + points)
        points, momentum = cos * points + sin * momentum, cos * momentum - sin * points
        gradient = potential.gradient(points)
    momentum = momentum + step / 2 * (gradient + points)
    return State(points, potential.logp(points), gradient), momentum


def energy(state: State, momentum: Array) -> Array:
    return 0.5 * np.einsum("ij,ij->j", momentum, momentum) - state.logp


def energy_error(end: State, momentum: Array, start: Array) -> Array:
    """Infinite also where the density is, or is undefined, so that no chain goes there."""
    error = energy(end, momentum) - start
    return np.where(error > -np.inf, error, np.inf)


def diverged(error: Array, end: State) -> Array:
    """Running into a hard limit of the model is no divergence."""
    if (is_sound := error < DIVERGENCE).all():
        return ~is_sound
    return ~is_sound & ~((end.logp == -np.inf) & (np.abs(end.points) < _OVERFLOW).all(0))


def jittered(step: Array, count: int, rng: np.random.Generator) -> Array:
    is_short = rng.random(count) < _SHORT_SHARE
    return step * rng.uniform(*_STEP_SIZES, count) * np.where(is_short, _SHORT_STEP, 1)


def lockstep(
    potential: Density,
    tuning: Tuning,
    state: State,
    rng: np.random.Generator,
    integrator: Callable[..., tuple[State, Array]] = leapfrog,
) -> tuple[State, Report]:
    """One trajectory of the same random length for every chain (Neal 2011)."""
    steps = min(math.ceil(tuning.steps * rng.uniform(*tuning.lengths)), tuning.most)
    step = jittered(tuning.step, potential.chains, rng)
    momentum = rng.normal(size=state.points.shape)
    end, final = integrator(potential, tuning.metric, state, momentum, step, steps)
    error = energy_error(end, final, energy(state, momentum))
    acceptance = np.exp(-error.clip(0))
    moved = rng.random(potential.chains) < acceptance
    is_blocked = end.logp == -np.inf
    if is_blocked.any():
        is_blocked &= (final**2 - momentum**2).sum(0) < 2 * DIVERGENCE
    return state.unless(moved, end), Report(acceptance, diverged(error, end), steps, is_blocked)
