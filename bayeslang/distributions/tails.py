"""The tail areas of the Gamma, the Beta and Student's t, each as the exp of its logarithm.

So a log tail survives underflow. A point comes as its log or its logit, because a vague prior puts
mass nearer to an end than a float can be.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import functions as f
from bayeslang.distributions.functions import VAST, Function, mended
from bayeslang.graph import Array, Like, Node

_FAINT = -650.0  # the log of a number that underflow may have begun to spoil
_TERMS = 16  # of a continued fraction; in a faint tail each gains more than a digit
_LOG_UNIT = (-math.inf, 0.0)


def _compiled(formula: Callable[..., Node], count: int) -> Function:
    """The formula as a function of vectors, compiled when it is first needed."""

    @functools.cache
    def program() -> g.Program:
        inputs = [g.Variable("argument") for _ in range(count)]
        return g.Program(inputs, [formula(*inputs)])

    return lambda *values: program()(*values)[0]


def _log_fraction(a: Array, b: Array, x: Array, y: Array) -> Array:
    """The log of a Beta's density on the logit scale over its area below x = 1 - y.

    The continued fraction is that of DiDonato and Morris (1992), "Significant digit computation
    of the incomplete beta function ratios".
    """
    rest, excess = 0.0, a * y - b * x + 1
    for m in range(_TERMS, 0, -1):
        span = a + (2 * m - 1)
        step = m * (b - m) * x / span
        below = m + step + (a + m) / (span + 2) * (excess + m * (1 + y)) + rest
        rest = (a + (m - 1)) / span * ((a + b + (m - 1)) * x / below) * step
    return np.log(a / (a + 1) * excess + rest)


def _logit_density(a: Node, b: Node, t: Node) -> Node:
    return f.log_beta_of_logit(a, b, -g.softplus(-t), -g.softplus(t))


_known_gamma_density = _compiled(f.log_gamma_of_log, 3)
_known_beta_density = _compiled(_logit_density, 3)


def _log_gamma_area(upper: bool) -> Function:
    area = f.gamma_area(upper)

    def faint(a: Array, x: Array, log_x: Array) -> Array:
        share, rest = x / (x + VAST), VAST / (x + VAST)
        args = (VAST, a, rest, share) if upper else (a, VAST, share, rest)
        log = _known_gamma_density(a, x, log_x) - np.nan_to_num(_log_fraction(*args))
        return np.where(x < np.inf, log, -np.inf)

    def near_zero(a: Array, log_x: Array) -> Array:
        log = a * (log_x - _FAINT) + np.log1p(-g.special("gammaincc")(a, math.exp(_FAINT)))
        return np.log(-np.expm1(log))

    def log_area(a: Array, x: Array, log_x: Array) -> Array:
        found = mended(np.log(area(a, x)), (log_x < _FAINT) & upper, near_zero, a, log_x)
        is_faint = (found < _FAINT) & (x > 1) if upper else np.minimum(found, log_x) < _FAINT
        return mended(found, is_faint, faint, a, x, log_x)

    return log_area


def _faint_beta(a: Array, b: Array, t: Array) -> Array:
    x, y = 1 / (1 + np.exp(-t)), 1 / (1 + np.exp(t))
    return _known_beta_density(a, b, t) - _log_fraction(a, b, x, y)


def _beta_near_one(a: Array, b: Array, t: Array) -> Array:
    """What is left above falls as a power of the distance, from the last that a float holds."""
    last = g.special("betaincc")(b, a, math.exp(_FAINT))
    return np.log(-np.expm1(np.log1p(-last) - b * (t + _FAINT)))


def _log_beta_cdf(a: Array, b: Array, t: Array) -> Array:
    """SciPy is given the distance to the nearer end, which is the one that has digits."""
    near = 1 / (1 + np.exp(np.abs(t, dtype=float)))
    found = np.empty(np.broadcast_shapes(a.shape, b.shape, t.shape))
    mended(found, t <= 0, g.special("betainc"), a, b, near)
    found = np.log(mended(found, ~(t <= 0), g.special("betaincc"), b, a, near))
    mended(found, t > -_FAINT, _beta_near_one, a, b, t)
    is_faint = ((found < _FAINT) | (t < _FAINT)) & (t < np.log(a + 1) - np.log(b + 1))
    return mended(found, is_faint, _faint_beta, a, b, t)


def _log_student_cdf(df: Array, z: Array) -> Array:
    def faint(df: Array, z: Array) -> Array:
        t = np.log(df) - 2 * np.log(np.abs(z))
        log = _log_beta_cdf(df / 2, np.array([0.5]), t) - math.log(2)
        return np.where(z < 0, log, np.log1p(-np.exp(log)))

    found = np.log(g.special("stdtr")(df, z))
    return mended(found, (found < _FAINT) | np.isinf(z * z / df), faint, df, z)


def _log_exponential_cdf(log_x: Array) -> Array:
    return np.where(log_x < _FAINT, log_x, np.log(-np.expm1(-np.exp(log_x))))


def _gamma_tail(name: str, upper: bool) -> g.Operation:
    """Of the shape, x and log x. The whole derivative goes through the last."""

    def slope(a: Node, x: Node, log_x: Node, log_area: Node) -> Node:
        return (-1 if upper else 1) * g.exp(f.log_gamma_of_log(a, x, log_x) - log_area)

    return g.elementwise(name, _log_gamma_area(upper), None, lambda *_: 0, slope, bounds=_LOG_UNIT)


# fmt: off
_log_lower, _log_upper = _gamma_tail("log_gammainc", False), _gamma_tail("log_gammaincc", True)
_log_beta = g.elementwise("log_betainc", _log_beta_cdf, None, None,
                          lambda a, b, t, y: g.exp(_logit_density(a, b, t) - y), bounds=_LOG_UNIT)
_log_student = g.elementwise("log_stdtr", _log_student_cdf, None,
                             lambda df, z, y: g.exp(f.student_log_density(z, df) - y),
                             bounds=_LOG_UNIT)
_log_exponential = g.elementwise("log_exponential_cdf", _log_exponential_cdf,
                                 lambda t, y: g.exp(f.held_below(t, -_FAINT) - g.exp(t) - y),
                                 bounds=_LOG_UNIT)
# fmt: on


def gamma_cdf(shape: Like, x: Node, log_x: Node) -> Node:
    return g.exp(_log_lower(shape, x, log_x))


def gamma_sf(shape: Like, x: Node, log_x: Node) -> Node:
    return g.exp(_log_upper(shape, x, log_x))


def beta_cdf(a: Node, b: Node, logit: Node) -> Node:
    """The area above is that of Beta(b, a) below -logit."""
    return g.exp(_log_beta(a, b, logit))


def student_cdf(df: Node, z: Node) -> Node:
    return g.exp(_log_student(df, z))


def exponential_cdf(log_x: Node) -> Node:
    """1 - exp(-x)."""
    return g.exp(_log_exponential(log_x))
