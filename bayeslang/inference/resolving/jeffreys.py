"""Fisher information from the graph, and the Jeffreys prior that is its root determinant."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Member, Support
from bayeslang.distributions.limited import Flagged
from bayeslang.distributions.real import LOCATION_SCALE
from bayeslang.distributions.support import REAL
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node, Shape, Variable
from bayeslang.inference.joint import listed
from bayeslang.inference.model import Prior, Unknown

if TYPE_CHECKING:
    from bayeslang.inference.resolving.resolve import Resolver

MAX_PARAMETERS = 30
Products = Callable[[int, int], Node]


def _along(node: Node, variables: Sequence[Variable]) -> list[Node]:
    """The derivative of every element of the node with respect to each element of the variables."""
    seed = Variable("seed", node.shape)
    pulled = g.concatenate([g.flatten(x) for x in g.gradient(node, variables, seed)])
    return [g.at_zero(g.gradient(g.take(pulled, i), [seed])[0], [seed]) for i in range(pulled.size)]


def _irregular(names: str, cause: str) -> Problem:
    return Problem(
        "value",
        f"The model is not regular in {names}, so it has no Fisher information: {cause}.",
        "Choose another prior, such as density(1 / x) for a scale.",
    )


def fisher_information(dist: Distribution, shape: Shape, variables: list[Variable]) -> Node:
    """For independent draws that fill `shape`."""
    names, size = listed(v.name for v in variables), sum(v.size for v in variables)
    if size > MAX_PARAMETERS:
        raise Problem("limit", f"Fisher information is limited to {MAX_PARAMETERS} parameters.")
    if not g.free_in(dist.support[:2]).isdisjoint(variables):
        raise _irregular(names, "the range of the data depends on it")
    if isinstance(dist, Flagged):
        raise _irregular(names, "flags do not say how the data came to be censored")
    repeats = math.prod(shape) / math.prod(dist.shape)
    product = _expected_products(dist, variables)
    entries = {
        (i, j): g.total(g.broadcast(product(i, j), dist.batch_shape))
        for i in range(size)
        for j in range(i + 1)
    }
    rows = [g.stack([entries[max(i, j), min(i, j)] for j in range(size)]) for i in range(size)]
    return repeats * g.stack(rows)


def _expected_products(dist: Distribution, variables: list[Variable]) -> Products:
    """A function that gives E(score i * score j) for each member of the batch."""
    if dist.name == "MvNormal":
        (means, covs), precision = (
            (_along(a, variables) for a in dist.args),
            g.inverse(dist.args[1]),
        )
        turned = [g.matmul(precision, cov) for cov in covs]
        return lambda i, j: (
            g.sum_last(g.row_times(means[i], precision) * means[j])
            + 0.5 * g.total(turned[i] * g.transpose(turned[j]), (-2, -1))
        )
    if (
        isinstance(dist, Member)
        and dist.name in LOCATION_SCALE
        and g.free_in(dist.args[:-2]).isdisjoint(variables)
        and not any(a.shape for a in dist.args[:-2])
    ):
        place = [Variable("loc"), Variable("scale", bounds=g.POSITIVE)]
        standard = dict(zip(place, map(g.constant, (0, 1)), strict=True))
        if dist.name == "Normal":
            unit: list[list[Node]] = [[g.constant(x) for x in row] for row in ((1, 0), (0, 2))]
        else:
            products = _expected_scores(dist.with_args([*dist.args[:-2], *place]), place)
            unit = [[g.substitute(products(a, b), standard) for b in (0, 1)] for a in (0, 1)]
        slopes = [_along(arg, variables) for arg in dist.args[-2:]]
        return lambda i, j: (
            g.add_all(unit[a][b] * slopes[a][i] * slopes[b][j] for a in (0, 1) for b in (0, 1))
            / dist.args[-1] ** 2
        )
    return _expected_scores(dist, variables)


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


def jeffreys_log_density(resolver: Resolver, prior: Prior) -> Node:
    """In terms of the unknowns."""
    unknowns, model = list(prior.cells), resolver.declared
    names = listed(u.name for u in unknowns)
    if any(
        len(cells) < u.size or (u.domain and u.domain.discrete) for u, cells in prior.cells.items()
    ):
        raise Problem("type", f"A Jeffreys prior needs all of {names}, with a continuous domain.")
    draws = [(o.dist, o.value.shape) for o in model.observations if o.dist and o.value is not None]
    seen = dict(model.seen)
    forecasts = [
        (p.source, p.target.shape, not seen.keys().isdisjoint(p.cells))
        for p in model.priors
        if isinstance(p.source, Distribution) and any(u.is_prediction for u in p.cells)
    ]
    draws += [(dist, shape) for dist, shape, is_seen in forecasts if is_seen]
    if all(dist.free.isdisjoint(unknowns) for dist, _ in draws):
        draws = [(dist, shape) for dist, shape, _ in forecasts]
    draws = [(dist, shape) for dist, shape in draws if not dist.free.isdisjoint(unknowns)]
    if not draws:
        raise Problem(
            "value",
            f"A Jeffreys prior for {names} needs an observe or predict statement that uses it.",
        )
    involved = [
        v
        for v in g.in_order(g.free_in(a for d, _ in draws for a in d.args))
        if isinstance(v, Unknown)
    ]
    ranges = {u: _range(resolver, u) for u in dict.fromkeys([*unknowns, *involved])}
    bounded = {u: Variable(u.name, u.shape, support.bounds) for u, support in ranges.items()}
    own = [bounded[u] for u in unknowns]
    information = g.add_all(
        fisher_information(d.substitute(bounded), shape, own) for d, shape in draws
    )
    log = 0.5 * _log_det(information)
    log = _simplest(log, own, {bounded[u]: support for u, support in ranges.items()}, names)
    return g.substitute(log, {v: u for u, v in bounded.items()})


def _log_det(information: Node) -> Node:
    """NaN where nothing but rounding is left of the determinant."""
    if information.size == 1:
        return g.log(g.reshape(information, ()))
    roots = g.sqrt(g.diagonal(information))
    share = g.determinant(information / g.outer(roots, roots))
    return 2 * g.total(g.log(roots)) + g.log(share - 1e-14)


def _range(resolver: Resolver, unknown: Unknown) -> Support:
    sources = [p.source for p in resolver.declared.priors if unknown in p.cells]
    support = next((s.support for s in sources if isinstance(s, Distribution)), REAL)
    support = support.intersect(unknown.domain) if unknown.domain else support
    return support.widest()


def _simplest(log: Node, own: list[Variable], ranges: dict[Variable, Support], names: str) -> Node:
    """Drop factors free of the parameters, and recognise a product of powers of x and 1 - x."""
    rng, count = np.random.default_rng(0), 12 + 4 * sum(v.size for v in own)

    def probes(variables: Sequence[Variable]) -> dict[Variable, Array]:
        found = {}
        for v in variables:
            u = Variable("u", ranges[v].free_shape(v.shape))
            found[v] = g.evaluate(
                [ranges[v].constrain(u)[0]], {u: rng.uniform(-1.5, 1.5, (*u.shape, count))}
            )[0]
            found[v] = np.round(found[v]) if ranges[v].discrete else found[v]
        return found

    at = probes(own)
    others = [v for v in ranges if v not in own]
    held = [{v: x[..., i : i + 1] for v, x in probes(others).items()} for i in (0, 1)]
    first, second = (g.evaluate([log], at | fixed)[0] for fixed in held)
    if not np.isfinite(first).any():
        raise _irregular(names, "the data cannot tell its values apart")
    if not np.ptp(first - second) < 1e-7:
        return log
    statistics = [g.log(v) for v in own if g.is_nonnegative(v)]
    statistics += [g.log(1 - v) for v in own if v.bounds[1] <= 1]
    columns = np.vstack(
        [np.ones(count), *[x.reshape(-1, count) for x in g.evaluate(statistics, at)]]
    ).T
    powers = np.round(np.linalg.lstsq(columns, first)[0][1:], 5)
    if not np.ptp(first - columns[:, 1:] @ powers) < 1e-7:
        return g.substitute(log, {v: g.constant(x[..., 0]) for v, x in held[0].items()})
    return (
        g.total(powers * g.concatenate([g.flatten(s) for s in statistics]))
        if statistics
        else g.constant(0)
    )
