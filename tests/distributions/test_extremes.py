"""Far tails, huge and tiny arguments, and mass piled against an end, against mpmath and algebra."""

import mpmath
import numpy as np
import pytest
from distributions.bare import density_only
from mpmath import log, loggamma
from numpy.testing import assert_allclose
from scipy import special as sp
from scipy import stats as st

from bayeslang import graph as g
from bayeslang.distributions import FAMILIES
from bayeslang.distributions.beta import Beta
from bayeslang.distributions.composite import Mixture
from bayeslang.distributions.discrete import BetaBinomial, Poisson
from bayeslang.distributions.limited import Truncated
from bayeslang.distributions.positive import Gamma, InvGamma, LogNormal, Pareto, Weibull
from bayeslang.distributions.pushforward import Pushforward
from bayeslang.distributions.real import Normal
from bayeslang.graph import constant as c


def check(node, right, rtol=1e-7, atol=0):
    assert_allclose(g.value_of(node), right, rtol=rtol, atol=atol)


def upper_gamma(a, x):
    return mpmath.gammainc(a, x, regularized=True)


def lower_gamma(a, x):
    with mpmath.workdps(40):
        series = mpmath.hyp1f1(1, a + 1, x, maxterms=10**6)
        return series * mpmath.exp(a * mpmath.log(x) - x - mpmath.loggamma(a + 1))


@pytest.mark.parametrize(
    ("name", "args", "tail", "x", "right"),
    [
        ("Normal", (0, 1), "log_sf", 60, mpmath.ncdf(-60)),
        ("Normal", (0, 1), "log_cdf", -60, mpmath.ncdf(-60)),
        ("HalfNormal", (1,), "log_sf", 60, 2 * mpmath.ncdf(-60)),
        ("Gamma", (3, 1), "log_sf", 2000, upper_gamma(3, 2000)),
        ("Gamma", (300, 1), "log_cdf", 1, mpmath.gammainc(300, 0, 1, regularized=True)),
        ("Beta", (900, 1), "log_cdf", 0.1, mpmath.mpf(0.1) ** 900),
        ("Exponential", (2,), "log_sf", 900, mpmath.exp(-1800)),
        ("Laplace", (0, 1), "log_sf", 900, mpmath.exp(-900) / 2),
        ("Gumbel", (0, 1), "log_sf", 900, mpmath.exp(-900)),
        ("Cauchy", (0, 1), "log_sf", 1e30, 1e-30 / mpmath.pi),
        ("Poisson", (2000,), "log_cdf", 2, upper_gamma(3, 2000)),
        ("Poisson", (1,), "log_sf", 299, mpmath.gammainc(300, 0, 1, regularized=True)),
        ("Binomial", (2000, 0.5), "log_sf", 1999, mpmath.mpf(2) ** -2000),
        ("Exponential", (2,), "log_sf", 1e200, mpmath.exp(-2e200)),
        ("Normal", (0, 1e-200), "log_cdf", -4e-199, mpmath.ncdf(-40)),
        ("InvGamma", (2, 1), "log_cdf", 1e-20, upper_gamma(2, 1e20)),
        ("InvGamma", (4, 1), "log_sf", 1e100, mpmath.mpf(1e-100) ** 4 / 24),
        ("GenGamma", (0.01, 1, 50), "log_cdf", 1e-20, 1e-10 / mpmath.gamma(1.01)),
        ("Gamma", (1e9, 1), "log_cdf", 1e9 - 2e5, lower_gamma(1e9, 1e9 - 2e5)),
        ("Poisson", (1e8,), "log_sf", 1e8 + 5e4, lower_gamma(1e8 + 5e4 + 1, 1e8)),
    ],
)
def test_far_tails(name, args, tail, x, right):
    for at in (x, [x, x]):
        check(getattr(FAMILIES[name](*args), tail)(g.constant(at)), float(mpmath.log(right)), 1e-8)


def log_beta(a, b):
    return loggamma(a) + loggamma(b) - loggamma(a + b)


def log_choose(n, k):
    return -log(n + 1) - log_beta(k + 1, n - k + 1)


def log_gamma_density(x, a, b):
    return (a - 1) * log(x) - b * x + a * log(b) - loggamma(a)


LOG_DENSITIES = {
    "Gamma": log_gamma_density,
    "ChiSquared": lambda x, df: log_gamma_density(x, df / 2, 0.5),
    "InvGamma": lambda x, a, b: log_gamma_density(1 / x, a, b) - 2 * log(x),
    "GenGamma": lambda x, a, s, p: log_gamma_density(x**p, a, 1) + log(abs(p) * x ** (p - 1)),
    "Beta": lambda x, a, b: (a - 1) * log(x) + (b - 1) * log(1 - x) - log_beta(a, b),
    "Poisson": lambda k, rate: k * log(rate) - rate - loggamma(k + 1),
    "Binomial": lambda k, n, p: log_choose(n, k) + k * log(p) + (n - k) * log(1 - p),
    "Geometric": lambda k, p: log(p) + k * log(1 - p),
    "NegBinomial": lambda k, r, p: log_choose(k + r - 1, k) + r * log(p) + k * log(1 - p),
    "BetaBinomial": lambda k, n, a, b: (
        log_choose(n, k) + log_beta(k + a, n - k + b) - log_beta(a, b)
    ),
    "Hypergeometric": lambda k, size, good, n: (
        log_choose(good, k) + log_choose(size - good, n - k) - log_choose(size, n)
    ),
}


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("Gamma", (1e15, 1e15)), ("Gamma", (2, 1e9)), ("ChiSquared", (1e13,)),
        ("InvGamma", (1e12, 1)), ("GenGamma", (1e12, 1, -2)), ("Beta", (1e13, 2e13)),
        ("Beta", (3, 1e17)), ("Poisson", (1e14,)), ("Binomial", (1e14, 0.3)),
        ("Binomial", (1e12, 1e-12)), ("Geometric", (1e-13,)), ("NegBinomial", (1e12, 0.5)),
        ("BetaBinomial", (1e12, 3, 2)), ("BetaBinomial", (20, 1e13, 2e13)),
        ("Hypergeometric", (1e12, 3e11, 1e11)),
    ],
)  # fmt: skip
def test_densities_at_huge_arguments(name, args):
    dist = FAMILIES[name](*args)
    x = g.value_of(dist.mean() + g.sqrt(dist.variance()) * np.array([-0.9, 0, 1.7]))
    x = np.round(x) if dist.support.discrete else x
    with mpmath.workdps(50):
        right = [float(LOG_DENSITIES[name](*map(mpmath.mpf, (at, *args)))) for at in x]
    check(dist.log_density(c(x)), right, 0, 3e-8)


def test_a_known_spelling_keeps_its_digits():
    def spelled(name, *args, **named):
        return FAMILIES[name].bind(list(map(c, args)), {word: c(x) for word, x in named.items()})

    check(spelled("Bernoulli", logit=[50, -800]).log_density(c([0, 1])), [-50, -800])
    check(spelled("Binomial", 5, logit=40).log_density(c(4)), np.log(5) - 40)
    check(spelled("Poisson", log_rate=-800).log_density(c(1)), -800)
    check(spelled("NegBinomial", 1e18, mean=3).log_density(c(2)), st.poisson.logpmf(2, 3))
    check(spelled("NegBinomial", 1e13, mean=3).mean(), 3)
    check(spelled("NegBinomial", 2, mean=0).log_density(c([0, 1])), [0, -np.inf], atol=1e-15)


def test_two_huge_shares_are_a_beta_or_a_binomial():
    with mpmath.workdps(50):
        beta = LOG_DENSITIES["Beta"](*map(mpmath.mpf, (0.25, 1e13, 3e13)))
        binomial = LOG_DENSITIES["Binomial"](*map(mpmath.mpf, (1e13, 4e13, 0.25)))
    check(FAMILIES["Dirichlet"]([1e13, 3e13]).log_density(c([0.25, 0.75])), float(beta))
    check(FAMILIES["Multinomial"](4e13, [0.25, 0.75]).log_density(c([1e13, 3e13])), float(binomial))


def test_summaries_of_narrow_families_reach_their_limits():
    check(Gamma(1e17, 1).entropy(), st.norm(0, 1e17**0.5).entropy())
    check(Beta(1e15, 1e15).entropy(), st.norm(0, 8e15**-0.5).entropy())
    check(FAMILIES["StudentT"](1e15, 0, 1).entropy(), st.norm.entropy())
    check(Weibull(1e8, 1).variance(), np.pi**2 / 6e16)
    with mpmath.workdps(50):
        shape = mpmath.mpf(1001)
        spread = mpmath.gamma(1 + 2 / shape) - mpmath.gamma(1 + 1 / shape) ** 2
    check(Weibull(1001, 1).variance(), float(spread))


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("Beta", (1000, 9090)), ("Beta", (1000, 1e10)), ("Beta", (3, 1e17)), ("Gamma", (1e9, 1)),
        ("StudentT", (3, 0, 1)), ("HalfNormal", (2,)), ("HalfCauchy", (2,)),
    ],
)  # fmt: skip
def test_quantiles_invert_the_tails(name, args):
    dist, levels = FAMILIES[name](*args), np.array([1e-120, 1e-12, 0.025, 0.3, 0.975])
    check(dist.cdf(dist.quantile(c(levels))), levels, 1e-6)
    check(dist.sf(dist.upper_quantile(c(levels))), levels, 1e-6)


@pytest.mark.parametrize("shapes", [(2, 3), (0.3, 0.4)])
def test_quantiles_of_a_long_sum(shapes):
    running = np.cumsum(st.betabinom.pmf(np.arange(400_001), 400_000, *shapes))
    levels, dist = np.array([0.025, 0.4, 0.9]), BetaBinomial(400_000, *shapes)
    check(dist.quantile(c(levels)), np.searchsorted(running, levels))
    check(dist.upper_quantile(c(1 - levels)), np.searchsorted(running, levels))
    check(dist.cdf(c(250_000)), running[250_000])


def test_a_sum_finds_distant_peaks():
    two = Mixture(c([0.5, 0.5]), [Poisson(1), Poisson(1e4)])
    check(Truncated(two, c(1), c(np.inf)).mean(), 5000.5 / (1 - 0.5 / np.e))
    check(Poisson(1e12).entropy(), st.norm(0, 1e6).entropy())


@pytest.mark.parametrize("sd", [1e6, 1e10, 1e17])
def test_a_sliver_of_a_vague_distribution_is_uniform(sd):
    dist, x = Truncated(Normal(0, sd), c(0), c(1)), c([0.1, 0.7])
    check(g.stack([dist.cdf(x), 1 - dist.sf(x), dist.quantile(x)]), [[0.1, 0.7]] * 3)
    check(g.exp(dist.log_density(x)), 1)


def test_a_far_truncation_with_a_random_argument():
    m, half = g.Variable("m"), c(0.5)
    medians = [
        Truncated(whole, c(50), c(np.inf)).quantile(half) for whole in (Normal(m, 1), Poisson(m))
    ]
    found = g.evaluate(medians, {m: np.array([1.0, 2])})
    assert_allclose(found, [st.truncnorm.median([49, 48], np.inf, [1, 2]), [50, 50]])


def test_a_tail_from_the_density_alone_far_from_the_bulk():
    x = np.array([-1e20, -1e12, 1e3, 1e15, 1e20])
    check(density_only("Normal")(0, 1).log_cdf(c(x)), sp.log_ndtr(x))
    beyond = np.arctan(1 / np.abs(x)) / np.pi
    right = np.where(x < 0, np.log1p(-beyond), np.log(beyond))
    check(density_only("Cauchy")(0, 1).log_sf(c(x)), right)


@pytest.mark.parametrize(
    ("dist", "function", "right"),
    [
        (Gamma(1e-3, 1e-3), g.log, sp.digamma(1e-3) - np.log(1e-3)),
        (Gamma(1e-6, 1), lambda x: g.exp(-x), 2**-1e-6),
        (Gamma(2, 1e200), g.log, sp.digamma(2) - np.log(1e200)),
        (InvGamma(1e-3, 1), g.log, -sp.digamma(1e-3)),
        (Beta(2, 1e-3), g.logit, sp.digamma(2) - sp.digamma(1e-3)),
        (Beta(1e17, 2), lambda p: p / (1 - p), 1e17),
        (Pareto(1e-3, 1), g.log, 1000),
        (Pareto(1e-3, 1), lambda x: x, np.inf),
        (LogNormal(0, 1000), lambda x: g.log(x) ** 2, 1e6),
        (LogNormal(800, 1), g.log, 800),
    ],
)
def test_means_where_a_float_cannot_hold_the_values(dist, function, right):
    check(dist.expect(function), right)


def test_quantiles_of_the_logarithm_of_a_pile():
    x = g.Variable("x", bounds=g.POSITIVE)
    level = np.array([0.01, 0.1, 0.4])
    right = (np.log(level) + sp.gammaln(1.001)) / 1e-3
    check(Pushforward(Gamma(1e-3, 1), x, g.log(x)).quantile(c(level)), right)
