"""The sparse normal equations of a quadratic in some variables, as a graph in the others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Node
from bayeslang.inference.rewrites.affine import Term
from bayeslang.numerics.sparse import Pattern


class Quadratic(NamedTuple):
    """pull @ r - r @ precision @ r / 2, in a vector r of `rows` that is the sum of the terms."""

    terms: Sequence[Term]
    rows: int
    precision: Node  # a scalar, one for each row, or one matrix for each run of as many rows
    pull: Node = g.constant(0)


class _Entries(NamedTuple):
    """Those of a design matrix that share a scale, which is a scalar or has one for each row."""

    row: Array
    column: Array
    value: Array
    scale: Node

    def select(self, kept: Array) -> _Entries:
        return _Entries(self.row[kept], self.column[kept], self.value[kept], self.scale)

    def coefficients(self) -> Node:
        return self.value * _at(self.scale, self.row)


class System(NamedTuple):
    pattern: Pattern
    numbers: Node  # the pattern's given entries, then the right-hand side
    wide: list[Node]  # vectors whose outer products are still to be added to the matrix


def normal_equations(
    parts: Sequence[Quadratic], starts: Mapping[Any, int], size: int, widest: float = np.inf
) -> System:
    """`starts` places the variables. A row with more than `widest` entries is kept apart."""
    products: list[tuple[Array, Array, Node]] = []
    right, wide = [], []
    for terms, rows, precision, pull in parts:
        design = _design(terms, starts, rows, size)
        offset = g.broadcast(g.add_all(t.node() for t in terms if t.atom not in starts), (rows,))
        right += [
            (x.column, x.coefficients() * _at(pull - _weighed(offset, precision), x.row))
            for x in design
        ]
        if g.equals(precision, 0):
            continue
        counts = sum(np.bincount(x.row, minlength=rows) for x in design)
        for row in np.flatnonzero((counts > widest) & (precision.ndim < 2)):
            own = [(x.column, x.coefficients()) for x in (y.select(y.row == row) for y in design)]
            wide.append(scattered(own, size) * g.sqrt(_at(precision, row)))
            design = [x.select(x.row != row) for x in design]
        for first, second in combinations_with_replacement(design, 2):
            products.append(_products(first, second, precision))
    ends = [np.concatenate([np.zeros(0, int)] + [p[k] for p in products]) for k in (0, 1)]
    pattern = Pattern(size, *ends)
    slots = np.split(pattern.slot_of(*ends), np.cumsum([len(p[0]) for p in products]))
    pieces = [(slot, p[2]) for slot, p in zip(slots, products, strict=False)]
    pieces += [(pattern.given + column, value) for column, value in right]
    return System(pattern, scattered(pieces, pattern.given + size), wide)


def _at(node: Node, rows: Array) -> Node:
    """With a scalar factor kept outside, so that the rest can fold."""
    scalar, array = g.scalar_and_array(node)
    return scalar * (g.take(array, rows) if array.shape else array)


def _weighed(vector: Node, precision: Node) -> Node:
    if precision.ndim < 2:
        return precision * vector
    side = precision.shape[-1]
    return g.flatten(g.row_times(g.reshape(vector, (vector.size // side, side)), precision))


def _design(
    terms: Sequence[Term], starts: Mapping[Any, int], rows: int, size: int
) -> list[_Entries]:
    """In the order of the rows, with no zero and no cell twice."""
    by_scale: dict[Node, list[tuple[Array, Array]]] = {}
    for atom, index, weight, scale in [term for term in terms if term.atom in starts]:
        weights = np.broadcast_to(weight, rows)
        used = np.flatnonzero(weights)
        cells = used * size + starts[atom] + np.broadcast_to(index, rows)[used]
        by_scale.setdefault(scale, []).append((cells, weights[used]))
    found = []
    for scale, listed in by_scale.items():
        cells, values = map(np.concatenate, zip(*listed, strict=True))
        distinct, which = np.unique(cells, return_inverse=True)
        entries = _Entries(*np.divmod(distinct, size), np.bincount(which, values), scale)
        found.append(entries.select(entries.value != 0))
    return found


def _products(first: _Entries, second: _Entries, precision: Node) -> tuple[Array, Array, Node]:
    """For each two entries that the precision ties: their columns, and what they add there."""
    side = precision.shape[-1] if precision.ndim == 2 else 1
    runs = second.row // side
    start = np.searchsorted(runs, first.row // side)
    stop = (
        np.arange(1, len(runs) + 1)
        if first is second
        else np.searchsorted(runs, first.row // side, "right")
    )
    i = np.repeat(np.arange(len(start)), stop - start)
    j = np.arange(len(i)) + np.repeat(stop - np.cumsum(stop - start), stop - start)
    a, b = first.column[i], second.column[j]
    twice = 1 + ((a == b) & ((first is not second) | (i != j)))  # both halves meet on the diagonal
    at = first.row[i] if side == 1 else first.row[i] % side * side + second.row[j] % side
    tie = _at(g.flatten(precision) if precision.shape else precision, at)
    scales = _at(first.scale, first.row[i]) * _at(second.scale, second.row[j])
    return a, b, twice * first.value[i] * second.value[j] * scales * tie


def scattered(pieces: Sequence[tuple[Array, Node]], length: int) -> Node:
    """The sum of values by position. A scalar factor is taken out, so that the rest can fold."""
    groups: dict[Node, list[tuple[Array, Node]]] = {}
    for at, value in [piece for piece in pieces if len(piece[0])]:
        scalar, rest = g.scalar_and_array(value)
        groups.setdefault(scalar, []).append((at, g.broadcast(rest, at.shape)))
    fixed, varying = {}, []
    for scalar, group in groups.items():
        values = g.concatenate([value for _, value in group])
        sums = g.scatter(values, np.concatenate([at for at, _ in group]), length)
        if sums.free:
            varying.append(scalar * sums)
        else:
            fixed[scalar] = g.value_of(sums)
    if fixed:
        varying.append(g.matmul(np.column_stack(list(fixed.values())), g.stack(list(fixed))))
    return g.broadcast(g.add_all(varying), (length,))
