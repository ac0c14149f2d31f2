"""Models at their edges: heavy tails, unknown totals, scales of zero, and ridges."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

import bayeslang

SAMPLE = """param mu ~ flat; param s in (0, inf) ~ density(1 / s)
observe [9.1, 11.4, 10.2, 8.7] ~ Normal(mu, s)
"""
POOLED = "param th[3] ~ Normal(mu, tau); observe [0.3, -0.2, 0.8] ~ Normal(th, 1)\n"
CONTRAST = """param a ~ Normal(0, 5); param g[2] ~ Normal(0, 1)
observe [1, 0, 2, 4, 3, 7] ~ Poisson(log_rate = a + g[[1, 1, 1, 2, 2, 2]])
"""
GROUPED = """data y = [1.1, 2.3, 2.8, 4.4, 4.7, 6.3, 7.4, 7.7, 9.2, 9.9]
let m = regress(y ~ x + (1 | g), {x: 1..10, g: ceil((1..10) / 2)})
"""
SEPARATED = "param a, b ~ Normal(0, 1); observe [0, 0, 1, 1] ~ Bernoulli(logit = a + b * (1..4))\n"
RATIO = "param a ~ Normal(3, 1); param b ~ Normal(2, 1)\n"
RARE = "param N in 0..inf ~ flat; observe 5 ~ Binomial(N, 0.00007)\n"
N = np.arange(60, 400)
REMOVALS = stats.poisson.logpmf(N, 100) + special.gammaln(N + 1) - special.gammaln(N - 59)
REMOVALS += special.betaln(61, 3 * N - 137)


def answer(script, **data):
    return bayeslang.run(script, data=data).answers[-1]


def mean_under(f, weight):
    whole = integrate.quad(weight, -np.inf, np.inf)[0]
    return integrate.quad(lambda x: f(x) * weight(x), -np.inf, np.inf)[0] / whole


def ratio_below(x):
    def given(b):
        return stats.norm.pdf(b, 2) * stats.norm.cdf(np.sign(b) * (x * b - 3))

    edges = [-9, -0.1, 0, 0.1, 12]
    return sum(integrate.quad(given, *ends, epsabs=1e-13)[0] for ends in pairwise(edges))


def fewest_holding(level):
    masses = np.sort(7e-5 * stats.binom.pmf(5, np.arange(400_000), 7e-5))[::-1]
    return np.searchsorted(np.cumsum(masses), level) + 1


ANSWERS = {
    SAMPLE + "E((mu - 9.85) ^ 2)": 1.1025,
    SAMPLE + "E(abs(mu - 9.85))": 1.1025**0.5 * 2 / np.pi,
    SAMPLE + "E(mu ^ 4)": np.inf,
    SAMPLE + "E(exp(mu))": np.inf,
    # Two dimensions with nothing in closed form, and a marginal with the tails of a t.
    """param m ~ StudentT(3, 0, 1); param k ~ Gamma(9, 9)
    factor 1e-12 * cos(k * tanh(m))
    E(max(m, 0) ^ 2)""": 1.5,
    "param a ~ Gamma(4, 1); param rate ~ Gamma(a + 1, 1); E(1 / rate)": 1 / 3,
    """param m ~ Normal(0, 1); logdensity Later(x in (m, inf) | m) = m - x
    predict z ~ Later(m); P(z < 1)""": stats.exponnorm.cdf(1, 1),
    """param N ~ Poisson(100); param p ~ Beta(1, 1)
    observe [30, 18, 12] ~ Binomial(N - [0, 30, 48], p); E(N)""": special.softmax(REMOVALS) @ N,
    "param mu ~ empirical; param tau in [0, inf) ~ empirical\n" + POOLED + "E(th[1])": 0.3,
    "param mu ~ Normal(0, 1); param tau ~ HalfCauchy(1)\n" + POOLED + "E(th[1] given tau == 0)": 0.9
    / 4,
    """param b ~ Normal(0, 1); predict z[3] ~ Normal(b * [1, 2, -1], 1)
    observe (z > 0) == [1, 0, 0]; E(b)""": mean_under(
        lambda b: b, lambda b: stats.norm.pdf(b) * stats.norm.cdf([b, -2 * b, b]).prod()
    ),
    "param N in 1..inf ~ density(1 / N); observe 203 ~ DiscreteUniform(1, N); mle(N)": 203,
    RATIO + "median(a / b)": optimize.brentq(lambda x: ratio_below(x) - 0.5, 1, 2),
    RATIO + "quantile(a / b, 0.999)": optimize.brentq(lambda x: ratio_below(x) - 0.999, 9, 900),
    "param a, b ~ Normal(0, 10); entropy(a / b)": stats.cauchy.entropy(),
    "param a, b ~ Normal(0, 10); P(a / b > 1000)": stats.cauchy.sf(1000),
    "param z ~ NegBinomial(3, 2 / 3); E(2.9 ^ z)": 8000,
    "param z ~ NegBinomial(3, 2 / 3); E(3 ^ z)": np.inf,
    RARE + "max(hpd(N, 90%).values) - min(hpd(N, 90%).values) + 1": fewest_holding(0.9),
    RARE + "mode(N)": 71428,
    RARE + "P(N == 166687)": 7e-5 * stats.binom.pmf(5, 166687, 7e-5),
    RARE + "pdf(N, 200001)": 7e-5 * stats.binom.pmf(5, 200001, 7e-5),
    RARE + "P(N > 100000)": stats.nbinom.sf(100000 - 5, 6, 7e-5),
    "param p, q ~ Gamma(0.001, 0.001); P(p < q)": 0.5,
    "param p ~ Gamma(0.001, 1); param q ~ Gamma(0.003, 1); P(p < q)": stats.beta.cdf(
        0.5, 1e-3, 3e-3
    ),
    "param p, q ~ Beta(10, 0.001); P(p - q < 0)": 0.5,
    "param p, q ~ Beta(0.01, 0.01); P(p / q > 1)": 0.5,
    "param m ~ Mixture([0.5, 0.5], [Point(0), Normal(0, 1)]); observe 0 ~ Normal(m, 1)\n"
    "P(exp(m) == 1)": 1 / (1 + 0.5**0.5),
    "param m ~ Normal(0.5, 1); predict z ~ Normal(m, 1); E(m given max(z, 0) == 1)": 0.75,
    "param r ~ Gamma(2, 1); predict t ~ Exponential(r); E(r given min(t, 3) == 3)": 0.5,
    "param m ~ flat; param s ~ Exponential(1); observe 1e6 + [1, 2, 6] ~ Normal(m, s)\n"
    "mle(s)": np.std([1, 2, 6]),
    CONTRAST + "mle(g[2] - g[1])": np.log(14 / 3),
}


@pytest.mark.parametrize("script", ANSWERS)
def test_an_answer(script):
    assert answer(script).value == pytest.approx(ANSWERS[script], rel=2e-6)


def test_the_likeliest_scales_of_a_series_have_its_states_integrated_out():
    rng = np.random.default_rng(3)
    y, t = rng.normal(size=25).cumsum() + rng.normal(size=25), np.arange(25)
    script = """param q, s ~ Exponential(1); param x[25]
    prior x[1] ~ Normal(0, 10); prior x[2..25] ~ Normal(x[1..24], q)
    observe y ~ Normal(x, s); mle([q, s])"""

    def misfit(scales):
        spread = 100 + scales[0] ** 2 * np.minimum.outer(t, t) + scales[1] ** 2 * np.eye(25)
        return -stats.multivariate_normal(cov=spread).logpdf(y)

    truth = np.abs(optimize.minimize(misfit, [1, 1]).x)
    assert answer(script, y=y).value == pytest.approx(truth, abs=1e-4)


@pytest.mark.parametrize(
    "script",
    [
        CONTRAST + "mle(a)",
        GROUPED + "mle(m.coef)",
        SEPARATED + "mle(b)",
        "param m ~ flat; param s ~ Exponential(1); observe [2, 2] ~ Normal(m, s); mle(s)",
        "param N ~ Poisson(9); observe 1 ~ Bernoulli(N / (N + 1)); mle(N)",
    ],
)
def test_a_likelihood_without_a_maximum(script):
    with pytest.raises(bayeslang.Problem) as raised:
        answer(script)
    assert raised.value.kind == "undefined"


def test_a_far_tail_of_a_costly_density_needs_no_nested_rule():
    y = np.random.default_rng(0).logistic(size=12_000)
    script = """param m ~ flat; param s in (0, inf) ~ flat; observe y ~ Logistic(m, s)
    (decide a in (-inf, inf) loss abs(a - m)).action"""
    assert answer(script, y=y).value == pytest.approx(stats.logistic.fit(y)[0], abs=1e-3)


def test_a_logarithm_of_what_is_sometimes_negative_has_no_mean():
    with pytest.raises(bayeslang.Problem) as raised:
        answer("param x ~ Normal(0, 1); E(log(x + 3))")
    assert raised.value.kind == "undefined"
    kept = stats.norm.expect(lambda x: np.log(x + 3), lb=-3)
    script = "param x ~ Normal(0, 1); E(if x > -3 then log(x + 3) else 0)"
    assert answer(script).value == pytest.approx(kept, rel=1e-5)


def test_draws_that_round_to_one_value_widen_the_error():
    found = answer("param p, q, r ~ Beta(0.01, 0.01); P(p < q and q < r)")
    assert abs(found.value - 1 / 6) <= 3 * found.error


@pytest.mark.parametrize(
    ("x", "right"), [(0, 0.5), *((x, stats.norm.pdf(x)) for x in (0.1, 0.5, 1))]
)
def test_the_density_of_draws_beside_an_atom(x, right):
    found = bayeslang.run(f"param m ~ Normal(0, 1); pdf(max(m, 0), {x})").answers[-1]
    assert abs(found.value - right) < min(3 * found.error, 0.03)
