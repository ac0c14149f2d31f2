"""The primitives that reduce, accumulate or search along an axis."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayeslang.graph import pointwise as el
from bayeslang.graph.arrays import broadcast, expand, flatten, leading, reshape, reverse, total
from bayeslang.graph.node import Array, Bounds, Node, Shape, apply, constant, define


def log_sum_exp(x: Node) -> Node:
    return apply("log_sum_exp", x, static=((-1,),))


def softmax(x: Node) -> Node:
    return el.exp(x - expand(log_sum_exp(x)))


def cumsum(x: Node) -> Node:
    return apply("cumsum", x)


def argsort(x: Node) -> Node:
    return apply("argsort", x)


def argmax(x: Node) -> Node:
    return apply("argmax", x)


def lookup(x: Node, table: Sequence[float] | Array) -> Node:
    """The position of each value in a sorted table, or -1 where it is absent."""
    return apply("lookup", x, constant(table))


def _reduced_shape(shape: Shape, axes: Shape) -> Shape:
    return tuple(n for i, n in enumerate(shape) if i - len(shape) not in axes)


def _restored(node: Node, x: Node) -> Node:
    """Put back the axes that `node` reduced, with length one."""
    shape = node.args[0].shape
    kept = [1 if i - len(shape) in node.static[0] else n for i, n in enumerate(shape)]
    return reshape(x, kept) if x.shape else x


def _reduction(name: str, function: Callable[..., Array], *fields: Any, **traits: Any) -> None:
    def kernel(node: Node) -> Callable[..., Array]:
        axes = tuple(axis - 1 for axis in node.static[0])
        return lambda x: function(x.astype(float, copy=False), axes)

    define(name, kernel, _reduced_shape, *fields, mapped=leading, **traits)


def _sum(x: Array, axes: Shape) -> Array:
    if len(axes) == x.ndim - 1 and x.shape[-1] > 1 and x.size > 2048:
        rows = x.reshape(-1, x.shape[-1])
        return np.ones(len(rows)) @ rows  # BLAS is several times faster than add.reduce
    return np.add.reduce(x, axes)


def log_total(x: Array, axis: Shape | int | None = None) -> Array:
    """log(sum(exp(x))) of an array, without overflow."""
    top = np.nan_to_num(np.max(x, axis, keepdims=True), nan=0, posinf=0, neginf=0)
    return np.log(np.exp(x - top).sum(axis)) + top.squeeze(axis)


def _simplify_sum(x: Node, axes: Shape) -> Node | None:
    """A sum of products with a known matrix is a matrix product."""
    if x.op != "multiply" or x.ndim != 2 or axes != (-1,):
        return None
    (matrix, vector), n = x.args, x.shape[1]
    if matrix.free or matrix.shape != x.shape or vector.shape not in ((n,), (1, n)):
        return None
    return flatten(apply("matmul", matrix, reshape(vector, (n, 1))))


def _sum_bounds(node: Node) -> Bounds:
    count = node.args[0].size // max(node.size, 1)
    return count * node.args[0].bounds[0], count * node.args[0].bounds[1]


def _at_extreme(node: Node, cotangent: Node, _: int) -> Node:
    """Ties share the cotangent."""
    hits = el.equal(node.args[0], _restored(node, node))
    return _restored(node, cotangent / total(hits, node.static[0])) * hits


def _lookup(x: Array, table: Array) -> Array:
    at = np.searchsorted(table[:, 0], x).clip(max=len(table) - 1)
    return np.where(table[at, 0] == x, at, -1.0)


# fmt: off
_reduction("sum", _sum, lambda node, g, _: broadcast(_restored(node, g), node.args[0].shape),
           _simplify_sum, _sum_bounds)
_reduction("max", np.maximum.reduce, _at_extreme, None, lambda node: node.args[0].bounds)
_reduction("min", np.minimum.reduce, _at_extreme, None, lambda node: node.args[0].bounds)
_reduction("log_sum_exp", log_total,
           lambda node, g, _: _restored(node, g) * softmax(node.args[0]))
define("cumsum", lambda _: lambda x: np.cumsum(x, axis=-2, dtype=float), lambda shape: shape,
       lambda node, g, _: reverse(cumsum(reverse(g))), mapped=leading,
       bounds=lambda node: (0 if el.is_nonnegative(node.args[0]) else -math.inf, math.inf))
define("argsort", lambda _: lambda x: np.argsort(x, axis=-2, kind="stable").astype(float),
       lambda shape: shape, lambda *_: None, None, lambda node: (0, node.shape[-1] - 1), leading)
define("argmax", lambda _: lambda x: np.argmax(x, axis=-2).astype(float), lambda shape: shape[:-1],
       lambda *_: None, None, lambda node: (0, node.args[0].shape[-1] - 1), leading)
define("lookup", lambda _: _lookup, lambda shape, _: shape, lambda *_: None, None,
       lambda node: (-1, node.args[1].size - 1), lambda _, args, *rest: apply("lookup", *args))
# fmt: on
