"""Tail areas of a vague Gamma or Beta, which has mass nearer its ends than a float can be."""

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Member
from bayeslang.distributions.composite import Affine
from bayeslang.graph import Node


def tail_area(dist: Distribution, x: Node, upper: bool) -> Node:
    """Near an end it is written in the logarithm of a random x, which quadrature keeps exact."""
    area = dist.sf(x) if upper else dist.cdf(x)
    if isinstance(dist, Affine):
        known, powers = g.powers_of((x - dist.shift) / dist.scale)
        upper, x, dist = upper == dist.rising, known * g.product_of(powers), dist.base
    rule = dist.family.end_areas if isinstance(dist, Member) else None
    if not rule or x.bounds[0] < 0 or dist.args[0].free:
        return area
    for end in rule(x, *dist.args):
        beyond = g.exp(end.log)
        area = g.where(end.is_near, beyond if end.upper == upper else 1 - beyond, area)
    return area
