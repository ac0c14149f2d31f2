"""Sums of squares: finding them in a log density, and reducing their rows to sufficient ones."""

from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Node
from bayeslang.inference.rewrites.affine import Term, affine_terms, widest_product
from bayeslang.numerics.matrices import triangle

_BLOCK_ROWS = 2048  # rows factorised at a time, so that they stay in the cache
_BLOCKS_A_TASK = 32  # that one thread takes at a time
_SHORT, _WORTH = 8, 0.7  # rows too few to compress; the share that a compression may leave
_ROUNDING = 1e-14  # of a column's length, what is left of one that the others explain


class Squares(NamedTuple):
    """-1/2 sum(weight * precision * residual ^ 2): the weight known, the precision not."""

    residual: Node
    weight: Array  # a scalar, or one for each element of the flattened residual
    precision: Node  # likewise
    is_signed: bool = False  # some precisions may be negative, so that they have no root

    @property
    def is_noise(self) -> bool:
        """Whether every row has a variance."""
        return not self.is_signed and bool(np.all(self.weight > 0))


def as_squares(
    term: Node, weight: Node, variables: frozenset[g.Variable] | None = None
) -> Squares | None:
    """Read a term of a `Sum` as squares of something that depends on the variables."""
    if term.op == "signed_square" and variables and variables.isdisjoint(term.args[0].free):
        parts = -2 * weight * term.args[0], term.args[1]
        precision, residual = (g.flatten(g.broadcast(x, term.shape)) for x in parts)
        return Squares(residual, 1.0, precision, True)
    if term.op == "times":
        term = term.args[0] * term.args[1]
    known, powers = g.powers_of(term)
    squared = [base for base, p in powers.items() if p == 2]
    if variables is not None:
        squared = [base for base in powers if not base.free.isdisjoint(variables)]
        if len(squared) != 1 or powers[squared[0]] != 2:
            return None
    if not squared:
        return None
    base = max(squared, key=lambda node: node.size)
    weights = -2 * g.value_of(g.times(weight, known))
    if not (weights >= 0).all() or not np.isfinite(weights).all():
        return None
    precision = g.product_of({other: p for other, p in powers.items() if other is not base})
    weights = np.broadcast_to(weights, term.shape).reshape(-1)
    return Squares(
        g.flatten(g.broadcast(base, term.shape)),
        weights[0] if len(weights) and weights.min() == weights.max() else weights,
        g.flatten(g.broadcast(precision, term.shape)) if precision.shape else precision,
    )


def root_of(precision: Node) -> Node:
    _, powers = g.powers_of(precision)
    even = all(p % 2 == 0 or g.is_nonnegative(base) for base, p in powers.items())
    return g.product_of({base: p / 2 for base, p in powers.items()}) if even else g.sqrt(precision)


def sufficient(total: g.Sum) -> list[Node]:
    """The parts of a sum, with long sums of squares replaced by short ones of equal value."""
    parts = []
    for term, weight in total.terms.items():
        short = None
        if term.op == "square" and (pair := whitened(term.args[0])):
            short = _scatter_rows(*pair, weight)
        elif term.size > _SHORT and (squares := as_squares(term, weight)):
            short = None if squares.precision.shape else _compress(squares)
        parts.append(g.weighted(weight, term) if short is None else short)
    return parts


def whitened(node: Node) -> tuple[Node, Node] | None:
    """(rows, S), when the node is rows @ whitener(S): its squares are linear in inverse(S)."""
    product = node.args[0] if node.op == "reshape" else node
    if product.op == "matmul" and product.args[1].op == "whitener":
        return g.reshape(product.args[0], node.shape), product.args[1].args[0]
    return None


def _scatter_rows(rows: Node, spread: Node, weight: Node) -> Node | None:
    """Known rows around one mean, as their own mean and the triangle of their scatter."""
    data, mean = rows.args if rows.op == "subtract" else (rows, g.constant(0))
    if data.free or data.ndim != 2 or mean.ndim > 1 or spread.ndim > 2:
        return None
    if data.shape[0] <= data.shape[1] + 1 or not g.equals(weight, weight.bounds[0]):
        return None
    table = g.value_of(data)
    centre = table.mean(0)
    parts = [triangle(table - centre), np.sqrt(len(table)) * (centre - mean)]
    squares = [g.square(g.row_times(g.as_node(part), g.whitener(spread))) for part in parts]
    return weight.bounds[0] * g.add_all(map(g.total, squares))


def _compress(squares: Squares) -> Node | None:
    """Rows that use the same elements are replaced by the triangle of their QR factorisation.

    Unlike sums of products, this loses no digits to offsets or to collinear columns.
    """
    rows = squares.residual.size
    if widest_product([squares.residual]) > rows:
        return None
    columns: dict[object, Term] = {}
    for term in affine_terms(squares.residual, lambda _: True):
        if term.scale.shape:
            return None
        key = (term.atom, term.scale, id(term.index) if np.ndim(term.index) else int(term.index))
        twin = columns.get(key)
        columns[key] = term._replace(weight=term.weight + twin.weight) if twin else term
    terms = sorted(columns.values(), key=lambda term: term.atom is None)
    group, count = np.zeros((), int), 1
    for index in {id(t.index): t.index for t in terms if np.ndim(t.index)}.values():
        distinct, group = np.unique(group * (index.max() + 1) + index, return_inverse=True)
        count = len(distinct)
    if count * max(len(terms) - 1, 1) + 1 > _WORTH * rows:
        return None
    root = np.sqrt(squares.weight)
    if count == 1:
        triangles, first = _triangle(terms, root, rows)[None], np.zeros(1, int)
    else:
        weighted = [np.broadcast_to(term.weight * root, rows) for term in terms]
        triangles = _triangles(weighted, group, count)
        first = np.empty(count, int)
        first[group] = np.arange(rows)
    owner = np.repeat(first, triangles.shape[1])
    table = triangles.reshape(-1, len(terms))
    leftover = 0.0
    if terms[-1].atom is None and not terms[-1].scale.free:  # rows that hold only a number
        alone = ~table[:, :-1].any(1)
        leftover = float(np.sum((table[alone, -1] * g.value_of(terms[-1].scale)) ** 2))
        table, owner = table[~alone], owner[~alone]
    residual = _residual(terms, table, owner)
    return -0.5 * (g.total(g.square(residual) * squares.precision) + leftover * squares.precision)


def _residual(terms: list[Term], table: Array, owner: Array) -> Node:
    """Terms that take a fixed element of one array share one matrix product."""
    parts = []
    shared: dict[tuple[Node, Node], list[int]] = {}
    for j, term in enumerate(terms):
        if term.atom is not None and term.atom.size > 1 and not np.ndim(term.index):
            shared.setdefault((term.atom, term.scale), []).append(j)
        else:
            parts.append(term.rows(owner)._replace(weight=table[:, j].copy()).node())
    for (atom, scale), at in shared.items():
        elements = g.take(g.flatten(atom), np.array([terms[j].index for j in at]))
        parts.append(g.matmul(table[:, at], elements) * scale)
    return g.broadcast(g.add_all(parts), (len(table),))


def _triangle(terms: list[Term], root: Array, rows: int) -> Array:
    step = max(_BLOCK_ROWS, 4 * len(terms))

    def factorise(start: int) -> Array:
        stop = min(start + _BLOCKS_A_TASK * step, rows)
        blocks = -(-(stop - start) // step)
        table = np.zeros((len(terms), blocks * step if blocks > 1 else stop - start))
        for row, term in zip(table, terms, strict=True):
            row[: stop - start] = term.weight[start:stop] if np.ndim(term.weight) else term.weight
        table[:, : stop - start] *= root[start:stop] if np.ndim(root) else root
        stacked = table.reshape(len(terms), blocks, -1).transpose(1, 2, 0)
        return triangle(stacked).reshape(-1, len(terms))

    starts = range(0, rows, _BLOCKS_A_TASK * step)
    parts = g.in_parallel(factorise, starts) if len(starts) > 1 else [factorise(0)]
    return triangle(np.concatenate(parts))


def _triangles(columns: list[Array], group: Array, count: int) -> Array:
    """Modified Gram-Schmidt within every group at once."""
    triangles = np.zeros((count, len(columns), len(columns)))
    lengths = [np.sqrt(np.bincount(group, column**2, count)) for column in columns]
    for i in range(len(columns)):
        length = np.sqrt(np.bincount(group, columns[i] ** 2, count))
        if i < len(columns) - 1:
            length[length < _ROUNDING * lengths[i]] = 0
        triangles[:, i, i] = length
        unit = columns[i] / np.where(length > 0, length, np.inf)[group]
        for j in range(i + 1, len(columns)):
            triangles[:, i, j] = np.bincount(group, unit * columns[j], count)
            columns[j] = columns[j] - unit * triangles[group, i, j]
    return triangles
