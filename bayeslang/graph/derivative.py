"""Reverse-mode differentiation, graph to graph."""

from collections.abc import Sequence

import numpy as np

from bayeslang.graph import pointwise as el
from bayeslang.graph.arrays import broadcast, flatten, reshape, total, unbroadcast
from bayeslang.graph.mapping import pullback_of, vectorise
from bayeslang.graph.node import (
    Node,
    Variable,
    as_node,
    constant,
    equals,
    rebuild,
    require_size,
    value_of,
    walk,
)

_ABSORB_MINUS_INFINITY = {"exp", "log_add_exp", "log_sum_exp", "max", "maximum"}
_LOGS = {"log", "log1p", "log_add_exp"}
_STEP = 6e-6  # near the cube root of the rounding error, which is best for a central difference


def gradient(
    root: Node, variables: Sequence[Variable], cotangent: Node | None = None
) -> list[Node]:
    """The gradients of sum(root), or of sum(cotangent * root)."""
    wanted = frozenset(variables)
    sums = {root: broadcast(1.0, root.shape) if cotangent is None else cotangent}
    masked: set[Node] = set()  # under an `if`, where a branch not taken may hold NaN
    # A failed guard needs no mask, as it makes the whole root -inf, unless something absorbs that.
    absorbed: set[Node] = set()
    for node in reversed(walk([root], lambda n: not wanted.isdisjoint(n.free))):
        if node not in sums or node.is_truth:
            continue
        if node in absorbed or node.op in _ABSORB_MINUS_INFINITY:
            absorbed.update(node.args)
        branches = node.op in ("where", "times") and (node in absorbed or not el.is_guard(node))
        # A log of zero, whose slope is infinite, does no harm where it has no weight.
        is_harmless = node.op in _LOGS and (node in absorbed or _has_zeros(sums[node]))
        for i, arg in enumerate(node.args):
            if wanted.isdisjoint(arg.free):
                continue
            part = pull_back(node, sums[node], i, node in masked or is_harmless)
            if part is not None:
                sums[arg] = sums[arg] + part if arg in sums else part
                if node in masked or branches:
                    masked.add(arg)
    return [sums.get(variable, broadcast(0.0, variable.shape)) for variable in variables]


def _has_zeros(node: Node) -> bool:
    return not node.free and not value_of(node).all()


def jacobian(root: Node, variables: Sequence[Variable]) -> list[Node]:
    """For each variable, an array of shape root.shape + variable.shape."""
    seed = Variable("seed", root.shape)
    basis = constant(np.eye(root.size).reshape(root.size, *root.shape))
    rows = [vectorise(row, {seed: basis}) for row in gradient(root, variables, seed)]
    return [reshape(row, root.shape + row.shape[1:]) for row in rows]


def pull_back(node: Node, cotangent: Node, i: int, masked: bool = False) -> Node | None:
    """The cotangent of one argument of a node; None when it is zero."""
    if not node.primitive.elementwise:
        return (pullback_of(node) or _pull_back_numerically)(node, cotangent, i)
    arg = node.args[i]
    if node.op == "where" and i:
        branches = (cotangent, 0.0) if i == 1 else (0.0, cotangent)
        return unbroadcast(el.where(node.args[0], *branches), arg.shape)
    rules = node.primitive.partials
    if i < len(rules) and (rule := rules[i]):
        partial = as_node(rule(*node.args, node))
    else:
        step = _step(arg)
        partial = (_with(node, i, arg + step) - _with(node, i, arg - step)) / (2 * step)
    if equals(partial, 0):
        return None
    if not partial.shape and not masked:
        return partial * unbroadcast(cotangent, arg.shape)
    if partial.op == "divide" and equals(partial.args[0], 1) and not masked:
        return unbroadcast(cotangent / partial.args[1], arg.shape)
    product = el.times if masked else el.multiply
    return unbroadcast(product(cotangent, partial), arg.shape)


def _step(x: Node) -> Node:
    return _STEP * (x if el.is_nonnegative(x) else el.absolute(x) + 0.01)


def _with(node: Node, i: int, arg: Node) -> Node:
    return rebuild(node, [*node.args[:i], arg, *node.args[i + 1 :]])


def _pull_back_numerically(node: Node, cotangent: Node, i: int) -> Node:
    arg, moved = node.args[i], Variable("moved", node.args[i].shape)
    require_size([arg.size, arg.size])
    step = _step(arg)
    steps = step * np.eye(arg.size).reshape(arg.size, *arg.shape)
    value = total(cotangent * _with(node, i, moved))
    change = vectorise(value, {moved: arg + steps}) - vectorise(value, {moved: arg - steps})
    return reshape(change / (2 * flatten(step)), arg.shape)
