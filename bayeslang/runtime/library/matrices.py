"""Matrices."""

from __future__ import annotations

import numpy as np

from bayeslang import graph as g
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node
from bayeslang.runtime import coerce, operators, shapes
from bayeslang.runtime.context import Context
from bayeslang.runtime.library.define import Square, built_in, existing
from bayeslang.runtime.missing import has_gaps
from bayeslang.runtime.values import Record, Value, labels_of, with_labels

_ROUNDING = 1e-8  # of a symmetric matrix, relative to its largest element


@built_in("transpose([[1, 2], [3, 4]])")
def transpose(x: Value) -> Value:
    """Rows become columns. A vector stays as it is."""
    node = coerce.numbers(x, "The argument of transpose")
    if node.ndim < 2:
        return x
    labels = labels_of(x)
    return with_labels(g.transpose(node), (*labels[:-2], labels[-1], labels[-2]))


def _inverse(run: Context, x: Node) -> Node:
    singular = Problem(
        "value",
        "This matrix is singular, so it has no inverse.",
        "Look for a column that repeats others.",
    )
    inverse = existing(run, g.inverse(x), [x], singular)
    if not x.free and not has_gaps(x):
        # The Bauer-Skeel condition number, which the scale of the rows does not affect.
        condition = np.abs(g.value_of(inverse)) @ np.abs(g.value_of(x))
        if not np.diagonal(condition).max() < 1e15:
            raise singular
    return inverse


@built_in("inv([[2, 0], [0, 4]])")
def inv(run: Context, x: Square) -> Node:
    """The inverse of a matrix."""
    return _inverse(run, x)


@built_in("det([[1, 2], [3, 4]])")
def det(x: Square) -> Node:
    """The determinant."""
    return g.determinant(x)


@built_in("solve([[2, 0], [0, 4]], [1, 1])")
def solve(run: Context, a: Square, b: Value) -> Value:
    """The x for which a @ x equals b."""
    found = operators.matrix_product(_inverse(run, a), b)
    if isinstance(found, g.Constant) and not found.method and not a.free and not has_gaps(a):
        return g.constant(np.linalg.solve(g.value_of(a).astype(float), coerce.known(b)))
    return found


@built_in("cholesky([[4, 2], [2, 2]])")
def cholesky(run: Context, x: Square) -> Node:
    """The lower triangular L for which L @ transpose(L) equals x."""
    problem = Problem("value", "cholesky needs a symmetric, positive definite matrix.")
    if run.offence(g.absolute(x - g.transpose(x)) > _ROUNDING * g.reduce("max", g.absolute(x))):
        raise problem
    return existing(run, g.cholesky(x), [x], problem)


@built_in("diag([1, 2])\ndiag([[1, 2], [3, 4]])")
def diag(x: Node) -> Node:
    """The matrix with a vector on its diagonal, or the diagonal of a matrix."""
    if x.ndim == 1:
        return g.where(g.value_of(eye(x.size)) > 0, x, 0.0)
    return g.diagonal(coerce.square(x, "The argument of diag"))


@built_in("eye(2)")
def eye(n: int) -> Node:
    """The identity matrix with n rows."""
    g.require_size([n, n])
    return g.constant(np.eye(n))


@built_in("outer([1, 2], [3, 4, 5])")
def outer(a: Value, b: Value) -> Value:
    """The matrix of a[i] * b[j]."""
    product = g.outer(coerce.vector(a, "The a of outer"), coerce.vector(b, "The b of outer"))
    return with_labels(product, labels_of(a) + labels_of(b))


@built_in("kron(eye(2), [[1, 2], [3, 4]])")
def kron(a: Node, b: Node) -> Node:
    """The Kronecker product of two matrices, or of two vectors: a block a[i, j] * b for each."""
    if a.ndim != b.ndim or not 0 < a.ndim <= 2:
        raise Problem("type", "kron needs two matrices, or two vectors.")
    blocks = g.reshape(a, [n for side in a.shape for n in (side, 1)])
    within = g.reshape(b, [n for side in b.shape for n in (1, side)])
    return g.reshape(blocks * within, [n * m for n, m in zip(a.shape, b.shape, strict=True)])


def _spectrum(x: Array) -> Array:
    """The eigenvalues in the first row and the vectors under them; NaN unless all are real."""
    if np.isfinite(x).all():
        is_symmetric = np.abs(x - x.T).max() <= _ROUNDING * np.abs(x).max()
        values, vectors = np.linalg.eigh(x) if is_symmetric else np.linalg.eig(x)
        if np.isrealobj(values):
            signs = np.sign(vectors[np.abs(vectors).round(12).argmax(0), np.arange(len(x))])
            return np.vstack([values, vectors * signs])[:, np.argsort(-values, kind="stable")]
    return np.full((len(x) + 1, len(x)), np.nan)


@built_in("eigen([[2, 1], [1, 2]]).values")
def eigen(run: Context, x: Square) -> Record:
    """The eigenvalues, largest first, as `.values`, and unit eigenvectors as the columns of
    `.vectors`, each with its largest element positive."""
    n = x.shape[0]

    def spectra(stack: Array) -> Array:
        return np.stack([_spectrum(each) for each in np.moveaxis(stack.astype(float), -1, 0)], -1)

    problem = Problem("value", "eigen needs a finite matrix whose eigenvalues are all real.")
    found = existing(run, g.opaque(spectra, (n + 1, n), x, cost=n**3), [x], problem)
    return Record({"values": g.take(found, 0), "vectors": g.take(found, np.arange(1, n + 1))})


@built_in("columns(1, [2, 3, 4])")
def columns(*parts: Value) -> Value:
    """A matrix from vectors and matrices side by side. A single number fills its column."""
    nodes = [coerce.numbers(part, "A column") for part in parts]
    arrays = [node for node in nodes if node.shape]
    if not arrays or max(node.ndim for node in arrays) > 2:
        raise Problem("type", "columns needs at least one vector or matrix.")
    rows = shapes.common_labels([labels_of(part)[:1] for part in parts])
    n = arrays[0].shape[0]
    for node in arrays:
        if node.shape[0] != n:
            raise shapes.unequal(arrays[0].shape, node.shape)
    # Joined as rows and then transposed: one copy, in which each column is contiguous.
    blocks = [
        g.transpose(x) if x.ndim == 2 else g.reshape(g.broadcast(x, (n,)), (1, n)) for x in nodes
    ]
    joined = g.transpose(g.concatenate(blocks))
    return with_labels(g.number(joined) if joined.is_truth else joined, (*rows, None))


@built_in("matrix({a: [1, 2], b: [3, 4]})")
def matrix(table: Value) -> Value:
    """A table's columns as a matrix."""
    if not isinstance(table, Record):
        node = coerce.numbers(table, "The argument of matrix")
        return table if node.ndim == 2 else columns(table)
    shapes.rows_of(table)
    return columns(*[coerce.numbers(x, f"The column {name}") for name, x in table.fields.items()])
