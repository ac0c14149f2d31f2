"""Near symmetries of a density, read off its graph.

Each is its own inverse and keeps volumes, so it is a Metropolis proposal as it stands.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import combinations

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.joint import Joint
from bayeslang.inference.points import Values

Involution = Callable[[Values], Values]
MAX_COMPONENTS = 7  # of a mixture, or factors of a product, whose places are exchanged
_MIXING = ("log_add_exp", "log_sum_exp", "opaque")
_PRODUCTS = ("multiply", "times", "matmul")
_VALLEY = 3  # nats by which the density dips between a point and its image, if they lie apart


def signed(variables: Iterable[Variable]) -> list[Variable]:
    return [v for v in g.in_order(variables) if v.bounds[0] < 0 < v.bounds[1]]


def is_mixing(node: Node) -> bool:
    return node.op in _MIXING or (node.op == "log" and node.args[0].op in ("add", "sum", "matmul"))


def may_mix(joint: Joint) -> bool:
    return any(map(is_mixing, g.walk(joint.terms)))


def sign_flips(joint: Joint) -> list[Involution]:
    """Of each variable, of all, and of the two sides of a product: whole, or factor by factor."""
    everything = signed(joint.supports)
    groups = [everything, *[[v] for v in everything]]
    by_factor = []
    for node in g.walk(joint.terms):
        if node.op in _PRODUCTS and all(signed(arg.free) for arg in node.args):
            own = signed(node.free)
            means = [joint.priors[v].free for v in own if v in joint.priors]
            groups += [own, signed(node.free.union(*means))]
            by_factor.append(tuple(own))
    found: list[Involution] = [partial(_flip, x) for x in dict.fromkeys(map(tuple, groups)) if x]
    for group in dict.fromkeys(by_factor):
        for count in _short_axes(group):
            found += [partial(_flip_factor, group, count, k) for k in range(count)]
    return found


def _short_axes(variables: tuple[Variable, ...]) -> list[int]:
    return sorted({n for v in variables for n in v.shape if 2 <= n <= MAX_COMPONENTS})


def _flip(group: tuple[Variable, ...], values: Values) -> Values:
    return values | {v: -values[v] for v in group}


def _flip_factor(group: tuple[Variable, ...], count: int, k: int, values: Values) -> Values:
    signs = np.where(np.arange(count) == k, -1, 1)
    axes = {v: v.shape.index(count) for v in group if count in v.shape}
    return values | {v: values[v] * signs.reshape(-1, *[1] * (v.ndim - i)) for v, i in axes.items()}


def _swaps(joint: Joint) -> Iterator[Involution]:
    """Of two components of a mixture, along every axis of their number."""
    for count in _short_axes(tuple(joint.supports)) if may_mix(joint) else ():
        for pair in combinations(range(count), 2):
            order = np.arange(count)
            order[list(pair)] = pair[::-1]
            yield partial(reordered, order)


def reordered(order: Array, values: Values) -> Values:
    count = len(order)
    return {
        v: x[np.ix_(*[order if n == count else range(n) for n in v.shape])]
        for v, x in values.items()
    }


def involutions(joint: Joint, values: Values, reach: float) -> list[Involution]:
    """Those that lead from these values across a valley, to within `reach` nats of their height."""
    log = joint.compiled()
    here = log(values)

    def leads_away(image: Values) -> bool:
        there = log(image)
        if not (is_near := there > here - reach).any():
            return False
        between = log({v: (x + image[v]) / 2 for v, x in values.items()})
        return bool((between < np.minimum(here, there) - _VALLEY)[is_near].mean() > 0.5)

    return [each for each in [*sign_flips(joint), *_swaps(joint)] if leads_away(each(values))]
