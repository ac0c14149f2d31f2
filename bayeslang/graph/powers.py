"""Reading an expression as a product of powers."""

import functools
from collections.abc import Mapping

from bayeslang.graph.node import Node, constant, equals
from bayeslang.graph.pointwise import is_nonnegative, multiply

Powers = dict[Node, float]
_MAX_FACTORS = 64  # a longer product is left whole


def powers_of(node: Node, exponent: float = 1.0) -> tuple[Node, Powers]:
    """Write node ^ exponent as a constant times powers of other nodes."""
    known: list[Node] = []
    powers: Powers = {}
    pending, budget = [(node, exponent)], _MAX_FACTORS
    while pending:
        x, p = pending.pop()
        budget -= 1
        if not x.free:
            known.append(x if p == 1 and not x.is_truth else x**p)
        elif budget > 0 and (factors := _factors(x, p)):
            pending += reversed(factors)
        else:
            powers[x] = powers.get(x, 0) + p
    scale = functools.reduce(multiply, known) if known else constant(1)
    return scale, {base: p for base, p in powers.items() if p}


def _factors(x: Node, p: float) -> list[tuple[Node, float]]:
    """x ^ p as powers of x's arguments, where no sign is lost by that."""
    is_safe = p % 1 == 0 or all(map(is_nonnegative, x.args))
    match x.op, x.args:
        case "multiply" | "divide", (a, b) if is_safe:
            return [(a, p), (b, p if x.op == "multiply" else -p)]
        case "square" | "broadcast", (a,) if is_safe:
            return [(a, 2 * p if x.op == "square" else p)]
        case "negative", (a,) if p % 1 == 0:
            return [(constant(-1), p), (a, p)]
        case "sqrt", (a,) if is_nonnegative(a):
            return [(a, p / 2)]
        case "power", (a, b) if equals(b, q := b.bounds[0]):
            return [(a, p * q)] if is_nonnegative(a) or q % 1 == 0 == p % 1 else []
    return []


def product_of(powers: Mapping[Node, float]) -> Node:
    above: Node = constant(1)
    below: Node = constant(1)
    for base in sorted(powers, key=lambda node: (node.size, node.serial)):
        if powers[base] > 0:
            above = above * base ** powers[base]
        else:
            below = below * base ** -powers[base]
    return above / below


def scalar_and_array(node: Node) -> tuple[Node, Node]:
    """Two factors of the node: all its random scalars, and the rest, which often folds."""
    known, powers = powers_of(node)
    scalar = product_of({base: p for base, p in powers.items() if not base.shape})
    return scalar, known * product_of({base: p for base, p in powers.items() if base.shape})
