"""The special functions behind the families' densities, tails and quantiles."""

import math
from collections.abc import Callable

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import Array, Like, Node
from bayeslang.numerics.roots import find_roots

Function = Callable[..., Array]
_LONG_SERIES = 1e5  # from this shape on, SciPy cuts the series for a Gamma's lower tail short
_VAST = 2.0**200
_STIRLING = 1e4  # from here on, two terms of Stirling's series are exact


def _gamma_tail(upper: bool) -> Function:
    """Where SciPy's own is inaccurate, take the limit of a Beta whose second shape is vast."""
    plain = g.special("gammaincc" if upper else "gammainc")

    def tail(a: Array, x: Array) -> Array:
        found = plain(a, x)
        if (a > _LONG_SERIES).any():
            a, x = np.broadcast_arrays(a, x)
            far = (a > _LONG_SERIES) & (a < math.sqrt(_VAST)) & (x < a - 4 * np.sqrt(a))
            below = _beta_cdf(a[far], _VAST, x[far] / _VAST)
            found[far] = 1 - below if upper else below
        return found

    return tail


def _checked(inverse: Function, tail: Function, top: float = math.inf) -> Function:
    """SciPy's inverse of a tail on 0..top, with a search wherever it misses its level.

    It can miss by far, and at plain arguments: Beta(1000, 9090) is one.
    """

    def checked(*args: Array) -> Array:
        x = inverse(*args)
        *shapes, level = np.broadcast_arrays(*args)
        missed = ~(np.abs(tail(*shapes, x) - level) <= 1e-9 * level) & (level > 0) & (level < 1)
        if missed.any():
            x[missed] = search(x[missed], level[missed], [shape[missed] for shape in shapes])
        return x

    def search(guess: Array, level: Array, shapes: list[Array]) -> Array:
        def gap(x: Array) -> Array:
            return tail(*shapes, np.minimum(x, top)) - level

        # Rounding alone makes a steep tail miss, and then the guess is as good as any.
        below, above = np.maximum(guess * (1 - 1e-14) - 1e-307, 0), guess * (1 + 1e-14) + 1e-307
        is_near = np.sign(gap(below)) * np.sign(gap(above)) <= 0
        if is_near.all():
            return guess
        ends = np.full(len(guess), -746.0), min(math.log(top), 710)
        found = np.exp(find_roots(lambda log: gap(np.exp(log)), *ends))
        return np.where(is_near | np.isnan(gap(found)), guess, found)

    return checked


def _gamma_density(a: Node, x: Node, _: Node) -> Node:
    return g.exp(g.xlogy(a - 1, x) - x - g.lgamma(a))


def _beta_density(a: Node, b: Node, x: Node, _: Node) -> Node:
    return g.exp(g.xlogy(a - 1, x) + g.xlogy(b - 1, 1 - x) - g.lbeta(a, b))


def _student_density(df: Node, z: Node, _: Node) -> Node:
    return g.exp(student_log_density(z, df))


def student_log_density(z: Node, df: Node) -> Node:
    return -(df + 1) / 2 * g.log1p(z**2 / df) - g.lbeta(df / 2, 0.5) - 0.5 * g.log(df)


def _student_quantile(df: Array, q: Array) -> Array:
    size = _checked(
        lambda df, tail: np.abs(g.special("stdtrit")(df, tail)), lambda df, z: _student_cdf(df, -z)
    )
    smaller = np.minimum(q, 1 - q)
    return np.sign(q - 0.5) * np.where(smaller <= 0, np.inf, size(df, smaller))


_gamma_cdf, _gamma_sf = _gamma_tail(upper=False), _gamma_tail(upper=True)
_beta_cdf, _beta_sf, _student_cdf = map(g.special, ("betainc", "betaincc", "stdtr"))

# fmt: off
student_cdf = g.elementwise("stdtr", _student_cdf, None, _student_density, bounds=g.UNIT)
gamma_cdf = g.elementwise("gammainc", _gamma_cdf, None, _gamma_density, bounds=g.UNIT)
gamma_sf = g.elementwise("gammaincc", _gamma_sf, None, lambda *args: -_gamma_density(*args),
                         bounds=g.UNIT)
beta_cdf = g.elementwise("betainc", _beta_cdf, None, None, _beta_density, bounds=g.UNIT)
beta_sf = g.elementwise("betaincc", _beta_sf, None, None, lambda *args: -_beta_density(*args),
                        bounds=g.UNIT)
# fmt: on


def _inverse(name: str, tail: Function, top: float = math.inf) -> g.Operation:
    return g.elementwise(name, _checked(g.special(name), tail, top), bounds=(0, top))


student_quantile = g.elementwise("stdtrit", _student_quantile)
gamma_quantile = _inverse("gammaincinv", _gamma_cdf)
gamma_upper_quantile = _inverse("gammainccinv", _gamma_sf)
beta_quantile = _inverse("betaincinv", _beta_cdf, 1)
beta_upper_quantile = _inverse("betainccinv", _beta_sf, 1)
inverse_erf = g.elementwise("erfinv", g.special("erfinv"))


def trusted(shape: Node) -> Node:
    """NaN for a random shape so large that differences of log-gamma are mostly rounding."""
    return shape if g.is_discrete(shape) else g.where(shape < 1e10, shape, math.nan)


def log_choose(n: Node, k: Node) -> Node:
    return g.constant(0) if g.equals(n, 1) else -g.log1p(n) - g.lbeta(n - k + 1, k + 1)


def log_rest(p: Node) -> Node:
    """log(1 - p). A known 1 - p would be rounded at once; a random one may cancel first."""
    return g.log(1 - p) if p.free else g.log1p(-p)


def log_beta_of(alpha: Node) -> Node:
    return g.sum_last(g.lgamma(alpha)) - g.lgamma(g.sum_last(alpha))


def dirichlet_kl(a: Node, b: Node) -> Node:
    logs = g.digamma(a) - g.digamma(g.expand(g.sum_last(a)))
    return log_beta_of(b) - log_beta_of(a) + g.sum_last((a - b) * logs)


def relative_entropy(p: Node, q: Node) -> Node:
    return g.xlogy(p, p) - g.xlogy(p, q)


def gamma_entropy(shape: Node) -> Node:
    """Of Gamma(shape, 1)."""
    limit = 0.5 * g.log(math.tau * math.e * shape) - (4 + 1 / shape) / (12 * shape)
    plain = shape + g.lgamma(shape) + (1 - shape) * g.digamma(shape)
    return g.where(shape > _STIRLING, limit, plain)


def student_surprise(df: Node, size: int) -> Node:
    """The mean fall of the log density from its peak, for a Student-t of that many elements."""
    a, half = df / 2, size / 2
    limit = g.log1p(half / a) + half / (2 * a * (a + half))
    return (a + half) * g.where(a > _STIRLING, limit, g.digamma(a + half) - g.digamma(a))


# Densities at large arguments, written so that no large terms cancel: the saddle-point form of
# Loader (2000), "Fast and accurate computation of binomial probabilities".


def log_poisson(k: Node, mean: Like) -> Node:
    """For any k that is not negative, whole or not."""
    excess = (mean - k) / k
    log_ratio = g.where(excess > -0.5, g.log1p(excess), g.log(mean) - g.log(k))
    large = k * (log_ratio - excess) - 0.5 * g.log(math.tau * k) - 1 / (12 * k)
    return g.where(k > _STIRLING, large, g.xlogy(k, mean) - mean - g.lgamma(k + 1))


def log_binomial(wins: Node, losses: Node, p: Node) -> Node:
    n = wins + losses
    return log_poisson(wins, n * p) + log_poisson(losses, n * (1 - p)) - log_poisson(n, n)


def log_gamma_density(x: Node, shape: Node, standard: Node) -> Node:
    """Of an x that is in proportion to a Gamma(shape, 1) value, `standard`, or to its inverse."""
    return log_poisson(shape, standard) + g.log(shape) - g.log(x)


def log_beta_density(x: Node, a: Node, b: Node) -> Node:
    return log_binomial(a, b, x) - g.log(1 / a + 1 / b) - g.log(x) - log_rest(x)
