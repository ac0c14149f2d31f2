"""Reading an expression as a weighted sum of terms."""

from collections.abc import Iterable

import numpy as np

from bayeslang.graph import pointwise as el
from bayeslang.graph.algebra import linear_arguments
from bayeslang.graph.arrays import broadcast, flatten, scatter, take, total, unbroadcast
from bayeslang.graph.derivative import pull_back
from bayeslang.graph.linear_algebra import dot
from bayeslang.graph.node import Constant, Node, constant, equals, value_of, walk
from bayeslang.graph.powers import powers_of, product_of
from bayeslang.graph.repeats import without_repeats

_COSTLY = {"lgamma", "lbeta", "log_multichoose", "log", "log1p"}
_KEEP_FINITE = {"add", "subtract", "negative", "multiply", "square", "exp", "sum", "matmul"}


class Sum:
    """A known number plus sum(weight * term) for each term; the weights are known arrays.

    Sums over rows go into the weights wherever they can, which is what makes statistics
    sufficient: sum(y * log(rate)) becomes the term log(rate) with the weight sum(y).
    """

    def __init__(self, roots: Iterable[Node] = ()) -> None:
        self.constant = 0.0
        self.terms: dict[Node, Node] = {}
        self._spread(add_all(map(total, roots)), constant(1))

    def _spread(self, root: Node, root_weight: Node) -> None:
        weights = {root: root_weight}
        for node in reversed(walk([root], _passes_weight)):
            weight = weights.pop(node, None)
            if weight is None or equals(weight, 0):
                continue
            if not node.free:
                self.constant += float(value_of(total(el.times(weight, node))))
            elif _passes_weight(node):
                for i, arg in enumerate(node.args):
                    if arg.free or _adds(node, i):
                        part = pull_back(node, weight, i, masked=True)
                        if part is not None:
                            weights[arg] = weights[arg] + part if arg in weights else part
            elif not self._split(node, weight):
                self.terms[node] = self.terms[node] + weight if node in self.terms else weight

    def _split(self, node: Node, weight: Node) -> bool:
        """Take apart a guard, or a product in which only one factor has rows."""
        if el.is_guard(node) and not equals(node.args[1], 0):
            for part in (el.guard(node.args[0], 0.0), node.args[1]):
                self._spread(part, unbroadcast(weight, part.shape))
            return True
        if node.op not in ("multiply", "divide", "square", "power") or not node.shape:
            return False
        scale, powers = powers_of(node)
        if any(base.shape and p == 2 for base, p in powers.items()):
            return False  # a sum of squares stays whole, with its precision
        scalars = {base: p for base, p in powers.items() if not base.shape}
        rows = product_of({base: p for base, p in powers.items() if base.shape})
        if not scalars and equals(scale, 1):
            return False
        inner = Sum()
        inner._spread(rows, unbroadcast(el.times(weight, scale), rows.shape))
        for part in [constant(inner.constant), *inner.parts()]:
            self._spread(part * product_of(scalars), constant(1))
        return True

    def parts(self) -> list[Node]:
        """The terms as scalars, without the known number."""
        return [weighted(weight, term) for term, weight in self.terms.items()]


def weighted(weight: Node, term: Node) -> Node:
    """sum(weight * term), in which a weight of zero silences even an infinite term."""
    may_repeat = term.op in _COSTLY and not any(v.shape for v in term.free)
    if may_repeat and (merged := without_repeats([term])[0]).op == "take":
        term, same = merged.args
        weight = scatter(broadcast(weight, merged.shape), same, term.shape[0])
    return _weigh(weight, term)


def _weigh(weight: Node, term: Node) -> Node:
    assert isinstance(weight, Constant)
    if equals(weight, weight.bounds[0]):
        return weight.bounds[0] * total(term)
    if weight.value.all():
        return dot(weight, term)
    used = np.flatnonzero(weight.value)
    rows = take(flatten(term), used)
    # Picking most of the rows would repeat work that the other terms do on all of them.
    if 8 * len(used) > term.size and rows.free == term.free and _stays_finite(term):
        return dot(weight, term)
    return _weigh(take(flatten(weight), used), rows)


def _stays_finite(root: Node) -> bool:
    """Whether nothing but overflow can make it infinite or NaN."""

    def keeps_finite(node: Node) -> bool:
        if not node.args:
            return bool(node.free or np.isfinite(node.bounds).all())
        if node.op in ("divide", "sqrt"):
            return node.args[-1].bounds[0] > 0
        if node.op == "take":
            return not node.args[1].free
        return node.op in _KEEP_FINITE or bool(node.primitive.moves)

    return all(map(keeps_finite, walk([root])))


def _passes_weight(node: Node) -> bool:
    varies = [i for i, arg in enumerate(node.args) if arg.free]
    if node.op == "times" and varies == [0]:
        return bool(np.isfinite(node.args[1].bounds).all())
    return bool(varies) and linear_arguments(node, varies)


def _adds(node: Node, i: int) -> bool:
    """Whether a known argument adds to the value, rather than scaling or steering it."""
    return node.op in ("add", "subtract", "concatenate") or (node.op == "where" and i > 0)


def add_all(nodes: Iterable[Node]) -> Node:
    parts = list(nodes) or [constant(0)]
    while len(parts) > 1:  # in pairs, to keep the graph shallow
        parts = [sum(parts[i + 1 : i + 2], parts[i]) for i in range(0, len(parts), 2)]
    return parts[0]
