"""Adaptive quadrature over effects that are independent given the rest, as those of one factor are.

The small errors of a Gaussian for each group multiply up, and soon ruin the weights. So each effect
is integrated by a rule that is centred and scaled by the surrogate (Liu and Pierce 1994), and then
drawn from that rule's nodes. The rule is a lattice with a random shift (Cranley and Patterson 1976)
rather than Gauss-Hermite's fixed nodes, which keeps the weights exact however few nodes there are.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Node
from bayeslang.inference.methods.latent.surrogate import Gaussian, Surrogate
from bayeslang.inference.methods.rounded import Rounded
from bayeslang.inference.rewrites.summation import by_label
from bayeslang.numerics.sparse import Pattern

_SINGLE = np.finfo(np.float32)  # in which nodes are placed and chosen
_PLACING = 10  # element operations to place and weigh one effect at a node


class Rule(NamedTuple):
    """A lattice in the quantiles of a logistic distribution, with a scale in the effects' sds."""

    nodes: int
    generator: tuple[int, ...]
    scale: float


# By the size of a block. For groups of a few counts, the integrals of single effects err by about
# 1.5%, 0.5% and 0.05%. Pairs take Fibonacci lattices.
_RULES = {
    1: (Rule(4, (1,), 1.35), Rule(6, (1,), 1.5), Rule(10, (1,), 1.8)),
    2: (Rule(13, (1, 8), 1.1), Rule(21, (1, 13), 1.3), Rule(34, (1, 21), 1.4)),
}


class Blocks:
    """`members` has a column of latent values for each block, and `shares` its log density."""

    def __init__(self, surrogate: Surrogate, members: Array, shares: Node) -> None:
        self.surrogate, self.members, self.rules = surrogate, members, _RULES[len(members)]
        self.others = np.delete(np.arange(len(surrogate.latent)), members)
        self._shares = Rounded(surrogate.target, shares)
        self.cost = g.work_of([shares]).operations + _PLACING * members.size  # for one node

    def redrawn(
        self, gaussian: Gaussian, z: Array, rule: Rule, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """z with the members drawn anew, and the log of their density over the Normal's."""
        members, z = self.members, z.copy()
        z[members] = 0
        steps = np.outer(np.arange(rule.nodes), rule.generator)[..., None, None] / rule.nodes
        levels = rng.random(z[members].shape, np.float32) + (steps % 1).astype(np.float32)
        levels = np.maximum(levels - np.floor(levels), _SINGLE.epsneg)
        nodes = rule.scale * np.log(levels / (1 - levels))
        logs = np.array(list(self._log_densities(gaussian, z, nodes)))
        heights = np.fmax(np.exp(logs - np.fmax.reduce(logs), dtype=np.float32), _SINGLE.tiny)
        running = heights / (levels * (1 - levels) / rule.scale).prod(1)
        for before, row in pairwise(running):
            row += before
        chosen = (running[:-1] < rng.random(running[0].shape) * running[-1]).sum(0)[None]
        z[members] = drawn = np.take_along_axis(nodes, chosen[None], 0)[0]
        density = rule.nodes * np.take_along_axis(heights, chosen, 0)[0] / running[-1]
        return z, (np.log(density) + (drawn**2 / 2 + g.LOG_ROOT_TAU).sum(0)).sum(0, float)

    def _log_densities(self, gaussian: Gaussian, z: Array, nodes: Array) -> Iterator[Array]:
        """Of every block, at each node in turn."""
        members, rows = self.members, self.surrogate.latent[self.members]
        points = self.surrogate.points(gaussian.theta, gaussian.draw(z))
        units = [np.bincount(place, minlength=len(z))[:, None] for place in members]
        centre, axes = points[rows], [gaussian.factor.colour(unit)[members] for unit in units]
        for node in nodes:
            points[rows] = sum(map(np.multiply, axes, node), centre)
            yield self._shares(points)


def blocks_of(surrogate: Surrogate) -> Blocks | None:
    """None unless the graph shows that no term of the density holds two blocks."""
    if not surrogate.pattern.levels:
        return None
    members = _first_eliminated(surrogate.pattern)
    count, target = members.shape[1], surrogate.target
    block_of = np.full(len(surrogate.latent), -1)
    block_of[members] = np.arange(count)
    labels = {u: block_of[at : at + u.size].reshape(u.shape) for u, at in surrogate.starts.items()}
    split = by_label([g.total(g.times(w, x)) for x, w in target.terms.items()], labels, count)
    return split and Blocks(surrogate, members, split[0])


def _first_eliminated(pattern: Pattern) -> Array:
    """No other value is drawn given these. They are pairs, if most go with one of the next."""
    first, *later = pattern.levels
    is_linked = np.isin(first.neighbour, later[0].pivots if later else [])
    links = np.array([first.pivot, first.neighbour])[:, is_linked]
    pairs = links[:, np.bincount(links[1])[links[1]] == 1]
    return pairs if 2 * pairs.shape[1] > len(first.pivots) else first.pivots[None]
