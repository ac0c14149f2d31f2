"""The special functions behind the families' densities, quantiles and moments."""

import math
from collections.abc import Callable

import numpy as np

from bayeslang import graph as g
from bayeslang.graph import STIRLING, Array, Like, Node
from bayeslang.numerics.roots import EPSILON, find_roots

Function = Callable[..., Array]
_LONG_SERIES = 1e5  # from this shape on, SciPy cuts the series for a Gamma's lower tail short
VAST = 2.0**200  # a Beta with this second shape is a Gamma
_SLIGHT = 1e-4  # an x below which x - log(1 + x) is taken from its series
_LOG_LEAST = -708.0  # of a float with all its digits
_LOG_LIMITLESS = 80.0  # of a shape that has taken a family to its limit, and which float32 holds


_student_cdf = g.special("stdtr")


def mended(found: Array, is_lost: Array, formula: Function, *args: Array) -> Array:
    """With the formula's values, worked out only there, wherever those found are lost."""
    if is_lost.any():
        is_lost = np.broadcast_to(is_lost, found.shape)
        lost = [np.broadcast_to(x, found.shape)[is_lost].astype(float) for x in args]
        found[is_lost] = formula(*lost)
    return found


def gamma_area(upper: bool) -> Function:
    """Where SciPy's own is inaccurate, take the limit of a Beta whose second shape is vast."""
    plain = g.special("gammaincc" if upper else "gammainc")

    def tail(a: Array, x: Array) -> Array:
        found = plain(a, x)
        if (a > _LONG_SERIES).any():
            a, x = np.broadcast_arrays(a, x)
            far = (a > _LONG_SERIES) & (a < math.sqrt(VAST)) & (x < a - 4 * np.sqrt(a))
            below = g.special("betainc")(a[far], VAST, x[far] / VAST)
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


def _student_quantile(df: Array, q: Array) -> Array:
    size = _checked(
        lambda df, tail: np.abs(g.special("stdtrit")(df, tail)), lambda df, z: _student_cdf(df, -z)
    )
    smaller = np.minimum(q, 1 - q).clip(0)
    # Far out, where SciPy's squares overflow, the tail is a pure power.
    log_far = -(np.log(smaller * df) + g.special("betaln")(df / 2, 0.5)) / df
    is_far = log_far > -math.log(EPSILON)
    near = size(df, np.where(is_far, 0.5, smaller))
    return np.sign(q - 0.5) * np.where(is_far & (q != 0.5), np.exp(log_far + np.log(df) / 2), near)


def _inverse(name: str, tail: Function, top: float = math.inf) -> g.Operation:
    return g.elementwise(name, _checked(g.special(name), tail, top), bounds=(0, top))


student_quantile = g.elementwise("stdtrit", _student_quantile)
gamma_quantile = _inverse("gammaincinv", gamma_area(upper=False))
gamma_upper_quantile = _inverse("gammainccinv", gamma_area(upper=True))
beta_quantile = _inverse("betaincinv", g.special("betainc"), 1)
beta_upper_quantile = _inverse("betainccinv", g.special("betaincc"), 1)
inverse_erf = g.elementwise("erfinv", g.special("erfinv"))


# The identity. It keeps a term whole, where its parts would be large and cancel.
intact = g.elementwise("intact", np.positive, lambda x, _: 1.0, rising=True)


# A minimum whose corner is too remote for quadrature to look for.
held_below = g.elementwise(
    "held_below", np.minimum, lambda a, b, y: a <= b, lambda a, b, y: a > b, rising=True
)


def capped(shape: Node) -> Node:
    """Levelled off, smoothly, where a vague prior would take it to a float's zero or infinity."""
    if shape.bounds[0] > 0 and shape.bounds[1] < math.exp(_LOG_LIMITLESS):
        return shape
    return g.exp(-g.log_add_exp(-g.log_add_exp(g.log(shape), _LOG_LEAST), -_LOG_LIMITLESS))


def log1p_square(z: Node, divisor: Like = 1.0) -> Node:
    """log(1 + z² / divisor). Only a known z is far enough out to be worth saving from overflow."""
    plain = g.log1p(z**2 * divisor**-1)  # a quotient's derivative would square the divisor
    if plain.free:
        return plain
    return g.where(plain < math.inf, plain, 2 * g.log(g.absolute(z)) - g.log(divisor))


def student_log_density(z: Node, df: Node) -> Node:
    return -(df + 1) / 2 * log1p_square(z, df) - g.lbeta(df / 2, 0.5) - 0.5 * g.log(df)


def trusted(shape: Node) -> Node:
    """NaN for a random shape so large that differences of log-gamma are mostly rounding.

    A member uses its plain log density only where the values rule such a shape out.
    """
    return shape if g.is_discrete(shape) else g.where(shape < 1e10, shape, math.nan)


def log_choose(n: Node, k: Node) -> Node:
    return -g.log1p(n) - g.lbeta(n - k + 1, k + 1)


def log_rest(p: Node) -> Node:
    """log(1 - p). A known 1 - p would be rounded at once; a random one may cancel first."""
    return g.log(1 - p) if p.free else g.log1p(-p)


def log_beta_of(alpha: Node) -> Node:
    return g.sum_last(g.lgamma(alpha)) - g.lgamma(g.sum_last(alpha))


def relative_entropy(p: Node, q: Node) -> Node:
    return g.xlogy(p, p) - g.xlogy(p, q)


def gamma_entropy(shape: Node) -> Node:
    """Of Gamma(shape, 1)."""
    limit = 0.5 * g.log(math.tau * math.e * shape) - (4 + 1 / shape) / (12 * shape)
    plain = shape + g.lgamma(shape) + (1 - shape) * g.digamma(shape)
    return g.where(shape > STIRLING, limit, plain)


def student_surprise(df: Node, size: int) -> Node:
    """The mean fall of the log density from its peak, for a Student-t of that many elements."""
    return (df + size) / 2 * g.digamma_step(df / 2, g.constant(size / 2))


# Densities at large arguments, written so that no large terms cancel: the saddle-point form of
# Loader (2000), "Fast and accurate computation of binomial probabilities".


def _log_ratio(k: Array, gap: Array, log_mean: Array) -> Array:
    return np.where(np.abs(gap) < k / 2, np.log1p(gap / k), log_mean - np.log(k))


def _log_poisson(k: Array, gap: Array, log_mean: Array) -> Array:
    def large(k: Array, gap: Array, log_mean: Array) -> Array:
        share = gap / k
        fall = np.where(
            np.abs(share) < _SLIGHT,
            gap * share * (1 / 2 - share * (1 / 3 - share / 4)),
            gap - k * _log_ratio(k, gap, log_mean),
        )
        return -fall - 0.5 * np.log(math.tau * k) - 1 / (12 * k)

    plain = np.where(k == 0, 0, k * log_mean) - (k + gap) - g.special("gammaln")(k + 1)
    return mended(plain, k > STIRLING, large, k, gap, log_mean)


def _poisson_slope(k: Array, gap: Array, log_mean: Array) -> Array:
    def large(k: Array, gap: Array, log_mean: Array) -> Array:
        return _log_ratio(k, gap, log_mean) - (1 - 1 / (6 * k)) / (2 * k)

    plain = log_mean - g.special("digamma")(k + 1) + np.zeros(gap.shape)
    return mended(plain, k > STIRLING, large, k, gap, log_mean)


# Of k, gap and the log of the mean k + gap, through which the whole derivative by the mean goes;
# for any k that is not negative, whole or not.
# fmt: off
_by_count = g.elementwise("poisson_slope", _poisson_slope, lambda k, *_: -g.zeta(2, k + 1),
                          lambda *_: 0, lambda *_: 1)
log_poisson = g.elementwise("log_poisson", _log_poisson, lambda *args: _by_count(*args[:3]),
                            lambda *_: 0, lambda k, gap, *_: -gap)
# fmt: on


def log_poisson_peak(k: Node) -> Node:
    return log_poisson(k, g.constant(0), g.log(k))


def log_binomial(wins: Node, losses: Node, log_p: Node, log_q: Node) -> Node:
    n, gap = wins + losses, losses * g.exp(log_p) - wins * g.exp(log_q)
    each = log_poisson(wins, gap, g.log(n) + log_p) + log_poisson(losses, -gap, g.log(n) + log_q)
    return each - log_poisson_peak(n)


def log_gamma_of_log(shape: Node, x: Node, log_x: Node) -> Node:
    """The log density of log x, for x ~ Gamma(shape, 1)."""
    return log_poisson(shape, x - shape, log_x) + g.log(shape)


def log_beta_of_logit(a: Node, b: Node, log_x: Node, log_y: Node) -> Node:
    """The log density of logit x, for x ~ Beta(a, b) and y = 1 - x."""
    return log_binomial(a, b, log_x, log_y) + g.log(a) + g.log(b) - g.log(a + b)


def gamma_kl(a: Node, b: Node, a2: Node, b2: Node) -> Node:
    """The log ratio at the first one's mean, and what the spread of log x adds to that."""
    log_ratio = log_gamma_of_log(a, a, g.log(a)) - log_gamma_of_log(
        a2, a * (b2 / b), g.log(a) + g.log(b2) - g.log(b)
    )
    lag = g.where(a > STIRLING, -(6 + 1 / a) / (12 * a), g.digamma(a) - g.log(a))
    return log_ratio + (a - a2) * lag


def dirichlet_kl(a: Node, b: Node) -> Node:
    """That of the Gamma values whose shares these are, less that of their total."""
    first, second = g.sum_last(a), g.sum_last(b)
    each = gamma_kl(a, g.expand(first), b, g.expand(second))
    return g.sum_last(each) - gamma_kl(first, first, second, second)
