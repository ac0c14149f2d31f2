"""Independent draws: by inversion, by rejection, and by weighting those of a stated proposal."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Noise
from bayeslang.errors import Problem
from bayeslang.graph import Array
from bayeslang.inference.budget import Goal
from bayeslang.inference.diagnostics import HEAVY_TAIL, kish_ess
from bayeslang.inference.fit import Estimate, Handover, MonteCarlo
from bayeslang.inference.joint import Joint
from bayeslang.inference.methods.declared import Declared
from bayeslang.inference.methods.finite import FiniteSum
from bayeslang.inference.methods.importance import Batch, Importance, weighted_sample
from bayeslang.inference.methods.proposals import Proposal, Skewed
from bayeslang.inference.methods.quadrature import Quadrature
from bayeslang.inference.points import Points
from bayeslang.inference.rewrites.plan import is_finite_sum
from bayeslang.inference.target import Target
from bayeslang.numerics.logs import log_sum_exp, normalised, possible
from bayeslang.numerics.optimise import Mode, newton
from bayeslang.provenance import sampler

DEFAULT_DRAWS = 4000
# An envelope must cover the tails too, so its last layer is heavier than a Cauchy.
_ENVELOPE_LAYERS = ((0.6, 40.0, 1.1), (0.3, 4.0, 1.3), (0.1, 0.7, 2.0))
_PROPOSING = 100  # element operations that a proposal costs, beside the density
_BATCH = 2_000_000  # numbers proposed at a time
_ROUNDING = 1e-14  # relative, of a log density
_UNNOTICED = 0.3  # over the root of the effective size: mass whose loss the draws' error covers
_SENT_FAR, _STRETCHES = 200, 3 ** np.arange(1, 7)  # candidates that probe the tails, and how far
_CLIMBED = 6  # of the best candidates, from which the highest ratio is sought
_CLEARANCE = 1e-6  # nats above the highest ratio found, lest rounding raise the envelope again
_MARGIN, _SPARE = 1.1, 100  # over the proposals that seem needed, so that one batch mostly does


def inverse(joint: Joint, rng: np.random.Generator, goal: Goal) -> MonteCarlo:
    count = goal.draws or DEFAULT_DRAWS
    if joint.discrete and not is_finite_sum(joint):
        raise Handover(f"inverse cannot list the values of {joint.names}")
    if joint.continuous:
        integral = Quadrature(joint)
        values, evidence = integral.draw(rng, count), integral.log_evidence
    else:
        table = FiniteSum(joint)
        points = next(table.point_sets())
        running = np.cumsum(points.weights)
        chosen = np.searchsorted(running, rng.random(count) * running[-1])
        values, evidence = {v: x[..., chosen] for v, x in points.values.items()}, table.log_evidence
    return MonteCarlo(joint, Points.drawn(values, sampler("inverse")), evidence, ess=count)


class _Source(NamedTuple):
    """A proposal, in a target's coordinates."""

    draw: Callable[[int], Array]
    log_ratio: Callable[[Array], Array]  # of the target's density to the proposal's


def _ratio(log: Array, log_proposal: Array) -> Array:
    """Less its rounding error, which is large far out, where both densities are tiny."""
    ratio = log - log_proposal * (1 + _ROUNDING * np.sign(log_proposal))
    return np.where(np.isnan(ratio), -np.inf, ratio)


def _stated(target: Target, proposal: Distribution, rng: np.random.Generator) -> _Source:
    declared, noise = Declared(target), Noise(rng)
    declared.require_fitting(proposal)
    if proposal.free:
        raise Problem("type", "A proposal needs known arguments.", "Give it numbers or data.")
    drawn = proposal.draw(noise, declared.shape)
    density = target.compile([g.total(proposal.log_density(declared.node))])
    return _Source(
        lambda count: declared.points(noise.run(drawn, {}, count)),
        lambda at: _ratio(declared.log_density(at), density(at)[0]),
    )


def _propose(source: _Source, count: int) -> tuple[Array, Array]:
    points = source.draw(count)
    log = source.log_ratio(points)
    return points, np.where((log < np.inf) & ~np.isnan(points).any(0), log, -np.inf)


def _adapted(target: Target, modes: list[Mode], rng: np.random.Generator) -> tuple[Skewed, Batch]:
    return Importance.of(target, modes[0], rng).adapted(Skewed(Proposal.at(modes)))


def _require_reach(source: _Source, pilot: Array, log: Array, top: float, size: float) -> None:
    """A proposal's own draws cannot show what it misses; weighted draws from a wider one do."""
    missed = normalised(log) @ (source.log_ratio(pilot) > top)
    if missed > _UNNOTICED / math.sqrt(size):
        raise Handover(
            f"the proposal seldom or never reaches {missed:.1%} of the posterior; "
            "it must be at least as wide"
        )


def stated_importance(
    target: Target,
    modes: list[Mode],
    rng: np.random.Generator,
    goal: Goal,
    proposal: Distribution,
) -> MonteCarlo:
    source = _stated(target, proposal, rng)
    points, log = _propose(source, goal.draws or DEFAULT_DRAWS)
    most = min(goal.budget.left / (target.cost + _PROPOSING), 2 * _BATCH / target.size)
    while not goal.draws and len(log) < most and not kish_ess(normalised(log)) >= goal.ess:
        more, extra = _propose(source, len(log))
        points, log = np.column_stack([points, more]), np.append(log, extra)
    if log.max() == -np.inf:
        raise Handover("no draw from the proposal is possible under the model")
    _, (_, pilot, pilot_log) = _adapted(target, modes, rng)
    _require_reach(source, pilot, pilot_log, log.max(), kish_ess(normalised(log)))
    points = np.where(log > -np.inf, points, points[:, log.argmax(), None])
    return weighted_sample(target, points, log, HEAVY_TAIL, 0 if goal.draws else goal.ess)


def _envelope(source: _Source, candidates: Array, modes: list[Mode]) -> float:
    """The highest log ratio: among the candidates, far out beyond them, and uphill from there."""
    centre = modes[0].point[:, None]
    far = [centre + (candidates[:, :_SENT_FAR] - centre) * stretch for stretch in _STRETCHES]
    candidates = np.column_stack([candidates, *far])

    def logp(points: Array) -> Array:
        return possible(source.log_ratio(points))

    best = candidates[:, np.argsort(-logp(candidates))[:_CLIMBED]]
    return max([mode.logp for mode in newton(logp, best)], default=-math.inf)


def rejection(
    target: Target,
    modes: list[Mode],
    rng: np.random.Generator,
    goal: Goal,
    proposal: Distribution | None = None,
) -> MonteCarlo:
    """A draw above the envelope raises it, and the earlier draws are judged again."""
    fitted, (_, pilot, pilot_log) = _adapted(target, modes, rng)
    wide = fitted._replace(base=fitted.base._replace(layers=_ENVELOPE_LAYERS))
    source = _Source(
        lambda count: wide.draw(rng, count),
        lambda points: _ratio(target.log_density(points), wide.log_density(points)),
    )
    source = _stated(target, proposal, rng) if proposal else source
    wanted = goal.draws or DEFAULT_DRAWS
    top = _envelope(source, pilot, modes) + _CLEARANCE
    _require_reach(source, pilot, pilot_log, top, wanted)
    log_mass = log_sum_exp(pilot_log) - math.log(len(pilot_log))
    kept, bars = np.zeros((target.size, 0)), np.zeros(0)  # a draw stays while its bar is above top
    tried, sums = 0, np.full(2, -np.inf)
    while len(bars) < wanted:
        rate = math.exp(min(log_mass - top, 0))
        if max(wanted, rate * tried) * (target.cost + _PROPOSING) > goal.budget.left * rate:
            raise Handover(
                f"rejection would accept {rate:.2g} of its draws; the proposal must be "
                "shaped like the posterior, with tails at least as heavy"
            )
        count = min(_MARGIN * (wanted - len(bars)) / rate + _SPARE, _BATCH / target.size)
        points, log = _propose(source, int(count))
        if log.max() > top:
            top = max(log.max(), _envelope(source, points[:, [log.argmax()]], modes)) + _CLEARANCE
        tried, sums = tried + len(log), np.logaddexp(sums, [log_sum_exp(log), log_sum_exp(2 * log)])
        kept = np.column_stack([kept, points])
        bars = np.append(bars, log - np.log(rng.random(len(log))))
        kept, bars = kept[:, bars > top], bars[bars > top]
    variance = max(math.exp(sums[1] - 2 * sums[0]) - 1 / tried, 0)
    evidence = Estimate(target.constant + sums[0] - math.log(tried), math.sqrt(variance))
    drawn = Points.drawn(target.values(kept[:, :wanted]), sampler("rejection"))
    return MonteCarlo(
        target.joint, drawn, lambda: evidence, ess=wanted, acceptance=len(bars) / tried
    )
