"""The families of extreme values. Each bends a simpler one by its shape, and is that one at zero.

With y = log(1 + shape z) / shape, GEV is the Gumbel in y, and GenPareto the Exponential.
"""

import math
from collections.abc import Callable

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import tails
from bayeslang.distributions.definition import ANY, SCALE
from bayeslang.distributions.family import exists, family
from bayeslang.distributions.real import placed
from bayeslang.distributions.support import Support, between
from bayeslang.graph import Array, Node
from bayeslang.numerics.roots import EPSILON

_SLIGHT = 1e-3  # a shape, or its product with z, below which a quotient is taken from its series
_ZETA = (math.pi**2 / 6, 1.2020569031595942, math.pi**4 / 90, 1.03692775514337)  # from 2 to 5
_ARGUMENTS = {"loc": ANY, "scale": SCALE, "shape": ANY}


def _through_zero(function: Callable[[Array], Array]) -> Callable[[Array, Array], Array]:
    """function(shape x) / shape, which tends to x."""
    return lambda x, shape: np.where(np.abs(shape * x) > EPSILON, function(shape * x) / shape, x)


def _series(x: Node, plain: Node, *coefficients: float) -> Node:
    near = g.add_all(c * x**k for k, c in enumerate(coefficients))
    return g.where(g.absolute(x) < _SLIGHT, near, plain)


def _by_shape(z: Node, shape: Node, y: Node) -> Node:
    u = shape * z
    slope = _series(u, (u / (1 + u) - shape * y) / u**2, -1 / 2, 2 / 3, -3 / 4, 4 / 5)
    return g.where(u > -1, z**2 * slope, 0.0)


# fmt: off
# Beyond an end of the support it is infinite, which gives the tails their limits.
_straightened = g.elementwise("straightened", _through_zero(lambda u: np.log1p(np.maximum(u, -1))),
                              lambda z, shape, y: g.where(shape * z > -1, 1 / (1 + shape * z), 0.0),
                              _by_shape)
_bent = g.elementwise("bent", _through_zero(np.expm1), lambda y, shape, z: g.exp(shape * y),
                      lambda y, shape, z: -g.exp(shape * y) * _by_shape(z, shape, y))
# fmt: on


def _support(loc: Node, scale: Node, shape: Node) -> Support:
    """An end that may be absent, or very far, is left to the density."""
    end, (least, most) = loc - scale / shape, shape.bounds
    return between(end if least > _SLIGHT else -math.inf, end if most < -_SLIGHT else math.inf)


def _log_density(z: Node, shape: Node, rest: Callable[[Node], g.Like]) -> Node:
    y = _straightened(z, shape)
    # Below a shape of -1 it has a pole at its end, which a search would land on by rounding.
    is_inside = shape * z > -1 if y.free else (shape * z >= -1) & (y > -math.inf)
    return g.guard(is_inside, -g.times(1 + shape, y) - rest(y))


def _log_gamma_ratio(shape: Node) -> Node:
    """lgamma(1 - shape) / shape."""
    rest = [zeta / k for k, zeta in enumerate(_ZETA, 2)]
    return _series(shape, g.lgamma(1 - shape) / shape, np.euler_gamma, *rest)


def _gev_variance(shape: Node) -> Node:
    log_first = g.lgamma(1 - shape)
    terms = [zeta * (2**k - 2) / k for k, zeta in enumerate(_ZETA, 2)]
    log_ratio = _series(shape, (g.lgamma(1 - 2 * shape) - 2 * log_first) / shape**2, *terms)
    return exists(shape < 0.5, g.exp(2 * log_first) * _bent(log_ratio, shape**2))


def _tail_index(loc: Node, scale: Node, shape: Node) -> Node:
    return 1 / g.maximum(shape, 0)


GEV = family(
    "GEV",
    "The generalised extreme value, for maxima. A positive shape gives a heavy tail, a negative "
    "one an upper limit, and zero the Gumbel.",
    _ARGUMENTS,
    _support,
    tail_index=_tail_index,
    **placed(
        0,
        log_density=lambda z, shape: _log_density(z, shape, lambda y: g.exp(-y)),
        cdf=lambda z, shape: g.exp(-g.exp(-_straightened(z, shape))),
        sf=lambda z, shape: tails.exponential_cdf(-_straightened(z, shape)),
        quantile=lambda q, shape: _bent(-g.log(-g.log(q)), shape),
        upper_quantile=lambda q, shape: _bent(-g.log(-g.log1p(-q)), shape),
        mean=lambda shape: exists(shape < 1, _bent(_log_gamma_ratio(shape), shape)),
        variance=_gev_variance,
        mode=lambda shape: _bent(-g.log1p(g.maximum(shape, -1)), shape),
        entropy=lambda shape: 1 + np.euler_gamma * (1 + shape),
    ),
)

GenPareto = family(
    "GenPareto",
    "The generalised Pareto, for values above the threshold loc. A positive shape gives a heavy "
    "tail, a negative one an upper limit, and zero the Exponential.",
    _ARGUMENTS,
    lambda loc, scale, shape: between(loc, _support(loc, scale, shape).high),
    tail_index=_tail_index,
    **placed(
        0,
        log_density=lambda z, shape: _log_density(z, shape, lambda y: 0.0),
        cdf=lambda z, shape: tails.exponential_cdf(g.log(_straightened(z, shape))),
        sf=lambda z, shape: g.exp(-_straightened(z, shape)),
        quantile=lambda q, shape: _bent(-g.log1p(-q), shape),
        upper_quantile=lambda q, shape: _bent(-g.log(q), shape),
        mean=lambda shape: exists(shape < 1, 1 / (1 - shape)),
        variance=lambda shape: exists(shape < 0.5, (1 - shape) ** -2 / (1 - 2 * shape)),
        mode=lambda shape: g.where(shape > -1, 0.0, g.where(shape < -1, -1 / shape, math.nan)),
        entropy=lambda shape: 1 + shape,
    ),
)
