"""Mapping an expression over many values of its variables, graph to graph; opaque functions."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from bayeslang.graph.arrays import batch_of, broadcast, leading, reshape, with_axis
from bayeslang.graph.node import (
    ANYWHERE,
    Array,
    Bounds,
    Node,
    Shape,
    Variable,
    Work,
    apply,
    broadcast_shapes,
    define,
    free_in,
    in_order,
    substitute,
    substitute_all,
    walk,
)


def opaque(
    function: Callable[..., Array],
    shape: Shape,
    *args: Node,
    bounds: Bounds = ANYWHERE,
    cost: float = 0,
    pullback: Callable[[Node, Node, int], Node] | None = None,
) -> Node:
    """A batched NumPy function as a node. Without a `pullback`, derivatives are differences.

    `cost` is in element operations for one point, when that is far more than its arguments suggest.
    """
    return apply("opaque", *args, static=(function, cost, pullback, shape, bounds))


def heavy_work(node: Node) -> Work:
    """An opaque function or a matrix routine does much more than one operation an element."""
    return Work(0, 15 * sum(arg.size for arg in node.args) + int(stated_cost(node)))


define(
    "opaque",
    lambda node: node.static[0],
    lambda *shapes_and_static: shapes_and_static[-2],
    bounds=lambda node: node.static[-1],
    work=heavy_work,
)


def hoist(roots: Sequence[Node], inner: Variable) -> tuple[list[Node], dict[Variable, Node]]:
    """The roots, and their inputs other than `inner`, with the node that each input stands for.

    Opaque nodes that do not depend on `inner` become inputs, so that a loop over it does not
    repeat them.
    """

    def is_fixed(node: Node) -> bool:
        return node.op == "opaque" and inner not in node.free

    fixed = filter(is_fixed, walk(roots, lambda node: not is_fixed(node)))
    holders = {node: Variable("held", node.shape, node.bounds) for node in fixed}
    outputs = substitute_all(roots, holders)
    held = {holder: node for node, holder in holders.items()}
    return outputs, {v: held.get(v, v) for v in in_order(free_in(outputs) - {inner})}


def stated_cost(node: Node) -> float:
    return node.static[1] if node.op == "opaque" else 0


def pullback_of(node: Node) -> Callable[[Node, Node, int], Node | None] | None:
    return node.static[2] if node.op == "opaque" else node.primitive.pullback


def vectorise(root: Node, values: Mapping[Variable, Node]) -> Node:
    """The root for each of the variables' values, which run along a new first axis."""
    length = next(iter(values.values())).shape[0]
    mapped: dict[Any, Node] = dict(values)
    for node in walk([root], lambda n: not n.free.isdisjoint(values)):
        has = [arg in mapped for arg in node.args]
        if any(has):
            rule = leading if node.primitive.elementwise else node.primitive.mapped or _in_lanes
            mapped[node] = rule(node, [mapped.get(arg, arg) for arg in node.args], has, length)
    return mapped[root] if root in mapped else broadcast(root, (length, *root.shape))


def _in_lanes(node: Node, args: list[Node], has: list[bool], length: int) -> Node:
    """The rule that fits any primitive: fold the new axis into the batch."""
    kernel = node.primitive.kernel(node)

    def run(*values: Array) -> Array:
        batch = batch_of(values)
        folded = [
            np.broadcast_to(np.moveaxis(value, 0, -2), (*old.shape, length, batch))
            for value, old in zip(values, node.args, strict=True)
        ]
        result = kernel(*[x.reshape(*x.shape[:-2], length * batch) for x in folded])
        return np.moveaxis(result.reshape(*node.shape, length, batch), -2, 0)

    return opaque(
        run,
        (length, *node.shape),
        *with_axis(args, has, length),
        bounds=node.bounds,
        cost=length * stated_cost(node),
    )


def for_each_element(template: Node, values: Mapping[Variable, Node]) -> Node:
    """Substitute values that may have more axes than their variables; those axes broadcast."""
    extra = {v: x.shape[: x.ndim - v.ndim] for v, x in values.items()}
    shape = broadcast_shapes(*extra.values())
    if 0 in shape:
        return broadcast(0.0, shape + template.shape)
    if shape:
        flat = {
            v: reshape(broadcast(x, shape + v.shape), (math.prod(shape), *v.shape))
            for v, x in values.items()
            if extra[v]
        }
        template = reshape(vectorise(template, flat), shape + template.shape)
    return substitute(template, {v: x for v, x in values.items() if not extra[v]})
