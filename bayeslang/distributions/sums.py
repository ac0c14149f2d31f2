"""Means, tails and quantiles of a single discrete distribution, by adding up its probabilities."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.measure import Measure
from bayeslang.distributions.support import Support, between
from bayeslang.graph import Array, Node, Variable
from bayeslang.numerics.roots import TINY
from bayeslang.numerics.series import Series, add_up, series

_WINDOW = (
    2000  # up to this many terms are written into the graph, which sums the whole batch at once
)


def mean(dist: Measure, function: Callable[[Node], Node]) -> Node:
    def read(terms: Series, values: Array) -> Array:
        mass = np.exp(terms.log)
        return add_up(terms, np.where(mass > 0, mass * values, 0))[0] / add_up(terms, mass)[0]

    support = dist.support
    if not _is_short(support) and not (dist.free and math.isfinite(support.bounds[0])):
        return _point_by_point(dist, function, support.low, support.high, read)
    first = support.bounds[0]
    window = support if _is_short(support) else between(first, first + _WINDOW, True)
    mass = g.exp(at_each(window, dist.log_density))
    near = g.sum_last(g.times(mass, at_each(window, function)))
    if window is support:
        return near
    enough = g.sum_last(mass) > 1 - 1e-11
    low = g.where(enough, math.inf, support.low)
    return g.where(enough, near, _point_by_point(dist, function, low, support.high, read))


def log_tail(dist: Measure, x: Node, upper: bool) -> Node:
    def read(terms: Series, _: Array) -> Array:
        top = np.nan_to_num(terms.log.max(), neginf=0)
        return top + np.log(add_up(terms, np.exp(terms.log - top))[0])

    support = dist.support
    if _is_short(support):
        logs = at_each(support, lambda k: g.guard(k > x if upper else k <= x, dist.log_density(k)))
        return g.minimum(g.log_sum_exp(logs), 0)
    low = g.maximum(g.floor(x) + 1, support.low) if upper else support.low
    high = support.high if upper else g.minimum(g.floor(x), support.high)
    return g.minimum(_point_by_point(dist, lambda k: k, low, high, read), 0)


def listed_quantile(dist: Measure, q: Node) -> Node:
    """For a support that lists its values."""
    values = dist.support.enumerate()
    return first_reaching(g.exp(at_each(dist.support, dist.log_density)), values, q)


def first_reaching(mass: Node, values: Array, q: Node) -> Node:
    """The first of the values at which their probabilities, on the last axis, add up to q."""
    running, level = g.cumsum(mass), q * (1 - 1e-12) + TINY
    if running.free or running.ndim > 1:
        passed = g.sum_last(running < g.expand(level))
    else:
        passed = g.opaque(g.value_of(running).searchsorted, q.shape, level)
    return g.take(g.constant(values), g.minimum(passed, len(values) - 1))


def _is_short(support: Support) -> bool:
    return support.values is not None or support.count <= _WINDOW


def at_each(support: Support, build: Callable[[Node], Node]) -> Node:
    """build(k) for the support's values, along a new last axis."""
    k = Variable("k", bounds=support.bounds, discrete=True)
    return g.move_axis(g.vectorise(build(k), {k: g.constant(support.enumerate())}), 0, -1)


def _point_by_point(
    dist: Measure,
    function: Callable[[Node], Node],
    low: Node,
    high: Node,
    read: Callable[[Series, Array], Array],
) -> Node:
    """Read each point's terms over low..high, with the function at each; -inf if there are none."""
    k = Variable("k", bounds=dist.support.bounds, discrete=True)
    outputs, inputs = g.hoist([dist.log_density(k), function(k)], k)
    log_mass, values = (g.Program([k, *inputs], [output]) for output in outputs)

    def one(first: Array, last: Array, *known: Array) -> Array:
        terms = series(lambda at: log_mass(at, *known)[0], first[0], last[0])
        return read(terms, values(terms.points, *known)[0])

    def run(*given: Array) -> Array:
        wide = [g.widen(value, g.batch_of(given)) for value in given]
        found = np.full(wide[0].shape, -np.inf)
        for i in np.flatnonzero(wide[1] - wide[0] >= 0):
            found[i] = one(*[value[..., i : i + 1] for value in wide])
        return found

    return g.opaque(run, (), low, high, *inputs.values(), cost=300_000)
