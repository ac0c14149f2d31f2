"""A fixed rule of integration that follows a density and breaks where an integrand does.

An adaptive integration serves one integrand. This rule is laid once, for many not yet known.
"""

from collections.abc import Callable

import numpy as np

from bayeslang.graph import Array
from bayeslang.numerics.roots import find_roots
from bayeslang.numerics.rules import HALF_WEIGHTS, NODES, WEIGHTS

Function = Callable[[Array], Array]

_OUTWARDS = np.cumsum(np.exp(0.25 * np.arange(40) + 0.012 * np.arange(40) ** 2))
_NEAR_A_CUT = np.array([-1, 1])[:, None] * 6.0 ** -np.arange(1, 4)
_MAX_CUTS, _MAX_PANELS = 40, 130  # more would make a table of outcomes by states too large
_SMOOTH = 1e-9  # of the mass, by which the two rules may differ on a panel
_HALVINGS = 25  # a jump then lies in a panel with next to no mass
_WORST = 1000  # panels within this factor of the roughest are halved together
_CLOSE = 1e-7  # of the gap between two nodes, to which a change is located


def lay_panels(
    log_weight: Function,
    seeds: Array,
    ends: Array,
    regime: Function | None,
    pieces: int,
    depth: float,
) -> tuple[Array, Array]:
    """Nodes, and two rows of their widths: by the whole rule, and by that on every other node.

    `seeds` are spread over the bulk of the mass; what lies below exp(-depth) is left out.
    `regime` gives rows of labels, and a panel ends wherever one of them changes.
    """
    edges = np.unique(seeds.clip(*ends))
    step = np.ptp(edges) / len(edges) or 1.0
    edges = np.concatenate([edges[0] - step * _OUTWARDS, edges, edges[-1] + step * _OUTWARDS])
    edges = _resolved(log_weight, _trimmed(log_weight, np.unique(edges.clip(*ends)), depth))
    if regime:
        cuts = _changes(regime, _nodes(edges).ravel())
        near = (cuts[:8:2, None, None] + step * _NEAR_A_CUT).ravel()
        edges = np.union1d(edges, np.append(cuts, near).clip(edges[0], edges[-1]))
    places = np.arange((len(edges) - 1) * pieces + 1) / pieces
    edges = np.interp(places, np.arange(len(edges)), edges)
    widths = [np.outer(np.diff(edges), weights).ravel() for weights in (WEIGHTS, HALF_WEIGHTS)]
    return _nodes(edges).ravel(), np.array(widths)


def _nodes(edges: Array) -> Array:
    return edges[:-1, None] + np.diff(edges)[:, None] * NODES


def _trimmed(log_weight: Function, edges: Array, depth: float) -> Array:
    log = log_weight(edges) + np.log(np.gradient(edges))
    heavy = np.flatnonzero(log >= log.max() - depth)
    return edges[max(heavy[0] - 1, 0) : heavy[-1] + 2]


def _resolved(log_weight: Function, edges: Array) -> Array:
    """Halve the panels on which the two rules disagree most."""
    for _ in range(_HALVINGS):
        log = log_weight(_nodes(edges).ravel()).reshape(-1, len(NODES))
        mass = np.exp(log - log.max()) * np.diff(edges)[:, None]
        roughness = np.abs(mass @ (WEIGHTS - HALF_WEIGHTS)) / (mass @ WEIGHTS).sum()
        rough = np.flatnonzero(roughness > max(_SMOOTH, roughness.max() / _WORST))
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
    close = _CLOSE * (high - low)
    cuts = find_roots(lambda u: (regime(u) != labels[:, at]).any(0) - 0.5, low, high, close)
    return np.column_stack([cuts - 3 * close, cuts + 3 * close]).ravel()
