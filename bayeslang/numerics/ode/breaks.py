"""Where the slope of a differential equation jumps or turns, as when a dose begins.

A solver could step over a short pulse without seeing it, and its estimate of the error assumes a
smooth slope. So it stops where it can tell the time beforehand, and watches for the rest.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Bounds, Node, Variable
from bayeslang.numerics.roots import EPSILON, find_roots

_SCANNED = 20_000  # times at which a switch that is not straight is read


class Breaks(NamedTuple):
    times: Node
    # Two numbers that change whenever another switch does: one of the state, and one of time alone.
    signs: Node | None


def breaks_of(slope: Node, time: Variable, state: Variable, span: Bounds) -> Breaks:
    """Its times include those that the formula measures time from, as 30 in exp(-(t - 30) ^ 2)."""
    nodes = g.walk([slope])
    knots = [g.expand(node.args[0]) - node.args[1] for node in nodes if node.op == "rank_in"]
    switches = [
        gap for gap in g.switches([slope]) + knots if not gap.free.isdisjoint([time, state])
    ]
    sums = [node for node in nodes if node.op in ("add", "subtract") and time in node.free]
    straight = [x for x in dict.fromkeys(sums + switches) if state not in x.free]
    straight = [gap for gap in straight if g.is_affine(gap, [time])]
    roots = [g.flatten(-g.at_zero(x, [time]) / g.jacobian(x, [time])[0]) for x in straight]
    known = np.concatenate([[], *[g.value_of(root) for root in roots if not root.free]])
    of_state: list[Node] = []
    of_time: list[Node] = []
    for gap in [gap for gap in switches if gap not in straight]:
        if gap.free == {time} and math.isfinite(span[1] - span[0]):
            known = np.append(known, _crossings(gap, time, span, known))
        else:
            (of_state if state in gap.free else of_time).append(gap)
    inside = g.constant(np.unique(known[(span[0] < known) & (known < span[1])]))
    signs = g.stack([_signature(of_state), _signature(of_time)]) if of_state or of_time else None
    return Breaks(g.concatenate([inside, *[root for root in roots if root.free]]), signs)


def _signature(gaps: list[Node]) -> Node:
    """The weights are uneven, so that two changes do not cancel."""
    signs = g.concatenate([g.constant([0]), *[g.flatten(g.number(gap > 0)) for gap in gaps]])
    return g.total(signs * np.sqrt(np.arange(signs.size) + math.pi))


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
