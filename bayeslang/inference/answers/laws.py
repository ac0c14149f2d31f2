"""The distribution of a scalar quantity, in the most exact form that can be had."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.distributions.composite import Mixture, Point
from bayeslang.distributions.discrete import Categorical, tally
from bayeslang.distributions.pushforward import Pushforward
from bayeslang.distributions.results import Empirical, RaoBlackwellMixture, with_variants
from bayeslang.distributions.support import between
from bayeslang.errors import Problem
from bayeslang.graph import Array, Constant, Node, Variable
from bayeslang.inference.answers.expectation import probability
from bayeslang.inference.answers.narrowing import narrowed
from bayeslang.inference.answers.network import Network
from bayeslang.inference.answers.point_sets import point_sets
from bayeslang.inference.answers.simulation import simulate
from bayeslang.inference.compound import compound
from bayeslang.inference.events import rounding_of
from bayeslang.inference.fit import CONTRACT, TOLERANCE, Handover
from bayeslang.inference.joint import Joint
from bayeslang.inference.methods.finite import FiniteSum
from bayeslang.inference.points import Points, resample
from bayeslang.provenance import EXACT, QUADRATURE, Provenance, roughest

_MAX_CASES = 16  # a discrete core with more states is not shown as a listed mixture
_MAX_REFITS = 4  # values of a label, when each needs a fit of its own
_MAX_MEMBERS = 3000  # of a mixture over points; with more, an integral is quicker
_SCOUTS = 24  # members that are enough to find where such a mixture lies
_MAX_VALUES = 300  # of a discrete quantity whose probabilities are each integrated
_MAX_STEPS = 200_000  # values of a rounded quantity that are listed
_UNLISTED = 1e-12  # the probability beyond them, on each side
_PROBES = np.array([0.03, 0.2, 0.5, 0.8, 0.97])  # quantiles at which two mixtures are compared
_ROOT = 0.55  # a little more than a square root, for safety


class Law(NamedTuple):
    dist: Distribution
    method: Provenance


def law(network: Network, node: Node, tolerance: float = TOLERANCE) -> Law:
    if not node.free:
        return Law(Point(node), network.method)
    dist = compound(node, network.conditionals)
    if not dist.free:
        return Law(dist, network.method)
    if g.is_discrete(node):
        return _discrete(network, node, dist, tolerance)
    if network.is_random([node]):
        return _drawn(network, node)
    if found := _by_cases(network, node, tolerance) or _by_label(network, node, tolerance):
        return found
    if not isinstance(dist, Point):
        return _rao_blackwellised(network, dist, tolerance) or _drawn(network, node)
    return (
        _of_core(network, node, tolerance)
        or _pushed(network, node, tolerance)
        or _changed(network, node, tolerance)
        or _drawn(network, node)
    )


def drawn_laws(network: Network, node: Node) -> list[Law]:
    """The law of each element, from one sample."""
    points = simulate(network, [node])
    table = points.evaluate(node).reshape(node.size, -1)
    if np.isnan(table[:, points.weights > 0]).any():
        raise undefined_somewhere()
    make = tally if g.is_discrete(node) else partial(Empirical, bounds=node.bounds, ess=points.ess)
    dists = [_weighed(partial(make, row), points.weights, lambda: points.others) for row in table]
    return [Law(dist, points.method) for dist in dists]


def _weighed(
    make: Callable[[Array], Distribution], weights: Array, others: Callable[[], list[Array]]
) -> Distribution:
    """With the variants that the other weights give, from which its errors are found."""
    return with_variants(make(weights), lambda: list(map(make, others())))


def _drawn(network: Network, node: Node) -> Law:
    return drawn_laws(network, node)[0]


def undefined_somewhere() -> Problem:
    return Problem(
        "undefined",
        "This quantity is undefined for some values of the parameters, like a log below zero.",
        "Restrict the parameters' domains, or choose between cases with if.",
    )


def _discrete(network: Network, node: Node, dist: Distribution, tolerance: float) -> Law:
    if not isinstance(dist, Point):
        # Over draws, each rare value is unsure by a whole draw, which adds up in a long table.
        if dist.support.count > (_MAX_CASES if network.is_random(dist.args) else _MAX_VALUES):
            return _rao_blackwellised(network, dist, tolerance) or _drawn(network, node)
        values = dist.support.enumerate()
        chances = g.exp(dist.log_density(g.constant(values)))
        return _tabled(values, probability(network, chances, tolerance))
    if node.is_truth:
        return _tabled(np.arange(2.0), probability(network, g.stack([~node, node]), tolerance))
    is_thinned = any(isinstance(f, FiniteSum) and f.is_thinned for f in network.fits_behind([node]))
    if is_thinned and (found := _of_core(network, node, tolerance)):
        return found
    if found := _rounded(network, node, tolerance):
        return found
    points = next(point_sets(network, [node], tolerance))
    each = points.evaluate(node)
    values = g.distinct(each[points.weights > 0])
    if np.isnan(values).any():
        raise undefined_somewhere()
    if points.is_random or (points.method.is_exact and not is_thinned):
        counted = _weighed(partial(tally, each), points.weights, lambda: points.others)
        return Law(counted, points.method)
    steps = filter(None, map(rounding_of, g.walk([node])))  # each would need panels of its own
    if len(values) <= _MAX_VALUES and all(g.is_discrete(step.x) for step in steps):
        chances = probability(network, g.equal(node, values), tolerance)
        if chances.value.sum() > 1 - CONTRACT:  # or else the points stepped over some values
            return _tabled(values, chances)
    return _drawn(network, node)


def _rounded(network: Network, node: Node, tolerance: float) -> Law | None:
    """A function of one rounded quantity, from the probability of each step of that."""
    k = Variable("k")
    for part in g.walk([node]):
        rounding = None if part.shape or part.free != node.free else rounding_of(part)
        if rounding and (value := g.substitute(node, {part: k})).free == {k}:
            break
    else:
        return None
    x, scale, below = rounding
    if network.is_random([x]) or g.is_discrete(x):
        return None
    base, method = law(network, x, tolerance)
    if isinstance(base, Empirical) or base.atoms():
        return None
    low, high = scale * g.value_of(base.quantile(g.constant([_UNLISTED, 1 - _UNLISTED])))
    if not high - low < _MAX_STEPS:
        return None
    steps = np.arange(np.floor(low), np.ceil(high) + 2)
    (values,) = g.evaluate([value], {k: steps[:-1] / scale})

    def listed(dist: Distribution) -> Distribution:
        masses = np.diff(g.value_of(dist.cdf(g.constant((steps - below) / scale))))
        if np.isnan(values[masses > 0]).any():
            raise undefined_somewhere()
        return tally(values[masses > 0], masses[masses > 0])

    return Law(with_variants(listed(base), lambda: map(listed, base.variants())), method)


def _tabled(values: Array, mean: Constant) -> Law:
    """The values, with the means of their chances as probabilities."""

    def make(p: Array) -> Distribution:
        return Categorical(g.constant(p.clip(0) / p.clip(0).sum()), values)

    def tilted() -> list[Array]:
        """The errors at their worst: all upwards before some value, and downwards after it."""
        place = np.arange(len(values)) / len(values)
        cuts = (0.25, 0.5, 0.75) if np.any(mean.error) else ()
        return [mean.value + np.where(place < cut, 1, -1) * mean.error for cut in cuts]

    return Law(_weighed(make, mean.value, tilted), g.method_of(mean))


def _mixed(weights: Array, laws: list[Law]) -> Law | None:
    """A sample of the whole is better than a mixture with a sampled part."""
    parts = [found.dist for found in laws]
    if any(isinstance(part, Empirical) for part in parts):
        return None
    dist = parts[0] if len(parts) == 1 else Mixture(g.constant(weights / weights.sum()), parts)
    return Law(dist, roughest(found.method for found in laws))


def _few_states(network: Network, v: Variable) -> Points | None:
    """Those of a discrete variable without parents, or of the finite sum that holds it."""
    fit, dist = network.fits.get(v), network.conditionals.get(v)
    if fit and fit.method.is_exact:
        points = next(fit.point_sets())
        return points if len(points.weights) <= _MAX_CASES else None
    if not dist or dist.free or v.shape or dist.support.count > _MAX_CASES:
        return None
    options = dist.support.enumerate()
    weights = g.value_of(g.exp(dist.log_density(g.constant(options))))
    return Points({v: options[weights > 0]}, weights[weights > 0], EXACT)


def _by_cases(network: Network, node: Node, tolerance: float) -> Law | None:
    """A mixture over the states of a discrete ancestor that has few of them."""
    ancestry = network.ancestry([node])
    states = next(filter(None, (_few_states(network, v) for v in ancestry)), None)
    if states is None or sum(v.discrete for v in ancestry) > len(states.values) + 1:
        return None
    laws = []
    for i in range(len(states.weights)):
        case = {v: g.constant(x[..., i]) for v, x in states.values.items()}
        laws.append(law(network.fixing(case), g.substitute(node, case), tolerance))
    return _mixed(states.weights, laws)


def _by_label(network: Network, node: Node, tolerance: float) -> Law | None:
    """The same for a label that was summed out of a continuous core: refit for each value."""
    labels = [v for v in node.free if v.discrete and v in network.conditionals]
    joint = network.joint_of([node]) if [v.shape for v in labels] == [()] else None
    if joint is None or joint.discrete != labels or joint.states > _MAX_REFITS:
        return None
    (label,), options = labels, joint.supports[labels[0]].enumerate()
    weights = probability(network, g.equal(label, options), tolerance).value
    laws = []
    for option, weight in zip(options[weights > 0], weights[weights > 0], strict=True):
        case = {label: g.constant(option)}
        value = g.substitute(node, case)
        fit = network.quadrature(joint.substitute(case, {}), np.log(weight)) if value.free else None
        if value.free and fit is None:
            return None
        fits = dict.fromkeys(fit.joint.supports, fit) if fit else {}
        laws.append(Law(law(network.altered({}, fits), value, tolerance).dist, QUADRATURE))
    return _mixed(weights[weights > 0], laws)


def _rao_blackwellised(network: Network, dist: Distribution, tolerance: float) -> Law | None:
    """The conditional family averaged over points of its arguments, or else integrated."""
    if dist.atoms():
        return None
    varying = [arg for arg in dist.args if arg.free]
    # Near a pole lie the far tails of a ratio, which no set of points reaches.
    for points in () if g.poles(varying) else point_sets(network, varying, tolerance):
        if points.is_random:
            return None
        if mixture := _mixture(dist, points, tolerance):
            return Law(mixture, points.method)
        if points.count > _MAX_MEMBERS:
            break
    x = Variable("the quantity", bounds=dist.support.bounds)
    narrow, args = narrowed(network, dist.args)
    with_x = narrow.altered(narrow.conditionals | {x: dist.with_args(args)}, narrow.fits)
    joint = None if dist.support.discrete else with_x.joint_of([x])
    return _marginal(network, joint, x, tolerance) if joint else None


def _mixture(dist: Distribution, points: Points, tolerance: float) -> Distribution | None:
    """The points are of the arguments that vary. None if they are too coarse for the density."""
    columns = [
        g.constant(np.moveaxis(points.evaluate(arg), -1, 0)) if arg.free else arg
        for arg in dist.args
    ]
    members, weights, others = dist.with_args(columns), points.weights, points.others
    mixed = partial(RaoBlackwellMixture, members)
    few = resample(weights, np.random.default_rng(0), _SCOUTS)
    whole = mixed(weights)
    thin = RaoBlackwellMixture(members.select(few, weights.shape), np.ones(_SCOUTS))
    probes = thin.inverse(_PROBES) if others else None
    gaps = [np.abs(mixed(w).log_pdf(probes) - whole.log_pdf(probes)).max() for w in others]
    # The other weights are those of a rule with twice the step, whose error is about the root of
    # this rule's.
    gap = max(gaps, default=0)
    if not gap <= tolerance**_ROOT:
        return None
    is_slow = any(map(g.stated_cost, g.walk([dist.cdf(Variable("x"))])))
    if (is_slow or len(whole.weights) > _MAX_MEMBERS / 3) and not whole.support.discrete:
        return whole.tabulated(thin.inverse(np.array([0.25, 0.75])))
    if gap <= tolerance:  # rounding in the density, which no rule sees, may count for more
        return whole
    near = [weights + np.sqrt(gap) * (w - weights) for w in others]
    return with_variants(whole, lambda: list(map(mixed, near)))


def _marginal(network: Network, joint: Joint, x: Variable, tolerance: float) -> Law | None:
    supports = joint.supports | {x: between(*joint.supports[x].bounds)}
    fit = None if joint.discrete else network.quadrature(joint._replace(supports=supports))
    try:
        dist = fit.density(x, tolerance) if fit else None
    except Handover:
        return None
    return Law(dist, network.method_with(fit)) if fit and dist else None


def _of_core(network: Network, node: Node, tolerance: float) -> Law | None:
    if not isinstance(node, Variable) or node not in network.fits:
        return None
    fit = network.fits[node]
    dist = fit.density(node, tolerance)
    return Law(dist, network.method_with(fit)) if dist else None


def _pushed(network: Network, node: Node, tolerance: float) -> Law | None:
    """A function of one simpler scalar quantity."""
    x, parts = Variable("x"), g.walk([node])
    for inner in () if any(map(g.stated_cost, parts)) else parts[:-1]:  # not through an integral
        is_candidate = inner.free == node.free and not inner.shape
        if is_candidate and g.substitute(node, {inner: x}).free == {x}:
            base, method = law(network, inner, tolerance)
            if isinstance(base, Empirical) or base.atoms():
                return None
            x = Variable("x", bounds=inner.bounds)
            pushed = Pushforward(base, x, g.substitute(node, {inner: x}))
            return Law(pushed, method) if pushed.is_smooth else None
    return None


def _changed(network: Network, node: Node, tolerance: float) -> Law | None:
    """Make the quantity a coordinate, in place of a variable that it determines."""
    network, (node,) = narrowed(network, [node])
    joint = network.joint_of([node])
    if joint is None or joint.discrete or any(s.structure for s in joint.supports.values()):
        return None
    for v in [v for v in joint.supports if v.shape]:
        joint, _, whole = joint.split(v, range(v.size))
        node = g.substitute(node, {v: whole})
    if isinstance(node, Variable):
        return _marginal(network, joint, node, tolerance)
    x = Variable("the quantity", bounds=node.bounds)
    for v in reversed(g.in_order(node.free)):
        old = None if joint.bounds_others(v) else g.solved_for(v, node, x)
        if old is not None:
            slope = g.gradient(old, [x])[0]
            extra = g.guard(joint.supports[v].contains(old), 0.5 * g.log(g.square(slope)))
            widened = joint._replace(terms=(*joint.terms, extra))
            changed = widened.substitute({v: old}, {x: between(*node.bounds)})
            return _marginal(network, changed, x, tolerance)
    return None
