"""Summing out a discrete variable: all elements at once, when each has rows of its own."""

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.discrete import Categorical
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.joint import Joint
from bayeslang.inference.rewrites.step import Step

MAX_WORK = 20_000_000  # elements in the largest array, for one point


def reach_of(root: Node, x: Variable) -> tuple[Array, Array]:
    """For each element of the root, the first and the last element of x that it may depend on.

    One that depends on none has the last -1.
    """
    places = np.arange(x.size).reshape(x.shape)
    first = x.size - 1 - _largest(root, x, x.size - 1 - places)
    return first.ravel(), _largest(root, x, places).ravel()


def _largest(root: Node, x: Variable, marks: Array) -> Array:
    found: dict[Node, Array] = {x: marks}
    for node in g.walk([root], lambda n: x in n.free):
        if node in found or x not in node.free:
            continue
        each = [found.get(arg, np.full(arg.shape, -1)) for arg in node.args]
        moves = node.primitive.moves
        if node.primitive.elementwise or node.op == "lookup":
            layers = each if node.primitive.elementwise else each[:1]
            found[node] = np.max([np.broadcast_to(o, node.shape) for o in layers], axis=0)
        elif node.op == "take" and x not in node.args[0].free:
            found[node] = np.broadcast_to(each[1].T, node.shape[::-1]).T
        elif moves and not g.free_in(node.args[moves.stop or len(each) :]):
            moved = range(len(each))[moves]
            args = [g.Constant(each[i]) if i in moved else a for i, a in enumerate(node.args)]
            found[node] = g.value_of(g.rebuild(node, args))
        elif node.op in ("sum", "max", "min", "log_sum_exp"):
            found[node] = each[0].max(node.static[0])
        else:
            found[node] = np.full(node.shape, x.size - 1)
    return found.get(root, np.full(root.shape, -1))


def scaled_sum(term: Node, x: Variable) -> tuple[Node, Node] | None:
    """The two factors of a scalar term, when just one holds x: first the other, then that."""
    known, powers = g.powers_of(term)
    inside = [base for base in powers if x in base.free]
    if term.shape or [powers[base] for base in inside] != [1] or inside[0] is term:
        return None
    return known * g.product_of({b: p for b, p in powers.items() if x not in b.free}), inside[0]


def by_element(terms: list[Node], x: Variable, back: int = 0) -> tuple[Node, Node] | None:
    """The log density split among the elements of x, and what belongs to none of them.

    An element's share may also depend on the `back` elements before it.
    """
    if not x.shape and sum(v.discrete for v in g.free_in(terms)) <= 1:
        return g.add_all(terms), g.constant(0)
    total = g.Sum(terms)
    shares: list[Node] = []
    rest: list[Node] = [g.constant(total.constant)]
    for term, weight in total.terms.items():
        if found := scaled_sum(term, x):
            factor, inner = weight * found[0], by_element([found[1]], x, back)
            if inner is None:
                return None
            shares.append(factor * g.flatten(inner[0]))
            rest.append(factor * inner[1])
            continue
        first, owner = reach_of(term, x)
        if (owner - first > back).any():
            return None
        values = g.flatten(g.times(weight, term))
        mine, others = np.flatnonzero(owner >= 0), np.flatnonzero(owner < 0)
        if len(mine):
            shares.append(g.scatter(g.take(values, mine), owner[mine], x.size))
        if len(others):
            rest.append(g.total(g.take(values, others)))
    return g.reshape(g.broadcast(g.add_all(shares), (x.size,)), x.shape), g.add_all(rest)


def sum_out(joint: Joint, x: Variable) -> Step | None:
    support = joint.supports[x]
    terms = joint.involving([x])
    widest = max([node.size for node in g.walk(terms, lambda n: x in n.free)], default=1)
    if not support.discrete or support.count * widest > MAX_WORK:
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
