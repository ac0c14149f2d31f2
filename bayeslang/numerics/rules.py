"""Fixed rules of integration and interpolation."""

from collections.abc import Iterator

import numpy as np

from bayeslang.graph import Array

DEGREE = 16
_LATTICE_NODES = 20  # these integrate a bell of the right width to five digits
_ANGLES = np.pi * np.arange(DEGREE, -1, -1) / DEGREE
_ORDERS = np.arange(DEGREE + 1)

# A panel is sampled at Chebyshev points, scaled to 0..1. The ends are nudged inwards, so that a
# jump on a panel's edge is seen from one side only.
NODES = np.clip((1 + np.cos(_ANGLES)) / 2, 1e-11, 1 - 1e-11)
TO_SERIES = np.linalg.inv(np.cos(np.outer(_ANGLES, _ORDERS))).T  # values @ this: coefficients
WEIGHTS = TO_SERIES[:, ::2] @ (1 / (1 - _ORDERS[::2] ** 2))
HALF_WEIGHTS = np.zeros(len(NODES))  # the rule on every other node, to estimate an error
HALF_WEIGHTS[::2] = np.linalg.solve(np.vander(NODES[::2], increasing=True).T, 1 / np.arange(1, 10))


def series_at(coefficients: Array, share: Array) -> Array:
    """Chebyshev series (one a row) at points of 0..1."""
    angles = np.arccos(np.clip(2 * share - 1, -1, 1))
    return (coefficients * np.cos(angles[..., None] * np.arange(coefficients.shape[-1]))).sum(-1)


def integrated(coefficients: Array) -> Array:
    """The series of the integrals from 0."""
    padded = np.pad(coefficients, ((0, 0), (0, 2)))
    padded[:, 0] *= 2
    orders = np.arange(1, DEGREE + 2)
    rest = (padded[:, :-2] - padded[:, 2:]) / (4 * orders)
    return np.column_stack([-rest @ (-1.0) ** orders, rest])


def gauss_hermite(points: int) -> tuple[Array, Array]:
    """Nodes and weights for the weight function exp(-t² / 2)."""
    from scipy.special import roots_hermitenorm

    return roots_hermitenorm(points)


def evenly_spread(size: int, count: int) -> Array:
    """Columns that fill the unit cube in up to four dimensions (Weyl 1916)."""
    return np.sqrt([[2], [3], [5], [7]])[:size] * np.arange(1, count + 1) % 1


def lattice_through(point: Array, centre: Array, scale: Array) -> Iterator[tuple[Array, Array]]:
    """The nodes and log weights of a rule for the whole line, shifted so that `point` is a node.

    It is the trapezoid rule on a circle, under a double exponential map (Takahasi and Mori 1974).
    """
    start = 1 / (1 + np.exp(-np.arcsinh((point - centre) / scale)))
    for k in range(_LATTICE_NODES):
        share = start + k / _LATTICE_NODES
        share -= np.floor(share)  # several times quicker than the remainder
        odds = share / (1 - share)  # its logarithm's sinh and cosh need no further call
        jacobian = scale * (odds + 1 / odds) / (2 * share * (1 - share))
        yield centre + scale * (odds - 1 / odds) / 2, np.log(jacobian / _LATTICE_NODES)


def interpolate(values: Array, x: Array, order: int = 8, nodes: Array = None) -> Array:
    """Local polynomial interpolation in a table whose nodes rise; by default they are 0, 1, …"""
    nodes = np.arange(len(values)) if nodes is None else nodes
    order = min(order, len(values))
    first: Array = np.clip(np.searchsorted(nodes, x, "right") - order // 2, 0, len(values) - order)
    near = first[..., None] + np.arange(order)
    others = ~np.eye(order, dtype=bool)
    above = np.where(others, (x[..., None] - nodes[near])[..., None, :], 1).prod(-1)
    below = np.where(others, nodes[near][..., None] - nodes[near][..., None, :], 1).prod(-1)
    return (above / below * values[near]).sum(-1)
