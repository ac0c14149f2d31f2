"""A long sum of hinges with known knots is a piecewise linear function: one look-up in a table.

Linear splines and interpolated curves are written so, as in sum(w * max(x - knots, 0)).
"""

from collections.abc import Sequence

import numpy as np

from bayeslang.graph import pointwise as el
from bayeslang.graph.algebra import linear_arguments, switches
from bayeslang.graph.arrays import reshape, take, total
from bayeslang.graph.derivative import gradient
from bayeslang.graph.groups import distinct
from bayeslang.graph.node import (
    Array,
    Node,
    Variable,
    constant,
    substitute,
    substitute_all,
    value_of,
    walk,
)
from bayeslang.graph.program import evaluate
from bayeslang.graph.reductions import rank_in

_CORNERS = ("minimum", "maximum", "abs")
_MOST_CORNERS = 3  # in one term; each may double its knots
_FEWEST_TERMS, _MOST_TERMS = 32, 4000  # making the table takes the square of their number


def with_tables(roots: Sequence[Node]) -> list[Node]:
    tables = {}
    for node in walk(roots):
        is_by_rows = node.op == "sum" and node.static[0] == (-1,)
        is_long = is_by_rows and _FEWEST_TERMS <= node.args[0].shape[-1] <= _MOST_TERMS
        if is_long and (table := _looked_up(node.args[0])) is not None:
            tables[node] = table
    return substitute_all(roots, tables)


def _looked_up(terms: Node) -> Node | None:
    """The sum over the last axis, if along that axis only known numbers vary."""

    def has_axis(node: Node) -> bool:
        return node.shape[-1:] == terms.shape[-1:]

    parts = walk([terms], has_axis)
    inputs = [node for node in parts if node.free and not has_axis(node)]
    inner = [node for node in parts if node.free and has_axis(node)]
    known = [node for node in parts if not node.free]
    if len(inputs) != 1 or not 0 < sum(node.op in _CORNERS for node in inner) <= _MOST_CORNERS:
        return None
    if not all(map(_is_piecewise_linear, inner)) or not all(map(_is_one_finite_row, known)):
        return None
    x = Variable("x")
    each = substitute(terms, {inputs[0]: x})
    knots, whole = _knots(each, x), total(each)
    inside = np.convolve(_with_ends(knots), [0.5, 0.5], "valid")
    values, slopes = evaluate([whole, *gradient(whole, [x])], {x: inside})
    at = rank_in(place := reshape(inputs[0], terms.shape[:-1]), knots)
    offset = place - take(constant(inside), at)
    return take(constant(values), at) + el.times(take(constant(slopes), at), offset)


def _is_piecewise_linear(node: Node) -> bool:
    if not (node.args and node.primitive.elementwise):
        return False
    varies = [i for i, arg in enumerate(node.args) if arg.free]
    is_by_zero = node.op == "divide" and varies == [0] and not value_of(node.args[1]).all()
    return node.op in _CORNERS or (linear_arguments(node, varies) and not is_by_zero)


def _is_one_finite_row(known: Node) -> bool:
    return known.ndim <= 1 and bool(np.isfinite(value_of(known)).all())


def _with_ends(knots: Array) -> Array:
    """With a point before the first and one after the last, along the first axis."""
    reach = 1 + np.abs(knots).max()
    return np.concatenate([knots[:1] - reach, knots, knots[-1:] + reach])


def _knots(each: Node, x: Variable) -> Array:
    """Between the knots of the corners within it, a corner's switch is straight."""
    knots = np.zeros((1, each.size))
    for switch in switches([each]):
        points = _with_ends(knots)
        gaps = np.broadcast_to(
            value_of(substitute(switch, {x: constant(points.copy())})), points.shape
        )
        with np.errstate(all="ignore"):
            roots = points[:-1] - gaps[:-1] * np.diff(points, axis=0) / np.diff(gaps, axis=0)
        points[0], points[-1] = -np.inf, np.inf
        is_met = (points[:-1] < roots) & (roots < points[1:])
        knots = np.sort(np.concatenate([knots, np.where(is_met, roots, 0)]), axis=0)
    return distinct(knots)
