"""Hamiltonian Monte Carlo: many chains in lockstep, which share one warm-up."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bayeslang.graph import Array
from bayeslang.graph.replay import Replay
from bayeslang.inference.fit import Handover, Sample
from bayeslang.inference.methods.centring import recentred
from bayeslang.inference.methods.chains import (
    Goal,
    jump,
    require_proper_at,
    restarts,
    run_chains,
    starting_points,
    work_of,
)
from bayeslang.inference.methods.metric import Metric, estimate_metric, leading_directions
from bayeslang.inference.target import Target, Values
from bayeslang.numerics.optimise import Mode

_MAX_LEAPS = 256
_MANY_LEAPS = 20  # with more in a trajectory, better coordinates are worth looking for
_ROUGH = 1e-4  # the relative error of a gradient in single precision that does no harm
_DIVERGENCE = 50.0  # an energy error in nats that no accurate trajectory makes
_DIVERGENT_SHARE = 0.002  # more than this, and part of the posterior may be out of reach


class _Window(NamedTuple):
    """A stretch of moves: the later points and their gradients, move after move; all heights."""

    points: Array
    gradients: Array
    logps: Array


class _Chains:
    def __init__(self, target: Target, points: Array, rng: np.random.Generator) -> None:
        self.rng, self.count = rng, points.shape[1]
        self.metric = Metric.diagonal(np.ones(target.size))
        self.step, self.duration = 0.1, 1.5
        self.is_rough = not target.is_opaque and target.cost > 2000
        self.reset_counts()
        self.aim(target, points)
        self.check_precision()

    def reset_counts(self) -> None:
        self.divergent, self.moves, self.accepted = 0, 0, 0.0

    def aim(self, target: Target, points: Array) -> None:
        """A rough gradient leaves the chains exact, since the full density judges each move."""
        self.target, inputs = target, list(target.coordinates.values())
        precision = np.float32 if self.is_rough else float
        self._height = Replay(inputs, [target.node], self.count)
        self.gradient_at = Replay(inputs, target.gradients, self.count, precision)
        self.place(points)

    def place(self, points: Array) -> None:
        self.points = points
        self.logp, self.gradient = self._height(points)[0].copy(), self.gradient_at(points).copy()

    def check_precision(self, allowed: float = _ROUGH) -> None:
        if self.is_rough:
            exact = self.target.gradient(self.points)
            error, size = (
                np.abs(self.metric.scale * x).sum(0) for x in (self.gradient - exact, exact)
            )
            if not (error < allowed * size).all():
                self.is_rough = False
                self.aim(self.target, self.points)

    @property
    def leaps(self) -> int:
        return min(math.ceil(self.duration / float(np.median(self.step))), _MAX_LEAPS)

    def move(self, most: int = _MAX_LEAPS) -> Array:
        """One transition of every chain; gives the probabilities of acceptance."""
        rng, metric = self.rng, self.metric
        leaps = min(math.ceil(self.leaps * rng.uniform(0.4, 1.4)), most)
        step = self.step * rng.uniform(0.8, 1.2, self.count)
        step[rng.random(self.count) < 0.1] *= 0.3  # lets a chain into and out of a narrow place
        momentum = rng.standard_normal(self.points.shape)
        energy = _kinetic(momentum) - self.logp
        points, covariance, kick = self.points.copy(), metric.covariance(), step**2
        stride = step * metric.colour(momentum) + 0.5 * kick * covariance(self.gradient)
        for left in reversed(range(leaps)):
            points += stride
            gradient = self.gradient_at(points)
            stride += (kick if left else 0.5 * kick) * covariance(gradient)
        (logp,) = self._height(points)
        error = _kinetic(metric.whiten(stride) / step) - logp - energy
        chance = np.where(np.isfinite(error), np.exp(-error.clip(0)), 0)
        moved = rng.random(self.count) < chance
        self.points = np.where(moved, points, self.points)
        self.logp = np.where(moved, logp, self.logp)
        self.gradient = np.where(moved, gradient, self.gradient)
        if not (error < _DIVERGENCE).all():  # running into a hard limit of the model is none
            at_limit = (logp == -np.inf) & (np.abs(points) < 1e30).all(0)
            self.divergent += int((~(error < _DIVERGENCE) & ~at_limit).sum())
        self.moves += self.count
        self.accepted += float(chance.sum())
        return chance

    def window(self, length: int, acceptance: float, most: int, together: bool = True) -> _Window:
        """Move while tuning the step, which each chain may do for itself."""
        points, gradients, logps, steps = [], [], [], []
        for i in range(length):
            chance = self.move(most)
            miss = (chance.mean() if together else chance) - acceptance
            self.step = self.step * np.exp(miss * (2.0 / math.sqrt(1 + i) if together else 1.6))
            logps.append(self.logp)
            if i >= length // 3:
                points.append(self.points)
                gradients.append(self.gradient)
                steps.append(np.median(self.step))
        self.step = float(np.exp(np.mean(np.log(steps))))
        chosen = restarts(self.logp, self.target.size, self.rng)
        self.points, self.logp, self.gradient = (
            x[..., chosen] for x in (self.points, self.logp, self.gradient)
        )
        return _Window(np.hstack(points), np.hstack(gradients, dtype=float), np.array(logps))

    def adopt(self, points: Array, gradients: Array) -> None:
        """Fit the metric, and make a trajectory a quarter turn of the slowest direction."""
        self.metric = estimate_metric(points, gradients, self.rng, full=True)
        z = self.metric.whiten(points - points.mean(1, keepdims=True))
        first, second = np.array_split(z, 2, axis=1)
        slow = leading_directions(first, 1, self.rng)
        widest = max(float((slow.T @ second).std()), float(np.quantile(z.std(1), 0.98)))
        self.duration = 1.5 * min(max(widest, 1.0), 6.0)

    def lengthen(self, points: Array) -> None:
        """Longer trajectories, if some coordinate still moves like a random walk."""
        jumps = ((points[:, self.count :] - points[:, : -self.count]) ** 2).mean(1)
        slowest = np.nanmin(jumps / (2 * points.var(1)), initial=1)
        self.duration *= float(np.clip((0.7 / slowest) ** 0.5, 1, 2.5))


def _kinetic(momentum: Array) -> Array:
    return 0.5 * np.einsum("ij,ij->j", momentum, momentum)


def _warm_up(chains: _Chains, recentre: bool) -> None:
    rng, size = chains.rng, chains.target.size
    for attempt in range(40):  # until the chains stop climbing
        points, gradients, logps = chains.window(12, 0.7, 6 if attempt < 3 else 24, together=False)
        chains.metric = estimate_metric(points, gradients, rng, full=attempt >= 3)
        chains.step = 0.5 * size**-0.25
        if recentre and attempt == 0:
            chains.metric = estimate_metric(*_recentre(chains, points, gradients), rng, full=False)
        rise = np.median(logps[-3:]) - np.median(logps[2:5])
        if attempt and rise < 1 + 0.7 * math.sqrt(size):
            break
    points, gradients, _ = chains.window(14, 0.8, 32)
    chains.adopt(*_recentre(chains, points, gradients) if recentre else (points, gradients))
    chains.check_precision()
    chains.adopt(*chains.window(20, 0.8, 32)[:2])
    chains.lengthen(chains.window(12, 0.84, _MAX_LEAPS).points)


def _recentre(chains: _Chains, points: Array, gradients: Array) -> tuple[Array, Array]:
    """Change coordinates; gives the points and their gradients in the new ones."""
    old = chains.target
    few = slice(-max(2 * chains.count, min(points.shape[1], 300_000 // old.cost)), None)
    target = recentred(old, points[:, few], gradients[:, few], chains.rng)
    points = target.points(old.values(np.hstack([points, chains.points])))
    chains.aim(target, points[:, -chains.count :].copy())
    parts = np.split(points, points.shape[1] // chains.count, axis=1)
    return points, np.hstack([chains.gradient_at(part).astype(float) for part in parts])


def _straightened(chains: _Chains) -> tuple[_Chains, Callable[[Array], Values]]:
    """Chains in warped coordinates, if those need fewer steps; and how to read their points."""
    from bayeslang.inference.methods.warping import warp

    declared, best, read = chains.target, chains, chains.target.values
    for _ in range(2):  # the second warp is fitted to better draws
        points = declared.points(read(best.window(6, 0.84, 64).points))
        warped = warp(declared, points)
        if warped is None:
            break
        target = Target(warped.joint).uncentred()
        trial = _Chains(target, target.points(warped.new_values(read(best.points))), chains.rng)
        _warm_up(trial, bool(target.funnels))
        if trial.leaps >= best.leaps:
            break
        best, read = trial, partial(warped.old_values, trial.target)
        if best.leaps < _MANY_LEAPS:
            break
    return best, read


def hmc(
    target: Target, modes: list[Mode], rng: np.random.Generator, goal: Goal, start: Array = None
) -> Sample:
    # Chains are added until the arithmetic outweighs the fixed cost of the calls.
    count = int(2 ** np.clip(round(math.log2(3 * work_of(target, 0) / target.cost)), 3, 6))
    chains = _Chains(target, starting_points(target, modes, rng, count, start), rng)
    if modes and modes[0].is_regular:
        chains.metric = Metric.diagonal(np.linalg.norm(modes[0].factor, axis=1))
    _warm_up(chains, recentre=len(modes) < 2 and bool(target.funnels))
    target, modes = chains.target, modes if len(modes) > 1 else []
    require_proper_at(target.joint, target.values(chains.points), rng)
    read: Callable[[Array], Values] = target.values
    if chains.leaps >= _MANY_LEAPS and not (modes or target.is_opaque):
        chains, read = _straightened(chains)

    def advance() -> Array:
        chains.move()
        if modes:
            chains.place(jump(target, modes, rng, chains.points))
        return chains.points

    def report() -> dict[str, float]:
        allowed = _DIVERGENT_SHARE * chains.moves  # a warp may leave the very neck of a funnel
        if chains.divergent > (allowed + 2 if chains.target is target else allowed / 6):
            raise _Diverged
        return {
            "acceptance": chains.accepted / chains.moves,
            "divergences": chains.divergent,
            "leapfrog_steps": chains.leaps,
        }

    for _ in range(20 * bool(modes)):
        advance()
    for acceptance in (0.93, 0.985, None):
        chains.reset_counts()
        work = 3 * chains.leaps * work_of(target, count) * (target.size if target.is_opaque else 1)
        try:
            return run_chains("hmc", target, advance, count, goal, work, rng, modes, report, read)
        except _Diverged:
            if acceptance:
                chains.check_precision(0)
                chains.step *= 0.6
                chains.adopt(*chains.window(30, acceptance, _MAX_LEAPS)[:2])
                chains.lengthen(chains.window(15, acceptance, _MAX_LEAPS).points)
    raise Handover(
        f"{chains.divergent / chains.moves:.1%} of the trajectories of hmc diverged, "
        "as happens in a narrow funnel"
    )


class _Diverged(Exception):
    pass
