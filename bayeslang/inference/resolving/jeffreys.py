"""Fisher information from the graph, and the Jeffreys prior that is its root determinant."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Member, Support
from bayeslang.distributions.limited import Flagged
from bayeslang.distributions.multivariate import MvNormal
from bayeslang.distributions.real import Normal
from bayeslang.distributions.support import REAL
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node, Shape, Variable
from bayeslang.inference.joint import end_to_end, listed, places_of
from bayeslang.inference.model import Model, Prior, Unknown

MAX_PARAMETERS = 30
Draws = list[tuple[Distribution, Shape, Array]]  # independent ones that fill a shape, and weights
Products = Callable[[int, int], Node]
_ROUNDING = 1e-14  # what it leaves of the determinant of a singular correlation matrix
_REACH = 1.5  # of the values that are tried, in unconstrained coordinates
_POINTS, _POINTS_EACH = 12, 4  # tried: twice the powers that each element may have, and some more
_SAME = 1e-7  # nats by which two logs of one shape may differ
_DIGITS = 5  # to which a fitted power is rounded, so that a half is exact


def _along(node: Node, variables: Sequence[Variable]) -> list[Node]:
    """The derivative of every element of the node with respect to each element of the variables."""
    seed = Variable("seed", node.shape)
    pulled = end_to_end(g.gradient(node, variables, seed))
    return [g.at_zero(g.gradient(g.take(pulled, i), [seed])[0], [seed]) for i in range(pulled.size)]


def _irregular(names: str, cause: str) -> Problem:
    return Problem(
        "value",
        f"The model is not regular in {names}, so it has no Fisher information: {cause}.",
        "Choose another prior, such as density(1 / x) for a scale.",
    )


def fisher_information(
    dist: Distribution, shape: Shape, variables: list[Variable], weights: Array = None
) -> Node:
    """For independent draws that fill `shape`, each of which counts as often as its weight."""
    names, size = listed(v.name for v in variables), sum(v.size for v in variables)
    if size > MAX_PARAMETERS:
        raise Problem("limit", f"Fisher information is limited to {MAX_PARAMETERS} parameters.")
    if not g.free_in(dist.support[:2]).isdisjoint(variables):
        raise _irregular(names, "the range of the data depends on it")
    if isinstance(dist, Flagged):
        raise _irregular(names, "flags do not say how the data came to be censored")
    repeats = math.prod(shape) / math.prod(dist.shape)
    if weights is not None:
        repeats = weights if dist.batch_shape else weights.sum()
    product = _expected_products(dist, variables)
    entries = {
        (i, j): g.total(g.broadcast(product(i, j) * repeats, dist.batch_shape))
        for i in range(size)
        for j in range(i + 1)
    }
    rows = [g.stack([entries[max(i, j), min(i, j)] for j in range(size)]) for i in range(size)]
    return g.stack(rows)


def _expected_products(dist: Distribution, variables: list[Variable]) -> Products:
    """A function that gives E(score i * score j) for each member of the batch."""
    if dist.family is MvNormal:
        return _of_mv_normal(dist, variables)
    has_fixed_shape = all(not a.shape and a.free.isdisjoint(variables) for a in dist.args[:-2])
    if isinstance(dist, Member) and dist.family.is_location_scale and has_fixed_shape:
        return _of_location_and_scale(dist, variables)
    return _expected_scores(dist, variables)


def _of_mv_normal(dist: Distribution, variables: list[Variable]) -> Products:
    means, covariances = (_along(arg, variables) for arg in dist.args)
    precision = g.inverse(dist.args[1])
    turned = [g.matmul(precision, covariance) for covariance in covariances]
    return lambda i, j: (
        g.sum_last(g.row_times(means[i], precision) * means[j])
        + 0.5 * g.total(turned[i] * g.transpose(turned[j]), (-2, -1))
    )


def _of_location_and_scale(dist: Distribution, variables: list[Variable]) -> Products:
    """From the information of the standard member, which is found once."""
    unit: dict[tuple[int, int], g.Like] = {(0, 0): 1, (1, 1): 2}
    if dist.family is not Normal:
        place = [Variable("loc"), Variable("scale", bounds=g.POSITIVE)]
        standard = dict(zip(place, map(g.constant, (0, 1)), strict=True))
        product = _expected_scores(dist.with_args([*dist.args[:-2], *place]), place)
        unit = {(a, b): g.substitute(product(a, b), standard) for a in (0, 1) for b in (0, 1)}
    slopes, variance = [_along(arg, variables) for arg in dist.args[-2:]], dist.args[-1] ** 2
    return lambda i, j: (
        g.add_all(slopes[a][i] * slopes[b][j] * x for (a, b), x in unit.items()) / variance
    )


def _expected_scores(dist: Distribution, variables: list[Variable]) -> Products:
    y = Variable("y", dist.shape, dist.support.bounds, dist.support.discrete)
    log = dist.log_density(y)
    while g.is_guard(log) or (log.op == "broadcast" and g.is_guard(log.args[0])):
        log = g.broadcast(log.args[1] if g.is_guard(log) else log.args[0].args[1], log.shape)
    plain = {n: g.multiply(*n.args) for n in g.walk([log]) if n.op == "times"}
    scores = _along(g.substitute(log, plain), variables)
    if all(g.is_affine(score, [y]) for score in scores):
        slopes = [g.gradient(score, [y])[0] for score in scores]
        if dist.event_shape:
            return lambda i, j: g.sum_last(g.row_times(slopes[i], dist.covariance()) * slopes[j])
        return lambda i, j: slopes[i] * slopes[j] * dist.variance()
    if dist.event_shape:
        raise Problem("type", f"The Fisher information of {dist.name} is not available here.")
    return lambda i, j: dist.expect(
        lambda x: g.substitute(scores[i] * scores[j], {y: g.broadcast(x, y.shape)})
    )


def information_behind(model: Model, prior: Prior) -> tuple[Node, dict[Unknown, Variable]]:
    """The matrix behind a Jeffreys prior, in variables that have the unknowns' ranges."""
    unknowns, names = list(prior.cells), listed(u.name for u in prior.cells)
    if any(len(at) < u.size or _range(model, u).discrete for u, at in prior.cells.items()):
        raise Problem("type", f"A Jeffreys prior needs all of {names}, with a continuous domain.")
    draws = _experiment(model, unknowns)
    if not draws:
        needed = "an observe or predict statement that uses it"
        raise Problem("value", f"A Jeffreys prior for {names} needs {needed}.")
    involved = g.in_order(g.free_in(arg for dist, *_ in draws for arg in dist.args))
    ranges = {u: _range(model, u) for u in [*unknowns, *involved] if isinstance(u, Unknown)}
    bounded = {u: Variable(u.name, u.shape, support.bounds) for u, support in ranges.items()}
    own = [bounded[u] for u in unknowns]
    each = [fisher_information(law.substitute(bounded), shape, own, w) for law, shape, w in draws]
    free = _free_directions([(u, ranges[u]) for u in unknowns])
    whole = g.add_all(each)
    return g.matmul(g.matmul(g.constant(free.T), whole), free) if free.min() < 0 else whole, bounded


def _free_directions(ranges: list[tuple[Unknown, Support]]) -> Array:
    """A column for each way in which the elements can move: a share moves against the last."""
    places = places_of(u for u, _ in ranges)
    directions, lasts = np.eye(sum(at.size for at in places.values())), []
    for unknown, support in ranges:
        if support.structure == "simplex":
            at = places[unknown]
            directions[at[..., -1:], at] = -1
            lasts += at[..., -1].ravel().tolist()
    return np.delete(directions, lasts, axis=1)


def jeffreys_log_density(model: Model, prior: Prior) -> Node:
    """In terms of the unknowns."""
    information, bounded = information_behind(model, prior)
    own, names = [bounded[u] for u in prior.cells], listed(u.name for u in prior.cells)
    ranges = {v: _range(model, u) for u, v in bounded.items()}
    log = _simplest(0.5 * _log_det(information), own, ranges, names)
    return g.substitute(log, {v: u for u, v in bounded.items()})


def _experiment(model: Model, unknowns: list[Unknown]) -> Draws:
    """The draws that depend on the unknowns: those observed or, failing them, those predicted."""
    made: Draws = [
        (o.dist, o.value.shape, o.weights)
        for o in model.observations
        if o.dist and o.value is not None
    ]
    planned: Draws = []
    for prior in model.priors:
        if isinstance(prior.source, Distribution) and any(u.is_prediction for u in prior.cells):
            is_seen = any(u in prior.cells for u, _ in model.seen)
            (made if is_seen else planned).append((prior.source, prior.target.shape, None))

    def relevant(draws: Draws) -> Draws:
        return [draw for draw in draws if not draw[0].free.isdisjoint(unknowns)]

    return relevant(made) or relevant(planned)


def _log_det(information: Node) -> Node:
    """NaN where nothing but rounding is left of the determinant."""
    if information.size == 1:
        return g.log(g.reshape(information, ()))
    roots = g.sqrt(g.diagonal(information))
    share = g.determinant(information / g.outer(roots, roots))
    return 2 * g.total(g.log(roots)) + g.log(share - _ROUNDING)


def _range(model: Model, unknown: Unknown) -> Support:
    priors = [p for p in model.priors if unknown in p.cells]
    support = next((p.source.support for p in priors if isinstance(p.source, Distribution)), REAL)
    domain = unknown.domain_under(priors[0]) if len(priors) == 1 else unknown.domain
    return (support.intersect(domain) if domain else support).widest()


def _random_values(support: Support, v: Variable, rng: np.random.Generator, count: int) -> Array:
    u = Variable("u", support.free_shape(v.shape))
    free = rng.uniform(-_REACH, _REACH, (*u.shape, count))
    (x,) = g.evaluate([support.constrain(u)[0]], {u: free})
    return np.round(x) if support.discrete else x


def _simplest(log: Node, own: list[Variable], ranges: dict[Variable, Support], names: str) -> Node:
    """Drop factors free of the parameters, and recognise a product of powers of x and 1 - x."""
    rng, count = np.random.default_rng(0), _POINTS + _POINTS_EACH * sum(v.size for v in own)
    at = {v: _random_values(ranges[v], v, rng, count) for v in own}
    others = {v: support for v, support in ranges.items() if v not in own}
    held = [{v: _random_values(s, v, rng, 1) for v, s in others.items()} for _ in range(2)]
    first, second = (g.evaluate([log], at | fixed)[0] for fixed in held)
    if not np.isfinite(first).any():
        raise _irregular(names, "the data cannot tell its values apart")
    if not np.ptp(first - second) < _SAME:  # the other parameters change its shape
        return log
    logs = [g.log(v) for v in own if g.is_nonnegative(v)]
    logs += [g.log(1 - v) for v in own if v.bounds[1] <= 1]
    statistics = end_to_end([g.constant(1), *logs])
    columns = g.widen(g.evaluate([statistics], at)[0], count).T
    powers = np.append(0, np.round(np.linalg.lstsq(columns, first)[0][1:], _DIGITS))
    if np.ptp(first - columns @ powers) < _SAME:
        return g.total(powers * statistics)
    return g.substitute(log, {v: g.constant(x[..., 0]) for v, x in held[0].items()})
