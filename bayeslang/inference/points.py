"""Weighted points that stand for a distribution, and the error of what is read from them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Constant, Node, Variable
from bayeslang.inference.diagnostics import kish_ess
from bayeslang.provenance import Provenance

Values = dict[Variable, Array]

GROUPS = 32  # stretches of draws that count as independent when an error is estimated
FEW = 6 * GROUPS  # draws that still give an error
_HALVES = reduce(np.kron, [np.array([[1, 1], [1, -1]])] * 5)[1:] > 0  # a Hadamard matrix's rows
_KEPT = 25_000_000  # numbers that one set of points remembers
_COSTLY = 100  # elements in the arguments of an opaque function whose result is worth keeping
FEW_OTHERS = 8  # of the other weights, enough for an error where each costs a search or an integral


@dataclass(eq=False)
class Points:
    """The nodes of a rule, the terms of a sum, or draws, along the last axis of each value."""

    values: Values
    weights: Array
    method: Provenance
    rivals: Callable[[], list[Array]] | None = None  # the weights of coarser rules, if any
    is_random: bool = False
    ess: float = math.inf  # of the draws, for the quantity that they know least well
    chains: int = 0  # the draws lie chain after chain
    convergence: Mapping[Variable, tuple[Array, Array]] = field(default_factory=dict)  # ESS, R-hat
    holders: Mapping[Node, Variable] = field(default_factory=dict)  # stand for whole expressions
    can_refine: bool = False  # they are the nodes of panels, which can be split
    is_thinned: bool = False  # some stand for a whole stretch of a long range of whole numbers

    @staticmethod
    def drawn(values: Values, method: Provenance, weights: Array = None) -> Points:
        if weights is None:
            count = g.batch_of(values.values())
            weights = np.full(count, 1 / count)
        if not weights.all():  # an impossible draw would make whatever is computed from it NaN
            at = np.where(weights > 0, np.arange(len(weights)), weights.argmax())
            values = {v: x[..., at] for v, x in values.items()}
        return Points(values, weights, method, is_random=True, ess=kish_ess(weights))

    @property
    def count(self) -> int:
        return len(self.weights)

    @cached_property
    def others(self) -> list[Array]:
        """Weights that are wrong by about the error: a coarser rule's, or half of the draws'.

        The halves are balanced (McCarthy 1969), so for a mean they give the batch-means error.
        """
        if self.rivals or not self.is_random:
            return self.rivals() if self.rivals else []
        halves = self.weights * _HALVES[:, np.arange(self.count) * GROUPS // self.count]
        return [half / half.sum() for half in halves if half.any()]

    @property
    def weighings(self) -> Array:
        """A row of its own weights, and under it the others."""
        return np.array([self.weights, *self.others])

    def error(self, gaps: Sequence[Array]) -> Array:
        return error_from(gaps, self.is_random)

    def average(self, values: Array) -> Constant:
        mean = average(values, self.weights)
        gaps = np.moveaxis(average(values, np.transpose(self.others)), -1, 0) if self.others else ()
        error = self.error([other - mean for other in gaps])
        return Constant(mean, np.where(np.isfinite(mean), error, 0), self.method)

    def express(self, node: Node) -> Node:
        return g.substitute(node, self.holders) if self.holders else node

    def evaluate(self, node: Node) -> Array:
        return self.evaluate_all([node])[0].astype(float, copy=False)

    def evaluate_all(self, nodes: Sequence[Node]) -> list[Array]:
        """As numbers, or as truth values where the nodes are those."""
        kinds = [bool if node.is_truth else float for node in nodes]
        nodes = [self.express(node) for node in nodes]
        kept, values = self._remembered
        for node in g.walk(nodes, lambda n: n.op != "opaque"):
            is_costly = node.op == "opaque" and sum(arg.size for arg in node.args) > _COSTLY
            if is_costly and node not in kept and self._has_room_for(node):
                holder = Variable("kept", node.shape, node.bounds)
                values[holder], kept[node] = g.evaluate([node], values)[0], holder
        found = g.evaluate(g.substitute_all(nodes, kept), values)
        typed = zip(found, kinds, strict=True)
        return [g.widen(x, self.count).astype(kind, copy=False) for x, kind in typed]

    @cached_property
    def _remembered(self) -> tuple[dict[Node, Variable], Values]:
        """Costly results are kept for the next question."""
        return {}, dict(self.values)

    def _has_room_for(self, node: Node) -> bool:
        return self.count * sum(each.size for each in [node, *self._remembered[0]]) <= _KEPT

    def holding(self, nodes: Sequence[Node], found: Sequence[Array]) -> Points:
        """The same weights on these values of the nodes."""
        pairs = zip(nodes, found, strict=True)
        held = {node: x.astype(float, copy=False) for node, x in pairs if node.free}
        holders = {node: Variable("held", node.shape) for node in held}
        return replace(self, values={holders[n]: x for n, x in held.items()}, holders=holders)

    def where(self, kept: Array) -> Points:
        weights, *others = [w[kept] / w[kept].sum() for w in (self.weights, *self.others)]
        values = {v: x[..., kept] for v, x in self.values.items()}
        return replace(self, values=values, weights=weights, rivals=others.copy)

    @cached_property
    def few(self) -> Points:
        """`FEW` of the draws, of equal weight, for what is too costly to read at all of them."""
        values = self.resampled(np.random.default_rng(0), FEW)
        return replace(self, values=values, weights=np.full(FEW, 1 / FEW), rivals=None)

    def resampled(self, rng: np.random.Generator, count: int) -> Values:
        chosen = resample(self.weights, rng, count)
        return {v: x[..., chosen] for v, x in self.values.items()}


def error_from(gaps: Sequence[Array], is_random: bool) -> Array:
    """The error of a number that changes by these gaps under other weights.

    A few random gaps say little about their own spread. The factor is the ratio of Student's
    quantile to the Normal's at three errors, to first order (Fisher 1925).
    """
    if not len(gaps):
        return 0.0
    if is_random:
        return np.sqrt(np.mean(np.square(gaps), axis=0)) * (1 + 2.5 / len(gaps))
    return np.max(np.abs(gaps), axis=0)


def average(values: Array, weights: Array) -> Array:
    """A weight of zero silences even an infinite value."""
    mean = values @ weights
    if np.isfinite(mean).all():
        return mean
    return np.where((weights != 0).reshape(len(weights), -1).any(1), values, 0) @ weights


def resample(weights: Array, rng: np.random.Generator, count: int) -> Array:
    """Systematic resampling (Kitagawa 1996), which keeps the order."""
    running = np.cumsum(weights.clip(0))
    return np.searchsorted(running, (np.arange(count) + rng.random()) / count * running[-1])
