"""A sparse positive definite matrix in a graph, and the Normal that has it as its precision."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.structured.base import STANDARD, Structured, Supply
from bayeslang.graph import Array, Node, Shape, Variable
from bayeslang.graph.node import Work, define
from bayeslang.numerics.sparse import Factorised, Pattern

# weight * x², where the weight may be negative: only the sum of such terms is sure to be positive.
signed_square = g.elementwise(
    "signed_square", lambda weight, x: weight * x * x,
    lambda weight, x, y: g.square(x), lambda weight, x, y: 2 * weight * x,
)  # fmt: skip


def _factorised(pattern: Pattern, entries: Array) -> Factorised:
    return Factorised(pattern, entries.astype(float, copy=False))


def _log_det_pullback(node: Node, cotangent: Node, _: int) -> Node:
    (pattern,), (entries,) = node.static, node.args
    inverse = g.opaque(
        lambda x: _factorised(pattern, x).selected_inverse(), entries.shape, entries,
        cost=2 * pattern.cost,
    )  # fmt: skip
    return cotangent * inverse * (1 + (np.arange(entries.size) >= pattern.size))


define(
    "sparse_log_det",
    lambda node: lambda entries: _factorised(node.static[0], entries).log_det,
    lambda *_: (),
    _log_det_pullback,
    work=lambda node: Work(node.static[0].stages, node.static[0].cost),
)


def _for_each(function: Callable[..., Node], *vectors: Node) -> Node:
    """A function of vectors, for arrays of them."""
    holders = [Variable("vector", x.shape[-1:]) for x in vectors]
    return g.for_each_element(function(*holders), dict(zip(holders, vectors, strict=True)))


def log_det(pattern: Pattern, entries: Node) -> Node:
    scalar, rest = g.scalar_and_array(entries)
    if not g.is_nonnegative(scalar) or rest.shape != entries.shape:
        scalar, rest = g.constant(1), entries
    found = _for_each(lambda x: g.apply("sparse_log_det", x, static=(pattern,)), rest)
    return pattern.size * g.log(scalar) + found


def colour(factor: Factorised, z: Node, transposed: bool = False) -> Node:
    """White noise on the last axis, turned into values that have this known precision."""
    solve = factor.whiten if transposed else factor.colour

    def run(values: Array) -> Array:
        columns = np.moveaxis(values, -2, 0)
        return np.moveaxis(solve(columns.reshape(len(columns), -1)).reshape(columns.shape), 0, -2)

    def pullback(node: Node, cotangent: Node, _: int) -> Node:
        return colour(factor, cotangent, not transposed)

    return g.opaque(run, z.shape, z, pullback=pullback)


class SparseNormal(Structured):
    """An MvNormal by the entries of its precision: the diagonal, then one for each linked pair."""

    name, ranks = "MvNormal", (1, 1)

    def __init__(self, mean: Node, entries: Node, pairs: tuple[Array, Array]) -> None:
        """The pairs lie below the diagonal, in the order of the rows."""
        super().__init__(mean.shape[-1], mean, entries)
        self.pairs, self.pattern = pairs, Pattern(self.size, *pairs)

    def parameters(self) -> dict[str, Any]:
        return {"mean": self.args[0], "precision": f"sparse, with {len(self.pairs[0])} links"}

    def log_density(self, x: Node) -> Node:
        """x' Q x is a sum over the links of squared differences, and over the elements of
        squares; the weights are minus the links' entries, and the sums of the rows."""
        (mean, entries), (a, b), size = self.args, self.pairs, self.size
        links = g.take_last(entries, size + np.arange(len(a)))
        ends = _for_each(lambda each: g.scatter(each, a, size) + g.scatter(each, b, size), links)
        x, sums = x - mean, g.take_last(entries, np.arange(size)) + ends
        squares = (
            signed_square(-links, g.take_last(x, a) - g.take_last(x, b)),
            signed_square(sums, x),
        )
        half = (log_det(self.pattern, entries) - g.add_all(map(g.sum_last, squares))) / 2
        return half - size * g.LOG_ROOT_TAU

    def curvatures(self) -> tuple[Node, Array]:
        return g.take_last(self.args[1], np.arange(self.size)), np.full(self.size, -1)

    def innovate(self, supply: Supply, batch: Shape) -> Node:
        (mean, entries), z = self.args, supply(STANDARD, (*batch, self.size))
        scalar, rest = g.scalar_and_array(entries)
        if not rest.free and rest.ndim == 1:
            factor = Factorised(self.pattern, g.value_of(rest)[:, None])
            return mean + colour(factor, z) / g.sqrt(scalar)

        def run(entries: Array, z: Array) -> Array:
            return _factorised(self.pattern, entries).colour(z)

        one = partial(g.opaque, run, (self.size,), cost=self.pattern.cost)
        return mean + _for_each(one, entries, z)
