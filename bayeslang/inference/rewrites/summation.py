"""Summing out a discrete variable: all elements at once, when each has rows of its own."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.discrete import Categorical
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.joint import Joint
from bayeslang.inference.rewrites.step import Step

Labels = Mapping[Variable, Array]  # the group of each element, from 0; or -1 for none
MAX_WORK = 20_000_000  # elements in the largest array, for one point


def reach_of(root: Node, x: Variable, places: Array = None) -> tuple[Array, Array]:
    """For each element of the root, the first and the last element of x that it may depend on.

    One that depends on none has the last -1. `places` number the elements in another order.
    """
    return _reach(root, _own_labels(x) if places is None else {x: places}, x.size)


def _own_labels(x: Variable) -> Labels:
    return {x: np.arange(x.size).reshape(x.shape)}


def _reach(root: Node, labels: Labels, count: int) -> tuple[Array, Array]:
    mirrored = {v: np.where(at < 0, -1, count - 1 - at) for v, at in labels.items()}
    first, last = (_largest(root, each, count).ravel() for each in (mirrored, labels))
    return count - 1 - first, last


def _largest(root: Node, labels: Labels, count: int) -> Array:
    def is_marked(node: Node) -> bool:
        return not node.free.isdisjoint(labels)

    found: dict[Any, Array] = dict(labels)
    for node in g.walk([root], is_marked):
        if node in found or not is_marked(node):
            continue
        each = [found.get(arg, np.full(arg.shape, -1)) for arg in node.args]
        moves = node.primitive.moves
        if node.primitive.elementwise or node.op == "lookup":
            layers = each if node.primitive.elementwise else each[:1]
            found[node] = np.max([np.broadcast_to(o, node.shape) for o in layers], axis=0)
        elif node.op == "take" and not is_marked(node.args[0]):
            found[node] = np.broadcast_to(each[1].T, node.shape[::-1]).T
        elif moves and not g.free_in(node.args[moves.stop or len(each) :]):
            moved = range(len(each))[moves]
            args = [g.Constant(each[i]) if i in moved else a for i, a in enumerate(node.args)]
            found[node] = g.value_of(g.rebuild(node, args))
        elif node.op in ("sum", "max", "min", "log_sum_exp"):
            found[node] = each[0].max(node.static[0])
        elif node.op == "scatter" and not node.args[1].free:
            found[node] = np.full(node.shape, -1)
            np.maximum.at(found[node], g.value_of(node.args[1]).astype(int), each[0])
        elif node.op == "matmul":
            rows, columns = each[0].max(-1, keepdims=True), each[1].max(-2, keepdims=True)
            found[node] = np.maximum(rows, columns)
        else:
            found[node] = np.full(node.shape, count - 1)
    return found.get(root, np.full(root.shape, -1))


def scaled_sum(term: Node, *x: Variable) -> tuple[Node, Node] | None:
    """The two factors of a scalar term, when just one holds any x: first the other, then that."""
    known, powers = g.powers_of(term)
    inside = [base for base in powers if not base.free.isdisjoint(x)]
    if term.shape or [powers[base] for base in inside] != [1] or inside[0] is term:
        return None
    return known * g.product_of({b: p for b, p in powers.items() if b not in inside}), inside[0]


def by_element(terms: list[Node], x: Variable, back: int = 0) -> tuple[Node, Node] | None:
    """The log density split among the elements of x, and what belongs to none of them.

    An element's share may also depend on the `back` elements before it.
    """
    if not x.shape and sum(v.discrete for v in g.free_in(terms)) <= 1:
        return g.add_all(terms), g.constant(0)
    split = by_label(terms, _own_labels(x), x.size, back)
    return split and (g.reshape(split[0], x.shape), split[1])


def by_label(
    terms: list[Node], labels: Labels, count: int, back: int = 0
) -> tuple[Node, Node] | None:
    """Likewise among so many groups of elements."""
    total = g.Sum(terms)
    shares: list[Node] = []
    rest: list[Node] = [g.constant(total.constant)]
    for term, weight in total.terms.items():
        if found := scaled_sum(term, *labels):
            factor, inner = weight * found[0], by_label([found[1]], labels, count, back)
            if inner is None:
                return None
            shares.append(factor * inner[0])
            rest.append(factor * inner[1])
            continue
        first, owner = _reach(term, labels, count)
        if (owner - first > back).any():
            return None
        values = g.flatten(g.times(weight, term))
        mine, others = np.flatnonzero(owner >= 0), np.flatnonzero(owner < 0)
        if len(mine):
            shares.append(g.scatter(g.take(values, mine), owner[mine], count))
        if len(others):
            rest.append(g.total(g.take(values, others)))
    return g.broadcast(g.add_all(shares), (count,)), g.add_all(rest)


def widest_of(terms: list[Node], x: Variable) -> int:
    """The size of the largest array on the way from x to the terms."""
    return max([node.size for node in g.walk(terms, lambda n: x in n.free)], default=1)


def sum_out(joint: Joint, x: Variable) -> Step | None:
    support = joint.supports[x]
    terms = joint.involving([x])
    if not support.discrete or support.count * widest_of(terms, x) > MAX_WORK:
        return None
    split = by_element(terms, x)
    if split is None:
        return None
    values = support.enumerate()
    candidates = g.constant(np.broadcast_to(values, (*x.shape, len(values))))
    logs = g.guard(support.contains(x), split[0])
    logs = g.move_axis(g.vectorise(logs, {x: g.move_axis(candidates, -1, 0)}), 0, -1)
    unowned = g.substitute(split[1], {x: g.take_last(candidates, 0)})
    rest = joint.without([x], g.total(g.log_sum_exp(logs)) + unowned)
    widened = {v: s.widest() if x in s.free else s for v, s in rest.supports.items()}
    note = f"summed out {x.name} over {len(values)} values"
    return Step(rest._replace(supports=widened), x, Categorical(g.softmax(logs), values), note)
