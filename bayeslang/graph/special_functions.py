"""Special functions as primitives. SciPy is slow to import, so it is loaded on first use."""

import math
from collections.abc import Callable

import numpy as np

from bayeslang.graph.node import UNIT, Array
from bayeslang.graph.pointwise import Operation, elementwise, exp, square

LOG_ROOT_TAU = 0.5 * math.log(math.tau)
_FEW = 4096  # known values for which a loop over Python's own function beats importing SciPy
_HANDFUL = 16  # the same for a function that may be called again and again


def special(name: str) -> Callable[..., Array]:
    """That function of scipy.special."""

    def call(*values: Array) -> Array:
        import scipy.special

        return getattr(scipy.special, name)(*values)

    return call


def _each(function: Callable[[float], float], x: Array) -> Array:
    return np.vectorize(function, [float])(x)


def _known_lgamma(x: Array) -> Array:
    if x.size > _FEW or not np.all((x > 0) & (x < 1e300)):
        return special("gammaln")(x)
    return _each(math.lgamma, x)


def _known_lbeta(a: Array, b: Array) -> Array:
    if not np.all((a + b < 1e4) & (a > 0) & (b > 0)):
        return special("betaln")(a, b)
    return _known_lgamma(a) + _known_lgamma(b) - _known_lgamma(a + b)


def _known_normal_cdf(x: Array) -> Array:
    return special("ndtr")(x) if x.size > _FEW else _each(math.erfc, -x / math.sqrt(2)) / 2


def _normal_quantile(q: Array) -> Array:
    """A summary asks for a handful at a time, which is not worth the import."""
    if q.size > _HANDFUL:
        return special("ndtri")(q)
    from statistics import NormalDist

    inside = (q > 0) & (q < 1)
    ends = np.select([q == 0, q == 1], [-np.inf, np.inf], np.nan)
    return np.where(inside, _each(NormalDist().inv_cdf, np.where(inside, q, 0.5)), ends)


# fmt: off
lgamma = elementwise("lgamma", special("gammaln"), lambda a, y: digamma(a),
                     on_constants=_known_lgamma)
digamma: Operation = elementwise("digamma", special("digamma"), lambda a, y: zeta(2, a))
zeta: Operation = elementwise("zeta", special("zeta"), None, lambda s, a, y: -s * zeta(s + 1, a))
lbeta = elementwise("lbeta", special("betaln"), lambda a, b, y: digamma(a) - digamma(a + b),
                    lambda a, b, y: digamma(b) - digamma(a + b), on_constants=_known_lbeta)
normal_cdf = elementwise("normal_cdf", special("ndtr"),
                         lambda a, y: exp(-0.5 * square(a) - LOG_ROOT_TAU), bounds=UNIT,
                         on_constants=_known_normal_cdf)
log_normal_cdf = elementwise("log_normal_cdf", special("log_ndtr"),
                             lambda a, y: exp(-0.5 * square(a) - LOG_ROOT_TAU - y),
                             bounds=(-math.inf, 0))
normal_quantile = elementwise("ndtri", _normal_quantile,
                              lambda q, y: exp(0.5 * square(y) + LOG_ROOT_TAU))
# fmt: on
