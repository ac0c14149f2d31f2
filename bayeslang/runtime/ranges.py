"""What can be told of the values of a random quantity before any inference."""

from __future__ import annotations

import math

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Support
from bayeslang.distributions.support import REAL
from bayeslang.errors import Problem
from bayeslang.graph import Node, Variable
from bayeslang.inference.model import Inherited, Unknown, cells_of
from bayeslang.runtime.context import Context
from bayeslang.runtime.values import is_random


def _support_of(run: Context, unknown: Variable) -> Support | None:
    """Fixed limits that hold the unknown, or None while no one prior covers it."""
    if not isinstance(unknown, Unknown):
        return None
    found = unknown.domain
    for prior in reversed((unknown.home or run.model).priors):
        if unknown in prior.cells:
            found = unknown.domain_under(prior)
            if len(prior.cells[unknown]) < unknown.size or isinstance(prior.source, Inherited):
                return found if found and found.discrete else None
            if not isinstance(prior.source, Distribution):
                return (found or REAL).widest()
            own = prior.source.support
            return own.widest().intersect(found.widest()) if found else own.widest()
    return found.widest() if found and found.discrete else None


def settled(run: Context, node: Node) -> Node | None:
    """The node in variables that carry their unknowns' ranges; None if one is not yet known."""
    stand_ins = {}
    for variable in node.free:
        if isinstance(variable, Unknown):
            if (support := _support_of(run, variable)) is None:
                return None
            whole = support.discrete and all(value % 1 == 0 for value in support.values or ())
            stand_ins[variable] = Variable(variable.name, variable.shape, support.bounds, whole)
    return g.substitute(node, stand_ins)


def is_whole(run: Context, node: Node) -> bool:
    if run.is_known(node):
        return not run.offence(g.floor(node) < node)
    found = settled(run, node)
    steps = {"divide", "sqrt", "log", "exp"}
    return found is not None and g.is_discrete(found) and found.op not in steps


def require_positions(run: Context, index: Node, length: int) -> None:
    """Refuses a parameter as an index if it can take a value that is no position."""
    if not length:
        raise Problem("value", "This vector is empty, so no index fits it.")
    for part in index.args if index.op == "concatenate" else ():
        require_positions(run, part, length)
    found = settled(run, index) if index.free and cells_of(index) else None
    if found is None:
        return
    name = g.in_order(index.free)[0].name
    if not g.is_discrete(found):
        hint = f"Declare it as param {name} in 1..{length}."
        raise Problem("type", f"An index must be a whole number, but {name} need not be.", hint)
    low, high = found.bounds
    if (low < 1 or high > length) and not any(map(is_random, run.masks)):
        message = f"The index {name} runs from {low:g} to {high:g}, outside 1..{length}."
        raise Problem("value", message, "Positions count from 1." if low < 1 else "")


def probes(run: Context, nodes: list[Node], count: int = 3) -> list[list[Node]]:
    """The nodes at a few values that their unknowns can take; none if those cannot be told."""
    variables = g.in_order(g.free_in(nodes))
    if not variables:
        return [nodes]
    if not all(isinstance(variable, Unknown) for variable in variables):
        return []
    supports = [_support_of(run, v) or getattr(v, "domain", None) or REAL for v in variables]
    found = []
    for turn in range(count):
        values = {
            v: _probe(s.widest(), v.shape, turn) for v, s in zip(variables, supports, strict=True)
        }
        try:
            found.append(g.substitute_all(nodes, values))
        except Problem:  # an index out of range: this point is not one that the model can take
            continue
    return found


def _probe(support: Support, shape: g.Shape, turn: int) -> Node:
    if support.discrete:
        low, high = support.bounds
        first = low if low > -math.inf else min(high, 0) - 2
        listed = support.values or (first, min(first + 1, high), min(first + 2, high))
        return g.broadcast(listed[turn % len(listed)], shape)
    free_shape = support.free_shape(shape)
    spread = 0.5 + 0.4 * np.sin(1.0 + 2 * turn + np.arange(math.prod(free_shape)))
    return support.constrain(g.constant(spread.reshape(free_shape)))[0]
