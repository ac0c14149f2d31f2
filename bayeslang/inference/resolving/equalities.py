"""Observations that an expression has a given value.

A continuous expression has any one value with probability zero, so such an observation is taken
as its density. Neither a grid nor a chain would find the value; it is solved for instead.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.distributions.composite import Point
from bayeslang.errors import Problem
from bayeslang.graph import Node, Variable
from bayeslang.inference.compound import compound
from bayeslang.inference.events import settle_equalities
from bayeslang.inference.joint import Joint
from bayeslang.provenance import LOOSE_TIE

_LISTED_STATES = 10_000  # up to this many, discrete values are simply tried
_MAX_EQUATIONS = 50


class Equality(NamedTuple):
    quantity: Node
    value: Node  # known


def as_equality(left: Node, right: Node) -> Equality | None:
    """None for an equality that is an ordinary event, with a probability of its own."""
    quantity, value = sorted((left, right), key=lambda side: not side.free)
    if not quantity.free:
        return None
    if g.is_discrete(quantity - value):
        is_linear = all(v.discrete for v in quantity.free) and g.is_affine(quantity, quantity.free)
        is_short = quantity.size <= _MAX_EQUATIONS
        return Equality(quantity, value) if is_linear and is_short and not value.free else None
    rows = _rows(Equality(quantity, value))
    if any(settle_equalities(g.equal(*row)).free for row in rows):  # an atom may lie there
        if value.free or not _has_only_corners(quantity):
            return None
        raise _unsolvable()
    if value.free or quantity.size > _MAX_EQUATIONS:
        raise _unsolvable()
    return Equality(quantity, value)


def _has_only_corners(quantity: Node) -> bool:
    """As abs(x) and max(a, b) have: no flat stretch, and nothing discrete."""
    parts = [node for node in g.walk([quantity]) if node.free]
    limits = [arg for node in parts if node.op in ("minimum", "maximum") for arg in node.args]
    is_plain = not any(
        node.op in ("times", "opaque", "scan", "affine_scan", "ode") or g.is_discrete(node)
        for node in parts
    )
    is_whole = all(arg.free for node in parts if node.op == "concatenate" for arg in node.args)
    return is_plain and is_whole and all(limit.free for limit in limits)


def _rows(equality: Equality) -> list[Equality]:
    count = min(equality.quantity.size, _MAX_EQUATIONS)
    return [Equality(*[g.take(g.flatten(side), i) for side in equality]) for i in range(count)]


def marginal_density(equality: Equality, unseen: Mapping[Variable, Distribution]) -> Node | None:
    """With the unseen variables integrated out, where a closed form allows: a sum of counts."""
    quantity, value = equality
    if quantity.shape or not quantity.free <= unseen.keys():
        return None
    sums = [n for n in g.walk([quantity]) if n.op == "sum" and n.free == quantity.free]
    inner = sums[-1] if sums and not sums[-1].shape else quantity
    dist, x = compound(inner, unseen), Variable("x", discrete=g.is_discrete(inner))
    if isinstance(dist, Point) or not dist.free.isdisjoint(unseen):
        return None
    found = _root(x, Equality(g.substitute(quantity, {inner: x}), value))
    if found is None:
        return None
    return g.guard(dist.support.contains(found[0]), dist.log_density(found[0]) + found[1])


def solved(joint: Joint, equalities: list[Equality]) -> tuple[Joint, dict[Variable, Node]]:
    """The joint with one element fewer for each equation, and the variables that this replaced."""
    definitions: dict[Variable, Node] = {}
    for row in [row for equality in equalities for row in _rows(equality)]:
        joint, found = _solve(joint, Equality(*g.substitute_all(row, definitions)))
        definitions = {v: g.substitute(x, found) for v, x in definitions.items()} | found
    return joint, definitions


def _solve(joint: Joint, equality: Equality) -> tuple[Joint, dict[Variable, Node]]:
    is_discrete = g.is_discrete(equality.quantity)
    variables = g.in_order(equality.quantity.free)
    log_states = sum(v.size * math.log(joint.supports[v].count) for v in variables)
    for v in reversed(variables) if log_states > math.log(_LISTED_STATES) else ():
        support = joint.supports[v]
        if v.discrete != is_discrete or support.structure or support.values:
            continue
        apart, x, whole = _isolated(joint, v, equality.quantity)
        quantity = g.substitute(equality.quantity, {v: whole})
        if found := _root(x, Equality(quantity, equality.value)):
            root, log_weight = found
            inside = apart.supports[x].contains(root)
            weighed = apart._replace(terms=(*apart.terms, g.guard(inside, log_weight)))
            if not is_discrete and v in joint.priors and joint.priors[v].free:
                # A density, unlike a probability, may grow without bound as a scale shrinks.
                weighed = weighed._replace(possibly_improper=frozenset(weighed.supports))
            return weighed.substitute({x: root}, {}), {v: g.substitute(whole, {x: root})}
    if not is_discrete:
        raise _unsolvable()
    return joint._replace(terms=(*joint.terms, g.guard(g.equal(*equality), 0.0))), {}


def _isolated(joint: Joint, v: Variable, quantity: Node) -> tuple[Joint, Variable, Node]:
    """With the last element of v that the quantity uses as a variable of its own."""
    if not v.shape:
        return joint, v, v
    slopes = g.probes(g.gradient(quantity, [v])[0], 1).ravel()
    last = v.size - 1 - int(np.argmax(slopes[::-1] != 0))
    cells = [last, np.delete(np.arange(v.size), last)][: v.size]
    apart, parts, whole = joint.split(v, cells)
    prior = joint.priors.get(v)
    if prior and not prior.event_shape and len(parts) > 1:  # it still says how they are scaled
        apart = apart._replace(priors={**apart.priors, parts[1]: prior.select(cells[1], v.shape)})
    return apart, parts[0], whole


def _root(x: Variable, equality: Equality) -> tuple[Node, Node] | None:
    """The x that satisfies the equality, and the log of the weight that goes with it."""
    quantity, value = equality
    result = Variable("result")
    root = g.solved_for(x, quantity, result) if x in quantity.free else None
    if root is None:
        return None
    (slope,) = g.gradient(root, [result])
    root, slope = g.substitute_all([root, slope], {result: value})
    if not slope.free and not np.isfinite(g.value_of(slope)):
        return None
    if not x.discrete:
        return root, 0.5 * g.log(g.square(slope))
    whole = g.floor(root + 0.5)
    return whole, g.guard(g.absolute(root - whole) < LOOSE_TIE, 0.0)


def _unsolvable() -> Problem:
    return Problem(
        "value",
        "A continuous expression has any one value with probability zero, and this equation "
        "cannot be solved for a parameter or a prediction.",
        "Compare an expression such as a - b with a known value, or give a range: 0.95 < e < 1.05.",
    )
