"""Refusing a parameter that is handed to an argument with a narrower range."""

from collections.abc import Callable, Mapping

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import Distribution, Support
from bayeslang.distributions.definition import SHARES
from bayeslang.errors import Problem
from bayeslang.graph import Node, Variable
from bayeslang.inference.joint import listed
from bayeslang.inference.model import Unknown
from bayeslang.provenance import LOOSE_TIE

_TRIED = 16  # values of a discrete quantity, to see whether it is whole


def require_in_range(
    dist: Distribution, resolve: Callable[[Node], Node], supports: Mapping[Variable, Support]
) -> None:
    """The likelihood would be zero outside the range, and so truncate the prior in silence."""
    for value, allowed, family, argument in dist.requirements():
        direct, low, high = value, allowed.low, allowed.high
        if allowed.is_whole and value.free and not _is_whole(resolve(value), supports):
            names = listed(v.name for v in g.in_order(value.free))
            raise Problem(
                "value",
                f"The {argument} of {family} must be a whole number, "
                f"but under the prior of {names} it need not be.",
                "Give it a prior on whole numbers, such as DiscreteUniform or Poisson, "
                "or round it with floor.",
            )
        while direct.op in ("take", "reshape", "broadcast", "transpose"):
            direct = direct.args[0]
        if not isinstance(direct, Unknown) or (low, high) == g.ANYWHERE:
            continue
        resolved, name = resolve(value), direct.name
        if allowed is SHARES and not _rows_add_up(resolved, supports):
            raise Problem(
                "value",
                f"The elements of {name} need not add up to 1, but {family} needs that.",
                f"Give {name} a Dirichlet prior.",
            )
        if resolved.bounds[0] < low or resolved.bounds[1] > high:
            domain = f"({low:g}, {high:g})"
            raise Problem(
                "value",
                f"{name} is used as the {argument} of {family}, which must lie in {domain}, "
                "but its prior allows other values.",
                f"Declare it as: param {name} in {domain}, or give it a prior on that range.",
            )


def _is_whole(value: Node, supports: Mapping[Variable, Support]) -> bool:
    """Never for a continuous quantity; a discrete one is tried at a few values."""
    rng, points = np.random.default_rng(0), {}
    for v in g.in_order(value.free):
        listed_values = v in supports and supports[v].values  # a loop's variable has no support
        near = np.clip(0, *v.bounds) + np.arange(-3, 4)
        points[v] = rng.choice(listed_values or near.clip(*v.bounds), (*v.shape, _TRIED))
    (tried,) = g.evaluate([value + 0.0], points)
    return g.is_discrete(value) and not (np.abs(tried - np.round(tried)) > LOOSE_TIE).any()


def _rows_add_up(shares: Node, supports: Mapping[Variable, Support]) -> bool:
    """Tried at one point, which is enough for a mere rearrangement of parameters."""
    rng, point = np.random.default_rng(0), {}
    for v in g.in_order(shares.free):
        point[v] = g.broadcast(v.bounds[0], v.shape)
        if not v.discrete:
            support = supports[v].widest()
            free = g.constant(rng.standard_normal(support.free_shape(v.shape)))
            point[v] = support.constrain(free)[0]
    return bool(np.allclose(g.value_of(g.sum_last(g.substitute(shares, point))), 1))
