"""The Kullback-Leibler divergence."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Member, Support
from bayeslang.distributions.definition import Formula
from bayeslang.distributions.discrete import Categorical, tally
from bayeslang.distributions.multivariate import MvNormal
from bayeslang.distributions.numeric import terms_of
from bayeslang.distributions.pushforward import Pushforward
from bayeslang.distributions.real import Normal
from bayeslang.distributions.results import with_variants
from bayeslang.distributions.support import between
from bayeslang.errors import Problem
from bayeslang.graph import Array, Constant, Node, Variable
from bayeslang.inference.fit import TOLERANCE
from bayeslang.inference.maximisation import joint_log_density
from bayeslang.inference.model import cells_of
from bayeslang.inference.points import FEW_OTHERS, Points
from bayeslang.provenance import SIMULATION, Provenance, roughest
from bayeslang.queries.belief import Belief
from bayeslang.queries.states import fitted_states

_DRAWS = 20_000
_MAX_ERROR = 0.1  # relative; a mean of log ratios that is less sure rests on a few draws
_SMOOTHING = 0.01  # nats that a kernel estimate of a density may add
_UNDERFLOWS = 1e-9  # the mass where a density may underflow, or be infinite
_PAST_EXTREME = 1e-6  # the same where a function turns, and rounding puts values past its extreme
_ROUNDING = 1e-14  # relative, of a limit that was searched for; and of a state's weight
_BY_RANK, _EVENLY = 60, 40  # points at which a marginal density is integrated, and interpolated


def _within_a_family(p: Distribution, q: Distribution) -> Formula | None:
    is_shared = isinstance(p, Member) and isinstance(q, Member) and p.family is q.family
    return p.family.kl if is_shared and p.family else None


def kl(first: Distribution, second: Distribution) -> Node:
    """In nats. A batch gives one for each member, but a belief about a vector is one whole."""
    is_joint = any(isinstance(d, Belief) or d.event_shape for d in (first, second))
    if first.shape != second.shape and (is_joint or (first.shape and second.shape)):
        raise Problem("type", "kl needs two distributions of values of the same shape.")
    p, q = (d.law if isinstance(d, Belief) else d for d in (first, second))
    for law in (p, q):
        if law is not None and not law.is_proper:
            raise Problem("improper", f"This {law.name} is improper, so kl has no meaning.")
    if p is None or q is None or _is_rough(first) or _is_rough(second):
        return _by_draws(first, second)
    if p.event_shape or q.event_shape:
        p, q = as_multivariate(p), as_multivariate(q)
        if not _within_a_family(p, q):
            return _by_draws(first, second)
    if isinstance(second, Belief) and _is_listed(p, q) and g.equals(_between(p, q), math.inf):
        p = _within_listed(p, second)
    found = _between(p, q)
    if is_joint and not p.event_shape:
        found = g.total(found)
    beliefs = [d for d in (first, second) if isinstance(d, Belief)]
    if found.free or not beliefs:
        return found
    method = roughest(belief.method for belief in beliefs)
    return _with_error(g.as_constant(found), p, q, method)


def _is_listed(p: Distribution, q: Distribution) -> bool:
    """Whether q is a computed table of the same kind of values as p. It leaves out those that are
    too unlikely to be summed or drawn, and so cannot show that any is impossible."""
    is_alike = p.support.discrete and q.support.discrete and p.levels == q.levels
    return is_alike and not (isinstance(q, Member) or p.shape or p.free)


def _within_listed(p: Distribution, belief: Belief) -> Distribution:
    """p without the values that the belief's table lacks, unless its model rules one out."""
    assert belief.law
    terms, bounds = terms_of(p), belief.posterior.resolve(belief.node).bounds
    is_lacking = g.value_of(belief.law.log_mass(g.constant(terms.points))) == -np.inf
    kept, lacking = terms.points[~is_lacking], np.flatnonzero(is_lacking & (terms.log > -np.inf))
    # Each probe costs a fit, so only the ends and the likeliest are tried.
    probes = terms.points[lacking[[0, -1, terms.log[lacking].argmax()]]] if len(lacking) else ()
    if g.equals(_overhangs(p, between(*bounds)), 1) or any(map(belief.rules_out, set(probes))):
        return p

    def masses(dist: Distribution) -> Array:
        return np.exp(g.value_of(dist.log_mass(g.constant(kept))))

    if not masses(p).sum() > 1 - _UNDERFLOWS:
        raise _not_covered(belief)
    return with_variants(
        tally(kept, masses(p), p.levels),
        lambda: [tally(kept, masses(variant), p.levels) for variant in p.variants()],
    )


def _not_covered(second: Belief) -> Problem:
    if second.method.is_deterministic:
        how, hint = "where it has some mass", "Put the wider distribution second."
    else:
        how, hint = "by draws", "Ask for more draws, with use auto(ess = 10000)."
    message = f"The second distribution is known only {how}, which misses part of the first."
    return Problem("unreliable", message, hint)


def _with_error(found: Constant, p: Distribution, q: Distribution, method: Provenance) -> Constant:
    """From the divergences between the variants of either law and the other law."""
    value, error = found.value, g.error_of(found)
    of_p, of_q = (dist.variants()[:FEW_OTHERS] for dist in (p, q))
    for pairs in ([(v, q) for v in of_p], [(p, v) for v in of_q]):
        if gaps := [g.value_of(g.total(_between(*pair))) - value for pair in pairs]:
            error = error + np.nan_to_num(np.sqrt(np.mean(np.square(gaps))), posinf=0)
    rounding = 0 if method.is_exact or np.isinf(value) else TOLERANCE * (1 + value)
    return Constant(value, error + rounding, method)


def as_multivariate(law: Distribution) -> Distribution:
    """Independent Normal values as one vector."""
    if law.family is not Normal or len(law.shape) != 1:
        return law
    return MvNormal(law.mean(), law.covariance())


def _between(p: Distribution, q: Distribution) -> Node:
    if formula := _within_a_family(p, q):
        return g.maximum(formula(*p.args, *q.args), 0)
    if p.levels != q.levels:
        p, q = _with_shared_levels(p, q)
    if q.support.discrete and not p.support.discrete:
        return g.broadcast(math.inf, g.broadcast_shapes(p.shape, q.shape))
    if q.shape and not p.shape:
        return g.reshape(
            g.stack([_between(p, q.select(i)) for i in range(math.prod(q.shape))]), q.shape
        )

    def log_q(x: Node) -> Node:
        if p.support.discrete:
            return q.log_mass(x)
        log = q.log_density(x)
        for atom in p.atoms():
            log = g.where(g.equal(x, atom), q.log_mass(x), log)
        return log

    def log_ratio(x: Node) -> Node:
        ratio = p.log_density(x) - log_q(x)
        return g.where(g.absolute(ratio) < math.inf, ratio, 0.0)

    least = (
        0 if p.support.discrete else _PAST_EXTREME if isinstance(q, Pushforward) else _UNDERFLOWS
    )
    escapes = p.expect(lambda x: g.number(g.equal(log_q(x), -math.inf))) > least
    escapes = escapes | _overhangs(p, q.support)
    if g.equals(escapes, 1):
        return g.broadcast(math.inf, escapes.shape)
    return g.where(escapes, math.inf, g.maximum(p.expect(log_ratio), 0))


def _overhangs(p: Distribution, limits: Support) -> Node:
    """Whether p has any mass past the limits, however far out in its tails."""
    found: Node = g.constant(False)
    slack = 0 if p.support.discrete else _ROUNDING
    low, high = (
        end + g.times(side * slack, g.absolute(end))
        for side, end in ((-1, limits.low), (1, limits.high))
    )
    if not g.equals(is_lower := p.support.low < low, 0):
        below = g.ceil(limits.low) - 1 if p.support.discrete else limits.low
        found = is_lower & (p.log_cdf(below) > -math.inf)
    if not g.equals(is_higher := p.support.high > high, 0):
        found = found | (is_higher & (p.log_sf(limits.high) > -math.inf))
    return found


def _with_shared_levels(p: Distribution, q: Distribution) -> tuple[Distribution, Distribution]:
    if p.levels is None or q.levels is None:
        raise Problem("type", "kl cannot compare a distribution of words with one of numbers.")
    words = tuple(dict.fromkeys(p.levels + q.levels))

    def recoded(law: Distribution, levels: tuple[str, ...]) -> Distribution:
        codes = [levels.index(word) if word in levels else -1 for word in words]
        return Categorical(g.exp(law.log_density(g.constant(codes))), None, words)

    return recoded(p, p.levels), recoded(q, q.levels)


def _is_rough(dist: Distribution) -> bool:
    """Whether its law is a kernel estimate, which has no tails to divide by."""
    return isinstance(dist, Belief) and dist.is_smoothed


def log_density_of(law: Distribution) -> Callable[[Array], Array]:
    """Of all the elements together, at points that lie along the last axis."""
    x = Variable("x", law.shape)
    program = g.Program([x], [g.total(law.log_density(x))])
    return lambda points: np.fmax(program(points)[0], -np.inf)  # never NaN


def _log_density(dist: Distribution, x: Array) -> Array:
    if isinstance(dist, Belief) and (dist.law is None or (_is_rough(dist) and cells_of(dist.node))):
        log_density = joint_log_density(dist.posterior, g.flatten(dist.node))
        if dist.shape:
            return log_density(x.reshape(-1, x.shape[-1]))
        quantiles = np.quantile(x, np.linspace(0, 1, _BY_RANK))
        grid = np.union1d(quantiles, np.linspace(x.min(), x.max(), _EVENLY))
        return np.interp(x, grid, log_density(grid[None]))
    law = dist.law if isinstance(dist, Belief) else dist
    assert law is not None
    return log_density_of(law)(x)


def _by_draws(first: Distribution, second: Distribution) -> Constant:
    if first.free or second.free:
        raise Problem("type", "This kl has no closed form, so it needs known arguments.")
    if isinstance(first, Belief):
        states = fitted_states(first.posterior, [first.node])
        x = states.evaluate(first.node)
    else:
        x = first.sample(np.random.default_rng(0), _DRAWS)
        states = Points.drawn({}, SIMULATION, np.full(_DRAWS, 1 / _DRAWS))
    x = x.astype(float)
    own, other = _log_density(first, x), _log_density(second, x)
    if ((other == -np.inf) & (own > -np.inf) & (states.weights > _ROUNDING)).any():
        if isinstance(second, Belief) and second.is_smoothed:
            raise _not_covered(second)
        return Constant(np.inf, 0.0, states.method)
    found = states.average(np.where(np.isfinite(own - other), own - other, 0))
    if found.error > _MAX_ERROR * (1 + found.value):
        raise Problem(
            "unreliable",
            "This kl is ruled by a few extreme draws, so it may be infinite.",
            "Give the second distribution tails as heavy as those of the first.",
        )
    smoothing = _SMOOTHING * (_is_rough(first) or _is_rough(second))
    return Constant(found.value.clip(0), np.hypot(found.error, smoothing), found.method)
