"""Means that diverge because an exponential outgrows the density, however far out that happens.

Such an integrand may first die out, so that neither draws nor quadrature get to where it rises.
Its logarithm can be computed there all the same.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Node
from bayeslang.inference.joint import Joint
from bayeslang.inference.target import Target

_DISTANCES = np.array([[35.0], [50.0]])  # along a ray, in logarithms
_MARGIN = 1e-3  # the share of the exponent that must be left over, which rounding cannot explain
_MAX_DIMENSION, _MAX_ELEMENTS = 120, 10_000


def has_exponential(node: Node) -> bool:
    return not np.isfinite(node.bounds).all() and any(map(_is_exponential, g.walk([node])))


def _is_exponential(node: Node) -> bool:
    return node.op in ("exp", "expm1", "power") and bool(node.args[-1].free)


def runaway_mean(joint: Joint, node: Node) -> Array:
    """For each element: inf or -inf if it outgrows the density, NaN if both ways, and else 0."""
    is_large = joint.dimension > _MAX_DIMENSION or node.size > _MAX_ELEMENTS
    if is_large or any(v.shape for v in joint.discrete):
        return np.zeros(node.shape)
    target = Target(joint)
    rays = _rays(target, node)
    steps = np.where(target.logarithmic[..., None], _DISTANCES, np.exp(_DISTANCES))
    points = (rays[:, None, :] * steps).reshape(target.size, -1)
    parts = target.express([node, _log_size(node)])
    value, log_size, log_density = (
        g.widen(found, points.shape[1]).reshape(-1, 2, rays.shape[1])
        for found in target.compile([*parts, target.node])(points)
    )
    excess = log_size + log_density
    runs_away = (np.isinf(value) & np.isfinite(excess) & (excess > _MARGIN * log_size)).all(1)
    runs_away &= excess[:, 1] > 1e3 * excess[:, 0]  # a mere power is left to the methods
    return np.where(runs_away, value[:, 1], 0).sum(-1).reshape(node.shape)


def _rays(target: Target, node: Node) -> Array:
    """Columns: each coordinate that the node depends on, and all of them at once, either way."""
    axes = np.eye(target.size)[:, target.rows_of(v for v in target.variables if v in node.free)]
    signs = (-1) ** np.arange(axes.shape[1])
    rays = np.column_stack([axes, axes.sum(1), axes @ signs])
    return np.hstack([rays, -rays])


def _log_size(root: Node) -> Node:
    """The log of the absolute value, to leading order, where the value itself would overflow."""
    sizes: dict[Node, Node] = {}  # of the nodes that hold an exponential

    def size_of(node: Node) -> Node:
        return sizes[node] if node in sizes else g.log(g.absolute(node))

    for node in g.walk([root]):
        if _is_exponential(node) or any(arg in sizes for arg in node.args):
            sizes[node] = g.broadcast(_from_arguments(node, size_of), node.shape)
    return size_of(root)


def _from_arguments(node: Node, size_of: Callable[[Node], Node]) -> Node:
    match node.op, node.args:
        case "exp", (exponent,):
            return exponent
        case "expm1", (exponent,):
            return g.where(exponent > 1, exponent, g.log(g.absolute(node)))
        case "power", (base, exponent):
            return exponent * size_of(base)
        case "add" | "subtract" | "abs", terms:
            return functools.reduce(g.maximum, map(size_of, terms))
        case "maximum", terms:
            return g.maximum(*(g.where(x > 0, size_of(x), -math.inf) for x in terms))
        case "sum", (terms,):
            return g.reduce("log_sum_exp", size_of(terms), node.static[0])
        case _, args if moves := node.primitive.moves:
            sizes = list(args)
            sizes[moves] = map(size_of, args[moves])
            return g.rebuild(node, sizes)
    scale, powers = g.powers_of(node)
    return size_of(scale) + g.add_all(p * size_of(base) for base, p in powers.items())
