"""Distributions built from others, and the forms of results, against ones that SciPy knows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats as st

from bayeslang import graph as g
from bayeslang.distributions.beta import Beta
from bayeslang.distributions.composite import Affine, Mixture, Point
from bayeslang.distributions.discrete import Binomial, Categorical, Poisson, tally
from bayeslang.distributions.limited import Censored, Flagged, Truncated
from bayeslang.distributions.multivariate import MvNormal
from bayeslang.distributions.numeric import function_of
from bayeslang.distributions.positive import Exponential, Gamma, LogNormal
from bayeslang.distributions.pushforward import Pushforward
from bayeslang.distributions.real import Cauchy, Normal, Uniform
from bayeslang.distributions.results import Density, Empirical, RaoBlackwellMixture
from bayeslang.distributions.support import POSITIVE, REAL, UNIT
from bayeslang.graph import constant as c
from bayeslang.numerics.quadrature import integrate
from bayeslang.numerics.rays import weighted

INF, K = np.inf, np.arange(80)
LEVELS = np.array([1e-3, 0.11, 0.43, 0.77, 0.999])


def cut(kind, whole, low, high):
    return kind(whole, c(low), c(high))


def listed(values, mass):
    distinct, which = np.unique(values, return_inverse=True)
    return st.rv_discrete(values=(distinct, np.bincount(which, mass) / np.sum(mass)))


def density(dist, support, costly=False):
    def log_weight(u):
        x, stretch = support.constrain(u)
        return dist.log_density(x) + stretch + 7

    f = function_of(log_weight)
    found = integrate(lambda u, _: weighted(f(u)), np.zeros((1, 1)), np.ones((1, 1)), support.axis)
    return Density(f, support, found, costly)


def pushed(base, function):
    x = g.Variable("x", bounds=base.support.bounds)
    return Pushforward(base, x, function(x))


NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(60)
TWO_RATES = listed(K, 0.3 * st.poisson.pmf(K, 2) + 0.7 * st.poisson.pmf(K, 9))
# fmt: off
FORMS = {
    "categorical": (lambda: Categorical(c([0.2, 0.3, 0.5])), listed([1, 2, 3], [2, 3, 5])),
    "tally": (lambda: tally(np.array([4, -1.5, 4]), np.ones(3)), listed([-1.5, 4], [1, 2])),
    "point": (lambda: Point(c(2.5)), listed([2.5], [1])),
    "mixed normals": (lambda: Mixture(c([0.5, 0.5]), [Normal(-1, 1), Normal(-1, 1)]), st.norm(-1)),
    "mixed halves": (lambda: Mixture(c([0.25, 0.75]), [Uniform(0, 1), Uniform(1, 4)]),
                     st.uniform(0, 4)),
    "mixed counts": (lambda: Mixture(c([0.3, 0.7]), [Poisson(2), Poisson(9)]), TWO_RATES),
    "mixed points": (lambda: Mixture(c([0.3, 0.7]), [Point(c(0.5)), Point(c(3))]),
                     listed([0.5, 3], [3, 7])),
    "mixed half points": (lambda: Mixture(c([0.3, 0.7]), [Point(c(0.5)), Poisson(2)]),
                          listed([0.5, *K], [0.3, *0.7 * st.poisson.pmf(K, 2)])),
    "zero-inflated": (lambda: Mixture(c([0.3, 0.7]), [Point(c(0)), Poisson(4)]),
                      listed(K, 0.3 * (K == 0) + 0.7 * st.poisson.pmf(K, 4))),
    "truncated": (lambda: cut(Truncated, Normal(0, 1), -1, 2), st.truncnorm(-1, 2)),
    "half": (lambda: cut(Truncated, Normal(0, 2), 0, INF), st.halfnorm(0, 2)),
    "far tail": (lambda: cut(Truncated, Normal(0, 1), 40, INF), st.truncnorm(40, INF)),
    "left tail": (lambda: cut(Truncated, Normal(0, 1), -INF, -6), st.truncnorm(-INF, -6)),
    "truncated count": (lambda: cut(Truncated, Poisson(3), 1, 6.5),
                        listed(K[1:7], st.poisson.pmf(K[1:7], 3))),
    "truncated list": (lambda: cut(Truncated, tally(np.array([-2, 0, 0.5, 3]), np.ones(4)), 0, 1),
                       listed([0, 0.5], [1, 1])),
    "censored count": (lambda: cut(Censored, Poisson(3), 1, 5),
                       listed(K.clip(1, 5), st.poisson.pmf(K, 3))),
    "affine": (lambda: Affine(Gamma(3, 1), c(1), c(2), True), st.gamma(3, 1, 2)),
    "flipped": (lambda: Affine(Exponential(1), c(1), c(-2), False), st.weibull_max(1, 1, 2)),
    "density": (lambda: density(Gamma(3, 2), POSITIVE), st.gamma(3, 0, 0.5)),
    "costly density": (lambda: density(Beta(2, 5), UNIT, True), st.beta(2, 5)),
    "heavy density": (lambda: density(Cauchy(3, 2), REAL), st.cauchy(3, 2)),
    "blend": (lambda: RaoBlackwellMixture(Normal(3 * NODES / 5, 0.8), WEIGHTS), st.norm()),
    "two rates": (lambda: RaoBlackwellMixture(Poisson([2, 9]), np.array([0.3, 0.7])), TWO_RATES),
    "exp": (lambda: pushed(Normal(0, 0.5), g.exp), st.lognorm(0.5)),
    "square": (lambda: pushed(Normal(0, 1), g.square), st.chi2(1)),
    "abs": (lambda: pushed(Normal(1, 1), g.absolute), st.foldnorm(1)),
    "minus log": (lambda: pushed(Uniform(0, 1), lambda x: -g.log(x)), st.expon()),
    "reciprocal": (lambda: pushed(Cauchy(0, 2), lambda x: 1 / x), st.cauchy(0, 0.5)),
    "cosine": (lambda: pushed(Uniform(0, 2 * np.pi), g.cos), st.arcsine(-1, 2)),
}
# fmt: on


@pytest.fixture(params=FORMS, scope="module")
def pair(request):
    build, right = FORMS[request.param]
    with np.errstate(all="ignore"):
        return build(), right


def check(node, right, rtol=1e-5, atol=1e-7):
    assert_allclose(g.value_of(node), right, rtol=rtol, atol=atol)


def test_density_and_tails(pair):
    dist, right = pair
    x = np.append(right.ppf(LEVELS), [-100, 100])
    check(g.exp(dist.log_density(c(x))), right.pmf(x) if hasattr(right, "pmf") else right.pdf(x))
    check(dist.cdf(c(x)), right.cdf(x))
    check(dist.sf(c(x)), right.sf(x))


def test_quantiles(pair):
    dist, right = pair
    check(dist.quantile(c(LEVELS)), right.ppf(LEVELS))


def test_moments(pair):
    dist, right = pair
    check(dist.mean(), right.mean())
    check(dist.variance(), right.var())


def test_draws(pair):
    dist, right = pair
    x = right.ppf(LEVELS)
    draws = dist.sample(np.random.default_rng(0), 3000)
    assert_allclose((draws <= x[:, None]).mean(1), right.cdf(x), atol=0.03)


@pytest.mark.parametrize(
    ("name", "right"),
    [("categorical", 3), ("zero-inflated", 0), ("far tail", 40), ("flipped", 1), ("density", 1),
     ("costly density", 0.2), ("blend", 0), ("exp", np.exp(-0.25)), ("minus log", 0)],
)  # fmt: skip
def test_modes(name, right):
    check(FORMS[name][0]().mode(), right, atol=1e-4)


def test_censoring_puts_mass_on_the_limits():
    dist, z = cut(Censored, Normal(0, 1), 0, INF), st.norm()
    check(dist.log_density(c([-1, 0, 1])), [-INF, np.log(0.5), z.logpdf(1)])
    check(dist.log_mass(c([0, 1])), [np.log(0.5), -INF])
    check(dist.quantile(c([0.2, 0.9])), [0, z.ppf(0.9)])
    check(dist.mean(), z.pdf(0))
    check(dist.variance(), 0.5 - z.pdf(0) ** 2)


def test_flagged_records():
    left, right, k = c([False, True, False]), c([False, False, True]), st.poisson(3)
    check(Flagged(Poisson(3), left, right).log_density(c(2)), np.log([k.pmf(2), k.cdf(2), k.sf(1)]))


def test_a_spike_and_a_slab():
    dist = Mixture(c([0.4, 0.6]), [Point(c(0)), Normal(0, 1)])
    check(g.exp(dist.log_density(c([0, 1]))), [0.4, 0.6 * st.norm.pdf(1)])
    check(dist.quantile(c([0.15, 0.31, 0.69])), [st.norm.ppf(0.25), 0, 0])
    check(dist.variance(), 0.6)


def test_a_mixture_of_vectors():
    dist = Mixture(c([0.25, 0.75]), [MvNormal([0, 4], np.eye(2)), MvNormal([4, 0], np.eye(2))])
    check(dist.mean(), [3, 1])
    check(dist.cdf(c([2, 2])), st.norm.cdf([[2, -2], [-2, 2]]) @ [0.25, 0.75])
    check(dist.covariance(), [[4, -3], [-3, 4]])
    assert_allclose(np.cov(dist.sample(np.random.default_rng(0), 9000)), [[4, -3], [-3, 4]], 0.06)


def test_built_forms_take_batched_and_random_arguments():
    rate, rates = g.Variable("rate", bounds=g.POSITIVE), np.array([0.5, 3, 4000])
    right = rates / -np.expm1(-rates)
    check(cut(Truncated, Poisson(rates), 1, INF).mean(), right)
    assert_allclose(
        g.evaluate([cut(Truncated, Poisson(rate), 1, INF).mean()], {rate: rates})[0], right
    )
    check(cut(Truncated, Normal([0, 1], 1), 0, INF).mean(), st.truncnorm.mean([0, -1], INF, [0, 1]))
    check(cut(Censored, Binomial(2, [0.5, 1]), 0, 1).mean(), [0.75, 1])
    check(Categorical(c([[0.5, 0.5], [0.1, 0.9]])).variance(), [0.25, 0.09])


def test_weighted_draws():
    draws, right = np.random.default_rng(0).exponential(2, 40_000), st.gamma(2)
    dist = Empirical(draws, draws * np.exp(-draws / 2), g.POSITIVE)
    x = right.ppf([0.2, 0.5, 0.9])
    check(dist.quantile(c([0.2, 0.5, 0.9])), x, 0.02)
    check(dist.sf(c(x)), right.sf(x), 0.03)
    check(dist.log_density(c(x)), right.logpdf(x), atol=0.08)
    check(g.stack([dist.mean(), dist.variance(), dist.mode()]), [2, 2, 1], 0.15)
    assert not dist.atoms()


def test_truncation_keeps_an_atom_on_its_limit():
    dist = cut(Truncated, Mixture(c([0.5, 0.5]), [Point(c(0)), Normal(0, 1)]), 0, INF)
    check(g.exp(dist.log_mass(c(0))), 2 / 3)
    check(dist.mean(), st.halfnorm.mean() / 3)
    check(dist.quantile(c([0.5, 5 / 6])), [0, st.halfnorm.median()])


def test_an_atom_of_no_weight_outranks_nothing():
    dist = Mixture(c([[0, 1], [0.2, 0.8]]), [Point(c(0)), Normal(0, 1)])
    check(g.exp(dist.log_density(c(0))), [st.norm.pdf(0), 0.2])


def test_censoring_to_one_point():
    check(cut(Censored, Normal(0, 1), 2, 2).log_density(c([2, 3])), [0, -INF])


def test_censoring_at_the_edge_of_the_support_changes_nothing():
    check(cut(Censored, Uniform(0, 2), 0, 2).log_density(c([0, 1, 2])), -np.log(2))


@pytest.mark.parametrize(
    ("dist", "function", "right"),
    [
        (Normal(1, 1), lambda x: 1 / x, np.nan),
        (Normal(1, 1), lambda x: 3 - x**-2, -INF),
        (Normal(1, 1), g.exp, np.exp(1.5)),
        (Normal(0, 1), lambda x: g.log(x * x), -np.euler_gamma - np.log(2)),
        (Normal(0, 1), lambda x: x > 7, st.norm.sf(7)),
        (Exponential(1), lambda x: 1 / x, INF),
        (Exponential(1), g.exp, INF),
        (Exponential(1), g.floor, 1 / np.expm1(1)),
        (Beta(0.05, 0.05), lambda x: x, 0.5),
        (Beta(2, 0.3), lambda x: x, 2 / 2.3),
        (Beta(3e6, 1e6), lambda x: x, 0.75),
        (Gamma(0.01, 0.01), lambda x: x, 1),
        (Cauchy(0, 1), g.absolute, INF),
        (Uniform(0, 1), lambda x: x**-0.5, 2),
        (Poisson(3), lambda k: 2**k, np.exp(3)),
        (Poisson(1e9), lambda k: k, 1e9),
        (Binomial(1e6, 0.25), lambda k: k, 25e4),
    ],
)
def test_awkward_expectations(dist, function, right):
    check(dist.expect(function), right, atol=0)


def test_gradient_of_a_mixture_outside_one_components_support():
    m = g.Variable("m")
    node = Mixture(c([0.5, 0.5]), [Normal(0, 1), LogNormal(m, 1)]).log_density(c([-1, 1]))
    assert_allclose(g.evaluate(g.gradient(node, [m]), {m: np.ones(1)})[0], -0.5)


def test_at_least_counts_the_mass_on_the_limit():
    check(cut(Censored, Poisson(3), 0, 2.5).log_density(c(2.5)), st.poisson.logsf(2, 3))
    close = tally(np.array([0.1, 0.2, 0.3, 0.4]), np.ones(4))
    check(Flagged(close, c(False), c(True)).log_density(c(0.3)), np.log(0.5))
