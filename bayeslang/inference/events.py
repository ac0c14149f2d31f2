"""Reading an event as a set of values of one quantity."""

from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Node, Variable
from bayeslang.provenance import TIE

_COMPARISONS = ("less", "at_most", "equal")
_INEXACT = ("add", "subtract", "multiply")
_CONNECTIVES = ("and", "or", "not")
_CORNERS = ("where", "minimum", "maximum", "max", "min", "abs")
_FLAT_SPOTS = {*_CORNERS, "concatenate", "times", "opaque", "scan", "affine_scan", "ode"}


class Region(NamedTuple):
    quantity: Node
    intervals: list[tuple[float, float]]  # each is low < quantity <= high
    points: list[float]  # the values that the event tests with ==
    marks: list[float]  # all the values that it compares with

    def holds_at(self, x: Node) -> Node:
        return g.add_all((x > low) & (x <= high) for low, high in self.intervals)

    def smooth_intervals(self) -> list[tuple[float, float]]:
        """For a quantity without atoms, which may have mass between a mark and the float below."""
        snap = {float(just_below(mark)): mark for mark in self.marks}
        spans = [(snap.get(a, a), snap.get(b, b)) for a, b in self.intervals]
        return [(a, b) for a, b in spans if a < b]


def just_below(x: g.Array) -> g.Array:
    return np.nextafter(x, -np.inf)


def region_of(event: Node) -> Region | None:
    if event.shape or not event.free:
        return None
    event = g.truth(event)
    reached = g.walk([event], lambda n: n.op in _CONNECTIVES)
    leaves = [n for n in reached if n.op not in _CONNECTIVES and n.free]
    tests: dict[Node, tuple[Node, float]] = {}
    for leaf in leaves:
        a, b = leaf.args if leaf.op in _COMPARISONS else (leaf, g.constant(0))
        if a.free and b.free:
            a, b = (b - a, g.constant(0)) if leaf.op != "equal" else (a - b, g.constant(0))
        tests[leaf] = (a, float(g.value_of(b))) if a.free else (b, float(g.value_of(a)))
    quantities = {quantity for quantity, _ in tests.values()}
    if len(quantities) > 1:
        return None
    (outer,) = quantities
    q = Variable("q")
    quantity, tested = (outer.args[0], g.absolute(q)) if outer.op == "abs" else (outer, q)
    marks = np.array([mark for _, mark in tests.values()])
    points = [mark for leaf, (_, mark) in tests.items() if leaf.op == "equal"]
    marks = np.append(marks, -marks) if outer.op == "abs" else marks
    tops = g.distinct(np.concatenate([marks, just_below(marks), [np.inf]]))
    plain = {leaf: _in_terms_of(leaf, tested) for leaf in leaves}
    holds = g.evaluate([g.substitute(event, plain)], {q: tops})[0]
    edges = np.append(-np.inf, tops)[np.flatnonzero(np.diff(holds, prepend=False, append=False))]
    return Region(
        quantity, [(float(a), float(b)) for a, b in edges.reshape(-1, 2)], points, marks.tolist()
    )


def _in_terms_of(leaf: Node, tested: Node) -> Node:
    if leaf.op not in _COMPARISONS:
        return g.truth(tested)
    a, b = leaf.args
    a = g.constant(0) if a.free and b.free else a
    return g.rebuild(leaf, [tested if side.free else side for side in (a, b)])


def each_of(event: Node) -> Node | None:
    """The array of events, when the event says that all of them hold."""
    event = opposite(event.args[0]) if event.op == "not" else event
    if event.op in ("less", "at_most") and not event.shape:
        low, high = event.args
        if event.op == "at_most" and g.equals(high, 0) and low.op == "sum":
            return opposite(low.args[0]) if low.args[0].is_truth else None
        if low.op == "max":
            return g.rebuild(event, [low.args[0], high])
        if high.op == "min":
            return g.rebuild(event, [low, high.args[0]])
    return None


def opposite(event: Node) -> Node:
    if event.op == "not":
        return event.args[0]
    if event.op in ("less", "at_most"):
        low, high = event.args
        return high <= low if event.op == "less" else high < low
    return ~event


def rounded(x: Node, scale: float) -> Node:
    """To the nearest multiple of 1 / scale; a half goes away from zero."""
    return g.sign(x) * g.floor(g.absolute(x) * scale + 0.5) / scale + 0.0


class Rounding(NamedTuple):
    """Of x to a multiple of 1 / scale. Each multiple stands for one step of x."""

    x: Node
    scale: float
    below: float  # the share of that step which lies below the multiple


def rounding_of(quantity: Node) -> Rounding | None:
    if quantity.op in ("floor", "ceil"):
        return Rounding(quantity.args[0], 1.0, float(quantity.op == "ceil"))
    signed = [node.args[0] for node in g.walk([quantity]) if node.op == "sign"]
    scale = quantity.args[1].bounds[0] if quantity.op == "divide" else 1.0
    is_nearest = signed and quantity is rounded(signed[-1], scale)
    return Rounding(signed[-1], scale, 0.5) if is_nearest else None


def unrounded(quantity: Node, value: Node) -> Node | None:
    """The event that some elements lie in ranges, if the quantity is those elements rounded."""
    found = rounding_of(quantity)
    if found is None or g.positions_in(found.x, g.in_order(found.x.free)) is None:
        return None
    (x, scale, below), known = found, g.value_of(value)
    if not g.equals(g.equal(rounded(value, scale), value), True):
        return g.constant(False)
    low = known - below / scale
    high = low + 1 / scale
    keeps_low, keeps_high = (known > 0, known < 0) if below == 0.5 else (below == 0, below == 1)
    low = np.where(keeps_low, just_below(low), low)
    high = np.where(keeps_high, high, just_below(high))
    return (x > low) & (x <= high)


def unclipped(quantity: Node, value: Node) -> Node | None:
    """The event about x, if the quantity is x held above or below a known limit."""
    if quantity.op not in ("minimum", "maximum") or all(arg.free for arg in quantity.args):
        return None
    x, limit = sorted(quantity.args, key=lambda arg: not arg.free)
    is_capped, at_limit = quantity.op == "minimum", g.equal(limit, value)
    if not g.equals(value <= limit if is_capped else value >= limit, True):
        return g.constant(False)
    if g.equals(at_limit, True):
        return x >= limit if is_capped else x <= limit
    return g.equal(x, value) if g.equals(at_limit, False) else None


def sides_taken(comparison: Node, truth: Node) -> Node | None:
    """The ranges in which x lies, if it is known which of its elements pass a known limit."""
    if comparison.op not in ("less", "at_most") or all(arg.free for arg in comparison.args):
        return None
    is_below = bool(comparison.args[0].free)
    (x, limit), holds = comparison.args[:: 1 if is_below else -1], g.value_of(truth)
    if not np.isin(holds, (0, 1)).all():
        return None
    cut = g.value_of(limit)
    cut = just_below(cut) if is_below == (comparison.op == "less") else cut
    lies_below = (holds == 1) == is_below
    return (x > np.where(lies_below, -np.inf, cut)) & (x <= np.where(lies_below, cut, np.inf))


def with_ties(root: Node) -> Node:
    """Decimal arithmetic on counts or listed values meets a limit that only rounding parts it from,
    as `abs(13 / 20 - 0.5)` does 0.15."""
    changed = {}
    for node in g.walk([root]):
        if node.op in _COMPARISONS and sum(bool(side.free) for side in node.args) == 1:
            x, limit = sorted(node.args, key=lambda side: not side.free)
            if g.is_discrete(x) and _has_decimal_step(x, limit):
                slack = TIE * np.nan_to_num(np.abs(g.value_of(limit)), posinf=0)
                if node.op == "equal":
                    changed[node] = g.absolute(x - limit) <= slack
                else:
                    sign = 1 if (x is node.args[0]) == (node.op == "at_most") else -1
                    sides = [side if side is x else limit + sign * slack for side in node.args]
                    changed[node] = g.rebuild(node, sides)
    return g.substitute(root, changed) if changed else root


def _has_decimal_step(x: Node, limit: Node) -> bool:
    """Whether a sum or a product on the way has to do with a number that is not whole."""
    steps = [n for n in g.walk([x], lambda n: not n.is_truth) if n.op in _INEXACT]
    operands = [arg for step in steps for arg in (*step.args, limit)]
    return any(n.op == "divide" if n.free else (g.value_of(n) % 1 > 0).any() for n in operands)


def settle_equalities(root: Node) -> Node:
    """A continuous quantity has a given value with probability zero, though a grid may hit it."""
    found = {node: _equal(*node.args) for node in g.walk([root]) if node.op == "equal"}
    changed = {old: g.broadcast(new, old.shape) for old, new in found.items() if new is not old}
    return g.substitute(root, changed) if changed else root


def _equal(a: Node, b: Node) -> Node:
    for x, other in ((a, b), (b, a)):
        if x.op == "where" and not g.is_discrete(x):
            return g.where(x.args[0], _equal(x.args[1], other), _equal(x.args[2], other))
    gap = a - b
    if g.is_discrete(gap) or a.free & b.free:
        return g.equal(a, b)
    smooth = g.walk([gap], lambda node: not g.is_discrete(node))
    may_stick = any(_has_flat_spots(node) for node in smooth if not g.is_discrete(node))
    return g.equal(a, b) if may_stick else g.constant(False)


def _has_flat_spots(node: Node) -> bool:
    if node.op in ("multiply", "matmul", "divide", "power"):  # a factor may be exactly zero
        return any(g.is_discrete(x) and _may_be_zero(x) for x in node.args)
    return node.op in _FLAT_SPOTS


def _may_be_zero(node: Node) -> bool:
    return node.bounds[0] <= 0 <= node.bounds[1] if node.free else not g.value_of(node).all()
