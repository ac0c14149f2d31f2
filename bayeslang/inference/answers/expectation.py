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
from bayeslang.distributions.real import Laplace, Logistic, Normal, StudentT
from bayeslang.errors import Problem
from bayeslang.graph import Constant, Node
from bayeslang.inference.answers.narrowing import narrowed
from bayeslang.inference.answers.network import Network
from bayeslang.inference.answers.simulation import simulate
from bayeslang.inference.answers.tail_areas import tail_area
from bayeslang.inference.compound import compound
from bayeslang.inference.events import each_of, just_below, opposite, region_of
from bayeslang.inference.fit import ASK_FOR_LESS, TOLERANCE
from bayeslang.inference.mode_search.growth import has_exponential, runaway_mean
from bayeslang.inference.target import Values

_SUMMED_UP_TO = 2000  # values of a discrete variable
_SUM_WORK = 100_000  # and those times the elements that depend on it
_APART_UP_TO = 24  # elements or parts that are worth a separate, more exact, treatment


def expectation(network: Network, node: Node, tolerance: float = TOLERANCE) -> Constant:
    """Infinite where it diverges, and NaN where it does not exist."""
    if node.op == "concatenate" and len(node.args) <= _APART_UP_TO:
        return g.as_constant(
            g.concatenate([expectation(network, part, tolerance) for part in node.args])
        )
    if node.shape and (node.op == "reshape" or node.size == 1):
        inner = node.args[0] if node.op == "reshape" else g.reshape(node, ())
        return g.as_constant(g.reshape(expectation(network, inner, tolerance), node.shape))
    if _has_pole(network, node) or _leaves_domain(network, node):
        return Constant(np.full(node.shape, math.nan), None, network.method())
    if node.op == "exp" and _has_power_tail(compound(node.args[0], network.conditionals)):
        return Constant(np.full(node.shape, math.inf), np.zeros(node.shape), network.method())
    is_event = node.is_truth
    network, node, spread = _in_closed_form(network, node)
    joint = network.joint_behind([node]) if has_exponential(node) else None
    runaway = runaway_mean(joint, node) if joint else np.zeros(node.shape)
    if runaway.all():
        return Constant(runaway, np.zeros(node.shape), network.method())
    mean = _numerically(network, node, tolerance, is_event)
    if runaway.any():
        error = None if mean.error is None else np.where(runaway, 0, mean.error)
        mean = Constant(mean.value + runaway, error, mean.method)
    if spread is None:
        return mean
    # A mean that is finite for every value of a scale still needs the scale's own to be finite.
    exists = np.isfinite(_numerically(network, spread, 1e-3).value)
    return Constant(np.where(exists, mean.value, math.nan), mean.error, mean.method)


def variance(network: Network, node: Node, tolerance: float = TOLERANCE) -> Constant:
    if node.op == "concatenate" and len(node.args) <= _APART_UP_TO:
        return g.as_constant(
            g.concatenate([variance(network, part, tolerance) for part in node.args])
        )
    try:
        mean = expectation(network, node, tolerance)
    except Problem as problem:  # a tail that spoils the mean often settles the variance
        if problem.kind == "unreliable":
            moment = expectation(network, node**2, tolerance)
            if np.isinf(moment.value).all():
                return moment
        raise
    centre = np.where(np.isfinite(mean.value), mean.value, 0)
    if not np.isfinite(mean.value).any():
        return g.as_constant(mean**2)
    dist = compound(node, network.conditionals)
    within = g.constant(0) if isinstance(dist, Point) else dist.variance()
    square = g.broadcast(within + (dist.mean() - centre) ** 2, node.shape)
    found = expectation(network, square, tolerance)
    if mean.error is not None and found.method in ("exact", "quadrature") and mean.error.any():
        # A centre that is off by e adds e² to the variance.
        error = 3 * mean.error**2 + (0 if found.error is None else found.error)
        found = Constant(found.value, error, mean.method)
    return g.as_constant(g.where(np.isfinite(mean.value), found, mean.value**2))


def _has_pole(network: Network, node: Node) -> bool:
    """Whether the node divides by a continuous quantity that takes both signs."""
    if node.shape or np.isfinite(node.bounds).all():
        return False
    for term in g.Sum([node]).terms:
        for base, power in g.powers_of(term)[1].items():
            if power <= -1 and base.bounds[0] < 0 < base.bounds[1] and not g.is_discrete(base):
                signs = g.stack([g.flatten(base < 0), g.flatten(base > 0)])
                if (expectation(network, signs, 1e-3).value > 0).all(0).any():
                    return True
    return False


def _leaves_domain(network: Network, node: Node) -> bool:
    """Whether a log or a root is taken of what may well be negative, with no `if` to prevent it."""
    bare = g.walk([node], lambda part: part.op not in ("where", "times") and not part.is_truth)
    inner = [part.args[0] for part in bare if part.op in ("log", "sqrt") and not node.shape]
    signed = [x for x in inner if x.bounds[0] < 0 and not x.shape and not node.is_truth]
    return any(expectation(network, x < 0, 1e-3).value > TOLERANCE for x in signed)


def _in_closed_form(network: Network, node: Node) -> tuple[Network, Node, Node | None]:
    """An expression of equal mean in fewer variables, and a spread that needs a mean too."""
    spread = None
    if not node.is_truth and node.size <= 4 * _APART_UP_TO:
        dist = compound(node, network.conditionals)
        if not isinstance(dist, Point) and (_has_mean(dist) or _is_affordable(network, dist)):
            node = g.broadcast(dist.mean(), node.shape)
            if dist.family in (Normal, StudentT, Laplace, Logistic) and dist.args[-1].free:
                spread = g.broadcast(dist.args[-1], node.shape)
    node = _without_leaves(network, node)
    if node.free and spread is None:
        network, (node,) = narrowed(network, [node])
    return network, _without_leaves(network, node), spread


def _without_leaves(network: Network, node: Node) -> Node:
    for v in reversed(network.ancestry([node])):
        if v in node.free and network.is_leaf(v, [node]):
            node = _average_over(network, node, v)
    return node


def _is_affordable(network: Network, dist: Distribution) -> bool:
    """Whether a numerical mean can be had at each of the points that will be averaged."""
    on_core = dist.free <= network.fits.keys() and not dist.shape
    return not dist.free or (on_core and not network.is_random(dist.args))


def _has_power_tail(dist: Distribution) -> bool:
    """One that exp outgrows, though perhaps very far out."""
    return bool(dist.family and dist.family.tail_index)


def _has_mean(dist: Distribution) -> bool:
    """As a formula."""
    if isinstance(dist, Member):
        return dist.family.mean is not None
    return not isinstance(dist, Limited) and all(map(_has_mean, getattr(dist, "parts", [])))


def _average_over(network: Network, node: Node, v: g.Variable) -> Node:
    """The mean over v, or the node itself where no formula gives that."""
    dist = network.conditionals[v]
    if node.is_truth and (chance := _probability(network, node)) is not None:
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


def _probability(network: Network, event: Node) -> Node | None:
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


def _numerically(
    network: Network, node: Node, tolerance: float, is_event: bool = False
) -> Constant:
    """By a fit of all that is left, by parts that each need less, or else by simulation."""
    if node.free and not network.is_fitted([node]):
        if found := _in_one_fit(network, node):
            network, node = found
        elif not network.is_random([node]):
            mean = partial(expectation, network, tolerance=tolerance)
            if (whole := _by_parts(node, mean)) is not None:
                return g.as_constant(whole)
    if not node.free:
        error = g.as_constant(node).error if network.label != "exact" else None
        error = np.zeros(node.shape) if error is None else error
        return Constant(g.value_of(node).astype(float), error, network.method())
    if network.is_fitted([node]):
        (fit,) = network.fits_behind([node])
        method = network.method(fit)
    else:
        fit = sample = simulate(network, [node])
        method = sample.method
        _require_resolved(network, sample.values)
    estimate = fit.expect(node, tolerance)
    is_smoothed = is_event and not node.is_truth  # by a distribution function
    return Constant(*fit.allowing_for_rarity(estimate) if is_smoothed else estimate, method)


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
            if (np.ptp(values[v], axis=-1) < 100 * spacing).any():
                message = f"The distribution of {v.name} is narrower than a float can resolve."
                raise Problem("unreliable", message, "Model its distance from its centre instead.")


def _by_parts(node: Node, mean: Callable[[Node], Node]) -> Node | None:
    """From a sum's terms, or a small array's elements, which may each need fewer dimensions."""
    if node.op in ("add", "subtract"):
        return g.rebuild(node, [mean(term) for term in node.args])
    if 1 < node.size <= 6:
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
