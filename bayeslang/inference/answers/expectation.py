"""Expectations: in closed form as far as that goes, and numerically over what is left."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Member
from bayeslang.distributions.composite import Point
from bayeslang.distributions.limited import Limited
from bayeslang.distributions.real import Normal, StudentT
from bayeslang.errors import Problem, Unreliable
from bayeslang.graph import Constant, Node, error_of
from bayeslang.inference.answers.moments.judge import NOTE, existence, without_negligible
from bayeslang.inference.answers.monte_carlo import ruled_by_tail, sampled_mean
from bayeslang.inference.answers.narrowing import narrowed
from bayeslang.inference.answers.network import Network
from bayeslang.inference.answers.simulation import simulate
from bayeslang.inference.answers.tail_areas import tail_area
from bayeslang.inference.compound import compound
from bayeslang.inference.events import each_of, just_below, opposite, region_of
from bayeslang.inference.fit import ASK_FOR_LESS, ROUGH, TOLERANCE
from bayeslang.inference.points import Values

_SUMMED_UP_TO = 2000  # values of a discrete variable
_SUM_WORK = 100_000  # and those times the elements that depend on it
_APART_UP_TO = 24  # elements or parts that are worth a separate, more exact, treatment
_RESOLVED = 100  # floats that the draws of a variable must span
_ONE_BY_ONE = 6  # elements; more integrals than that cost more than a simulation


def expectation(network: Network, node: Node, tolerance: float = TOLERANCE) -> Constant:
    """Infinite where it diverges, and NaN where it does not exist."""
    if _leaves_domain(network, node):
        return Constant(np.full(node.shape, math.nan), None, network.method)
    return _moment(network, node, 1, tolerance)


def variance(network: Network, node: Node, tolerance: float = TOLERANCE) -> Constant:
    if _leaves_domain(network, node):
        return Constant(np.full(node.shape, math.nan), None, network.method)
    return _moment(network, node, 2, tolerance)


def probability(network: Network, chance: Node, tolerance: float = TOLERANCE) -> Constant:
    """The mean of conditional probabilities, which exists whatever their bounds seem to be."""
    return _numerically(*_in_closed_form(network, chance), tolerance, is_event=True)


def _moment(network: Network, node: Node, order: int, tolerance: float) -> Constant:
    """The mean or the variance: by a family's formula, or else as far as the judge allows."""
    if node.op == "concatenate" and len(node.args) <= _APART_UP_TO:
        parts = [_moment(network, part, order, tolerance) for part in node.args]
        return g.as_constant(g.concatenate(parts))
    if node.shape and (node.op == "reshape" or node.size == 1):
        inner = node.args[0] if node.op == "reshape" else g.reshape(node, ())
        return g.as_constant(g.reshape(_moment(network, inner, order, tolerance), node.shape))
    compute = partial(_mean if order == 1 else _variance, network, tolerance=tolerance)
    if np.isfinite(node.bounds).all() or _has_formula(compound(node, network.conditionals)):
        return compute(node)
    verdict = existence(network, node, order)
    if not verdict.exists.any():
        method = network.method_with(*network.fits_behind([node]))
        return Constant(verdict.excess, np.zeros(node.shape), method)
    if not verdict.exists.all():
        node = g.where(verdict.exists, node, 0.0)
    try:
        found = compute(node)
    except Unreliable:
        if not verdict.notes or network.is_random([node]):
            raise
        found = Constant(np.full(node.shape, math.nan), None, network.method)  # beside a pole
    method, is_finite = g.method_of(found), np.isfinite(found.value)
    if not method.is_deterministic and (verdict.is_remote & verdict.exists).any():
        raise ruled_by_tail("values too far out for any sampler to reach")
    notes = verdict.notes if is_finite.any() else ()
    if method.is_deterministic and not is_finite.all():
        chance = partial(_mean, network, tolerance=ROUGH)
        found = compute(without_negligible(network, node, order, chance))
        notes = (NOTE,) if (np.isfinite(found.value) > is_finite).any() else notes
    return Constant(found.value + verdict.excess, found.error, g.method_of(found).noting(*notes))


def _has_formula(dist: Distribution) -> bool:
    return not dist.free and not isinstance(dist, Point) and _has_mean(dist)


def _mean(network: Network, node: Node, tolerance: float) -> Constant:
    return _numerically(*_in_closed_form(network, node), tolerance, node.is_truth)


def _variance(network: Network, node: Node, tolerance: float) -> Constant:
    """By the law of total variance."""
    mean = _mean(network, node, tolerance)
    centre = np.where(np.isfinite(mean.value), mean.value, 0)
    if not np.isfinite(mean.value).any():
        return g.as_constant(mean**2)
    dist = compound(node, network.conditionals)
    within = g.constant(0) if isinstance(dist, Point) else dist.variance()
    found = _mean(network, g.broadcast(within + (dist.mean() - centre) ** 2, node.shape), tolerance)
    if g.method_of(found).is_deterministic and error_of(mean).any():
        # A centre that is off by e adds e² to the variance.
        found = Constant(found.value, error_of(found) + 3 * error_of(mean) ** 2, mean.method)
    return g.as_constant(g.where(np.isfinite(mean.value), found, mean.value**2))


def _leaves_domain(network: Network, node: Node) -> bool:
    """Whether a log or a root is taken of what may well be negative, with no `if` to prevent it."""
    bare = g.walk([node], lambda part: part.op not in ("where", "times") and not part.is_truth)
    inner = [part.args[0] for part in bare if part.op in ("log", "sqrt") and not node.shape]
    signed = [x for x in inner if x.bounds[0] < 0 and not x.shape and not node.is_truth]
    return any(_mean(network, x < 0, ROUGH).value > TOLERANCE for x in signed)


def _in_closed_form(network: Network, node: Node) -> tuple[Network, Node]:
    """An expression of equal mean in fewer variables."""
    if not node.is_truth and node.size <= 4 * _APART_UP_TO:
        dist = compound(node, network.conditionals)
        if not isinstance(dist, Point) and (_has_mean(dist) or _is_affordable(network, dist)):
            node = g.broadcast(dist.mean(), node.shape)
    node = _without_leaves(network, node)
    if node.free:
        network, (node,) = narrowed(network, [node])
    return network, _without_leaves(network, node)


def _without_leaves(network: Network, node: Node) -> Node:
    for v in reversed(network.ancestry([node])):
        if v in node.free and network.is_leaf(v, [node]):
            node = _average_over(network, node, v)
    return node


def _is_affordable(network: Network, dist: Distribution) -> bool:
    """Whether a numerical mean can be had at each of the points that will be averaged."""
    on_core = dist.free <= network.fits.keys() and not dist.shape
    return not dist.free or (on_core and not network.is_random(dist.args))


def _has_mean(dist: Distribution) -> bool:
    """As a formula."""
    if isinstance(dist, Member):
        return dist.family.mean is not None
    return not isinstance(dist, Limited) and all(map(_has_mean, getattr(dist, "parts", [])))


def _average_over(network: Network, node: Node, v: g.Variable) -> Node:
    """The mean over v, or the node itself where no formula gives that."""
    dist = network.conditionals[v]
    if node.is_truth and (chance := _given_fewer(network, node)) is not None:
        return chance
    if node.is_truth and (chance := _for_all_elements(node, v, dist)) is not None:
        return chance
    if g.is_affine(node, [v]) and (_has_mean(dist) or not dist.free):
        return g.substitute(node, {v: g.broadcast(dist.mean(), v.shape)})
    count, widest = dist.support.count, max(n.size for n in g.walk([node]) if v in n.free)
    if not v.shape and count <= _SUMMED_UP_TO and count * widest <= _SUM_WORK:
        values = {v: g.constant(dist.support.enumerate())}
        each = g.vectorise(g.times(g.exp(dist.log_density(v)), node), values)
        return g.total(each, (-each.ndim,))
    return node


def _given_fewer(network: Network, event: Node) -> Node | None:
    """The event's probability given fewer variables, from a distribution function."""
    if region := region_of(event):
        dist = compound(region.quantity, network.conditionals)
        if not isinstance(dist, Point):
            sticky = dist.support.discrete or dist.atoms()
            spans = region.intervals if sticky else region.smooth_intervals()
            chance = g.add_all(_between(dist, low, high) for low, high in spans)
            return _unless_switched_off(dist, chance, region.holds_at)
    for side, other in (event.args, event.args[::-1]) if event.op in ("less", "at_most") else ():
        dist = compound(side, network.conditionals, keep=other.free)
        if not isinstance(dist, Point):
            holds_at = partial(_with_side, event, side)
            return _unless_switched_off(dist, _comparison(event, side, dist), holds_at)
    return None


def _with_side(event: Node, side: Node, value: Node) -> Node:
    return g.rebuild(event, [value if x is side else x for x in event.args])


def _unless_switched_off(
    dist: Distribution, chance: Node, holds_at: Callable[[Node], Node]
) -> Node:
    """A discrete variable may make the spread zero, as under a spike-and-slab prior."""
    if dist.family in (Normal, StudentT) and any(v.discrete for v in dist.args[-1].free):
        return g.where(dist.args[-1] > 0, chance, holds_at(dist.args[-2]))
    return chance


def _comparison(event: Node, side: Node, dist: Distribution) -> Node:
    """The probability of a comparison, given the distribution of one side."""
    is_left, is_strict = side is event.args[0], event.op == "less"
    other = event.args[is_left]
    chance = tail_area(dist, other, upper=not is_left)
    if is_left == is_strict:
        is_counted = dist.support.discrete and dist.support.values is None
        tie = g.exp(dist.log_mass(other)) * (g.equal(other, g.floor(other)) if is_counted else 1)
        chance = chance - tie if is_left else chance + tie
    return g.broadcast(chance, event.shape)


def _for_all_elements(event: Node, v: g.Variable, dist: Distribution) -> Node | None:
    """The probability that all of v's independent elements, or any, pass a limit."""
    for version in (event, opposite(event)) if v.shape and not dist.event_shape else ():
        each = each_of(version)
        if each is None or each.op not in ("less", "at_most") or each.shape != v.shape:
            continue
        if [side for side in each.args if v in side.free] == [v]:
            log = g.total(g.log1p(-_comparison(opposite(each), v, dist)))
            return g.exp(log) if version is event else -g.expm1(log)
    return None


def _between(dist: Distribution, low: float, high: float) -> Node:
    a, b = g.constant(low), g.constant(high)
    if low == -math.inf:
        return g.constant(1) if high == math.inf else tail_area(dist, b, upper=False)
    if high == math.inf:
        return tail_area(dist, a, upper=True)
    if dist.support.discrete and low == just_below(high):
        return g.exp(dist.log_density(b))
    return g.where(dist.cdf(a) < 0.5, dist.cdf(b) - dist.cdf(a), dist.sf(a) - dist.sf(b))


def _numerically(network: Network, node: Node, tolerance: float, is_event: bool) -> Constant:
    """By a fit of all that is left, by parts that each need less, or else by simulation."""
    if node.free and not network.is_fitted([node]):
        if found := _in_one_fit(network, node):
            network, node = found
        elif not network.is_random([node]):
            mean = partial(_mean, network, tolerance=tolerance)
            if (whole := _by_parts(node, mean)) is not None:
                return g.as_constant(whole)
    if not node.free:
        error = np.zeros(node.shape) if network.method.is_exact else error_of(node)
        return Constant(g.value_of(node).astype(float), error, network.method)
    if network.is_fitted([node]) and not network.is_random([node]):
        (fit,) = network.fits_behind([node])
        return Constant(*fit.integrate(node, tolerance), network.method_with(fit))
    points = simulate(network, [node])
    _require_resolved(network, points.values)
    sampled = {fit for fit in network.fits_behind([node]) if fit.is_random}
    return sampled_mean(points, node, is_event, bool(sampled) and sampled <= network.last_words)


def _in_one_fit(network: Network, node: Node) -> tuple[Network, Node] | None:
    """An expression of equal mean in the variables of one deterministic fit."""
    is_pair = node.size == 2 and bool(node.args) and node.primitive.elementwise
    if is_pair and not network.fits_behind([node]):  # each element needs one dimension, not two
        return None
    narrow, (node,) = narrowed(network, [node])
    small = narrow.integrated([node])
    if small is None:
        return None
    for v in reversed(small.ancestry([node])):
        if v in small.conditionals and v in node.free:
            node = _average_over(small, node, v)
    return small, node


def _require_resolved(network: Network, values: Values) -> None:
    for v, dist in network.conditionals.items():
        is_plain = isinstance(dist, Member) and not (dist.free or dist.event_shape or v.discrete)
        if v in values and is_plain:
            spacing = np.spacing(np.abs(values[v]).max(-1))
            if (np.ptp(values[v], axis=-1) < _RESOLVED * spacing).any():
                message = f"The distribution of {v.name} is narrower than a float can resolve."
                raise Problem("unreliable", message, "Model its distance from its centre instead.")


def _by_parts(node: Node, mean: Callable[[Node], Node]) -> Node | None:
    """From a sum's terms, or a small array's elements, which may each need fewer dimensions."""
    if node.op in ("add", "subtract"):
        return g.rebuild(node, [mean(term) for term in node.args])
    if node.op == "number":
        return mean(node.args[0])
    if node.op in ("multiply", "times") and not all(factor.free for factor in node.args):
        return g.rebuild(node, [mean(factor) for factor in node.args])
    if 1 < node.size <= _ONE_BY_ONE:
        means = [mean(g.take(g.flatten(node), i)) for i in range(node.size)]
        return g.reshape(g.stack(means), node.shape)
    return None


def require_defined(mean: Constant, what: str = "mean") -> Constant:
    if np.isnan(mean.value).any():
        raise Problem(
            "undefined",
            f"The {what} of this quantity does not exist: its tails are too heavy, or it is "
            "undefined for some values of the parameters.",
            ASK_FOR_LESS,
        )
    return mean
