"""Weighted points of any quantities: deterministic ones where they can be had."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.answers.narrowing import narrowed
from bayeslang.inference.answers.network import Network
from bayeslang.inference.answers.simulation import simulate
from bayeslang.inference.fit import TOLERANCE
from bayeslang.inference.points import Points

_MAX_BRANCHES = 3000  # combinations of discrete values at each point of a quadrature


def point_sets(
    network: Network, nodes: Sequence[Node], tolerance: float = TOLERANCE
) -> Iterator[Points]:
    """Ever finer deterministic sets, or else one sample; each holds the nodes' values."""
    if not g.free_in(nodes):
        yield Points({}, np.ones(1), network.method)
        return
    small, inner = network, list(nodes)
    if not network.is_fitted(nodes):
        narrow, inner = narrowed(network, nodes)
        found = narrow.integrated(inner)
        branches = found.conditionals_behind(inner).values() if found else []
        if not found or math.prod(d.support.count for d in branches) > _MAX_BRANCHES:
            points = simulate(network, nodes)
            yield points.holding(nodes, points.evaluate_all(nodes))
            return
        small = found
    fit = next(iter(small.fits_behind(inner) or small.fits.values()))
    for points in fit.point_sets(tolerance):
        for v, dist in small.conditionals_behind(inner).items():
            points = _branch(points, v, dist)
        held = points.holding(nodes, points.evaluate_all(inner))
        yield replace(held, method=small.method_with(fit))


def _branch(points: Points, v: Variable, dist: Distribution) -> Points:
    """Every point, once for each value of a finite variable."""
    options = dist.support.enumerate()
    values = {w: np.repeat(x, len(options), -1) for w, x in points.values.items()}
    values[v] = np.tile(options, points.count)
    chance = np.nan_to_num(g.evaluate([g.exp(dist.log_density(v))], values)[0])

    def spread(weights: Array) -> Array:
        return np.repeat(weights, len(options)) * chance

    return Points(
        values, spread(points.weights), points.method, lambda: list(map(spread, points.others))
    )
