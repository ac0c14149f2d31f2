"""Effects that add up to zero."""

from __future__ import annotations

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.real import Normal
from bayeslang.distributions.structured.base import Structured, Supply, is_zero, subspace_density
from bayeslang.graph import Array, Node, Shape


class ZeroSumNormal(Structured):
    """Independent Normal contrasts between the halves of the vector, the halves of those, and so
    on (a Haar basis). They are orthonormal, and each element takes part in only log n of them."""

    name, words = "ZeroSumNormal", ("sd",)
    is_degenerate = True

    def log_density(self, x: Node) -> Node:
        is_inside = is_zero(g.reshape(g.sum_last(x), (*x.shape[:-1], 1)), x)
        return g.guard(is_inside, subspace_density(x, self.size - 1, self.args[0]))

    def curvatures(self) -> tuple[Node, Array]:
        return (1 - 1 / self.size) / g.square(self.args[0]), np.zeros(self.size, int)

    def innovate(self, supply: Supply, batch: Shape) -> Node:
        size, (sd,) = self.size, self.args
        x, at = g.broadcast(0.0, (*batch, size)), np.arange(size)
        if size == 1:
            return x
        shape = (*batch, size - 1)
        contrasts = supply(Normal(0, g.broadcast(g.expand(sd), shape) if sd.shape else sd), shape)
        low, high = np.zeros(size, int), np.full(size, size)  # the run that holds each element
        while (is_split := high - low > 1).any():
            cut = (low + high) // 2
            is_upper = at >= cut
            own, other = np.where(is_upper, [high - cut, cut - low], [cut - low, high - cut])
            weights = np.where(is_upper, 1, -1) * np.sqrt(other / own / (high - low))
            x = x + weights * g.take_last(contrasts, (cut - 1) * is_split)
            low, high = np.where(is_upper, [cut, high], [low, cut])
        return x

    def declare(self, supply: Supply, batch: Shape) -> tuple[Node, Node]:
        return self.innovate(supply, batch), g.constant(0)
