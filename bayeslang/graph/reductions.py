"""The primitives that reduce, accumulate or search along an axis."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from bayeslang.graph import pointwise as el
from bayeslang.graph.arrays import broadcast, expand, flatten, leading, reshape, reverse, total
from bayeslang.graph.node import Array, Bounds, Node, Shape, Work, apply, constant, define, numbers

REDUCTIONS = ("sum", "max", "min", "log_sum_exp")
_PASSES = 5  # that log_sum_exp makes over its argument
_LONG_ROW = 16  # elements that repay a call of BLAS
_WORTH_BLAS = 2048  # numbers, over which a product with ones is several times faster than a sum
_WORTH_LOOP = 128  # numbers in a layer, over which adding layer by layer beats np.cumsum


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


def rank_in(x: Node, table: Array) -> Node:
    """How many values of a sorted table lie below each of x."""
    return apply("rank_in", x, constant(table))


def _reduced_shape(shape: Shape, axes: Shape) -> Shape:
    return tuple(n for i, n in enumerate(shape) if i - len(shape) not in axes)


def _restored(node: Node, x: Node) -> Node:
    """Put back the axes that `node` reduced, with length one."""
    shape = node.args[0].shape
    kept = [1 if i - len(shape) in node.static[0] else n for i, n in enumerate(shape)]
    return reshape(x, kept) if x.shape else x


def reduced_first(x: Array, axes: Shape) -> Array:
    """With these axes, which count back from the last, merged into a first one."""
    gone = [axis + x.ndim for axis in axes]
    kept = [axis for axis in range(x.ndim) if axis not in gone]
    merged = math.prod(x.shape[axis] for axis in gone)
    return x.transpose(gone + kept).reshape(merged, *[x.shape[axis] for axis in kept])


def _layers(node: Node, axes: Shape) -> Callable[[Array], Array]:
    """From the node's argument to a matrix whose rows are to be combined.

    NumPy is slow along any axis but the first, and a gather brings one there faster than a copy.
    """
    shape, size = node.args[0].shape, node.args[0].size
    others = math.prod(_reduced_shape(shape, axes))
    is_leading = max(axes) + len(shape) < len(axes)
    is_gathered = bool(node.free) and not is_leading
    order = reduced_first(np.arange(size).reshape(shape), axes) if is_gathered else None

    def arrange(x: Array) -> Array:
        if is_gathered and x.flags.c_contiguous:
            x = x.reshape(size, x.shape[-1]).take(order, 0)
        elif is_leading:
            return numbers(x).reshape(math.prod(shape[: len(axes)]), others * x.shape[-1])
        else:
            x = reduced_first(x, tuple(axis - 1 for axis in axes))
        return numbers(x).reshape(len(x), others * x.shape[-1])

    return arrange


def has_long_rows(node: Node) -> bool:
    """Whether a sum is best taken row by row, as it lies."""
    x = node.args[0]
    is_by_rows = node.op == "sum" and node.static[0] == (-1,) and x.ndim > 1
    return is_by_rows and bool(node.free) and x.shape[-1] >= _LONG_ROW


def _reduction(name: str, function: Callable[..., Array], *fields: Any, **traits: Any) -> None:
    def kernel(node: Node) -> Callable[..., Array]:
        if has_long_rows(node):
            return lambda x: np.ones(x.shape[-2], numbers(x[:0]).dtype) @ x
        layers = _layers(node, node.static[0])
        return lambda x: function(layers(x)).reshape(*node.shape, x.shape[-1])

    define(name, kernel, _reduced_shape, *fields, mapped=leading, **traits)


def _sum(rows: Array) -> Array:
    if rows.shape[1] > 1 and rows.size > _WORTH_BLAS:
        return np.ones(len(rows), rows.dtype) @ rows
    return np.add.reduce(rows)


def _log_sum_exp(rows: Array) -> Array:
    top = np.maximum.reduce(rows)
    if not math.isfinite(np.add.reduce(top)):
        return log_total(rows, 0)
    shifted = rows - top
    return np.log(_sum(np.exp(shifted, out=shifted))) + top


def _cumsum(node: Node) -> Callable[[Array], Array]:
    layers, length = _layers(node, (-1,)), node.shape[-1]
    back = (*range(1, node.ndim), 0, node.ndim)

    def run(x: Array) -> Array:
        if x.size <= _WORTH_LOOP * length:
            return np.cumsum(x, axis=-2, dtype=float)
        sums = layers(x).copy()
        for before, row in pairwise(sums):
            row += before
        return sums.reshape(length, *node.shape[:-1], -1).transpose(back)

    return run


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


def _by_shares(node: Node, cotangent: Node, _: int) -> Node:
    """Where all the terms are impossible, none has a share."""
    whole = el.where(node > -math.inf, node, 0.0) if node.args[0].bounds[0] == -math.inf else node
    shares = el.exp(node.args[0] - _restored(node, whole))
    return el.times(_restored(node, cotangent), shares)


def _lookup(x: Array, table: Array) -> Array:
    at = np.searchsorted(table[:, 0], x).clip(max=len(table) - 1)
    return np.where(table[at, 0] == x, at, -1.0)


# fmt: off
_reduction("sum", _sum, lambda node, g, _: broadcast(_restored(node, g), node.args[0].shape),
           _simplify_sum, _sum_bounds)
_reduction("max", np.maximum.reduce, _at_extreme, None, lambda node: node.args[0].bounds)
_reduction("min", np.minimum.reduce, _at_extreme, None, lambda node: node.args[0].bounds)
_reduction("log_sum_exp", _log_sum_exp, _by_shares,
           work=lambda node: Work(_PASSES, _PASSES * node.args[0].size))
define("cumsum", _cumsum, lambda shape: shape,
       lambda node, g, _: reverse(cumsum(reverse(g))), mapped=leading,
       bounds=lambda node: (0 if el.is_nonnegative(node.args[0]) else -math.inf, math.inf))
define("argsort", lambda _: lambda x: np.argsort(x, axis=-2, kind="stable").astype(float),
       lambda shape: shape, lambda *_: None, None, lambda node: (0, node.shape[-1] - 1), leading)
define("argmax", lambda _: lambda x: np.argmax(x, axis=-2).astype(float), lambda shape: shape[:-1],
       lambda *_: None, None, lambda node: (0, node.args[0].shape[-1] - 1), leading)
define("lookup", lambda _: _lookup, lambda shape, _: shape, lambda *_: None, None,
       lambda node: (-1, node.args[1].size - 1), lambda _, args, *rest: apply("lookup", *args))
define("rank_in", lambda _: lambda x, table: table[:, 0].searchsorted(x).astype(float),
       lambda shape, _: shape, lambda *_: None, None, lambda node: (0, node.args[1].size),
       lambda _, args, *rest: apply("rank_in", *args))
# fmt: on
