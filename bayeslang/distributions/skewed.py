"""Skewed relatives of the Normal, whose tails are written so that no two areas cancel."""

import math

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import tails
from bayeslang.distributions.base import Noise
from bayeslang.distributions.definition import ABOVE_ZERO, ANY, SCALE
from bayeslang.distributions.family import family
from bayeslang.distributions.real import placed
from bayeslang.distributions.support import POSITIVE, REAL
from bayeslang.graph import Array, Node, Shape

_ROOT_2 = math.sqrt(2)
_FAR = 100.0  # from here on, three terms of an asymptotic series beat the formula that cancels
_SLIGHT = 1e-4  # a log ratio of two areas, below which the midpoint rule gives it better
_STEP = 0.2  # of the trapezoid rule for Owen's integral, which then has eleven digits
_AT_ONCE = 100_000  # terms of that rule


def _log_phi(z: Node) -> Node:
    return -0.5 * z**2 - g.LOG_ROOT_TAU


def _log_wedge(h: Array, a: Array) -> Array:
    """Of the integral of exp(-h² (1 + t²) / 2) / (pi (1 + t²)) from a on, for h, a >= 0: the part
    of a Normal tail that twice Owen's T leaves. Its nodes are even in log(t - a)."""
    v = np.arange(-3.25, 24, _STEP).reshape(-1, *[1] * h.ndim)
    radius = np.hypot(1, a)
    width, total = 1 / (h * (h * a + 1) + 1 / radius), np.zeros(h.shape)
    for part in np.array_split(v, min(len(v), 1 + len(v) * h.size // _AT_ONCE)):
        nodes = np.exp(part - np.exp(-part))
        beyond = width * nodes
        both = 2 * a + beyond
        terms = np.exp(-(h * beyond) * (h * both) / 2) / (1 + beyond / radius * (both / radius))
        total += (nodes * (1 + np.exp(-part)) * terms).sum(0)
    log = np.log(_STEP / math.pi * total * width) - 2 * np.log(radius) - (h * radius) ** 2 / 2
    return np.where(h * radius > 1e155, -np.inf, log)


def _log_skew_cdf(z: Array, shape: Array) -> Array:
    z, shape = np.broadcast_arrays(z.astype(float), shape.astype(float))
    log, both = _log_wedge(np.abs(z), np.abs(shape)), math.log(2) + g.special("log_ndtr")(-abs(z))
    log = np.where(shape < 0, both + np.log1p(-np.exp(np.fmin(log - both, -math.log(2)))), log)
    return np.minimum(np.logaddexp(log, np.log(g.special("erf")(np.maximum(z, 0) / _ROOT_2))), 0)


def _skew_log_density(z: Node, shape: Node) -> Node:
    return math.log(2) + _log_phi(z) + g.log_normal_cdf(shape * z)


def _skew_by_shape(z: Node, shape: Node, log_cdf: Node) -> Node:
    return -g.exp(-(z**2) * (1 + shape**2) / 2 - log_cdf) / (math.pi * (1 + shape**2))


def _excess(w: Array) -> Array:
    """By how much a standard Normal value that exceeds w does so, on average."""
    w = w.astype(float, copy=False)
    hazard = math.sqrt(2 / math.pi) / g.special("erfcx")(w / _ROOT_2)
    return np.where(w > _FAR, (1 - (2 - 10 / w**2) / w**2) / w, hazard - w)


def _log_carried(z: Array, k: Array) -> Array:
    """Of the chance that a standard Normal value lies below z, and above it once an exponential one
    of rate k is added."""
    scaled = g.special("erfcx")(np.abs(k - z, dtype=float) / _ROOT_2) / 2
    beyond = k * (k / 2 - z) + np.log1p(-scaled * np.exp(-((k - z) ** 2) / 2))
    return np.where(k > z, np.log(scaled) - z**2 / 2, beyond)


def _carried_by_z(z: Node, k: Node, _: Node) -> Node:
    return g.where(k > z, _mean_excess(k - z) - z, g.normal_hazard(k - z) - k)


# fmt: off
_log_skew = g.elementwise("log_skew_normal_cdf", _log_skew_cdf,
                          lambda z, shape, y: g.exp(_skew_log_density(z, shape) - y),
                          _skew_by_shape, bounds=(-math.inf, 0))
_mean_excess = g.elementwise("mean_excess", _excess, lambda w, y: (y + w) * y - 1,
                             bounds=g.POSITIVE)
_carried = g.elementwise("log_carried", _log_carried, _carried_by_z,
                         lambda z, k, y: -_mean_excess(k - z), bounds=(-math.inf, 0))
_scaled_exp1 = g.elementwise("scaled_exp1", lambda x: np.where(
    x > 5 * _FAR, (1 - (1 - 2 / x) / x) / x, np.exp(x) * g.special("exp1")(x)),
    lambda x, y: y - 1 / x)
# fmt: on


def _lean(shape: Node) -> Node:
    return g.sin(g.arctan(shape))


def _skew_draw(noise: Noise, size: Shape, shape: Node) -> Node:
    return _lean(shape) * g.absolute(noise.normal(size)) + noise.normal(size) / g.sqrt(1 + shape**2)


SkewNormal = family(
    "SkewNormal",
    "A Normal(loc, scale) that leans to the right if its shape is positive, and else to the left.",
    {"loc": ANY, "scale": SCALE, "shape": ANY},
    REAL,
    affine=lambda shift, c, loc, scale, shape: (
        shift + c * loc,
        g.absolute(c) * scale,
        g.sign(c) * shape,
    ),
    **placed(
        0,
        log_density=_skew_log_density,
        cdf=lambda z, shape: g.exp(_log_skew(z, shape)),
        sf=lambda z, shape: g.exp(_log_skew(-z, -shape)),
        mean=lambda shape: math.sqrt(2 / math.pi) * _lean(shape),
        variance=lambda shape: 1 - 2 / math.pi * _lean(shape) ** 2,
        draw=_skew_draw,
    ),
)


def _sum_below(z: Node, k: Node) -> Node:
    """The cdf of a standard Normal value plus an exponential one of rate k."""
    log_normal, log_rough = g.log_normal_cdf(z), g.log(k) + g.log(_mean_excess(k / 2 - z))
    log_gap = g.log(g.maximum(log_normal - _carried(z, k), _SLIGHT / 2))
    share = tails.exponential_cdf(g.where(log_rough < math.log(_SLIGHT), log_rough, log_gap))
    return g.exp(log_normal + g.log(share))


def _sum_above(z: Node, k: Node) -> Node:
    return g.exp(g.minimum(g.log_add_exp(g.log_normal_cdf(-z), _carried(z, k)), 0))


ExGaussian = family(
    "ExGaussian",
    "A Normal(mean, sd) plus an Exponential(rate), as of reaction times.",
    {"mean": ANY, "sd": SCALE, "rate": ABOVE_ZERO},
    REAL,
    log_density=lambda x, m, s, rate: g.log(rate) + _carried((x - m) / s, rate * s),
    cdf=lambda x, m, s, rate: _sum_below((x - m) / s, rate * s),
    sf=lambda x, m, s, rate: _sum_above((x - m) / s, rate * s),
    mean=lambda m, s, rate: m + 1 / rate,
    variance=lambda m, s, rate: s**2 + rate**-2,
    draw=lambda noise, size, m, s, rate: (
        m + s * noise.normal(size) - g.log(noise.uniform(size)) / rate
    ),
)


def _as_sum(x: Node, mean: Node, shape: Node) -> tuple[Node, Node]:
    """The point and the rate at which that sum has the inverse Gaussian's tails, swapped."""
    root = g.sqrt(shape) / g.sqrt(x)
    return root * ((mean - x) / mean), 2 * root


def _passage_log_density(x: Node, mean: Node, shape: Node) -> Node:
    excess = (x - mean) / mean
    kernel = -1.5 * g.log(x) - shape / 2 * (excess * (excess / x))
    return g.guard(g.constant(True) if x.free else x > 0, kernel + g.log(shape / math.tau) / 2)


def _passage_draw(noise: Noise, size: Shape, mean: Node, shape: Node) -> Node:
    """Michael, Schucany and Haas (1976): one of the two roots for a squared Normal value."""
    w = mean / shape * noise.normal(size) ** 2 / 2
    ratio = 1 + w + g.sqrt(w) * g.sqrt(w + 2)
    return g.where(noise.uniform(size) * (1 + ratio) > 1, mean / ratio, mean * ratio)


InvGaussian = family(
    "InvGaussian",
    "The Wald distribution: the time at which a drifting random walk first reaches a level. Its "
    "variance is mean ^ 3 / shape.",
    {"mean": SCALE, "shape": SCALE},
    POSITIVE,
    log_density=_passage_log_density,
    cdf=lambda x, m, shape: g.where(x > 0, _sum_above(*_as_sum(x, m, shape)), 0.0),
    sf=lambda x, m, shape: g.where(x > 0, _sum_below(*_as_sum(x, m, shape)), 1.0),
    mean=lambda m, shape: m,
    variance=lambda m, shape: m / shape * m * m,
    mode=lambda m, shape: 1 / (g.sqrt(m**-2 + (1.5 / shape) ** 2) + 1.5 / shape),
    entropy=lambda m, shape: (
        1.5 * (g.log(m) - _scaled_exp1(2 * shape / m)) - g.log(shape) / 2 + g.LOG_ROOT_TAU + 0.5
    ),
    draw=_passage_draw,
)
