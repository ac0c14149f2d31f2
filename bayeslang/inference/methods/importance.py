"""Importance sampling from a heavy-tailed fit to the peaks, adapted for a few rounds."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from bayeslang.graph import Array
from bayeslang.inference.budget import Goal
from bayeslang.inference.diagnostics import HEAVY_TAIL, kish_ess, pareto_tail
from bayeslang.inference.fit import Estimate, Handover, MonteCarlo
from bayeslang.inference.methods.proposals import Proposal, Skewed, shoulders
from bayeslang.inference.methods.rounded import Rounded
from bayeslang.inference.mode_search.modes import DENSE
from bayeslang.inference.points import Points
from bayeslang.inference.target import Target
from bayeslang.numerics.logs import log_sum_exp, normalised, possible
from bayeslang.numerics.optimise import Batched, Mode
from bayeslang.provenance import IMPORTANCE

CHEAP = 1.2e7  # element operations that are worth spending on more draws than were asked for
WORST_SHAPE = 0.4  # Pareto's k; a fixed number of draws may have up to `HEAVY_TAIL`
_FOR_TAILS = 2  # times the effective size, for a question that turns on a tail
_MOST_DRAWS = 20_000  # that are taken because they are cheap
_PILOT, _PILOT_EACH = 300, 25  # the least draws in a pilot, and more for each dimension
_WIDEST_PILOT = 4  # times the least
_ROUNDS = 6  # of pilots, and likewise of topping up
_GOOD, _FAIR = 0.45, 0.15  # the efficiency at which pilots end at once, and if they have stalled
_STALLED = 1.2  # a pilot's efficiency over the best so far, below which little more is to be gained
_TEMPERED = 0.1  # of a pilot, the least effective size that a proposal is fitted to
_AMPLE = 30  # effective draws for each dimension, from which a fit improves even a good proposal
_MARGIN = 1.06  # over the draws that seem needed
_EVEN = 8  # weights of which none is so many times the typical one have no tail to speak of
_HEAVY, _UNCOVERED = 0.02, 5  # a draw's share of its batch; and times the heaviest of a later one
_FEWEST = 10  # effective draws that say anything
_SINGULAR = 1e14  # the condition of a peak that is really a ridge

# From a proposal's draws: the target's points, and their log weights short of the draws' density.
Weigh = Callable[[Array], tuple[Array, Array]]
_BISECTIONS, _CLOSE = 40, 0.02  # of the search for a tempering power, and its relative precision
_JUST_BELOW = 1 - 1e-9  # so that a power of 1 that failed is not tried again
# From the mode to a draw at which the density could not be computed, and which may be very far.
_WAY = np.append([0, *np.geomspace(1e-3, 0.05, 8)], np.arange(1, 17) / 16)
_SAFE_DEPTH = 7  # nats below the mode, from which on such draws hold too little mass to be missed


class Batch(NamedTuple):
    drawn: Array
    points: Array
    log: Array

    def where(self, kept: Array) -> Batch:
        return Batch(*[x[..., kept] for x in self])

    @property
    def efficiency(self) -> float:
        return kish_ess(normalised(self.log)) / len(self.log)


def _joined(*batches: Batch) -> Batch:
    return Batch(*map(np.hstack, zip(*batches, strict=True)))


@dataclass
class Importance:
    """Each draw is weighed against the proposal that it came from. Weighing it against later ones
    too, which were fitted to it, would bias the evidence."""

    target: Target
    weigh: Weigh
    cost: float  # element operations for one draw
    rng: np.random.Generator
    worst_shape: float = WORST_SHAPE
    least_efficiency: float = 0.06  # below this, chains do better
    patches: int = 5  # times that a proposal with uneven weights is mended before giving up
    # Heavy draws of the batches so far, with their logs short of any proposal's density.
    witnesses: list[Batch] = field(default_factory=list)

    @classmethod
    def of(cls, target: Target, mode: Mode, rng: np.random.Generator) -> Importance:
        log_density = Rounded(target, target.node)

        def weigh(points: Array) -> tuple[Array, Array]:
            log = log_density(points)
            if target.is_opaque:  # a matrix routine may fail where the model itself is sound
                require_little_lost(target.log_density, mode, points[:, np.isnan(log)])
            return points, log

        return cls(target, weigh, target.cost, rng)

    def batch(self, proposal: Skewed, count: int) -> Batch:
        points, log = self.weigh(drawn := proposal.draw(self.rng, count))
        found = Batch(drawn, points, _some_possible(log - proposal.log_density(drawn)))
        self.witnesses.append(Batch(drawn, points, log).where(normalised(found.log) > _HEAVY))
        return found

    def _forgotten(self, proposal: Skewed, batch: Batch) -> Batch:
        """Places where an earlier proposal met much mass, and this one would hardly ever draw.

        Otherwise, trying again and again would end in a run that is even by luck.
        """
        seen = _joined(*self.witnesses)
        seen = seen._replace(log=seen.log - proposal.log_density(seen.drawn))
        return seen.where(seen.log > batch.log.max() + math.log(_UNCOVERED))

    def adapted(self, proposal: Skewed) -> tuple[Skewed, Batch]:
        """The best proposal of a few rounds, and its pilot."""
        least = _PILOT + _PILOT_EACH * proposal.base.centres.shape[1]
        count = int(np.clip(CHEAP / _WIDEST_PILOT / self.cost, least, _WIDEST_PILOT * least))
        best = proposal, (pilot := self.batch(proposal, count))
        for _ in range(1, _ROUNDS):
            if (most := best[1].efficiency) > _GOOD:
                break
            proposal = proposal.refit(pilot.drawn, tempered(pilot.log, _TEMPERED * count)[0])
            pilot = self.batch(proposal, count)
            if _FAIR < pilot.efficiency < _STALLED * most:
                return proposal, pilot
            best = (proposal, pilot) if pilot.efficiency > most else best
        return best

    def fit(self, proposal: Skewed, goal: Goal, **diagnostics: Any) -> MonteCarlo:
        """Draw until the effective size is reached, or exactly `draws` times."""
        goal.budget.report(IMPORTANCE, "fitting a proposal")
        proposal, batch = self.adapted(proposal)
        if batch.efficiency * len(batch.log) > _AMPLE * len(batch.drawn) > 0:
            proposal = proposal.refit(batch.drawn, normalised(batch.log))
        proposal, fit = self._finished(proposal, batch, goal, diagnostics)

        def longer(*_: object) -> MonteCarlo:
            is_small = 0 < len(batch.drawn) <= DENSE
            wider = proposal._replace(base=proposal.base.stretched()) if is_small else proposal
            patient = replace(self, least_efficiency=self.least_efficiency / 2)
            further = goal._replace(ess=_FOR_TAILS * goal.ess)
            pilot = self.batch(wider, len(batch.log))
            return patient._finished(wider, pilot, further, diagnostics)[1]

        fit.longer = longer
        return fit

    def _finished(
        self, proposal: Skewed, batch: Batch, goal: Goal, diagnostics: dict[str, Any]
    ) -> tuple[Skewed, MonteCarlo]:
        limits = (HEAVY_TAIL, 0) if goal.draws else (self.worst_shape, goal.ess)
        for patches_left in reversed(range(self.patches + 1)):
            batch = self._topped_up(proposal, batch, goal)
            forgotten = self._forgotten(proposal, batch)
            try:
                if len(forgotten.log) and not goal.draws:
                    raise Handover("the proposal misses a part of the posterior that draws had met")
                return proposal, weighted_sample(self.target, *batch[1:], *limits, **diagnostics)
            except Handover:
                if not patches_left or goal.budget.left < 0:
                    raise
            both = _joined(batch, forgotten)
            is_first = patches_left == self.patches and not len(forgotten.log)
            mend = proposal.widened if is_first else proposal.patched
            proposal = mend(both.drawn, tempered(both.log, _FEWEST)[0])
            batch = self.batch(proposal, int(min(len(batch.log), goal.ess)))
        raise AssertionError

    def _topped_up(self, proposal: Skewed, batch: Batch, goal: Goal) -> Batch:
        wanted = goal.draws or int(min(CHEAP / self.cost, _MOST_DRAWS))
        batch = batch.where(slice(goal.draws or None))
        for _ in range(_ROUNDS):
            efficiency, count = batch.efficiency, len(batch.log)
            if not goal.draws and efficiency < self.least_efficiency:
                raise Handover(
                    f"importance sampling kept only {efficiency:.1%} of its draws' worth"
                )
            if not goal.draws and efficiency * count < goal.ess:
                # Later draws are often better than the pilot, so a first step stops short.
                hoped = max(efficiency, (1 + efficiency) / 2 if count < goal.ess else 0)
                wanted = max(wanted, int(_MARGIN * goal.ess / hoped))
            if wanted <= count:
                break
            goal.budget.report(IMPORTANCE, "weighing draws", count / wanted)
            batch = _joined(batch, self.batch(proposal, wanted - count))
        goal.budget.spend(self.cost * len(batch.log))
        return batch


def require_smooth(modes: list[Mode]) -> None:
    scaled = (mode.factor / np.abs(mode.factor).max(1)[:, None] for mode in modes)
    if not all(np.linalg.cond(factor) < _SINGULAR for factor in scaled):
        raise Handover("the posterior has no smooth peak to fit a proposal to")


def require_little_lost(log_density: Batched, mode: Mode, lost: Array) -> None:
    """Draws at which the density cannot be computed get no weight. That would cut the posterior
    short, unless it has fallen away on the way to the nearest."""
    if lost.size:
        offsets = lost - mode.point[:, None]
        nearest = np.square(np.linalg.pinv(mode.factor) @ offsets).sum(0).argmin()
        logs = log_density(mode.point[:, None] + np.outer(offsets[:, nearest], _WAY))
        if (logs[logs > -np.inf][-1:] > logs[0] - _SAFE_DEPTH).all():
            raise Handover("the density cannot be computed in a part of the posterior")


def importance(
    target: Target, modes: list[Mode], rng: np.random.Generator, goal: Goal
) -> MonteCarlo:
    require_smooth(modes)
    rows, scales = map(np.flatnonzero, (target.logarithmic, target.is_scale))
    parts = modes + shoulders(target.log_density, modes[0], rows, scales)
    sampler = Importance.of(target, modes[0], rng)
    return sampler.fit(Skewed(Proposal.at(parts)), goal, peaks=len(modes))


def log_weights(target: Target, points: Array, log_proposal: Array) -> Array:
    return _some_possible(target.log_density(points) - log_proposal)


def _some_possible(log: Array) -> Array:
    log = possible(log)
    if log.max() == -np.inf:
        raise Handover("no draw from the proposal is possible under the model")
    return log


def tempered(log: Array, least: float) -> tuple[Array, float]:
    """The weights raised to the largest power, up to 1, that keeps this effective size."""
    low, high = 0.0, 1.0
    for _ in range(_BISECTIONS):
        power = high if low == 0 and high == 1 else (low + high) / 2 if low else high / 4
        weights = normalised(np.where(log > -np.inf, power * log, -np.inf))
        if kish_ess(weights) >= least:
            low = power
            if high - low < _CLOSE * high:
                break
        else:
            high = power * _JUST_BELOW
    return weights, power


def weighted_sample(
    target: Target, points: Array, log: Array, worst_shape: float, ess: float, **diagnostics: Any
) -> MonteCarlo:
    weights = normalised(log)
    size, shape = kish_ess(weights), float(pareto_tail(weights)[0])
    # The heavier the fitted tail, the more even the weights must be to put it down to chance.
    excess = max(shape / max(worst_shape, WORST_SHAPE), 1)
    if size < max(ess, _FEWEST) or (shape > worst_shape and weights.max() * size * excess > _EVEN):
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
