"""The distribution of a scalar quantity, in the most exact form that can be had."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.distributions.composite import Mixture, Point
from bayeslang.distributions.discrete import Categorical, tally
from bayeslang.distributions.results import Blend, Empirical, Pushforward, with_variants
from bayeslang.distributions.support import between
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.answers.expectation import expectation
from bayeslang.inference.answers.narrowing import narrowed
from bayeslang.inference.answers.network import Network
from bayeslang.inference.answers.simulation import simulate
from bayeslang.inference.compound import compound
from bayeslang.inference.fit import TOLERANCE, Handover, Points, resample
from bayeslang.inference.joint import Joint

_MAX_CASES = 16  # a discrete core with more states gives a blend rather than a listed mixture
_MAX_VALUES = 300  # of a discrete quantity whose probabilities are each integrated


class Law(NamedTuple):
    dist: Distribution
    method: str


class Cloud(NamedTuple):
    """Weighted points of some quantities; the `others` weigh them wrongly by about the error."""

    values: list[Array]
    weights: Array
    others: Callable[[], list[Array]]
    method: str
    is_random: bool


def clouds(
    network: Network, nodes: Sequence[Node], tolerance: float = TOLERANCE
) -> Iterator[Cloud]:
    """Ever finer deterministic sets of points, or else one sample."""
    fits = network.fits_behind(nodes)
    if not g.free_in(nodes):
        yield Cloud(
            [g.value_of(n)[..., None] for n in nodes], np.ones(1), list, network.method(), False
        )
        return
    small: Network | None = network
    if len(fits) != 1 or not all(v in network.fits for v in g.free_in(nodes)):
        narrow, narrow_nodes = narrowed(network, nodes)
        small = narrow.integrated(narrow_nodes)
        nodes = narrow_nodes if small else nodes
    if small is None:
        sample = simulate(network, nodes)
        points = next(sample.point_sets())
        yield Cloud(points.evaluate(nodes), points.weights, points.others, sample.method, True)
        return
    fit = next(iter(small.fits_behind(nodes) or small.fits.values()))
    for points in fit.point_sets(tolerance):
        for v in small.ancestry(nodes):
            if v in small.conditionals:
                points = _branch(points, v, small.conditionals[v])
        yield Cloud(
            points.evaluate(nodes),
            points.weights,
            points.others,
            small.method(fit),
            fit.is_random,
        )


def _branch(points: Points, v: Variable, dist: Distribution) -> Points:
    """Every point, once for each value of a finite variable."""
    options = dist.support.enumerate()
    values = {w: np.repeat(x, len(options), -1) for w, x in points.values.items()}
    values[v] = np.tile(options, len(points.weights))
    chance = np.nan_to_num(g.evaluate([g.exp(dist.log_density(v))], values)[0])

    def spread(weights: Array) -> Array:
        return np.repeat(weights, len(options)) * chance

    return Points(values, spread(points.weights), lambda: [spread(w) for w in points.others()])


def law(network: Network, node: Node, tolerance: float = TOLERANCE) -> Law:
    if not node.free:
        return Law(Point(node), network.method())
    dist = compound(node, network.conditionals)
    if not dist.free:
        return Law(dist, network.method())
    if g.is_discrete(node):
        return _discrete(network, node, dist, tolerance)
    if any(fit.is_random for fit in network.fits_behind([node])):
        return _drawn(network, node)
    found = _by_cases(network, node, tolerance) or _by_label(network, node, tolerance)
    if found is None and not isinstance(dist, Point):
        found = _blended(network, dist, tolerance)
    elif found is None:
        found = (
            _of_core(network, node, tolerance)
            or _pushed(network, node, tolerance)
            or _changed(network, node, tolerance)
        )
    return found or _drawn(network, node)


def drawn_laws(network: Network, node: Node) -> list[Law]:
    """The law of each element, from one sample."""
    sample = simulate(network, [node])
    points = next(sample.point_sets())
    table = g.evaluate([node], points.values)[0].astype(float).reshape(node.size, -1)
    if np.isnan(table[:, points.weights > 0]).any():
        raise undefined_somewhere()
    is_discrete, others = g.is_discrete(node), functools.cache(points.others)

    def of(draws: Array) -> Law:
        def make(weights: Array) -> Distribution:
            return tally(draws, weights) if is_discrete else Empirical(draws, weights, node.bounds)

        return Law(
            with_variants(make(points.weights), lambda: list(map(make, others()))), sample.method
        )

    return list(map(of, table))


def _drawn(network: Network, node: Node) -> Law:
    return drawn_laws(network, node)[0]


def undefined_somewhere() -> Problem:
    return Problem(
        "undefined",
        "This quantity is undefined for some values of the parameters, like a log below zero.",
        "Restrict the parameters' domains, or choose between cases with if.",
    )


def _discrete(network: Network, node: Node, dist: Distribution, tolerance: float) -> Law:
    values = np.array([0.0, 1.0]) if node.is_truth else None
    if not isinstance(dist, Point) and dist.support.count > _MAX_VALUES:
        return _blended(network, dist, tolerance) or _drawn(network, node)
    if not isinstance(dist, Point):
        values = dist.support.enumerate()
        chances = expectation(network, g.exp(dist.log_density(g.constant(values))), tolerance)
    elif values is not None:
        chances = expectation(network, g.stack([~node, node]), tolerance)
    else:
        cloud = next(clouds(network, [node], tolerance))
        values = np.unique(cloud.values[0][cloud.weights > 0])
        if np.isnan(values).any():
            raise undefined_somewhere()
        if cloud.is_random or cloud.method == "exact" or len(values) > _MAX_VALUES:
            found = tally(cloud.values[0], cloud.weights)
            return Law(
                with_variants(found, lambda: [tally(cloud.values[0], w) for w in cloud.others()]),
                cloud.method,
            )
        chances = expectation(network, g.equal(node, values), tolerance)

    def make(p: Array) -> Distribution:
        return Categorical(g.constant(p.clip(0) / p.clip(0).sum()), values)

    signs = [
        np.where(np.arange(len(values)) < len(values) * share, 1, -1) for share in (0.25, 0.5, 0.75)
    ]
    others = [chances.value + sign * chances.error for sign in signs if np.any(chances.error)]
    return Law(
        with_variants(make(chances.value), lambda: list(map(make, others))),
        chances.method or "exact",
    )


def _by_cases(network: Network, node: Node, tolerance: float) -> Law | None:
    """A mixture over the states of a discrete ancestor that has few of them."""
    for v in network.ancestry([node]):
        fit, dist = network.fits.get(v), network.conditionals.get(v)
        if (
            fit
            and fit.method == "exact"
            and len((points := next(fit.point_sets())).weights) <= _MAX_CASES
        ):
            weights = points.weights
            cases = [
                {w: g.constant(x[..., i]) for w, x in points.values.items()}
                for i in range(len(weights))
            ]
        elif dist and not dist.free and not v.shape and dist.support.count <= _MAX_CASES:
            options = dist.support.enumerate()
            weights = g.value_of(g.exp(dist.log_density(g.constant(options))))
            cases, weights = (
                [{v: g.constant(x)} for x in options[weights > 0]],
                weights[weights > 0],
            )
        else:
            continue
        if sum(w.discrete for w in network.ancestry([node])) > len(cases[0]) + 1:
            return None
        laws = [law(network.fixing(case), g.substitute(node, case), tolerance) for case in cases]
        parts = [found.dist for found in laws]
        if any(isinstance(part, Empirical) for part in parts):
            return None
        method = max((found.method for found in laws), key=lambda name: name != "exact")
        return Law(
            parts[0] if len(parts) == 1 else Mixture(g.constant(weights / weights.sum()), parts),
            method,
        )
    return None


def _by_label(network: Network, node: Node, tolerance: float) -> Law | None:
    """The same for a label that was summed out of a continuous core: refit for each value."""
    labels = [v for v in node.free if v.discrete and v in network.conditionals]
    joint = network.joint_of([node]) if len(labels) == 1 else None
    if joint is None or joint.discrete != labels or labels[0].shape or joint.dimension > 2:
        return None
    (label,), options = labels, joint.supports[labels[0]]
    if options.count > 4 or not joint.continuous:
        return None
    weights = expectation(network, g.equal(label, options.enumerate()), tolerance).value
    parts = []
    for option, weight in zip(options.enumerate()[weights > 0], weights[weights > 0], strict=True):
        case = {label: g.constant(option)}
        value = g.substitute(node, case)
        fit = network.quadrature(joint.substitute(case, {}), np.log(weight)) if value.free else None
        if value.free and fit is None:
            return None
        fits = dict.fromkeys(fit.joint.supports, fit) if fit else {}
        parts.append(law(network.altered({}, fits), value, tolerance).dist)
    if any(isinstance(part, Empirical) for part in parts):
        return None
    return Law(Mixture(g.constant(weights[weights > 0] / weights.sum()), parts), "quadrature")


def _blended(network: Network, dist: Distribution, tolerance: float) -> Law | None:
    """The conditional family averaged over points of its arguments."""
    if dist.atoms():
        return None
    varying = [arg for arg in dist.args if arg.free]
    for cloud in clouds(network, varying, tolerance):
        if cloud.is_random:
            return None
        columns = {
            arg: g.constant(np.moveaxis(x, -1, 0))
            for arg, x in zip(varying, cloud.values, strict=True)
        }
        members = dist.with_args([columns.get(arg, arg) for arg in dist.args])
        blend = Blend(members, cloud.weights)
        rough = [Blend(members, w) for w in cloud.others()]
        few = resample(cloud.weights, np.random.default_rng(0), 24)
        thin = Blend(members.select(few, cloud.weights.shape), np.ones(len(few)))
        probes = thin.inverse(np.array([0.03, 0.2, 0.5, 0.8, 0.97])) if rough else np.zeros(0)
        gaps = [np.abs(other.log_pdf(probes) - blend.log_pdf(probes)).max() for other in rough]
        if max(gaps, default=0) <= tolerance**0.55:
            is_slow = any(map(g.stated_cost, g.walk([dist.cdf(Variable("x"))])))
            if (is_slow or len(blend.weights) > 1000) and not blend.support.discrete:
                return Law(blend.tabulated(thin.inverse(np.array([0.25, 0.75]))), cloud.method)
            shrink = np.sqrt(max(gaps, default=0))  # a rule of twice the step errs far more
            near = [cloud.weights + shrink * (w - cloud.weights) for w in cloud.others()]
            others = functools.partial(map, functools.partial(Blend, members), near)
            return Law(with_variants(blend, others), cloud.method)
        if len(cloud.weights) > 3000:
            break
    x = Variable("the quantity", bounds=dist.support.bounds)
    narrow, args = narrowed(network, dist.args)
    with_x = narrow.altered(narrow.conditionals | {x: dist.with_args(args)}, narrow.fits)
    joint = None if dist.support.discrete else with_x.joint_of([x])
    return _marginal(network, joint, x, tolerance) if joint else None


def _marginal(network: Network, joint: Joint, x: Variable, tolerance: float) -> Law | None:
    if joint.discrete or joint.dimension > 2:
        return None
    fit = network.quadrature(
        joint._replace(supports=joint.supports | {x: between(*joint.supports[x].bounds)})
    )
    try:
        dist = fit.density(x, tolerance) if fit else None
    except Handover:
        return None
    return Law(dist, network.method(fit)) if dist else None


def _of_core(network: Network, node: Node, tolerance: float) -> Law | None:
    if not isinstance(node, Variable) or node not in network.fits:
        return None
    fit = network.fits[node]
    dist = fit.density(node, tolerance)
    return Law(dist, network.method(fit)) if dist else None


def _pushed(network: Network, node: Node, tolerance: float) -> Law | None:
    """A function of one simpler scalar quantity."""
    x = Variable("x")
    for inner in g.walk([node])[:-1]:
        if (
            inner.free == node.free
            and not inner.shape
            and g.substitute(node, {inner: x}).free == {x}
        ):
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
    if (
        joint is None
        or joint.discrete
        or joint.dimension > 2
        or any(s.structure for s in joint.supports.values())
    ):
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
