"""Importance sampling from a heavy-tailed fit to the peaks, adapted for a few rounds."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array
from bayeslang.inference.budget import Goal
from bayeslang.inference.diagnostics import kish_ess, pareto_tail
from bayeslang.inference.fit import Estimate, Handover, MonteCarlo
from bayeslang.inference.points import Points, Values
from bayeslang.inference.target import Target
from bayeslang.numerics.optimise import Mode
from bayeslang.numerics.rules import log_sum_exp, normalised
from bayeslang.provenance import IMPORTANCE

# Around each peak: a nearly Normal part for efficiency, and a wide one that bounds the weights.
_LAYERS = ((0.8, 40.0, 1.0), (0.2, 4.0, 1.25))  # share, degrees of freedom, widening
_LEAST_EFFICIENCY = 0.06
_FAR = 7  # below the mode of a log scale, where the scale is as good as zero
_WALKING = 0.25  # the share of a chain's trials that are random walks
_PATCHES = 5  # times that a proposal with uneven weights is mended before giving up
CHEAP = 1.2e7  # element operations that are worth spending on more draws than were asked for


class Proposal(NamedTuple):
    """A mixture of multivariate Student-t distributions."""

    shares: Array
    centres: Array
    factors: Array
    layers: tuple[tuple[float, float, float], ...] = _LAYERS

    @staticmethod
    def at(modes: list[Mode]) -> Proposal:
        shares = normalised(np.array([mode.log_mass for mode in modes]))
        centres, factors = (np.array([mode[i] for mode in modes]) for i in (0, 2))
        return Proposal(0.9 * shares + 0.1 / len(modes), centres, factors)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        share, df, widening = np.array(self.layers).T
        mode = rng.choice(len(self.shares), count, p=self.shares)
        layer = rng.choice(len(share), count, p=share)
        z = rng.standard_normal((self.centres.shape[1], count))
        z *= widening[layer] * np.sqrt(df[layer] / rng.chisquare(df[layer]))
        for k in g.distinct(mode):
            z[:, mode == k] = self.centres[k, :, None] + self.factors[k] @ z[:, mode == k]
        return z

    def trial(self, rng: np.random.Generator, points: Array) -> tuple[Array, Array]:
        """For Metropolis-Hastings: fresh draws or random walks, and the log ratio of proposing."""
        count = points.shape[1]
        is_walk = rng.random(count) < _WALKING
        steps = self._replace(centres=0 * self.centres).draw(rng, count)
        trial = np.where(
            is_walk, points + steps * rng.uniform(0.2, 1, count), self.draw(rng, count)
        )
        return trial, np.where(is_walk, 0, self.log_density(points) - self.log_density(trial))

    def _by_mode(self, points: Array) -> Array:
        size, whiteners = len(points), np.linalg.inv(self.factors)
        pairs = zip(whiteners, self.centres[..., None], strict=True)
        distances = np.array([((white @ (points - at)) ** 2).sum(0) for white, at in pairs])
        layers = [
            math.log(part) + math.lgamma((df + size) / 2) - math.lgamma(df / 2)
            - size / 2 * math.log(df * math.pi * wide**2)
            - (df + size) / 2 * np.log1p(distances / (df * wide**2))
            for part, df, wide in self.layers
        ]  # fmt: skip
        logps = np.log(self.shares) - np.linalg.slogdet(self.factors)[1]
        return log_sum_exp(np.array(layers), 0) + logps[:, None]

    def log_density(self, points: Array) -> Array:
        return log_sum_exp(self._by_mode(points), 0)

    def refit(self, points: Array, weights: Array) -> Proposal:
        """One step of weighted expectation-maximisation, shrunk towards the present fit."""
        owned = normalised(self._by_mode(points).T).T * weights
        centres, factors = self.centres.copy(), self.factors.copy()
        for k, w in enumerate(owned):
            if w.sum() > 1e-6:
                z = np.linalg.inv(self.factors[k]) @ (points - self.centres[k, :, None])
                mean = z @ w / w.sum()
                spread = (z - mean[:, None]) * w @ (z - mean[:, None]).T / w.sum()
                trust = kish_ess(w) / (kish_ess(w) + 2 * len(z))
                shrunk = trust * spread + (1 - trust) * np.diag(np.diag(spread) + 1e-6)
                centres[k] += self.factors[k] @ mean
                factors[k] = self.factors[k] @ np.linalg.cholesky(shrunk)
        shares = 0.9 * owned.sum(1) / owned.sum() + 0.1 / len(owned)
        return Proposal(shares, centres, factors, self.layers)

    def patched(self, points: Array, weights: Array) -> Proposal:
        """With new components where the heaviest draws show that it is too thin."""
        factor = self.factors[np.argmax(self.shares)]
        heavy = np.argsort(-weights)[:40]
        z = np.linalg.solve(factor, points[:, heavy])
        chosen = [0]
        for i in range(len(heavy)):
            if len(chosen) < 4 and np.linalg.norm(z[:, chosen].T - z[:, i], axis=1).min() > 3:
                chosen.append(i)
        wider = Proposal(
            np.append(0.8 * self.shares, np.full(len(chosen), 0.2 / len(chosen))),
            np.vstack([self.centres, points[:, heavy[chosen]].T]),
            np.concatenate([self.factors, [factor] * len(chosen)]),
        )
        for _ in range(3):
            wider = wider.refit(points, weights)
        return wider


class _Straightened(Target):
    """The log of a scale that may well be zero has a long thin tail, which no proposal follows.

    Such a coordinate u becomes log(exp(u) + exp(knee)): linear in the scale below the knee. A draw
    beyond the end of its range has no weight.
    """

    def __init__(self, target: Target, mode: Mode) -> None:
        vars(self).update(vars(target))  # it differs only in the coordinates of its points
        rows = np.flatnonzero(target.logarithmic)
        down = -np.eye(target.size)[:, rows]
        far = mode.point[:, None] + np.hstack([_FAR * down, (_FAR + 1) * down])
        slopes = np.subtract(*np.split(target.log_density(far), 2)) if len(rows) else rows
        self.rows = rows[np.abs(slopes - 1) < 0.1]  # the density of the scale levels off
        self.knees = mode.point[self.rows, None] + 1

    def moved(self, mode: Mode) -> Mode:
        point, factor = mode.point.copy(), mode.factor.copy()
        point[self.rows] = np.logaddexp(point[self.rows], self.knees[:, 0])
        log_slopes = (mode.point - point)[:, None]
        return Mode(point, mode.logp - log_slopes.sum(), factor * np.exp(log_slopes), True)

    def _original(self, points: Array) -> Array:
        original = points.copy()
        original[self.rows] += np.log(-np.expm1(self.knees - points[self.rows]))
        return original

    def log_density(self, points: Array) -> Array:
        original = self._original(points)
        log = (points - original).sum(0)
        inside = np.isfinite(log)
        log[inside] += super().log_density(original[:, inside])
        return log

    def values(self, points: Array) -> Values:
        return super().values(self._original(points))


def log_weights(target: Target, points: Array, log_proposal: Array) -> Array:
    log = target.log_density(points) - log_proposal
    log = np.where(log < np.inf, log, -np.inf)
    if log.max() == -np.inf:
        raise Handover("no draw from the proposal is possible under the model")
    return log


def tempered(log: Array, least: float) -> tuple[Array, float]:
    """The weights raised to the largest power, up to 1, that keeps this effective size."""
    low, high = 0.0, 1.0
    for _ in range(40):
        power = high if low == 0 and high == 1 else (low + high) / 2 if low else high / 4
        weights = normalised(np.where(log > -np.inf, power * log, -np.inf))
        if kish_ess(weights) >= least:
            low = power
            if high - low < 0.02 * high:
                break
        else:
            high = power * (1 - 1e-9)
    return weights, power


def adapt(
    target: Target, modes: list[Mode], rng: np.random.Generator
) -> tuple[Proposal, Array, Array]:
    """A proposal, with a first batch of its draws and their log weights."""
    proposal, best = Proposal.at(modes), None
    count = int(np.clip(CHEAP / 4 / target.cost, 300 + 25 * target.size, 1500 + 60 * target.size))
    for _ in range(6):
        points = proposal.draw(rng, count)
        log = log_weights(target, points, proposal.log_density(points))
        efficiency = kish_ess(normalised(log)) / count
        stalled = best is not None and 0.15 < efficiency < 1.2 * best[0]
        if best is None or efficiency > best[0] or stalled:
            best = (efficiency, proposal, points, log)
        if efficiency > 0.6 or stalled:
            break
        proposal = proposal.refit(points, tempered(log, 0.1 * count)[0])
    assert best
    return best[1:]


def importance(
    target: Target,
    modes: list[Mode],
    rng: np.random.Generator,
    goal: Goal,
    adapt: Callable[..., tuple[Proposal, Array, Array]] = adapt,
) -> MonteCarlo:
    """Draw until the effective size is reached, or exactly `draws` times."""
    if not all(
        np.linalg.cond(mode.factor / np.abs(mode.factor).max(1)[:, None]) < 1e14 for mode in modes
    ):
        raise Handover("the posterior has no smooth peak to fit a proposal to")
    goal.budget.report(IMPORTANCE, "fitting a proposal")
    ess, draws = goal.ess, goal.draws
    target = _Straightened(target, modes[0])
    modes = [target.moved(mode) for mode in modes]
    proposal, points, log = adapt(target, modes, rng)
    for patches_left in reversed(range(_PATCHES + 1)):
        points, log = _topped_up(target, proposal, points, log, rng, ess, draws)
        goal.budget.spend(target.work(len(log)))
        try:
            return weighted_sample(
                target, points, log, 0.7 if draws else 0.4, 0 if draws else ess, peaks=len(modes)
            )
        except Handover:
            if not patches_left:
                raise
        proposal = proposal.patched(points, normalised(log))
        points = proposal.draw(rng, max(len(log) // 2, min(len(log), int(2 * ess))))
        log = log_weights(target, points, proposal.log_density(points))
    raise AssertionError


def _topped_up(
    target: Target,
    proposal: Proposal,
    points: Array,
    log: Array,
    rng: np.random.Generator,
    ess: float,
    draws: int,
) -> tuple[Array, Array]:
    wanted = draws or int(min(CHEAP / target.cost, 20_000))
    points, log = points[:, : draws or None], log[: draws or None]
    for _ in range(6):
        efficiency = kish_ess(normalised(log)) / len(log)
        if not draws and efficiency < _LEAST_EFFICIENCY:
            raise Handover(f"importance sampling kept only {efficiency:.1%} of its draws' worth")
        if not draws and efficiency * len(log) < ess:
            wanted = max(wanted, int(1.06 * ess / efficiency))
        if wanted <= len(log):
            break
        more = proposal.draw(rng, wanted - len(log))
        points = np.column_stack([points, more])
        log = np.append(log, log_weights(target, more, proposal.log_density(more)))
    return points, log


def weighted_sample(
    target: Target, points: Array, log: Array, worst_shape: float, ess: float, **diagnostics: Any
) -> MonteCarlo:
    weights = normalised(log)
    size, shape = kish_ess(weights), float(pareto_tail(weights)[0])
    # The shape of weights that are all nearly equal says nothing.
    if size < max(ess, 10) or (shape > worst_shape and weights.max() * size > 8):
        raise Handover(
            f"the importance weights are too uneven (Pareto k = {shape:.2f}, ESS {size:.0f})"
        )
    evidence = mean_weight(log, target.constant)
    drawn = Points.drawn(target.values(points), IMPORTANCE, weights)
    return MonteCarlo(
        target.joint, drawn, lambda: evidence, ess=size, pareto_k=shape, **diagnostics
    )


def mean_weight(log: Array, constant: float = 0.0) -> Estimate:
    """The log of the mean of these weights, which estimates a log evidence."""
    found = Points.drawn({}, IMPORTANCE, np.full(len(log), 1 / len(log))).average(normalised(log))
    return Estimate(constant + log_sum_exp(log) - math.log(len(log)), found.error / found.value)


def bridge(target: Target, points: Array, modes: list[Mode], rng: np.random.Generator) -> Estimate:
    """The log evidence from a sampler's draws, by bridge sampling (Meng and Wong 1996)."""
    points = points[:, :: -(-points.shape[1] // 20_000)]
    fitted, held = np.array_split(points, 2, axis=1)
    if len(modes) > 1:
        proposal = Proposal.at(modes)
    else:
        proposal = Proposal(np.ones(1), fitted.mean(1)[None], np.diag(fitted.std(1))[None])
    proposal = proposal.refit(fitted, np.ones(fitted.shape[1]))
    own = log_weights(target, held, proposal.log_density(held))
    fresh = proposal.draw(rng, held.shape[1])
    return bridged(own, log_weights(target, fresh, proposal.log_density(fresh)), target.constant)


def bridged(own: Array, other: Array, constant: float) -> Estimate:
    """From the log weights of the posterior's draws, and of as many of the proposal's."""
    estimate = float(np.median(own))
    for _ in range(200):
        above, below = 1 / (1 + np.exp(estimate - other)), 1 / (1 + np.exp(own - estimate))
        change = math.log(above.mean() / below.mean())
        estimate += change
        if abs(change) < 1e-8:
            break
    error = math.hypot(*[mean_weight(np.log(x)).error for x in (above, below)])
    if not error < 0.3:
        raise Handover("bridge sampling found too little overlap to estimate the evidence")
    return Estimate(constant + estimate, error)
