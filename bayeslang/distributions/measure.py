"""The part of a distribution that the numerical routines work from."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from bayeslang import graph as g
from bayeslang.distributions.support import Support
from bayeslang.graph import Node, Shape, Variable


class Measure:
    """Its arguments are nodes, so it may depend on other quantities, and so may its answers.

    An argument's leading axes broadcast into a batch of independent members; `ranks` says how many
    trailing axes belong to one member.
    """

    name = "numeric"  # for display only
    args: tuple[Node, ...] = ()
    ranks: tuple[int, ...] = ()
    event_shape: Shape = ()
    support: Support

    def with_args(self, args: Sequence[Node]) -> Measure:
        raise NotImplementedError

    def log_density(self, x: Node) -> Node:
        raise NotImplementedError

    def log_cdf(self, x: Node) -> Node:
        raise NotImplementedError

    def log_sf(self, x: Node) -> Node:
        raise NotImplementedError

    def quantile(self, q: Node) -> Node:
        raise NotImplementedError

    def atoms(self) -> list[Node]:
        """The points with probability of their own in a distribution that is not discrete.

        Where the arguments are not known, there may be more than these.
        """
        return []

    def is_atom(self, x: Node) -> Node:
        """Whether x is a point with probability of its own."""
        if not self.support.discrete:
            hits = [g.constant(False), *[g.equal(x, atom) for atom in self.atoms()]]
            return functools.reduce(g.either, hits)
        inside = self.support.contains(x)
        return inside if self.support.values else inside & g.equal(x, g.floor(x))

    def log_mass(self, x: Node) -> Node:
        """The log probability of exactly x."""
        return self.log_density(x) if self.support.discrete else g.broadcast(-math.inf, x.shape)

    def landmarks(self) -> list[Node]:
        """Points near which there is mass, to guide a numerical search."""
        return []

    @functools.cached_property
    def batch_shape(self) -> Shape:
        pairs = zip(self.args, self.ranks, strict=True)
        return g.broadcast_shapes((), *[arg.shape[: arg.ndim - rank] for arg, rank in pairs])

    @property
    def shape(self) -> Shape:
        return self.batch_shape + self.event_shape

    @property
    def free(self) -> frozenset[Variable]:
        return g.free_in(self.args)
