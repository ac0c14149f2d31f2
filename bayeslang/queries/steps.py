"""Which of several costs is least, as a step function of one number."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.support import REAL, Support
from bayeslang.errors import Problem
from bayeslang.graph import Array, Node
from bayeslang.numerics.roots import find_roots
from bayeslang.provenance import Provenance
from bayeslang.queries.actions import first_least

_HALVINGS = 3  # of a gap that holds a change, in case the same two labels alternate in it
_CLOSE = 1e-9  # the share of that gap to which a change is then located
_SLIGHT = 1e-7  # of how two costs move apart over a gap; a third that saves less is tied with them


class Steps(NamedTuple):
    """A label for each stretch of a number's values. A cut belongs to the stretch below it."""

    quantity: Node
    cuts: list[float]
    labels: list[int]

    def label(self) -> Node:
        found: Node = g.constant(self.labels[0])
        for cut, label in zip(self.cuts, self.labels[1:], strict=True):
            found = g.where(self.quantity > cut, float(label), found)
        return found


def find_steps(
    quantity: Node, costs: Callable[[float], Array], points: Array, support: Support = REAL
) -> Steps:
    """A label is the place of the least cost. Changes are sought between points that disagree."""
    costs, points = cache(costs), np.unique(points).tolist()

    def label(x: float) -> int:
        return int(first_least(costs(x)))

    def search(low: float, high: float, halvings: int) -> list[tuple[float, int]]:
        """Each cut, with the label above it."""
        if label(low) == label(high):
            return []
        middle = _middle(low, high, support)
        if middle > low and (halvings or support.discrete):
            return search(low, middle, halvings - 1) + search(middle, high, halvings - 1)
        if support.discrete:
            return [(low, label(high))]
        pair = [label(low), label(high)]

        def gap(x: Array) -> Array:
            return np.diff(costs(float(x))[pair])[0]

        cut = float(find_roots(gap, low, high, _CLOSE * (high - low)))
        saving = costs(cut)[pair].min() - costs(cut).min()
        spread = np.nan_to_num(gap(low) - gap(high), posinf=0)
        if label(cut) not in pair and saving > _SLIGHT * spread:  # a third lies between them
            return search(low, cut, 0) + search(cut, high, 0)
        return [(cut, label(high))]

    found = [step for low, high in pairwise(points) for step in search(low, high, _HALVINGS)]
    return Steps(quantity, [cut for cut, _ in found], [label(points[0]), *[x for _, x in found]])


def _middle(low: float, high: float, support: Support) -> float:
    """Of a discrete support it is one of the values, and less than `high`."""
    if support.values:
        inner = [x for x in support.values if low <= x < high]
        return inner[len(inner) // 2]
    return float(np.floor((low + high) / 2)) if support.discrete else (low + high) / 2


def require_deterministic(method: Provenance) -> None:
    if not method.is_deterministic:
        message = (
            f"This needs the posterior after every outcome, and {method} is too rough for that."
        )
        raise Problem("unreliable", message, "Ask about one outcome at a time.")
