"""One script for each route through the engine, against algebra or SciPy."""

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

import bayeslang


def answer(script, **data):
    return bayeslang.run(script, data=data).answers[-1]


def average(f, weight, low, high):
    total = integrate.quad(weight, low, high, epsabs=0, limit=200)[0]
    return integrate.quad(lambda x: f(x) * weight(x), low, high, epsabs=0, limit=200)[0] / total


def shortest(ppf, level=0.95):
    width = optimize.minimize_scalar(
        lambda a: ppf(a + level) - ppf(a), bounds=(0, 1 - level), options={"xatol": 1e-12}
    )
    return [ppf(width.x), ppf(width.x + level)]


AB = "param a ~ Beta(4, 9); param b ~ Beta(7, 5)\n"
A, B = stats.beta(4, 9), stats.beta(7, 5)
TANKS = "param n in 1..inf ~ density(1 / n); observe [3, 60, 17] ~ DiscreteUniform(1, n)\n"
SPIKE = """
param b ~ Mixture([0.5, 0.5], [Point(0), StudentT(3, 0, 1)])
observe 1.5 ~ Normal(b, 0.5)
"""
SLAB = integrate.quad(lambda b: stats.t.pdf(b, 3) * stats.norm.pdf(1.5, b, 0.5), -9, 9)[0]
AT_SPIKE = stats.norm.pdf(1.5, 0, 0.5) / (stats.norm.pdf(1.5, 0, 0.5) + SLAB)
SAMPLE = (
    "param m ~ flat; param s in (0, inf) ~ density(1 / s); observe [5, 7, 4, 9, 6] ~ Normal(m, s)\n"
)
NEXT = stats.t(4, 6.2, np.sqrt(3.7 * 1.2))

ANSWERS = {
    "a difference of Betas": (
        AB + "P(abs(b - a) < 0.1)",
        average(lambda a: B.cdf(a + 0.1) - B.cdf(a - 0.1), A.pdf, 0, 1),
    ),
    "a log odds ratio": (
        AB + "cdf(posterior logit(b) - logit(a), 1)",
        average(lambda a: B.cdf(special.expit(special.logit(a) + 1)), A.pdf, 0, 1),
    ),
    "a power of a Gamma": (
        "param x ~ Gamma(5, 2); (hpd 3 / sqrt(x)).intervals",
        [shortest(lambda q: 3 / np.sqrt(stats.gamma.isf(q, 5, scale=0.5)))],
    ),
    "a square that folds over": (
        "param x ~ Normal(1, 1); median(x ^ 2)",
        stats.ncx2.median(1, 1),
    ),
    "an endless count": (TANKS + "E(n)", special.zeta(3, 60) / special.zeta(4, 60)),
    "an endless count beside a continuous parameter": (
        "param n ~ Poisson(9); param e ~ Logistic(0, 1); observe 4 ~ Binomial(n, logit = e); E(n)",
        4 + average(lambda p: 9 * (1 - p), lambda p: stats.poisson.pmf(4, 9 * p), 0, 1),
    ),
    "a spike beside a slab that is not conjugate": (SPIKE + "P(b == 0)", AT_SPIKE),
    "equality of a step function": (
        "param t[2] ~ Normal([1, 2], 1); [P(argmax(t) == 2), P(floor(t[1]) == 1), P(t[1] == 1)]",
        [stats.norm.cdf(0.5**0.5), stats.norm.cdf(1) - 0.5, 0],
    ),
    "a truncated conjugate prior": (
        "param p in (0, 0.5) ~ Beta(2, 2); observe 7 ~ Binomial(10, p); E(p)",
        average(lambda p: p, stats.beta(9, 5).pdf, 0, 0.5),
    ),
    "a mode in a corner": (
        """param low ~ Normal(0, 10); param width ~ Exponential(0.1)
        observe [1, 2, 3.5] ~ Uniform(low, low + width)
        mode(posterior [low, width])""",
        [1, 2.5],
    ),
    "a loss on a forecast": (
        SAMPLE + "predict y ~ Normal(m, s); E(abs(y - 5))",
        NEXT.expect(lambda y: y - 5, lb=5) + NEXT.expect(lambda y: 5 - y, ub=5),
    ),
    "a slice of a vector": (
        "param b[3] ~ Normal(0, 1); observe 1 ~ Normal(sum(b), 1); E(b[1] given all(b[2..3] == 0))",
        0.5,
    ),
    "a random row of a transition matrix": (
        """param T[2, 2] ~ Dirichlet([1, 1])
        predict a ~ Categorical(T[2, :]); predict b ~ Categorical(T[a, :]); P(b == 2)""",
        1 / 3 + 1 / 4,
    ),
    "a prior over two names": (
        "param a; param b in (0, inf); prior [a, b] ~ Normal([1, 0], 2); [E(a), E(b)]",
        [1, stats.halfnorm.mean(scale=2)],
    ),
    "a density whose constant depends on a parameter": (
        "param r ~ Gamma(3, 1); param x in (0, inf) ~ density(exp(-r * x)); E(r)",
        3,
    ),
    "a numeric posterior as a prior": (
        """model old { param m ~ Logistic(0, 1); observe 1 ~ Normal(m, 1) }
        param m ~ posterior(old.m); observe 2 ~ Normal(m, 1); E(m)""",
        average(
            lambda m: m, lambda m: stats.logistic.pdf(m) * stats.norm.pdf(m, 1.5, 0.5**0.5), -9, 9
        ),
    ),
    "Jeffreys for a heavy-tailed scale": (
        "param s in (0, inf) ~ jeffreys; observe [1, -2, 0.5] ~ Cauchy(0, s); E(s)",
        average(lambda s: s, lambda s: stats.cauchy.pdf([1, -2, 0.5], 0, s).prod() / s, 0, np.inf),
    ),
    "a mean that diverges slowly": (
        "param r ~ HalfCauchy(5); observe [3, 4, 2] ~ NegBinomial(r, mean = 3); E(r)",
        np.inf,
    ),
    "a hyperparameter's maximum likelihood": (
        """param t ~ HalfNormal(1); param a[3] ~ Normal(0, t)
        observe [-2, 4, 1] ~ Normal(a, 1); mle(t)""",
        6**0.5,
    ),
}


@pytest.mark.parametrize("name", ANSWERS)
def test_answer(name):
    script, expected = ANSWERS[name]
    np.testing.assert_allclose(answer(script).value, expected, rtol=2e-6, atol=1e-9)


REFUSALS = {
    "a scale that can shrink for ever, in many dimensions": (
        """param m ~ Normal(0, 2); param t in (0, inf) ~ density(1 / t); param b[6] ~ Normal(m, t)
        observe [1, 5, 9, 3, 12, 6] ~ Binomial(15, logit = b); posterior""",
        "improper",
    ),
    "one separated predictor among others": (
        """param a, b, c ~ flat
        observe [0, 1, 0, 1, 1] ~ Bernoulli(logit = a + b * [-1, -1, 1, 1, 2] + c * [0, 0, 0, 0, 1])
        posterior""",
        "improper",
    ),
    "a predictor that repeats another": (
        "param c, d ~ flat; observe [1, 2, 3] ~ Normal((c + 2 * d) * [1, 2, 4], 1); E(c)",
        "improper",
    ),
    "a ratio whose denominator crosses zero": ("param a, b ~ Normal(3, 1); E(a / b)", "undefined"),
    "a Normal whose scale has no mean": (
        "param s ~ HalfCauchy(1); param z ~ Normal(0, s); E(z)",
        "undefined",
    ),
    "an equality of a continuous expression": (
        "param m ~ Normal(0, 1); predict a[4] ~ Normal(m, 1); observe a[1] == m; E(m)",
        "value",
    ),
    "particles in a funnel": (
        """param z[7] ~ Normal(0, 1); param s, r ~ HalfNormal(0.5)
        observe 0.3 * sin((1..7) ^ 2) ~ StudentT(4, cumsum(concat(z[1], s * z[2..7])), r)
        use smc; E(r)""",
        "unreliable",
    ),
    "priors in a circle": (
        "param a, b; prior a ~ Normal(b, 1); prior b ~ Normal(a, 1); E(a)",
        "value",
    ),
    "shares that need not add up": (
        "param p[2] ~ Beta(1, 1); observe 1 ~ Categorical(p); E(p)",
        "value",
    ),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_refusal(name):
    script, kind = REFUSALS[name]
    with pytest.raises(bayeslang.Problem) as caught:
        bayeslang.run(script)
    assert caught.value.kind == kind


def test_draws_from_quadrature_follow_the_posterior():
    found = answer(SPIKE + "param s ~ HalfNormal(1); observe 0.3 ~ Normal(0, s); draws(b == 0)")
    assert np.mean(found.value) == pytest.approx(AT_SPIKE, abs=0.015)


def test_the_table_follows_heavy_tails():
    def cdf(z):
        return integrate.quad(lambda s: stats.norm.cdf(z / s) * stats.halfcauchy.pdf(s), 0, np.inf)[
            0
        ]

    end = optimize.brentq(lambda z: cdf(z) - 0.975, 1, 50)
    row = answer("param s ~ HalfCauchy(1); param z ~ Normal(0, s); posterior").value["z"]
    assert row["mean"] is None
    np.testing.assert_allclose(row["hpd"], [-end, end], rtol=2e-3)


def test_a_hidden_chain_is_summed_like_all_its_paths():
    y, moves = np.array([0.1, 2.2, 1.4, -0.3, 1.1, 2.6]), np.array([[0.8, 0.2], [0.3, 0.7]])
    paths = np.indices((2,) * 6).reshape(6, -1).T
    prior = 0.5 * moves[paths[:, :-1], paths[:, 1:]].prod(1)

    def weights(s):
        return stats.halfnorm.pdf(s) * prior * stats.norm.pdf(y, 2 * paths, s).prod(1)

    each = integrate.quad_vec(weights, 0, 9, epsrel=1e-10)[0]
    found = answer(
        """param s ~ HalfNormal(1); param z[6] in 1..2
        prior z[1] ~ Categorical([0.5, 0.5])
        for t in 2..6 { prior z[t] ~ Categorical(moves[z[t - 1], :]) }
        observe y ~ Normal([0, 2][z], s)
        [P(z[3] == 2), P(z[6] == 2), log_evidence()]""",
        y=y,
        moves=moves,
    )
    expected = [*(each @ paths / each.sum())[[2, 5]], np.log(each.sum())]
    np.testing.assert_allclose(found.value, expected, rtol=1e-6)


def test_a_walk_with_an_unknown_step_is_not_lost_in_its_funnel():
    y, states = np.array([3, 4, 2, 3, 3, 5, 2, 3, 4, 3]), np.linspace(-1.5, 3, 601)
    scales = np.linspace(0.01, 2, 100)

    def evidence(s):
        moves = stats.norm.pdf(states[:, None], states, s) * (states[1] - states[0])
        belief = stats.norm.pdf(states, 1, 1) * stats.poisson.pmf(y[0], np.exp(states))
        for count in y[1:]:
            belief = moves @ belief * stats.poisson.pmf(count, np.exp(states))
        return belief.sum()

    weights = np.array([evidence(s) for s in scales]) * stats.halfnorm.pdf(scales, scale=0.5)
    found = answer(
        """param h[10]; param s ~ HalfNormal(0.5)
        prior h[1] ~ Normal(1, 1); prior h[2..10] ~ Normal(h[1..9], s)
        observe y ~ Poisson(exp(h)); E(s)""",
        y=y,
    )
    assert found.value == pytest.approx(scales @ weights / weights.sum(), abs=3 * found.error)
    assert found.error < 0.01


def test_a_censored_family_of_ones_own():
    found = answer(
        """logdensity Wait(t in (0, inf) | r) = log(r) - r * t
        param r ~ Gamma(2, 1); observe [1, 3, 4, 4] ~ Censored(Wait(r), hi = 4)
        predict t ~ Wait(r); [E(r), P(t > 5), E(t)]"""
    )
    np.testing.assert_allclose(found.value, [4 / 13, (13 / 18) ** 4, 13 / 3], rtol=1e-6)


def test_a_product_whose_density_has_a_pole():
    end = optimize.brentq(lambda z: integrate.quad(special.k0, 0, z)[0] * 2 / np.pi - 0.95, 1, 5)
    found = answer("param a, b ~ Normal(0, 1); (hpd a * b).intervals")
    np.testing.assert_allclose(found.value, [[-end, end]], atol=0.15)


def test_a_rounded_reading_is_a_range():
    def weight(m):
        return stats.norm.pdf(m) * np.diff(stats.norm.cdf([[0.5, 1.5], [1.5, 2.5]], m)).prod()

    found = answer(
        "param m ~ Normal(0, 1); predict w[2] ~ Normal(m, 1)\n"
        "observe all(abs(w - [1, 2]) < 0.5); E(m)"
    )
    assert found.value == pytest.approx(average(lambda m: m, weight, -9, 9), rel=1e-6)


def test_the_likeliest_path_of_a_long_chain():
    rng = np.random.default_rng(0)
    y, moves = rng.normal(np.repeat([1, 2, 1], 10), 0.8), np.array([[0.9, 0.1], [0.2, 0.8]])
    script = """param z[30] in 1..2
    prior z[1] ~ Categorical([0.5, 0.5]); prior z[2..30] ~ Categorical(moves[z[1..29], :])
    observe y ~ Normal(z, 0.8); mode(posterior z)"""
    best = [(stats.norm.logpdf(y[0], k + 1, 0.8), [k]) for k in (0, 1)]
    for value in y[1:]:
        fits = stats.norm.logpdf(value, [1, 2], 0.8)
        best = [
            max((log + np.log(moves[path[-1], k]) + fits[k], [*path, k]) for log, path in best)
            for k in (0, 1)
        ]
    assert list(answer(script, y=y, moves=moves).value) == [k + 1 for k in max(best)[1]]


SWITCHED = "param m ~ Mixture([0.5, 0.5], [Point(0), Normal(0, 1)]); observe 2 ~ Normal(m, 1)\n"
OFF = stats.norm.pdf(2) / (stats.norm.pdf(2) + stats.norm.pdf(2, 0, 2**0.5))


@pytest.mark.parametrize(
    ("script", "truth"),
    [
        (SWITCHED + "P(m > 0)", (1 - OFF) * stats.norm.cdf(2**0.5)),
        (SWITCHED + "P(m >= 0)", OFF + (1 - OFF) * stats.norm.cdf(2**0.5)),
        (SWITCHED + "P([m, m] <= [0, -9])[1]", 1 - (1 - OFF) * stats.norm.cdf(2**0.5)),
        ("param p ~ Beta(2, 1e-3); P(p < 1)", 1),
        ("param x ~ Uniform(0, 1); E(if x > 0.9 then inf else 0)", np.inf),
        ("param x ~ Normal(0, 1); E(if x > 3 then -inf else x)", -np.inf),
        ("param a ~ Gamma(50, 5); predict y ~ Pareto(a / 8, 1); E(y)", np.inf),
    ],
)
def test_values_at_an_edge(script, truth):
    assert answer(script).value == pytest.approx(truth)
