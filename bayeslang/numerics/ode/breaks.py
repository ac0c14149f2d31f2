"""Where the slope of a differential equation jumps or turns, as when a dose begins.

A solver that did not stop there could step over a short pulse without seeing it.
"""

from __future__ import annotations

import math
from collections.abc import Collection

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Bounds, Node, Variable
from bayeslang.numerics.roots import EPSILON, find_roots

_SCANNED = 20_000  # times at which a switch that is not straight is read


def breaks_of(slope: Node, time: Variable, state: Variable, span: Bounds) -> Node:
    """The times at which a switch changes sign, and those that the formula measures time from,
    as 30 in exp(-(t - 30) ^ 2). The others are left to the control of the error."""
    sums = [node for node in g.walk([slope]) if node.op in ("add", "subtract")]
    switches = g.switches([slope])
    formulas: list[Node] = []
    known = np.zeros(0)
    for gap in dict.fromkeys([*sums, *switches]):
        if time not in gap.free or state in gap.free:
            continue
        if g.is_affine(gap, [time]):
            rate = g.jacobian(gap, [time])[0]
            root = g.flatten(-g.at_zero(gap, [time]) / rate)
            if root.free:
                formulas.append(root)
            else:
                known = np.append(known, g.value_of(root))
    for gap in switches if math.isfinite(span[1] - span[0]) else ():
        if gap.free == {time} and not g.is_affine(gap, [time]):
            known = np.append(known, _crossings(gap, time, span, known))
    inside = np.unique(known[(span[0] < known) & (known < span[1])])
    return g.concatenate([g.constant(inside), *formulas])


def _crossings(gap: Node, time: Variable, span: Bounds, known: Array) -> Array:
    """A short pulse has one end at, or lies around, a break of a switch within this one."""
    program = g.Program([time], [g.flatten(gap)])
    margin = 64 * EPSILON * np.abs(span).max()
    grid = np.concatenate([np.linspace(*span, _SCANNED), known - margin, known + margin])
    grid = np.unique(grid[(span[0] <= grid) & (grid <= span[1])])
    elements, cells = np.nonzero(np.diff(program(grid)[0] > 0))

    def own(t: Array) -> Array:
        return program(t)[0][elements, np.arange(len(t))]

    return find_roots(own, grid[cells], grid[cells + 1]) if len(cells) else grid[:0]


def has_moving_jump(slope: Node, variables: Collection[Variable]) -> bool:
    """Whether the slope has a step whose place depends on these variables."""
    steps = [n for n in g.walk([slope]) if n.is_truth or n.op in ("floor", "ceil", "sign")]
    return any(not step.free.isdisjoint(variables) for step in steps if step.op != "is_nan")
