"""A fixed rule of integration that follows a density and breaks where an integrand does.

An adaptive integration serves one integrand. This rule is laid once, for many not yet known.
"""

from collections.abc import Callable

import numpy as np

from bayeslang.distributions.numeric import function_of
from bayeslang.distributions.support import between
from bayeslang.graph import Array, Bounds
from bayeslang.numerics.roots import find_roots
from bayeslang.numerics.rules import HALF_WEIGHTS, NODES, WEIGHTS

Function = Callable[[Array], Array]

SEED_LEVELS = 1 / (1 + np.exp(-np.sinh(np.linspace(-2.5, 2.5, 25))))
_OUTWARDS = np.cumsum(np.exp(0.25 * np.arange(40) + 0.012 * np.arange(40) ** 2))
_NEAR_A_CUT = np.array([-1, 1])[:, None] * 6.0 ** -np.arange(1, 4)
_MAX_CUTS, _MAX_PANELS = 40, 130


def lay_panels(
    log_density: Function,
    bounds: Bounds,
    seeds: Array,
    regime: Function | None = None,
    fineness: int = 1,
    depth: float = 75.0,
) -> tuple[Array, Array]:
    """Points, and two rows of their widths: by the whole rule, and by that on every other node.

    `seeds` are roughly the quantiles at SEED_LEVELS; mass below exp(-depth) is left out.
    `regime` gives rows of labels, and a panel ends wherever one of them changes.
    """
    support = between(*bounds)
    to_value = function_of(lambda u: support.constrain(u)[0])
    log_stretch = function_of(lambda u: support.constrain(u)[1])
    to_free = function_of(support.unconstrain)

    def log_weight(u: Array) -> Array:
        log = log_density(to_value(u).ravel()).reshape(u.shape) + log_stretch(u)
        return np.where(log < np.inf, log, -np.inf)

    # Near a limit, floats run out before the unconstrained coordinate does.
    reach = [1e-11 * abs(end) + 1e-300 if np.isfinite(end) else 0 for end in bounds]
    ends = to_free(np.clip([bounds[0] + reach[0], bounds[1] - reach[1]], -1e150, 1e150))
    edges = np.unique(to_free(seeds).clip(*ends))
    step = np.ptp(edges) / len(edges) or 1.0
    edges = np.concatenate([edges[0] - step * _OUTWARDS, edges, edges[-1] + step * _OUTWARDS])
    edges = _resolved(log_weight, _trimmed(log_weight, np.unique(edges.clip(*ends)), depth))
    if regime:
        cuts = _changes(lambda u: regime(to_value(u)), _nodes(edges).ravel())
        near = (cuts[:8:2, None, None] + step * _NEAR_A_CUT).ravel()
        edges = np.union1d(edges, np.append(cuts, near).clip(edges[0], edges[-1]))
    places = np.arange((len(edges) - 1) * fineness + 1) / fineness
    edges = np.interp(places, np.arange(len(edges)), edges)
    u = _nodes(edges)
    lengths = np.diff(edges)[:, None] * np.exp(log_stretch(u))
    return to_value(u).ravel(), np.reshape([lengths * WEIGHTS, lengths * HALF_WEIGHTS], (2, -1))


def _nodes(edges: Array) -> Array:
    return edges[:-1, None] + np.diff(edges)[:, None] * NODES


def _trimmed(log_weight: Function, edges: Array, depth: float) -> Array:
    log = log_weight(edges) + np.log(np.gradient(edges))
    heavy = np.flatnonzero(log >= log.max() - depth)
    return edges[max(heavy[0] - 1, 0) : heavy[-1] + 2]


def _resolved(log_weight: Function, edges: Array) -> Array:
    """Halve the panels on which the two rules disagree most."""
    for _ in range(25):
        log = log_weight(_nodes(edges))
        mass = np.exp(log - log.max()) * np.diff(edges)[:, None]
        roughness = np.abs(mass @ (WEIGHTS - HALF_WEIGHTS)) / (mass @ WEIGHTS).sum()
        rough = np.flatnonzero(roughness > max(1e-9, roughness.max() / 1000))
        if not len(rough) or len(edges) + len(rough) > _MAX_PANELS:
            break
        edges = np.union1d(edges, (edges[rough] + edges[rough + 1]) / 2)
    return edges


def _changes(regime: Function, grid: Array) -> Array:
    """A point on either side of each change of the labels; none when there are too many."""
    labels = regime(grid)
    at = np.flatnonzero((labels[:, 1:] != labels[:, :-1]).any(0))
    if not 0 < len(at) <= _MAX_CUTS:
        return grid[:0]
    low, high = grid[at], grid[at + 1]
    close = 1e-7 * (high - low)
    cuts = find_roots(lambda u: (regime(u) != labels[:, at]).any(0) - 0.5, low, high, close)
    return np.column_stack([cuts - 3 * close, cuts + 3 * close]).ravel()
