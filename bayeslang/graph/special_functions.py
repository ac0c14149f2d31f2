"""Special functions as primitives. SciPy is slow to import, so it is loaded on first use."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from bayeslang.graph.node import UNIT, Array, Node
from bayeslang.graph.pointwise import Operation, elementwise, exp, maximum, minimum, square

LOG_ROOT_TAU = 0.5 * math.log(math.tau)
STIRLING = 1e4  # from here on, two terms of Stirling's series are exact
_FEW = 4096  # known values for which a loop over Python's own function beats importing SciPy
_LOG_RANGE = 700.0  # of what exp can give as a float
_LOG_LEVEL = 40.0  # of an r beyond which a slope has reached its limit, and which float32 holds
_HANDFUL = 16  # the same for a function that may be called again and again


def special(name: str) -> Callable[..., Array]:
    """That function of scipy.special."""

    def call(*values: Array) -> Array:
        import scipy.special

        return getattr(scipy.special, name)(*values)

    return call


_gammaln = special("gammaln")


def _each(function: Callable[[float], float], x: Array) -> Array:
    return np.vectorize(function, [float])(x)


def _known_lgamma(x: Array) -> Array:
    if x.size > _FEW or not np.all((x > 0) & (x < 1e300)):
        return _gammaln(x)
    return _each(math.lgamma, x)


def _lbeta(a: Array, b: Array, lgamma: Callable[..., Array] = _gammaln) -> Array:
    """Large log-gammas would cancel; Stirling's series for their difference loses nothing."""
    if not ((a > 0).all() and (b > 0).all()):
        found = special("betaln")(a, b)
    else:
        found = lgamma(a) + lgamma(b) - lgamma(a + b)
    if (a > STIRLING).any() or (b > STIRLING).any():
        low, high = np.minimum(a, b), np.maximum(a, b)
        rest = low - (high - 0.5) * np.log1p(low / high) + low / (a + b) / (12 * high)
        series = lgamma(low) - low * np.log(a + b) + rest
        return np.where((high > STIRLING) & (low > 0) & np.isfinite(series), series, found)
    return found


def _digamma_step(a: Array, step: Array) -> Array:
    """digamma(a + step) - digamma(a)."""
    found = special("digamma")(a + step) - special("digamma")(a)
    if (a > STIRLING).any():
        series = np.log1p(step / a) + step / (a + step) / (2 * a) * (1 + 1 / (3 * a))
        return np.where((a > STIRLING) & (step >= 0), series, found)
    return found


def _log_multichoose(log_r: Array, k: Array, lgamma: Callable[..., Array] = _gammaln) -> Array:
    """Past the range of floats it is in proportion to r ^ k, or at the low end to r."""
    held = np.clip(log_r, -_LOG_RANGE, _LOG_RANGE, dtype=float)
    r, beyond = np.exp(held), log_r - held
    found = -np.log(k + r) - _lbeta(r, k + 1.0, lgamma)
    return np.where(k == 0, 0.0, found + np.where(beyond > 0, k, 1) * beyond)


def _multichoose_slope(log_r: Node, k: Node, _: Node) -> Node:
    r = exp(minimum(maximum(log_r, -_LOG_LEVEL), _LOG_LEVEL))
    return r * digamma_step(r, k)


def _known_normal_cdf(x: Array) -> Array:
    return special("ndtr")(x) if x.size > _FEW else _each(math.erfc, -x / math.sqrt(2)) / 2


def _normal_hazard(x: Array) -> Array:
    return math.sqrt(2 / math.pi) / special("erfcx")(x / math.sqrt(2))


def _normal_quantile(q: Array) -> Array:
    """A summary asks for a handful at a time, which is not worth the import."""
    if q.size > _HANDFUL:
        return special("ndtri")(q)
    from statistics import NormalDist

    inside = (q > 0) & (q < 1)
    ends = np.select([q == 0, q == 1], [-np.inf, np.inf], np.nan)
    return np.where(inside, _each(NormalDist().inv_cdf, np.where(inside, q, 0.5)), ends)


# fmt: off
lgamma = elementwise("lgamma", _gammaln, lambda a, y: digamma(a),
                     on_constants=_known_lgamma)
digamma: Operation = elementwise("digamma", special("digamma"), lambda a, y: zeta(2, a))
zeta: Operation = elementwise("zeta", special("zeta"), None, lambda s, a, y: -s * zeta(s + 1, a))
digamma_step = elementwise("digamma_step", _digamma_step, None, lambda a, b, y: zeta(2, a + b))
lbeta = elementwise("lbeta", _lbeta, lambda a, b, y: -digamma_step(a, b),
                    lambda a, b, y: -digamma_step(b, a),
                    on_constants=partial(_lbeta, lgamma=_known_lgamma))
# Of log r and k: the logarithm of r (r + 1) … (r + k - 1) / k!
log_multichoose = elementwise("log_multichoose", _log_multichoose, _multichoose_slope,
                              lambda log_r, k, y: digamma(exp(log_r) + k) - digamma(k + 1),
                              on_constants=partial(_log_multichoose, lgamma=_known_lgamma))
normal_cdf = elementwise("normal_cdf", special("ndtr"),
                         lambda a, y: exp(-0.5 * square(a) - LOG_ROOT_TAU), bounds=UNIT,
                         on_constants=_known_normal_cdf)
normal_hazard = elementwise("normal_hazard", _normal_hazard, lambda a, y: y * (y - a), rising=True)
log_normal_cdf = elementwise("log_normal_cdf", special("log_ndtr"), lambda a, y: normal_hazard(-a),
                             bounds=(-math.inf, 0))
normal_quantile = elementwise("ndtri", _normal_quantile,
                              lambda q, y: exp(0.5 * square(y) + LOG_ROOT_TAU))
# fmt: on
