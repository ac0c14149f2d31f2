"""The warm-up that all chains share: step size, metric, trajectory length and centring."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bayeslang.graph import Array
from bayeslang.inference.budget import Budget
from bayeslang.inference.fit import Handover
from bayeslang.inference.methods.centring import recentred
from bayeslang.inference.methods.chains import restarts, superchain_starts
from bayeslang.inference.methods.crossings import Crossings
from bayeslang.inference.methods.hamiltonian.dynamics import (
    MAX_STEPS,
    Report,
    Transition,
    Tuning,
    lockstep,
)
from bayeslang.inference.methods.hamiltonian.metric import Metric, estimate_metric
from bayeslang.inference.methods.hamiltonian.potential import Potential
from bayeslang.numerics.matrices import leading_directions

_FIRST_STEP = 0.1
_MAX_APPROACHES = 40  # windows in which the chains may still be climbing
_ROUGH_APPROACHES = 3  # the first of those, with short trajectories and a diagonal metric
_CENTRING_WORK = 300_000  # element operations for the points from which a centring is learnt
_WIDEST = 6.0  # the most by which the metric may understate a direction and be made up for
_FAIR_JUMP = 0.7  # a coordinate's mean squared jump, as a share of independent draws'
_MAX_LENGTHENING = 2.5
_SAMPLING = 3  # times the work of an unfinished warm-up, a guess at that of the rest
_EARLY, _LATE = slice(2, 5), slice(-3, None)  # the moves of a window that show whether it climbs
_WIDE_LEVEL = 0.98  # the quantile of the coordinates' sds that stands for the widest, less noise


class Stage(NamedTuple):
    moves: int
    acceptance: float
    most: int = MAX_STEPS  # leapfrog steps
    is_shared: bool = True  # if not, each chain tunes its own step


_APPROACH = Stage(12, 0.7, 24, is_shared=False)
_ROUGH_APPROACH = _APPROACH._replace(most=6)
_CENTRING, _METRIC, _LENGTH = Stage(14, 0.8, 32), Stage(20, 0.8, 32), Stage(12, 0.84)
_CAREFUL_METRIC, _CAUTION = (
    Stage(24, 0.9, 48),
    0.6,
)  # after divergences, from this share of the step


class Window(NamedTuple):
    """The later points of a stage and their gradients, move after move; all its log densities."""

    points: Array
    gradients: Array
    logps: Array


class Chains:
    """The state and the tuning that a transition works on."""

    def __init__(
        self,
        potential: Potential,
        points: Array,
        rng: np.random.Generator,
        budget: Budget,
    ) -> None:
        self.rng, self.budget = rng, budget
        self.tuning = Tuning(Metric.diagonal(np.ones(len(points))), _FIRST_STEP)
        self.aim(potential, points)
        self.check_precision()

    def aim(self, potential: Potential, points: Array) -> None:
        self.potential, self.target = potential, potential.target
        self.state = potential.at(points)

    def check_precision(self) -> None:
        precise = self.potential.precise_enough(self.state, self.tuning.metric.scale)
        if precise is not self.potential:
            self.aim(precise, self.state.points)

    def tune(self, **settings: Array) -> None:
        self.tuning = self.tuning._replace(**settings)

    def move(self, transition: Transition = lockstep) -> Report:
        self.state, report = transition(self.potential, self.tuning, self.state, self.rng)
        self.budget.spend(report.steps * self.potential.work)
        return report

    def run(self, stage: Stage) -> Window:
        """Move while tuning the step."""
        if self.budget.left < 0:
            effort = self.budget.effort_for(_SAMPLING * self.budget.spent)
            raise Handover("the chains of hmc ran out of budget while warming up", effort=effort)
        states, steps = [], []
        self.tune(most=stage.most)
        for i in range(stage.moves):
            report = self.move()
            acceptance = np.where(report.is_blocked, stage.acceptance, report.acceptance)
            # A chain that is still climbing meets ever new scales, so its gain does not fall.
            rate, moves = (acceptance.mean(), 1 + i) if stage.is_shared else (acceptance, 1)
            self.tuning = self.tuning.adapted(rate, stage.acceptance, moves)
            self.tuning = self.tuning.confined(report.is_blocked.mean())
            states.append(self.state)
            steps.append(np.median(self.tuning.step))
        early = stage.moves // 3
        self.tune(step=float(np.exp(np.mean(np.log(steps[early:])))), most=MAX_STEPS)
        points, logps, gradients = map(np.array, zip(*states, strict=True))
        chosen = restarts(_log_masses(logps[early:], gradients[early:]), len(points[0]), self.rng)
        self.state = self.state.select(chosen)
        later = (np.hstack(list(x[early:]), dtype=float) for x in (points, gradients))
        return Window(next(later), next(later), logps)


def _log_masses(logps: Array, gradients: Array) -> Array:
    """Of the region that each chain is in: its log density, and its width from the gradients.

    So a chain in a low but wide mode is not taken for one that lags.
    """
    information = np.square(gradients, dtype=float).mean(0)
    typical = np.median(information, axis=1, keepdims=True)
    return logps.mean(0) - 0.5 * np.nan_to_num(np.log(information / typical), neginf=0).sum(0)


def warm_up(chains: Chains, recentre: bool, is_surveyed: bool) -> Crossings:
    """The tuning suits one peak, so chains that can cross between several first gather there."""
    _approach(chains, recentre)
    values = chains.target.values(chains.state.points)
    crossings = Crossings(chains.target.joint, values, is_surveyed, chains.budget)
    if crossings.moves:
        chains.aim(chains.potential, chains.target.points(crossings.gathered(values, chains.rng)))
        _approach(chains, recentre=False)
    points, gradients, _ = chains.run(_CENTRING)
    _fit_metric(chains, *_recentre(chains, points, gradients) if recentre else (points, gradients))
    chains.check_precision()
    whitened = chains.tuning.metric.whiten(chains.state.points)
    chains.state = chains.state.select(superchain_starts(whitened))
    _fit_metric(chains, *chains.run(_METRIC)[:2])
    _lengthen(chains, chains.run(_LENGTH).points)
    return crossings


def take_care(chains: Chains, acceptance: float) -> None:
    """Tune again, for shorter steps."""
    chains.tune(step=_CAUTION * chains.tuning.step)
    _fit_metric(chains, *chains.run(_CAREFUL_METRIC._replace(acceptance=acceptance))[:2])
    _lengthen(chains, chains.run(_LENGTH._replace(acceptance=acceptance)).points)


def _approach(chains: Chains, recentre: bool) -> None:
    """Until the chains stop climbing."""
    size, rng = chains.target.size, chains.rng
    for window in range(_MAX_APPROACHES):
        is_rough = window < _ROUGH_APPROACHES
        points, gradients, logps = chains.run(_ROUGH_APPROACH if is_rough else _APPROACH)
        if recentre and window == 0:
            points, gradients = _recentre(chains, points, gradients)
        metric = estimate_metric(points, gradients, rng, full=not is_rough)
        chains.tune(metric=metric, step=0.5 * size**-0.25)  # Beskos et al. (2013)
        rise = np.median(logps[_LATE]) - np.median(logps[_EARLY])
        if window and rise < 1 + math.sqrt(size / 2):
            break


def _fit_metric(chains: Chains, points: Array, gradients: Array) -> None:
    """And make a trajectory a quarter turn of the slowest direction."""
    metric = estimate_metric(points, gradients, chains.rng, full=True)
    z = metric.whiten(points - points.mean(1, keepdims=True))
    first, second = np.array_split(z, 2, axis=1)
    slow = leading_directions(first, 1, chains.rng)
    widest = max(float((slow.T @ second).std()), float(np.quantile(z.std(1), _WIDE_LEVEL)))
    chains.tune(metric=metric, duration=Tuning(metric, 0).duration * min(max(widest, 1), _WIDEST))


def _lengthen(chains: Chains, points: Array) -> None:
    """Longer trajectories, if some coordinate still moves like a random walk."""
    count = chains.potential.chains
    jumps = ((points[:, count:] - points[:, :-count]) ** 2).mean(1)
    slowest = np.nanmin(jumps / (2 * points.var(1)), initial=1)
    factor = float(np.clip((_FAIR_JUMP / slowest) ** 0.5, 1, _MAX_LENGTHENING))
    chains.tune(duration=chains.tuning.duration * factor)


def _recentre(chains: Chains, points: Array, gradients: Array) -> tuple[Array, Array]:
    """Change coordinates; gives the points and their gradients in the new ones."""
    old, count = chains.target, chains.potential.chains
    few = slice(-max(2 * count, min(points.shape[1], _CENTRING_WORK // old.cost)), None)
    target = recentred(old, points[:, few], gradients[:, few], chains.rng)
    points = target.points(old.values(np.hstack([points, chains.state.points])))
    chains.aim(Potential(target, count, chains.potential.is_single), points[:, -count:].copy())
    parts = np.split(points, points.shape[1] // count, axis=1)
    return points, np.hstack([chains.potential.gradient(part).astype(float) for part in parts])
