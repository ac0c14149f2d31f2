"""How an expression depends on its variables: affinely, through steps, or one to one."""

import math
from collections.abc import Collection, Iterable

from bayeslang.graph import pointwise as el
from bayeslang.graph.arrays import broadcast, flatten, take
from bayeslang.graph.derivative import gradient
from bayeslang.graph.node import Node, Variable, substitute, walk
from bayeslang.graph.powers import powers_of

_ADDITIVE = {"add", "subtract", "negative", "sum", "scatter", "cumsum"}
_STEPS = {
    "less", "at_most", "equal", "floor", "ceil", "sign", "argmax", "argsort", "lookup", "rank_in",
}  # fmt: skip
_INVERSES = {
    "exp": el.log,
    "log": el.exp,
    "log1p": el.expm1,
    "expm1": el.log1p,
    "logistic": el.logit,
}


def linear_arguments(node: Node, varies: Collection[int]) -> bool:
    """Whether the node is affine in the arguments at these positions, taken together."""
    if node.op in _ADDITIVE or node.primitive.moves:
        additive = slice(1 if node.op == "scatter" else None)  # the other is its index
        moved = range(len(node.args))[node.primitive.moves or additive]
        return all(i in moved for i in varies)
    if node.op in ("multiply", "times", "matmul"):
        return len(varies) == 1
    return node.op == "divide" and 1 not in varies


def is_affine(root: Node, variables: Iterable[Variable]) -> bool:
    wanted = frozenset(variables)
    for node in walk([root], lambda n: not wanted.isdisjoint(n.free)):
        varies = [i for i, arg in enumerate(node.args) if not wanted.isdisjoint(arg.free)]
        if varies and not linear_arguments(node, varies):
            return False
    return True


def is_discrete(root: Node) -> bool:
    """Whether no continuous variable reaches the value, except through a step."""
    nodes = walk([root], lambda node: node.op not in _STEPS and not node.is_truth)
    return all(node.discrete for node in nodes if isinstance(node, Variable))


def poles(roots: Iterable[Node], in_arrays: bool = False) -> list[Node]:
    """Divisors that can change sign: a function of a ratio can change very fast there."""
    ratios = [n for n in walk(roots) if n.op in ("divide", "power") and (in_arrays or not n.shape)]
    bases = [base for node in ratios for base, p in powers_of(node)[1].items() if p < 0]
    signed = [base for base in bases if base.bounds[0] < 0 < base.bounds[1]]
    return [base for base in dict.fromkeys(signed) if not is_discrete(base)]


def switches(roots: Iterable[Node]) -> list[Node]:
    """Expressions whose change of sign marks a jump or a corner in the roots."""
    found = []
    for node in walk(roots):
        if node.op in ("less", "at_most", "minimum", "maximum"):
            is_endless = any(x.bounds[0] == math.inf or x.bounds[1] == -math.inf for x in node.args)
            found += [] if is_endless else [node.args[0] - node.args[1]]
        elif node.op in ("abs", "sign"):
            found.append(node.args[0])
        elif node.op in ("floor", "ceil"):
            found.append(el.sin(math.pi * node.args[0]))
        elif node.op in ("max", "min", "argmax", "argsort") and node.args[0].size == 2:
            found.append(take(flatten(node.args[0]), 0) - take(flatten(node.args[0]), 1))
    return [node for node in dict.fromkeys(found) if not is_discrete(node)]


def solved_for(v: Variable, node: Node, result: Node) -> Node | None:
    """The v at which a scalar node equals `result`, if a chain of one-to-one steps leads there."""
    while node is not v:
        if (step := _undo(v, node, result)) is None:
            return None
        node, result = step
    return result


def _undo(v: Variable, node: Node, result: Node) -> tuple[Node, Node] | None:
    """A part of the node that holds v, and its value when the node's is `result`."""
    inside = [arg for arg in node.args if v in arg.free]
    if len(inside) == 2 and (odds := _odds_of(node)) is not None:
        return odds, result / (1 + result) if node.op == "divide" else el.logistic(result)
    if len(inside) > 1 or inside[0].shape:
        return (v, _solve_affine(v, node, result)) if _is_straight(node, v) else None
    part, holder = inside[0], Variable("part")
    if _is_straight(outer := substitute(node, {part: holder}), holder):
        return part, _solve_affine(holder, outer, result)
    if node.op == "divide":
        return part, node.args[0] / result
    if node.op in ("square", "power") and part is node.args[0] and el.is_nonnegative(part):
        return part, result ** (1 / node.args[1] if node.op == "power" else 0.5)
    return (part, _INVERSES[node.op](result)) if node.op in _INVERSES else None


def _is_straight(node: Node, v: Variable) -> bool:
    return is_affine(node, [v]) and not switches([node])


def _solve_affine(v: Variable, node: Node, result: Node) -> Node:
    return (result - at_zero(node, [v])) / gradient(node, [v])[0]


def _odds_of(node: Node) -> Node | None:
    """p, when the node is p / (1 - p) or its logarithm."""
    p = node.args[0].args[0] if node.args[0].op == "log" else node.args[0]
    forms = (p / (1 - p), el.logit(p))
    return p if node in forms and el.is_nonnegative(p) and p.bounds[1] <= 1 else None


def at_zero(root: Node, variables: Iterable[Variable]) -> Node:
    return substitute(root, {variable: broadcast(0.0, variable.shape) for variable in variables})
