"""An expression as a sum of terms, each of which takes one element of some array for each row."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Node

MAX_TERMS = 2000
_MAX_DEPTH = 150


class Term(NamedTuple):
    """weight * scale * atom[index]. Each field is a scalar, or has one element for each row."""

    atom: Node | None  # None stands for the number 1
    index: Array
    weight: Array
    scale: Node

    def rows(self, at: Array) -> "Term":
        index, weight = (x[at] if np.ndim(x) else x for x in (self.index, self.weight))
        scale = g.take(self.scale, at) if self.scale.shape else self.scale
        return Term(self.atom, index, weight, scale)

    def times(self, factor: Node) -> "Term":
        """`factor` is a scalar or has one element for each row."""
        known, powers = g.powers_of(factor)
        weight, scale = self.weight, self.scale * g.product_of(powers)
        if np.ndim(weight) and not known.shape:  # a long column is not copied for a number
            return self._replace(scale=known * scale)
        is_one = np.ndim(weight) == 0 and weight == 1
        weight = g.value_of(known) if is_one else weight * g.value_of(known)
        return self._replace(weight=weight, scale=scale)

    def node(self) -> Node:
        value = 1.0 if self.atom is None else g.take(g.flatten(self.atom), self.index)
        return g.constant(self.weight) * value * self.scale


def affine_terms(root: Node, wanted: Callable[[Node], bool]) -> list[Term]:
    """Expand the flattened root through linear operations, wherever `wanted` accepts the node.

    A node that cannot be expanded is an atom.
    """
    memo: dict[Node, list[Term]] = {}

    def expand(node: Node, depth: int) -> list[Term]:
        if node not in memo:
            is_open = node.free and node.args and wanted(node) and depth < _MAX_DEPTH
            found = _expand(node, wanted, lambda arg: expand(arg, depth + 1)) if is_open else None
            memo[node] = [_whole(node)] if found is None or len(found) > MAX_TERMS else found
        return memo[node]

    return expand(root, 0)


def _whole(node: Node) -> Term:
    if node.free:
        return Term(node, np.arange(node.size) if node.size > 1 else 0, 1.0, g.constant(1))
    values = g.value_of(node).astype(float, copy=False)
    return Term(None, 0, values.reshape(-1) if node.size > 1 else values.sum(), g.constant(1))


def one_element_each(rows: Node, v: g.Variable) -> tuple[Array, Node] | None:
    """The index and the slope, when each row of an affine vector uses at most one element of v."""
    terms = [term for term in affine_terms(rows, lambda n: v in n.free) if term.atom is v]
    if len({term.scale for term in terms}) != 1:
        return None
    (_, index, weight, scale), *others = terms
    if others:
        if np.max(sum(np.not_equal(term.weight, 0) for term in terms)) > 1:
            return None
        index = sum(term.index * np.not_equal(term.weight, 0) for term in terms)
        weight = sum(term.weight for term in terms)
    return index, g.constant(weight) * scale


def slopes_of(rows: Node, v: g.Variable) -> Node:
    """The Jacobian of an affine vector, by one pass for each row or each element, if fewer."""
    if rows.size <= v.size:
        return g.jacobian(rows, [v])[0]
    seed = g.Variable("seed", rows.shape)
    (columns,) = g.jacobian(g.flatten(g.gradient(rows, [v], seed)[0]), [seed])
    return g.reshape(g.transpose(columns), rows.shape + v.shape)


def widest_product(roots: Iterable[Node]) -> int:
    """The most terms that a matrix product, or a running sum, adds up in one row."""
    return max(
        [
            0,
            *(
                n.args[0].shape[-1]
                for n in g.walk(roots)
                if n.op in ("matmul", "cumsum") and n.size > 1
            ),
        ]
    )


def _numbered(node: Node) -> Array:
    return np.arange(node.size).reshape(node.shape)


def _flat(node: Node, shape: g.Shape) -> Node:
    return g.reshape(node, ()) if node.size == 1 else g.flatten(g.broadcast(node, shape))


def _expand(
    node: Node, wanted: Callable[[Node], bool], expand: Callable[[Node], list[Term]]
) -> list[Term] | None:
    def gathered(arg: Node, at: Array) -> list[Term]:
        rows = np.ravel(at) if np.size(at) > 1 else np.sum(at)
        return expand(arg) if arg.size == 1 else [term.rows(rows) for term in expand(arg)]

    def spread(arg: Node) -> list[Term]:
        if arg.size in (1, node.size):
            return expand(arg)
        return gathered(arg, np.broadcast_to(_numbered(arg), node.shape))

    def scaled(terms: list[Term], factor: g.Like) -> list[Term]:
        flat = _flat(g.as_node(factor), node.shape)
        return [term.times(flat) for term in terms]

    args = node.args
    match node.op:
        case "add" | "subtract":
            return spread(args[0]) + scaled(spread(args[1]), 1.0 if node.op == "add" else -1.0)
        case "negative":
            return scaled(spread(args[0]), -1.0)
        case "reshape" | "broadcast":
            return spread(args[0])
        case "multiply" | "times":
            linear, other = sorted(args, key=lambda a: (not (a.free and wanted(a)), -a.size))
            return scaled(spread(linear), other)
        case "divide":
            return scaled(spread(args[0]), 1 / args[1])
        case "where":
            chosen = g.number(g.truth(args[0]))
            return scaled(spread(args[1]), chosen) + scaled(spread(args[2]), 1 - chosen)
        case "take" if args[1].free:  # a random position: one term for each that it may be
            if args[0].shape[0] > 16 or args[0].ndim > 1:
                return None
            options = [(gathered(args[0], i), g.equal(args[1], i)) for i in range(args[0].size)]
            return [term for terms, hit in options for term in scaled(terms, g.number(hit))]
        case "take" | "transpose":
            at = g.rebuild(node, [g.Constant(_numbered(args[0])), *args[1:]])
            return gathered(args[0], g.value_of(at))
        case "concatenate":
            found, start = [], 0
            for part in args:
                own = np.arange(node.size) - start
                inside = (own >= 0) & (own < part.size)
                mask = _flat(g.constant(inside * 1.0), (node.size,))
                found += [term.times(mask) for term in gathered(part, np.where(inside, own, 0))]
                start += part.size
            return found
    if node.op == "sum" and args[0].size <= MAX_TERMS * node.size:
        axes = node.static[0]
        at = np.moveaxis(_numbered(args[0]), axes, range(len(axes))).reshape(-1, node.size)
        return [term for row in at for term in gathered(args[0], row)]
    if node.op == "cumsum" and node.shape[-1] <= 500:
        steps = np.triu(np.ones((node.shape[-1],) * 2))
        return expand(g.matmul(args[0], steps))
    return _product(node, wanted, expand, gathered) if node.op == "matmul" else None


def _product(
    node: Node,
    wanted: Callable[[Node], bool],
    expand: Callable[[Node], list[Term]],
    gathered: Callable[[Node, Array], list[Term]],
) -> list[Term] | None:
    left, right = node.args
    is_left_larger = left.free and wanted(left) and left.size > right.size
    on_right = right.free and wanted(right) and not is_left_larger
    linear, found = right if on_right else left, []
    if linear.size == left.shape[-1] and not any(np.ndim(term.index) for term in expand(linear)):
        for atom, index, weight, scale in expand(linear):  # each is one element times a vector
            own = g.reshape(g.broadcast(g.constant(weight), (linear.size,)), linear.shape)
            scalar, array = g.scalar_and_array(scale)
            own = own * (g.reshape(array, linear.shape) if array.shape else array)
            product = g.rebuild(node, [left, own] if on_right else [own, right])
            found.append(Term(atom, index, 1.0, scalar).times(_flat(product, node.shape)))
        return found
    if left.shape[-1] > MAX_TERMS:
        return None
    for j in range(left.shape[-1]):
        if on_right:
            at = _numbered(right)[..., j : j + 1, :]
            factor = g.expand(g.take(g.move_axis(left, -1, 0), j))
        else:
            at = _numbered(left)[..., j : j + 1]
            row = g.take(g.move_axis(right, -2, 0), j)
            factor = g.reshape(row, (*row.shape[:-1], 1, row.shape[-1]))
        at = at if at.size == 1 else np.broadcast_to(at, node.shape)
        flat = _flat(factor, node.shape)
        found += [term.times(flat) for term in gathered(linear, at)]
    return found
