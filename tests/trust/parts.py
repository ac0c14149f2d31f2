"""What random models are made of: priors and families, each as script text and as SciPy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from tests.trust.oracle import Axis


class Case(NamedTuple):
    """A model, with data simulated from it, and one quantity to ask about.

    The oracle works in standard units; the script's quantity is `shift + scale * x`.
    """

    script: str
    quantity: str
    log_density: Callable  # of x and the data, and of a second parameter if there is `other`
    axis: Any  # an Axis around the value that made the data, or all the values of a discrete x
    drawn: float | None  # that value, if it came from the prior
    other: Axis | None = None
    shift: float = 0.0
    scale: float = 1.0
    log_units: float | None = 0.0  # what the units add to the log evidence; None if it has none
    rounding: float = 0.0  # relative error that the script's own numbers carry
    row_logs: Callable | None = None  # each row's part of `log_density`, along a last axis


class Prior(NamedTuple):
    text: str  # what follows the name in a `param` statement
    log: Callable
    axis: Axis

    @property
    def value(self):
        return self.axis.typical


def text(values):
    return repr(np.asarray(values, float).tolist())


def pick(rng, options):
    return options[rng.integers(len(options))]


def between(rng, low, high):
    """A round number, even on the log scale."""
    return float(f"{np.exp(rng.uniform(np.log(low), np.log(high))):.3g}")


def size(rng, low, high):
    return round(between(rng, low, high))


def units(rng):
    """A shift and a scale: mostly plain, sometimes extreme."""
    return pick(rng, [(0.0, 1.0)] * 4 + [(1e9, 1.0), (0.0, 1e-9), (-3e4, 10.0), (0.0, 1e6)])


def prior(rng, written, family, *shapes, **placing):
    value = family.rvs(*shapes, **placing, random_state=rng)
    axis = Axis(float(value), *family.support(*shapes, **placing))
    return Prior(written, lambda x: family.logpdf(x, *shapes, **placing), axis)


def real_prior(rng, shift=0.0, scale=1.0, widest=3.0):
    m, s = round(rng.normal(0, 0.5), 2), between(rng, 0.4, widest)
    at, low, high = (shift + scale * x for x in (m, round(m - s), round(m - s) + 3))
    placed = f"{at!r}, {s * scale!r}"
    cut = (round(m - s) - m) / s
    written, family, *shapes = pick(
        rng,
        [(f"~ Normal({placed})", stats.norm)] * 3
        + [
            (f"~ StudentT(7, {placed})", stats.t, 7),
            (f"~ Logistic({placed})", stats.logistic),
            (f"in ({low!r}, inf) ~ Normal({placed})", stats.truncnorm, cut, np.inf),
            (f"in ({low!r}, {high!r}) ~ Normal({placed})", stats.truncnorm, cut, cut + 3 / s),
        ],
    )
    return prior(rng, written, family, *shapes, loc=m, scale=s)


def positive_prior(rng, scale=1.0):
    a, s = between(rng, 0.8, 6), between(rng, 0.5, 2)
    written, spread, family, *shapes = pick(
        rng,
        [
            (f"Gamma({a}, scale = {s / a * scale!r})", s / a, stats.gamma, a),
            (f"InvGamma({a + 5}, {5 * s * scale!r})", 5 * s, stats.invgamma, a + 5),
            (f"Exponential({1 / (s * scale)!r})", s, stats.expon),
            (f"HalfNormal({s * scale!r})", s, stats.halfnorm),
            (f"LogNormal(log({s * scale!r}), 0.6)", s, stats.lognorm, 0.6),
            (f"Weibull({a}, {s * scale!r})", s, stats.weibull_min, a),
        ],
    )
    return prior(rng, f"~ {written}", family, *shapes, scale=spread)


def unit_prior(rng):
    a, b = between(rng, 0.8, 8), between(rng, 0.8, 8)
    if rng.random() < 0.3:
        return prior(rng, "in (0.125, 0.75) ~ flat", stats.uniform, loc=0.125, scale=0.625)
    return prior(rng, f"~ Beta({a}, {b})", stats.beta, a, b)


class Family(NamedTuple):
    """`arguments` turns the parameters of `written` into SciPy's."""

    written: str
    scipy: Any
    arguments: Callable

    def draw(self, rng, count, *parameters):
        return self.scipy.rvs(*self.arguments(*parameters), size=count, random_state=rng)

    def each(self, y, *parameters):
        """The log likelihood of each row; the parameters have a last axis for the rows."""
        density = getattr(self.scipy, "logpmf", None) or self.scipy.logpdf
        return density(y, *self.arguments(*parameters))

    def log(self, y, *parameters):
        return self.each(y, *parameters).sum(-1)


def rows(x):
    return np.asarray(x)[..., None]


LOCATION_SCALE = [
    *[Family("Normal({}, {})", stats.norm, lambda m, s: (m, s))] * 3,
    Family("StudentT(4, {}, {})", stats.t, lambda m, s: (4, m, s)),
    Family("Cauchy({}, {})", stats.cauchy, lambda m, s: (m, s)),
    Family("Logistic({}, {})", stats.logistic, lambda m, s: (m, s)),
    Family("Gumbel({}, {})", stats.gumbel_r, lambda m, s: (m, s)),
]
LAPLACE = Family("Laplace({}, {})", stats.laplace, lambda m, s: (m, s))
OF_POSITIVE = [
    Family("Poisson(3 * {})", stats.poisson, lambda r: (3 * r,)),
    Family("Poisson(2000 * {})", stats.poisson, lambda r: (2000 * r,)),
    Family("Exponential({})", stats.expon, lambda r: (0, 1 / r)),
    Family("Gamma(2.5, {})", stats.gamma, lambda r: (2.5, 0, 1 / r)),
    Family("Gamma(1 + {}, 2)", stats.gamma, lambda a: (1 + a, 0, 0.5)),
    Family("Normal(0, precision = {})", stats.norm, lambda p: (0, p**-0.5)),
    Family("Normal(1, var = {})", stats.norm, lambda v: (1, v**0.5)),
    Family("Weibull(1.5, {})", stats.weibull_min, lambda s: (1.5, 0, s)),
    Family("LogNormal(0, {})", stats.lognorm, lambda s: (s,)),
    Family("Pareto(1 + {}, 2)", stats.pareto, lambda a: (1 + a, 0, 2)),
    Family("NegBinomial(3, mean = {})", stats.nbinom, lambda m: (3, 3 / (3 + m))),
    Family("BetaBinomial(9, {}, 2)", stats.betabinom, lambda a: (9, a, 2)),
    Family("HalfCauchy({})", stats.halfcauchy, lambda s: (0, s)),
]
OF_TWO = [  # a real number, and a precision or a shape
    Family("Normal({}, precision = {})", stats.norm, lambda m, t: (m, t**-0.5)),
    Family("Logistic({}, 1 / sqrt({}))", stats.logistic, lambda m, t: (m, t**-0.5)),
    Family("Gamma({1}, exp({0}))", stats.gamma, lambda m, t: (t, 0, np.exp(-m))),
    Family("Weibull({1}, exp({0}))", stats.weibull_min, lambda m, t: (t, 0, np.exp(m))),
]
OF_UNIT = [
    Family("Bernoulli({})", stats.bernoulli, lambda p: (p,)),
    Family("Binomial(12, {})", stats.binom, lambda p: (12, p)),
    Family("Binomial(5000, {})", stats.binom, lambda p: (5000, p)),
    Family("Binomial(8, 0.05 + 0.85 * {})", stats.binom, lambda p: (8, 0.05 + 0.85 * p)),
    Family("Binomial(8, {} ^ 2)", stats.binom, lambda p: (8, p**2)),
    Family("Geometric({})", stats.geom, lambda p: (p, -1)),
    Family("NegBinomial(4, {})", stats.nbinom, lambda p: (4, p)),
]
OF_REAL = [
    Family("Bernoulli(logit = {})", stats.bernoulli, lambda e: (special.expit(e),)),
    Family("Bernoulli(logistic({}))", stats.bernoulli, lambda e: (special.expit(e),)),
    Family("Binomial(6, logit = {})", stats.binom, lambda e: (6, special.expit(e))),
    Family("Bernoulli(cdf(Normal(0, 1), {}))", stats.bernoulli, lambda e: (special.ndtr(e),)),
    Family("Poisson(log_rate = {})", stats.poisson, lambda e: (np.exp(e),)),
    Family("Poisson(exp({}))", stats.poisson, lambda e: (np.exp(e),)),
    Family("Exponential(exp({}))", stats.expon, lambda e: (0, np.exp(-e))),
    Family("NegBinomial(2, mean = exp({}))", stats.nbinom, lambda e: (2, 2 / (2 + np.exp(e)))),
]
