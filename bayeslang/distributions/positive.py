"""Families on the positive numbers."""

import math
from functools import partial

import numpy as np

from bayeslang import graph as g
from bayeslang.distributions import functions as f
from bayeslang.distributions import tails
from bayeslang.distributions.definition import (
    ABOVE_ZERO,
    ANY,
    AT_LEAST_ZERO,
    FORMULAS,
    SHAPE,
    EndArea,
    Form,
    Formula,
    Range,
    Spelling,
)
from bayeslang.distributions.family import Family, exists, family
from bayeslang.distributions.real import Cauchy, Normal
from bayeslang.distributions.support import POSITIVE, between
from bayeslang.graph import Like, Node
from bayeslang.numerics.roots import TINY


def _stretched(new_args: Formula) -> Formula:
    """The `affine` rule of a family that is closed under a positive factor."""

    def affine(shift: Node, scale: Node, *args: Node) -> tuple[Node, ...] | None:
        return new_args(scale, *args) if g.equals(shift, 0) and g.is_nonnegative(scale) else None

    return affine


def _gamma_moment(shape: Node, power: Like) -> Node:
    """E x^power, for x ~ Gamma(shape, 1)."""
    size = g.absolute(power)
    ratio = g.lgamma(size) - g.lbeta(g.minimum(shape, shape + power), size)
    return exists(shape + power > 0, g.exp(g.sign(power) * ratio))


def near_zero(log_x: Node, shape: Node, log_scale: Node) -> list[EndArea]:
    """Of a density like x ^ (shape - 1), which with a small shape has mass below any float."""
    if not log_x.free or shape.bounds[0] >= 0.1:
        return []
    return [EndArea(log_x < -200, shape * log_x - log_scale, upper=False)]


Gamma: Family = family(
    "Gamma",
    "A waiting time or a rate; also by mean = and sd =. With a zero argument, an improper prior.",
    {"shape": SHAPE, "rate": AT_LEAST_ZERO},
    POSITIVE,
    log_density=lambda x, a, b: g.xlogy(a - 1, x) - b * x + a * g.log(b) - g.lgamma(f.trusted(a)),
    large_log_density=lambda x, a, b: f.log_gamma_of_log(a, b * x, g.log(b) + g.log(x)) - g.log(x),
    improper=lambda x, a, b: g.xlogy(a - 1, x) - b * x,
    cdf=lambda x, a, b: tails.gamma_cdf(a, b * x, g.log(b) + g.log(x)),
    sf=lambda x, a, b: tails.gamma_sf(a, b * x, g.log(b) + g.log(x)),
    quantile=lambda q, a, b: f.gamma_quantile(a, q) / b,
    upper_quantile=lambda q, a, b: f.gamma_upper_quantile(a, q) / b,
    mean=lambda a, b: a / b,
    variance=lambda a, b: a / b**2,
    mode=lambda a, b: g.maximum(a - 1, 0) / b,
    entropy=lambda a, b: f.gamma_entropy(a) - g.log(b),
    draw=lambda noise, shape, a, b: noise.gamma(shape, a) / b,
    spellings={
        "scale": Spelling("rate", ABOVE_ZERO, lambda scale, _: 1 / scale),
        "mean": Spelling("rate", ABOVE_ZERO, lambda mean, shape: shape / mean),
    },
    forms=[Form({"mean": ABOVE_ZERO, "sd": ABOVE_ZERO}, lambda m, sd: ((m / sd) ** 2, m / sd**2))],
    affine=_stretched(lambda c, a, b: (a, b / c)),
    as_gamma=lambda a, b: (a, b, 1.0),
    sum_of=lambda added, a, b: None if b.shape else Gamma(added(a), b),
    sum_suffices=("shape",),
    kl=f.gamma_kl,
    end_areas=lambda x, a, b: near_zero(g.log(x) + g.log(b), a, g.lgamma(a + 1)),
)

InvGamma = family(
    "InvGamma",
    "The reciprocal of a Gamma: the conjugate prior of a variance.",
    {"shape": SHAPE, "scale": AT_LEAST_ZERO},
    POSITIVE,
    log_density=lambda x, a, b: g.guard(
        _above_zero(x),
        -(a + 1) * g.log(x) - b / x + a * g.log(b) - g.lgamma(f.trusted(a)),
    ),
    large_log_density=lambda x, a, b: f.log_gamma_of_log(a, b / x, g.log(b) - g.log(x)) - g.log(x),
    improper=lambda x, a, b: -(a + 1) * g.log(x) - b / x,
    cdf=lambda x, a, b: tails.gamma_sf(a, b / x, g.log(b) - g.log(x)),
    sf=lambda x, a, b: tails.gamma_cdf(a, b / x, g.log(b) - g.log(x)),
    quantile=lambda q, a, b: b / f.gamma_upper_quantile(a, q),
    upper_quantile=lambda q, a, b: b / f.gamma_quantile(a, q),
    mean=lambda a, b: exists(a > 1, b / (a - 1)),
    variance=lambda a, b: exists(a > 2, (b / (a - 1)) ** 2 / (a - 2)),
    mode=lambda a, b: b / (a + 1),
    entropy=lambda a, b: f.gamma_entropy(a) - 2 * g.digamma(a) + g.log(b),
    draw=lambda noise, shape, a, b: b / noise.gamma(shape, a),
    affine=_stretched(lambda c, a, b: (a, b * c)),
    tail_index=lambda a, b: a,
    as_gamma=lambda a, b: (a, b, -1.0),
    kl=f.gamma_kl,
)


def _powered(x: Node, scale: Node, power: Node) -> tuple[Node, Node]:
    """(x / scale) ^ power, and its logarithm. A known power stays one, to show a kernel."""
    log = power * (g.log(x) - g.log(scale))
    return g.exp(log) if power.free else (x / scale) ** power, log


def _gen_gamma_variance(a: Node, s: Node, p: Node) -> Node:
    """In a narrow one the moments cancel, and a series in 1 / p gives the log of their ratio."""
    first, second = _gamma_moment(a, 1 / p), _gamma_moment(a, 2 / p)
    log_ratio = g.zeta(2, a) / p**2 - 2 * g.zeta(3, a) / p**3 + 3.5 * g.zeta(4, a) / p**4
    is_narrow = g.absolute(a * p) > 1000
    spread = g.where(is_narrow, first**2 * g.expm1(log_ratio), second - first**2)
    return exists(second < math.inf, s**2 * spread)


def _gen_gamma_log_density(x: Node, a: Node, s: Node, p: Node) -> Node:
    constant = g.log(g.absolute(p) / s) - g.lgamma(f.trusted(a))
    kernel = g.xlogy(a * p - 1, x / s) - _powered(x, s, p)[0]
    return g.guard(_above_zero(x) | (p > 0), kernel + constant)


def _gen_gamma_quantile(q: Node, a: Node, s: Node, p: Node, upper: bool) -> Node:
    """The Gamma's quantile may underflow where its root does not. Its cdf is then a power."""
    is_lower = p < 0 if upper else p > 0
    plain = g.where(is_lower, f.gamma_quantile(a, q), f.gamma_upper_quantile(a, q))
    log_near = (g.where(is_lower, g.log(q), g.log1p(-q)) + g.lgamma(a + 1)) / a
    return s * g.exp(g.where(plain > TINY, g.log(plain), log_near) / p)


GenGamma = family(
    "GenGamma",
    "The generalised Gamma: (x / scale) ^ power is Gamma(shape, 1). An sd often has it.",
    {
        "shape": ABOVE_ZERO._replace(is_shape=True),
        "scale": ABOVE_ZERO,
        "power": Range("a number other than zero", check=lambda p: np.isfinite(p) & (p != 0)),
    },
    POSITIVE,
    log_density=_gen_gamma_log_density,
    large_log_density=lambda x, a, s, p: (
        f.log_gamma_of_log(a, *_powered(x, s, p)) - g.log(x) + g.log(g.absolute(p))
    ),
    cdf=lambda x, a, s, p: g.where(
        p > 0, tails.gamma_cdf(a, *_powered(x, s, p)), tails.gamma_sf(a, *_powered(x, s, p))
    ),
    sf=lambda x, a, s, p: g.where(
        p > 0, tails.gamma_sf(a, *_powered(x, s, p)), tails.gamma_cdf(a, *_powered(x, s, p))
    ),
    quantile=partial(_gen_gamma_quantile, upper=False),
    upper_quantile=partial(_gen_gamma_quantile, upper=True),
    mean=lambda a, s, p: s * _gamma_moment(a, 1 / p),
    variance=_gen_gamma_variance,
    tail_index=lambda a, s, p: g.where(p < 0, -a * p, math.inf),
    mode=lambda a, s, p: s * g.maximum(a - 1 / p, 0) ** (1 / p),
    entropy=lambda a, s, p: (
        f.gamma_entropy(a) + (1 / p - 1) * g.digamma(a) + g.log(s / g.absolute(p))
    ),
    draw=lambda noise, shape, a, s, p: s * g.exp(noise.log_gamma(shape, a) / p),
    affine=_stretched(lambda c, a, s, p: (a, s * c, p)),
    as_gamma=lambda a, s, p: (
        (a, s ** -p.bounds[0], p.bounds[0]) if g.equals(p, p.bounds[0]) else None
    ),
)


def _above_zero(x: Node) -> Node:
    """Excludes a known zero, at which a formula would give inf - inf."""
    return g.constant(True) if x.free else x > 0


def _case_of(
    general: Family, name: str, doc: str, arguments: dict[str, Range], to: Formula
) -> Family:
    """A family that is another with some arguments fixed."""

    def borrowed(formula: Formula) -> Formula:
        own = len(arguments)
        return lambda *given: formula(*given[:-own], *map(g.as_node, to(*given[-own:])))

    formulas = {key: borrowed(getattr(general, key)) for key in (*FORMULAS, "as_gamma")}
    return family(name, doc, arguments, POSITIVE, **formulas)


ChiSquared = _case_of(
    Gamma,
    "ChiSquared",
    "A sum of df squared standard Normal values.",
    {"df": ABOVE_ZERO._replace(is_shape=True)},
    lambda df: (df / 2, 0.5),
)

ScaledInvChiSquared = _case_of(
    InvGamma,
    "ScaledInvChiSquared",
    "A variance, as after df observations whose standard deviation is scale.",
    {"df": ABOVE_ZERO._replace(is_shape=True), "scale": ABOVE_ZERO},
    lambda df, scale: (df / 2, df * scale**2 / 2),
)

Exponential = family(
    "Exponential",
    "The waiting time for an event that comes at a constant rate.",
    {"rate": ABOVE_ZERO},
    POSITIVE,
    log_density=lambda x, rate: g.log(rate) - rate * x,
    cdf=lambda x, rate: tails.exponential_cdf(g.log(rate) + g.log(x)),
    sf=lambda x, rate: g.exp(-rate * x),
    quantile=lambda q, rate: -g.log1p(-q) / rate,
    upper_quantile=lambda q, rate: -g.log(q) / rate,
    mean=lambda rate: 1 / rate,
    variance=lambda rate: rate**-2,
    mode=lambda rate: 0,
    entropy=lambda rate: 1 - g.log(rate),
    spellings={"mean": Spelling("rate", ABOVE_ZERO, lambda mean: 1 / mean)},
    affine=_stretched(lambda c, rate: (rate / c,)),
    as_gamma=lambda rate: (g.constant(1), rate, 1.0),
    sum_of=lambda added, rate: None if rate.shape else Gamma(added(1.0), rate),
    sum_suffices=(),
    kl=lambda rate, rate2: g.log(rate / rate2) + rate2 / rate - 1,
)

LogNormal = family(
    "LogNormal",
    "A quantity whose logarithm is Normal(meanlog, sdlog).",
    {"meanlog": ANY, "sdlog": ABOVE_ZERO},
    POSITIVE,
    log_density=lambda x, m, s: g.guard(
        _above_zero(x), Normal.log_density(g.log(x), m, s) - g.log(x)
    ),
    cdf=lambda x, m, s: g.normal_cdf((g.log(x) - m) / s),
    sf=lambda x, m, s: g.normal_cdf((m - g.log(x)) / s),
    quantile=lambda q, m, s: g.exp(m + s * g.normal_quantile(q)),
    upper_quantile=lambda q, m, s: g.exp(m - s * g.normal_quantile(q)),
    mean=lambda m, s: g.exp(m + s**2 / 2),
    variance=lambda m, s: -g.expm1(-(s**2)) * g.exp(2 * (m + s**2)),
    mode=lambda m, s: g.exp(m - s**2),
    entropy=lambda m, s: m + g.log(s) + g.LOG_ROOT_TAU + 0.5,
    draw=lambda noise, shape, m, s: g.exp(m + s * noise.normal(shape)),
    affine=_stretched(lambda c, m, s: (m + g.log(c), s)),
    kl=Normal.kl,
)

Weibull = family(
    "Weibull",
    "A life time whose hazard rises (shape above 1) or falls with age. "
    "With a rate, it survives t with probability exp(-rate * t ^ shape).",
    {"shape": ABOVE_ZERO, "scale": ABOVE_ZERO},
    POSITIVE,
    log_density=lambda x, k, s: g.log(k / s) + g.xlogy(k - 1, x / s) - _powered(x, s, k)[0],
    cdf=lambda x, k, s: tails.exponential_cdf(_powered(x, s, k)[1]),
    sf=lambda x, k, s: g.exp(-_powered(x, s, k)[0]),
    quantile=lambda q, k, s: s * (-g.log1p(-q)) ** (1 / k),
    upper_quantile=lambda q, k, s: s * (-g.log(q)) ** (1 / k),
    mean=lambda k, s: s * g.exp(g.lgamma(1 + 1 / k)),
    variance=lambda k, s: _gen_gamma_variance(g.constant(1), s, k),
    mode=lambda k, s: s * g.maximum(1 - 1 / k, 0) ** (1 / k),
    entropy=lambda k, s: np.euler_gamma * (1 - 1 / k) + g.log(s / k) + 1,
    spellings={"rate": Spelling("scale", ABOVE_ZERO, lambda rate, k: rate ** (-1 / k))},
    affine=_stretched(lambda c, k, s: (k, s * c)),
)


def _log_logistic_mean(k: Node, s: Node) -> Node:
    return exists(k > 1, s * (math.pi / k / g.sin(math.pi / k)))


def _log_logistic_variance(k: Node, s: Node) -> Node:
    angle = math.pi / k
    share = g.where(k > 1000, angle**2 / 3 + 2 / 15 * angle**4, g.tan(angle) / angle - 1)
    return exists(k > 2, _log_logistic_mean(k, s) ** 2 * share)


LogLogistic = family(
    "LogLogistic",
    "A life time with the median scale, whose logarithm is Logistic(log(scale), 1 / shape).",
    {"shape": ABOVE_ZERO, "scale": ABOVE_ZERO},
    POSITIVE,
    log_density=lambda x, k, s: (
        g.log(k)
        - g.log(s)
        + g.times(k - 1, g.log(x) - g.log(s))
        - 2 * g.softplus(_powered(x, s, k)[1])
    ),
    cdf=lambda x, k, s: g.logistic(_powered(x, s, k)[1]),
    sf=lambda x, k, s: g.logistic(-_powered(x, s, k)[1]),
    quantile=lambda q, k, s: g.exp(g.log(s) + g.logit(q) / k),
    upper_quantile=lambda q, k, s: g.exp(g.log(s) - g.logit(q) / k),
    mean=_log_logistic_mean,
    variance=_log_logistic_variance,
    mode=lambda k, s: s * (g.maximum(k - 1, 0) / (k + 1)) ** (1 / k),
    entropy=lambda k, s: g.log(s) - g.log(k) + 2,
    affine=_stretched(lambda c, k, s: (k, s * c)),
    tail_index=lambda k, s: k,
)

Pareto = family(
    "Pareto",
    "A power law above its scale: the conjugate prior of the end of a Uniform range.",
    {"shape": ABOVE_ZERO, "scale": ABOVE_ZERO},
    lambda a, s: between(s, math.inf),
    log_density=lambda x, a, s: g.log(a) + a * g.log(s) - (a + 1) * g.log(x),
    cdf=lambda x, a, s: -g.expm1(a * g.log(s / x)),
    sf=lambda x, a, s: g.exp(a * g.log(s / x)),
    quantile=lambda q, a, s: s * g.exp(-g.log1p(-q) / a),
    upper_quantile=lambda q, a, s: s * q ** (-1 / a),
    mean=lambda a, s: exists(a > 1, a / (a - 1) * s),
    variance=lambda a, s: exists(a > 2, (s / (a - 1)) ** 2 * a / (a - 2)),
    mode=lambda a, s: s,
    entropy=lambda a, s: g.log(s / a) + 1 + 1 / a,
    affine=_stretched(lambda c, a, s: (a, s * c)),
    tail_index=lambda a, s: a,
    maximum_likelihood=lambda x: (1 / np.log(x / x.min()).mean(), x.min()),
)


def _half(
    whole: Family, doc: str, cdf: Formula, quantile: Formula, mean: float, variance: float
) -> Family:
    """The size of a symmetric family. `cdf` and `quantile` are for a scale of 1."""
    zero = g.constant(0)
    return family(
        f"Half{whole.name}",
        doc,
        {"scale": ABOVE_ZERO},
        POSITIVE,
        log_density=lambda x, s: whole.log_density(x, zero, s) + math.log(2),
        cdf=lambda x, s: cdf(x / s),
        sf=lambda x, s: 2 * whole(0, s).sf(x),
        quantile=lambda q, s: s * quantile(q),
        upper_quantile=lambda q, s: g.absolute(whole(0, s).upper_quantile(q / 2)),
        mean=lambda s: mean * s,
        variance=lambda s: variance * s**2,
        mode=lambda s: 0,
        entropy=lambda s: whole(0, s).entropy() - math.log(2),
        draw=lambda noise, shape, s: g.absolute(whole(0, s).draw(noise, shape)),
        affine=_stretched(lambda c, s: (s * c,)),
        tail_index=partial(whole.tail_index, zero) if whole.tail_index else None,
    )


HalfNormal = _half(
    Normal,
    "The size of a Normal(0, scale): a usual prior for a standard deviation.",
    lambda z: tails.gamma_cdf(0.5, z**2 / 2, 2 * g.log(z) - math.log(2)),
    lambda q: math.sqrt(2) * f.inverse_erf(q),
    math.sqrt(2 / math.pi),
    1 - 2 / math.pi,
)

HalfCauchy = _half(
    Cauchy,
    "The size of a Cauchy(0, scale): a weak prior for a standard deviation.",
    lambda z: g.arctan(z) * (2 / math.pi),
    lambda q: g.sin(math.pi / 2 * q) / g.sin(math.pi / 2 * (1 - q)),
    math.inf,
    math.inf,
)
