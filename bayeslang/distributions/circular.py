"""Angles, in radians from -pi to pi."""

import functools
import math

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions.definition import ANY, AT_LEAST_ZERO
from bayeslang.distributions.family import family
from bayeslang.distributions.support import between
from bayeslang.graph import Array, Node

_DEPTH = 40.0  # nats by which the density has fallen where an integral is cut off
_NODES = 48  # of the Gauss-Legendre rule over that fall
_SHARP = 1e4  # a concentration from which the ratio of Bessel functions comes from its series


def _spread(k: Array) -> Array:
    """The circular variance: the mean of 1 - cos(x - loc)."""
    k = k.astype(float, copy=False)
    series = (1 / 2 + (1 / 8 + 1 / 8 / k) / k) / k
    return np.where(k > _SHARP, series, 1 - g.special("i1e")(k) / g.special("i0e")(k))


def _log_scale(k: Array) -> Array:
    return np.log(math.tau * g.special("i0e")(k))


@functools.cache
def _rule() -> Array:
    """Pairs of a node and its weight, on the unit interval."""
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    return np.column_stack([nodes + 1, weights]) / 2


def _log_slope(near: Array, length: Array, k: Array) -> Array:
    """The log area under exp(k (cos x - 1)), from `near` the peak for this length away from it."""
    reach = np.fmin(math.pi * _DEPTH / (k * np.sin(near)), math.pi * np.sqrt(_DEPTH / 2 / k))
    half = np.fmin(length, reach) / 2
    area = sum(w * np.exp(-2 * k * np.sin(near + u * half) * np.sin(u * half)) for u, w in _rule())
    return np.log(2 * half * area) - 2 * k * np.sin(near / 2) ** 2


def _wrapped(x: Array) -> Array:
    x = np.fmod(x, math.tau)  # which is exact, however many turns it drops
    return x - math.tau * np.round(x / math.tau)


def _log_cdf(x: Array, loc: Array, k: Array) -> Array:
    """The arc from -pi to x is cut at the peaks and troughs, into slopes."""
    x, loc, k = np.broadcast_arrays(*[each.astype(float) for each in (x, loc, k)])
    loc = _wrapped(loc)
    turns = math.pi * np.arange(-2, 2).reshape(-1, *[1] * x.ndim)
    first, last = (np.clip(end - loc, turns, turns + math.pi) for end in (-math.pi, x))
    peaks = np.array([-math.tau, 0, 0, math.tau]).reshape(turns.shape)
    near = np.minimum(np.abs(first - peaks), np.abs(last - peaks))
    return np.minimum(g.log_total(_log_slope(near, last - first, k), 0) - _log_scale(k), 0)


def _log_density(x: Node, loc: Node, k: Node) -> Node:
    return -2 * k * g.sin((x - _direction(loc)) / 2) ** 2 - _log_normaliser(k)


def _by_x(x: Node, loc: Node, k: Node, log_cdf: Node) -> Node:
    return g.exp(_log_density(x, loc, k) - log_cdf)


def _by_loc(x: Node, *rest: Node) -> Node:
    return _by_x(g.constant(-math.pi), *rest) - _by_x(x, *rest)


_direction = g.elementwise("direction", _wrapped, lambda x, y: g.constant(1))
_circular_variance = g.elementwise("circular_variance", _spread)
_log_normaliser = g.elementwise("log_von_mises", _log_scale, lambda k, y: -_circular_variance(k))
_log_below = g.elementwise("log_von_mises_cdf", _log_cdf, _by_x, _by_loc, bounds=(-math.inf, 0))

VonMises = family(
    "VonMises",
    "An angle from -pi to pi, around the direction loc. Its mean and variance are those of that "
    "number, not of the direction.",
    {"loc": ANY, "concentration": AT_LEAST_ZERO},
    between(-math.pi, math.pi),
    log_density=_log_density,
    cdf=lambda x, loc, k: g.exp(_log_below(x, loc, k)),
    sf=lambda x, loc, k: g.exp(_log_below(-x, -loc, k)),
    mode=lambda loc, k: g.where(k > 0, _direction(loc), math.nan),
    entropy=lambda loc, k: _log_normaliser(k) + k * _circular_variance(k),
    draw=lambda noise, shape, *args: noise.draw(
        lambda rng, size, loc, k: rng.vonmises(_wrapped(loc), np.abs(k), size), shape, *args
    ),
    is_circular=True,
)
