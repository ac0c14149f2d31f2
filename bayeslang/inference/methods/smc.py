"""Sequential Monte Carlo (Del Moral et al. 2006): tempering from a wide start to the posterior.

The particles live on islands that share their tuning but never resample from one another, so the
differences between islands measure the error.
"""

import math

import numpy as np

from bayeslang.graph import Array
from bayeslang.inference.budget import Budget, Goal
from bayeslang.inference.diagnostics import SD_LEVELS, kish_ess
from bayeslang.inference.fit import Estimate, Handover, MonteCarlo
from bayeslang.inference.joint import Joint
from bayeslang.inference.methods.chains import survey
from bayeslang.inference.methods.importance import log_weights, tempered
from bayeslang.inference.methods.proposals import Proposal
from bayeslang.inference.points import GROUPS, Points
from bayeslang.inference.target import Target
from bayeslang.numerics.logs import log_sum_exp, normalised
from bayeslang.numerics.optimise import Mode
from bayeslang.numerics.roots import TINY
from bayeslang.provenance import LOOSE_TIE, TIE, sampler

SMC = sampler("smc")
_KEPT = 0.6  # of the effective size, at each stage
_MAX_STAGES = 300
_MAX_SWEEPS = 80
_LEAST_PARTICLES = 32 * GROUPS
_PARTICLES_EACH = 5  # for each effective one that is wanted
_MARGIN, _GROWTHS = 1.5, (2, 6)  # over the particles that seem needed; the limits of a new try
_PRIOR_DRAWS, _LEAST_WIDTH = 400, 1e-6  # that measure the start's width; which is relative
_WIDE_SHARE, _PEAKS_SHARE, _WIDENING = 0.7, 0.3, 1.3  # of the start; its peaks are so much wider
_RENEWALS, _LAST_RENEWALS = 1.5, 3.0  # of a particle at each stage, and at the one that is kept
_FRESH = 0.7  # of a renewal, what an accepted fresh proposal counts for
_ACCEPTANCE, _JITTER = 0.3, 0.6  # for which the walks are tuned; the sd of their log lengths
_PROPOSING = 10  # element operations for each coordinate of each part of the start
_CAUTION = 1.25  # the evidence's error, over that which the islands' spread gives
_BULK = (0.005, 0.995)  # the quantiles to which particles are clipped, lest a tail rule the ESS


def _wide_start(target: Target, modes: list[Mode], rng: np.random.Generator) -> Proposal:
    """As wide as the priors, with a share kept for each known peak, however narrow it is."""
    low, centre, high = np.quantile(target.scatter(rng, _PRIOR_DRAWS), SD_LEVELS, axis=1)
    width = np.clip((high - low) / 2, _LEAST_WIDTH * np.abs(centre) + TIE, None)
    for mode in modes:
        width = np.maximum(width, np.abs(mode.point - centre) / 2 * mode.is_regular)
    wide = Proposal(np.ones(1), centre[None], np.diag(width)[None])
    if not any(mode.is_regular for mode in modes):
        return wide
    known = Proposal.at([mode for mode in modes if mode.is_regular])
    return Proposal(
        np.append(_WIDE_SHARE, _PEAKS_SHARE * known.shares),
        np.concatenate([wide.centres, known.centres]),
        np.concatenate([wide.factors, _WIDENING * known.factors]),
    )


class _Particles:
    def __init__(
        self,
        target: Target,
        modes: list[Mode],
        rng: np.random.Generator,
        count: int,
        budget: Budget,
    ) -> None:
        self.target, self.rng, self.count = target, rng, -(-count // GROUPS) * GROUPS
        self.start = self.fitted = _wide_start(target, modes, rng)
        self.points = self.start.draw(rng, self.count)
        self.base = self.start.log_density(self.points)
        self.ratio = log_weights(target, self.points, self.base)
        self.power, self.step = 0.0, 2 / math.sqrt(target.size)
        self.log_masses = np.zeros(GROUPS)  # each island's estimate of the evidence so far
        self.stages, self.budget, self.acceptance = 0, budget, 0.0
        while self.power < 1:
            budget.report(SMC, "tempering", self.power)
            self._reweigh()
            self._mix(_LAST_RENEWALS if self.power == 1 else _RENEWALS)
            self.stages += 1
            if self.stages > _MAX_STAGES or budget.left < 0:
                raise Handover(f"smc had not reached the posterior after {self.stages} stages")

    @property
    def weights(self) -> Array:
        return np.repeat(normalised(self.log_masses), self.count // GROUPS) * GROUPS / self.count

    def _reweigh(self) -> None:
        rest = (1 - self.power) * self.ratio
        share = tempered(rest, _KEPT * np.isfinite(rest).sum())[1]
        self.power = 1.0 if share == 1 else self.power + share * (1 - self.power)
        log = (share * rest).reshape(GROUPS, -1)
        size = log.shape[1]
        self.fitted = self.fitted.refit(self.points, normalised(log.ravel()))
        self.log_masses += log_sum_exp(log, 1) - math.log(size)
        # An island with no possible particle has no weight; it borrows some only to keep moving.
        alive = np.isfinite(log).any(1)
        home = np.where(alive, np.arange(GROUPS), alive.argmax())[:, None]
        running = np.cumsum(normalised(log[home[:, 0]]), axis=1)
        islands = np.arange(GROUPS)[:, None]
        levels = (np.arange(size) + self.rng.random((GROUPS, 1))) / size * running[:, -1:]
        found = np.searchsorted((2 * islands + running).ravel(), 2 * islands + levels)
        chosen = (found + (home - islands) * size).ravel()
        self.points, self.base, self.ratio = (
            x[..., chosen] for x in (self.points, self.base, self.ratio)
        )

    def _try(self, points: Array, log_correction: Array = 0) -> Array:
        base = self.start.log_density(points)
        ratio = self.target.log_density(points) - base
        gain = base - self.base + self.power * (ratio - self.ratio) + log_correction
        moved = (np.log(self.rng.random(self.count)) < gain) & (ratio < np.inf)
        self.points = np.where(moved, points, self.points)
        self.base, self.ratio = np.where(moved, base, self.base), np.where(moved, ratio, self.ratio)
        self.budget.spend(self.count * (self.target.cost + _PROPOSING * self.start.centres.size))
        return moved

    def _mix(self, wanted: float) -> None:
        """Fresh proposals and random walks, until a particle has been renewed this many times."""
        rng, fitted, renewed = self.rng, self.fitted, 0.0
        around_zero = fitted._replace(centres=0 * fitted.centres)
        for _ in range(_MAX_SWEEPS):
            fresh = fitted.draw(rng, self.count)
            back = fitted.log_density(self.points) - fitted.log_density(fresh)
            renewed += _FRESH * self._try(fresh, back).mean()
            steps = self.step * np.exp(_JITTER * rng.standard_normal(self.count))
            moved = self._try(self.points + steps * around_zero.draw(rng, self.count))
            renewed += (moved * steps.clip(max=1) ** 2).mean() / 2
            self.acceptance = float(moved.mean())
            self.step *= math.exp(self.acceptance - _ACCEPTANCE)
            if renewed >= wanted:
                break


def smc(target: Target, modes: list[Mode], rng: np.random.Generator, goal: Goal) -> MonteCarlo:
    count = max(goal.draws or int(_PARTICLES_EACH * goal.ess), _LEAST_PARTICLES)
    while True:
        spent = goal.budget.spent
        particles = _Particles(target, modes, rng, count, goal.budget)
        weights, shares = particles.weights, normalised(particles.log_masses)
        ess = _least_ess(particles.points, weights)
        agree = kish_ess(shares) >= GROUPS / 3
        if agree and (goal.draws or ess >= goal.ess):
            break
        growth = np.clip(_MARGIN * goal.ess / ess, *_GROWTHS)
        count = int(count * growth)
        if goal.draws or (goal.budget.spent - spent) * growth > goal.budget.left:
            raise Handover(
                f"independent runs of smc do not agree on {target.joint.names} (ESS {ess:.0f})"
            )
    evidence = Estimate(
        target.constant + log_sum_exp(particles.log_masses) - math.log(GROUPS),
        _CAUTION * shares.std(ddof=1) * math.sqrt(GROUPS),
    )
    points = Points.drawn(target.values(particles.points), SMC, weights)
    points.ess = ess
    figures = {"ess": ess, "stages": particles.stages, "acceptance": particles.acceptance}
    return MonteCarlo(target.joint, points, lambda: evidence, **figures)


def _least_ess(points: Array, weights: Array) -> float:
    """The least effective size of any coordinate, from the spread of the islands' means."""
    bounded = np.clip(points, *np.quantile(points, _BULK, axis=1, keepdims=True))
    offsets = bounded - bounded @ weights[:, None]
    by_island = (offsets * weights).reshape(len(points), GROUPS, -1).sum(-1)
    sizes = offsets**2 @ weights / (by_island**2).sum(1)
    return float(np.nanmin([*sizes, kish_ess(weights)]))


def outline(joint: Joint, rng: np.random.Generator) -> tuple[Target, list[Mode]]:
    """For the methods that need a centre and a spread even where there is no smooth peak.

    There, one stand-in has the mean and the spread of a few particles.
    """
    target, modes = survey(joint)
    if modes and all(mode.is_regular for mode in modes):
        return target, modes
    particles = _Particles(target, modes, rng, 2 * _LEAST_PARTICLES, Budget())
    points = particles.points
    spread = np.atleast_2d(np.cov(points))
    factor = np.linalg.cholesky(spread + np.diag(LOOSE_TIE * np.diag(spread) + TINY))
    logp = float((particles.base + particles.ratio).max())
    return target, [Mode(points.mean(1), logp, factor, True)]
