"""Matrix primitives. They work on the last two axes and broadcast over the others."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from bayeslang.graph import pointwise as el
from bayeslang.graph.arrays import (
    batch_of,
    flatten,
    leading,
    reshape,
    take,
    take_last,
    transpose,
    unbroadcast,
)
from bayeslang.graph.mapping import heavy_work, opaque
from bayeslang.graph.node import (
    Array,
    Like,
    Node,
    Shape,
    apply,
    as_node,
    broadcast_shapes,
    constant,
    define,
    equals,
    numbers,
    rebuild,
    walk,
)

_SMALL_MATRIX = 3  # rows, up to which arithmetic on the whole batch beats LAPACK on each point
_LARGE_MATRIX = 64  # rows, from which the arithmetic on one matrix outweighs a call for it
_PRODUCTS_A_POINT = 6  # of one pair of matrices, for each point of the batch; with more, BLAS wins


def matmul(left: Like, right: Like) -> Node:
    """The matrix product; a vector counts as a row on the left and as a column on the right."""
    a, b = as_node(left), as_node(right)
    rows = reshape(a, (1, a.size)) if a.ndim == 1 else a
    columns = reshape(b, (b.size, 1)) if b.ndim == 1 else b
    product = apply("matmul", rows, columns)
    kept = product.shape[-2:-1] * (a.ndim > 1) + product.shape[-1:] * (b.ndim > 1)
    return reshape(product, product.shape[:-2] + kept)


def row_times(rows: Node, matrices: Node) -> Node:
    """Each row (on the last axis) times its own matrix."""
    product = apply("matmul", reshape(rows, (*rows.shape[:-1], 1, rows.shape[-1])), matrices)
    return reshape(product, product.shape[:-2] + product.shape[-1:])


def dot(a: Like, b: Node) -> Node:
    return matmul(flatten(as_node(a)), flatten(b))


def outer(a: Node, b: Node) -> Node:
    return reshape(a, (*a.shape, 1)) * reshape(b, (*b.shape[:-1], 1, b.shape[-1]))


def diagonal(x: Node) -> Node:
    n = x.shape[-1]
    return take_last(reshape(x, (*x.shape[:-2], n * n)), np.arange(n) * (n + 1))


def as_matrices(scalars: Node) -> Node:
    return reshape(scalars, (*scalars.shape, 1, 1))


def inverse(x: Node) -> Node:
    return apply("inverse", x)


def cholesky(x: Node) -> Node:
    return apply("cholesky", x)


def whitener(x: Node) -> Node:
    """The upper triangular W with W W' = inverse(x): a row times W has unit covariance."""
    return apply("whitener", x)


def log_det(x: Node) -> Node:
    """Of a positive definite matrix; NaN for any other."""
    return apply("log_det", x)


def determinant(x: Node) -> Node:
    return apply("determinant", x)


def _matmul_kernel(node: Node) -> Callable[..., Array]:
    a, b = node.args
    if not a.free:
        return lambda x, y: (numbers(x[..., 0]) @ _side_by_side(y)).reshape(*node.shape, -1)
    if node.ndim == 2 and not b.free:
        return lambda x, y: numbers(y[..., 0]).T @ x
    lanes_last, products = (*range(1, node.ndim + 1), 0), a.shape[-2] * a.shape[-1] * b.shape[-1]

    def by_lanes(x: Array, y: Array) -> Array:
        if node.free and products <= _PRODUCTS_A_POINT * batch_of([x, y]):
            return small_product(numbers(x), numbers(y))
        return (_by_lane(x, node.ndim) @ _by_lane(y, node.ndim)).transpose(lanes_last)

    return by_lanes


def _side_by_side(matrices: Array) -> Array:
    return matrices.reshape(*matrices.shape[:-2], -1)


def small_product(x: Array, y: Array) -> Array:
    """Of arrays whose last axis is the batch, along which the innermost loop runs."""
    return x * y if x.shape[-2] == 1 else np.einsum("...ikb,...kjb->...ijb", x, y)


def _by_lane(x: Array, rank: int) -> Array:
    padded = numbers(x).reshape((1,) * (rank + 1 - x.ndim) + x.shape)
    return np.ascontiguousarray(padded.transpose(rank, *range(rank)))


def _matmul_shape(a: Shape, b: Shape) -> Shape:
    return (*broadcast_shapes(a[:-2], b[:-2]), a[-2], b[-1])


def _simplify_matmul(a: Node, b: Node) -> Node | None:
    if a.size * b.size == 0 or any(x.size < 10_000 and equals(x, 0) for x in (a, b)):
        return constant(0)
    if a.shape[-1] == 1:
        return a * b
    if a.ndim > 2 and b.ndim == 2:
        rows = reshape(a, (a.size // a.shape[-1], a.shape[-1]))
        return reshape(apply("matmul", rows, b), (*a.shape[:-1], b.shape[-1]))
    if a.ndim == 2 and b.ndim > 2:
        return transpose(apply("matmul", transpose(b), transpose(a)))
    return None


def _matmul_pullback(node: Node, g: Node, i: int) -> Node:
    a, b = node.args
    whole = matmul(transpose(a), g) if i else matmul(g, transpose(b))
    return unbroadcast(whole, node.args[i].shape)


def _matmul_bounds(node: Node) -> tuple[float, float]:
    small = all(arg.free or arg.size < 1_000_000 for arg in node.args)
    return (0 if small and all(map(el.is_nonnegative, node.args)) else -np.inf), np.inf


def each_matrix(function: Callable[[Array], Array], matrices: Array) -> Array:
    """Apply a NumPy routine to a stack of matrices, with NaN for those that it refuses."""
    with suppress(np.linalg.LinAlgError):
        return function(matrices)
    if len(matrices) == 1 and matrices.ndim == 3:
        return np.full(matrices.shape, np.nan)
    stack = matrices.reshape(-1, *matrices.shape[-2:])
    halves = [each_matrix(function, half) for half in np.array_split(stack, min(2, len(stack)))]
    return np.concatenate(halves).reshape(matrices.shape)


def _routine(
    name: str,
    function: Callable[[Array], Array],
    *fields: Any,
    scalar: bool = False,
    small: Callable[[Array], Array] | None = None,
) -> None:
    """`function` takes the batch first, as NumPy does, and `small` takes it last."""

    def on_stack(x: Array) -> Array:
        found = function(x.transpose(-1, *range(x.ndim - 1)))
        return found.transpose(*range(1, found.ndim), 0)

    def kernel(node: Node) -> Callable[[Array], Array]:
        is_small = node.free and 0 < node.args[0].shape[-1] <= _SMALL_MATRIX
        chosen = small if small and is_small else on_stack
        return lambda x: chosen(x.astype(float, copy=False))

    traits = {"mapped": leading, "work": heavy_work}
    define(name, kernel, lambda s: s[:-2] if scalar else s, *fields, **traits)


def _small_lower(x: Array) -> Array:
    """Cholesky's factor, column by column."""
    lower = np.zeros(x.shape)
    for j in range(x.shape[-2]):
        column = x[..., j:, j, :]
        for k in range(j):
            column = column - lower[..., j:, k, :] * lower[..., j : j + 1, k, :]
        np.divide(column, np.sqrt(column[..., :1, :]), lower[..., j:, j, :])
    return lower + 0 * lower[..., -1:, -1:, :]  # a failure reaches the last element


def _small_whitener(x: Array) -> Array:
    """By forward substitution."""
    lower, n = _small_lower(x), x.shape[-2]
    white = np.zeros(x.shape)
    for i in range(n):
        column = white[..., i, :]
        column[..., i, :] = 1
        for k in range(i):
            column -= lower[..., i : i + 1, k, :] * white[..., k, :]
        column /= lower[..., i : i + 1, i, :]
    return white


def _small_log_det(x: Array) -> Array:
    return 2 * np.log(_small_lower(x).diagonal(0, -3, -2)).sum(-1)


def _each_large(function: Callable[..., Array], *stacks: Array) -> Array:
    """For LAPACK's own routines, which take one matrix and spare NumPy's copies."""
    batch = np.broadcast_shapes(*[x.shape[:-2] for x in stacks])
    wide = [np.broadcast_to(x, batch + x.shape[-2:]) for x in stacks]
    found = [function(*[x[at] for x in wide]) for at in np.ndindex(batch)]
    whole = found[0] if len(found) == 1 else np.array(found)
    return whole.reshape(batch + stacks[-1].shape[-2:])


def _large_lower(x: Array) -> Array:
    from scipy.linalg.lapack import dpotrf

    lower, failed = dpotrf(x.T, lower=True)
    return np.full(x.shape, np.nan) if failed else lower


def _lower(x: Array) -> Array:
    if x.shape[-1] >= _LARGE_MATRIX:
        return _each_large(_large_lower, x)
    with suppress(np.linalg.LinAlgError):
        return np.linalg.cholesky(x)
    # Where many matrices fail, it is quicker to pick them out than to find them by halving.
    roots = np.sqrt(np.diagonal(x, 0, -1, -2))
    correlations = np.nan_to_num(x / roots[..., None] / roots[..., None, :], posinf=0, neginf=0)
    is_sound, lower = np.linalg.eigvalsh(correlations)[..., 0] > 1e-15, np.full(x.shape, np.nan)
    lower[is_sound] = each_matrix(np.linalg.cholesky, x[is_sound])
    return lower


def _inverted(x: Array) -> Array:
    return each_matrix(np.linalg.inv, x)


def inverted_lower(x: Array) -> Array:
    if x.shape[-1] < 24:  # a call for each matrix would cost more than it saves
        return np.tril(_inverted(x))
    from scipy.linalg.lapack import dtrtri

    return np.reshape([dtrtri(each.T)[0].T for each in x.reshape(-1, *x.shape[-2:])], x.shape)


def _whitened_rows(lower: Array, rows: Array) -> Array:
    from scipy.linalg.blas import dtrsm

    stacks = (np.moveaxis(numbers(x), -1, 0) for x in (lower, rows))
    return np.moveaxis(_each_large(lambda a, b: dtrsm(1, a, b.T, lower=True).T, *stacks), 0, -1)


def _inverted_factor(lower: Array) -> Array:
    return inverted_lower(np.moveaxis(lower, -1, 0)).T


def _factor_log_det(lower: Array) -> Array:
    return 2 * np.log(np.diagonal(lower)).sum(-1)


def with_shared_factors(roots: Sequence[Node]) -> list[Node]:
    """For evaluation only: a large matrix is factorised once for its determinant and its whitener,
    and a few rows are whitened by substitution, with no inverse."""

    def is_large(node: Node, name: str) -> bool:
        matrix = node.args[0].shape if node.op == name else ()
        return len(matrix) == 2 and matrix[0] >= _LARGE_MATRIX

    new: dict[Node, Node] = {}
    for node in walk(roots):
        args = [new.get(arg, arg) for arg in node.args]
        # Substitution for a third as many rows as columns costs what the inverse does.
        has_few_rows = node.op == "matmul" and node.ndim == 2 and 3 * node.shape[0] < node.shape[1]
        if is_large(node, "log_det"):
            new[node] = opaque(_factor_log_det, (), cholesky(args[0]))
        elif is_large(node, "whitener"):
            new[node] = opaque(_inverted_factor, node.shape, cholesky(args[0]))
        elif has_few_rows and is_large(node.args[1], "whitener"):
            new[node] = opaque(_whitened_rows, node.shape, args[1].args[0], args[0])
        elif any(arg in new for arg in node.args):
            new[node] = rebuild(node, args)
    return [new.get(root, root) for root in roots]


def _through_factor(white: Node, inner: Node) -> Node:
    """The last steps of the Cholesky pullback (Murray 2016, arXiv:1602.07527)."""
    n = white.shape[-1]
    half = matmul(white, matmul(inner * (np.tri(n) - np.eye(n) / 2), transpose(white)))
    return (half + transpose(half)) / 2


def _inverse_pullback(node: Node, g: Node, _: int) -> Node:
    return -matmul(transpose(node), matmul(g, transpose(node)))


def _log_det_pullback(node: Node, g: Node, _: int) -> Node:
    """The inverse, from the factor that a Normal density needs anyway."""
    white = whitener(node.args[0])
    return as_matrices(g) * matmul(white, transpose(white))


def _simplify_inverse(x: Node) -> Node | None:
    return x.args[0] if x.op == "inverse" else None


def _simplify_log_det(x: Node) -> Node | None:
    if x.op == "inverse":
        return -log_det(x.args[0])
    if x.op == "take" and x.args[0].ndim > 2:
        return take(log_det(x.args[0]), x.args[1])
    return None


# fmt: off
define("matmul", _matmul_kernel, _matmul_shape, _matmul_pullback, _simplify_matmul,
       _matmul_bounds, leading)
_routine("inverse", _inverted, _inverse_pullback, _simplify_inverse)
_routine("cholesky", _lower,
         lambda node, g, _: _through_factor(whitener(node.args[0]), matmul(transpose(node), g)),
         small=_small_lower)
_routine("whitener", lambda x: inverted_lower(_lower(x)).swapaxes(-1, -2),
         lambda node, g, _: _through_factor(node, -matmul(transpose(g), node)),
         small=_small_whitener)
_routine("log_det", lambda x: 2 * np.log(np.diagonal(_lower(x), 0, -1, -2)).sum(-1),
         _log_det_pullback, _simplify_log_det, scalar=True, small=_small_log_det)
_routine("determinant", np.linalg.det,
         lambda node, g, _: as_matrices(g * node) * transpose(inverse(node.args[0])), scalar=True)
# fmt: on
