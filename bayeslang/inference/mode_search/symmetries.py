"""Near symmetries of a density, read off its graph.

Each is its own inverse and keeps volumes, so it is a Metropolis proposal as it stands.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Node, Variable
from bayeslang.inference.joint import Joint
from bayeslang.inference.points import Values
from bayeslang.inference.rewrites.affine import one_element_each

Involution = Callable[[Values], Values]
MAX_COMPONENTS = 7  # of a mixture, or factors of a product, whose places are exchanged
_MIXING = ("log_add_exp", "log_sum_exp", "opaque")
_PRODUCTS = ("multiply", "times", "matmul")
_CRESTS = {"sin": np.pi / 2, "cos": 0.0}  # and every pi from there, where a wave mirrors itself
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


class Angles(NamedTuple):
    """An array whose elements each turn a wave of their own."""

    variable: Variable
    wave: Node
    read: Node  # for each element, the half turns of its wave since a crest, and their slope

    def mirrored(self, values: Values, sides: Array) -> Array:
        """Each element in its next crest or trough, before (side 0) or after (1). The other side
        leads back."""
        turns, slopes = g.evaluate([self.read], values)[0]
        steps = 2 * (np.floor(turns) + sides - turns) / slopes
        return values[self.variable] + np.nan_to_num(steps, posinf=0, neginf=0)


def waves_in(nodes: Iterable[Node]) -> list[Node]:
    return [node for node in g.walk(nodes) if node.op in _CRESTS and node.free]


def angles_in(joint: Joint) -> Iterator[Angles]:
    for wave in waves_in(joint.terms):
        turns = g.flatten(wave.args[0] - _CRESTS[wave.op]) / np.pi
        for v in g.in_order(wave.free):
            is_plain = v.size > 1 and not v.discrete and not joint.supports[v].structure
            if is_plain and g.is_affine(turns, [v]) and (found := one_element_each(turns, v)):
                uses = np.broadcast_to(found[0], turns.shape) == np.arange(v.size)[:, None]
                rows = uses.argmax(1).reshape(v.shape)
                slopes = g.take(g.broadcast(found[1], turns.shape), rows)
                slopes = slopes * uses.any(1).reshape(v.shape)
                yield Angles(v, wave, g.stack([g.take(turns, rows), slopes]))


def has_only_angles(joint: Joint) -> bool:
    """Whether there are waves, and nothing but arrays of angles turns them."""
    turned = {each.wave for each in angles_in(joint) if each.wave.free == {each.variable}}
    return bool(turned) and turned == set(waves_in(joint.terms))


def log_density_of(joint: Joint) -> Callable[[Values], Array]:
    """Minus infinity at an image that lies outside the supports, where the terms take no care."""
    coordinates = [g.total(joint.supports[v].unconstrain(v)) for v in joint.continuous]
    program = g.Program(list(joint.supports), [g.add_all(map(g.total, joint.terms)), *coordinates])

    def log_density(values: Values) -> Array:
        log, *sums = program(*[values[v] for v in joint.supports])
        return np.where(np.isnan([log, *sums]).any(0), -np.inf, log)

    return log_density


def involutions(joint: Joint, values: Values, reach: float) -> list[Involution]:
    """Those that lead from these values across a valley, to within `reach` nats of their height."""
    log = log_density_of(joint)
    here = log(values)

    def leads_away(image: Values) -> bool:
        there = log(image)
        if not (is_near := there > here - reach).any():
            return False
        between = log({v: (x + image[v]) / 2 for v, x in values.items()})
        return bool((between < np.minimum(here, there) - _VALLEY)[is_near].mean() > 0.5)

    return [each for each in [*sign_flips(joint), *_swaps(joint)] if leads_away(each(values))]
