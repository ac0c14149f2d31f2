"""Tail areas of a vague Gamma or Beta, which has mass nearer its ends than a float can be."""

from bayeslang import graph as g
from bayeslang.distributions import Distribution
from bayeslang.distributions.composite import Affine
from bayeslang.graph import Node


def tail_area(dist: Distribution, x: Node, upper: bool) -> Node:
    """Near an end it is written in the logarithm of a random x, which quadrature keeps exact."""
    area = dist.sf(x) if upper else dist.cdf(x)
    if isinstance(dist, Affine):
        known, powers = g.powers_of((x - dist.shift) / dist.scale)
        upper, x, dist = upper == dist.rising, known * g.product_of(powers), dist.base
    if dist.name not in ("Gamma", "Beta") or x.bounds[0] < 0 or dist.args[0].free:
        return area
    a, b = dist.args
    if dist.name == "Gamma":
        log_x, log_scale = g.log(x) + g.log(b), g.lgamma(a + 1)
    else:
        log_x, log_scale = g.log(x), g.log(a) + g.lbeta(a, b)
    if log_x.free and a.bounds[0] < 0.1:
        below = g.exp(a * log_x - log_scale)
        area = g.where(log_x < -200, 1 - below if upper else below, area)
    if dist.name == "Beta" and x.free and x.bounds[1] <= 1 and not b.free and b.bounds[0] < 1:
        above = g.exp(b * g.log1p(-x) - g.log(b) - g.lbeta(a, b))
        area = g.where(g.log1p(-x) < -21, above if upper else 1 - above, area)
    return area
