"""Exponentials that outgrow a density far out, and those that only seem to."""

import numpy as np
import pytest
from scipy import integrate, stats

import bayeslang

PRIORS = "param a ~ Gamma(5, 2); param b ~ Gamma(4, 3); param m ~ Normal(0, 1)\n"
SIZES = np.exp(np.random.default_rng(0).normal(1, 0.6, 40))


def answer(script, **data):
    return bayeslang.run(script, data=data).answers[-1]


def next_size(prior, method="auto"):
    script = f"""use {method}; param mu ~ Normal(0, 10); param s ~ {prior}
    observe y ~ LogNormal(mu, s); predict z ~ LogNormal(mu, s); E(z)"""
    return answer(script, y=SIZES)


@pytest.mark.parametrize(
    ("query", "right"),
    [
        ("E(exp(a * b / 10))", np.inf),
        ("E(3 - exp(a ^ 2 / 100))", -np.inf),
        ("E(2 ^ (a ^ 2 / 100))", np.inf),
        ("E(exp(m ^ 3 / 100) / (1 + a))", np.inf),
        ("E(exp([1, 0] * a ^ 2 / 100))", [np.inf, 1]),
        ("param k ~ Poisson(2); E(exp(k ^ 2 / 100))", np.inf),
        ("E(1 / exp(-a ^ 2 / 100))", np.inf),
        ("E(abs(exp(a ^ 2 / 100) - 2))", np.inf),
        ("E(max(exp(a ^ 2 / 100) - 2, 0))", np.inf),
        ("E(if a > 1 then exp(a ^ 2 / 100) else 0)", np.inf),
        ("param v[2] ~ Gamma(5, 2); E(mean(exp(v ^ 2 / 100)))", np.inf),
        ("E(max(-exp(a ^ 2), exp(a)))", 2**5),
        ("E(exp(a + b))", 2**5 * 1.5**4),
        ("E(exp(0.49 * m ^ 2))", 50**0.5),
    ],
)
def test_means_of_exponentials(query, right):
    assert answer(PRIORS + query).value == pytest.approx(right, rel=1e-5)


def test_a_mean_that_runs_away_on_both_sides_does_not_exist():
    with pytest.raises(bayeslang.Problem) as raised:
        answer(PRIORS + "E(m * exp(m ^ 4 / 1000))")
    assert raised.value.kind == "undefined"


@pytest.mark.parametrize(
    ("text", "of"),
    [
        ("e / (1 + e)", lambda a, e: e / (1 + e)),
        ("min(e, 3)", lambda a, e: min(e, 3)),
        ("log(1 + e)", lambda a, e: np.log1p(e)),
        ("sqrt(e ^ 2 + 1) - e", lambda a, e: 1 / (np.hypot(e, 1) + e)),
        ("(a < 10) * e", lambda a, e: (a < 10) * e),
    ],
)
def test_an_exponential_that_is_held_in_check(text, of):
    def integrand(a):
        return of(a, np.exp(a**2 / 100)) * stats.gamma.pdf(a, 5, scale=0.5)

    right = integrate.quad(integrand, 0, 40, points=[10, 10 * np.log(3) ** 0.5])[0]
    found = answer(f"{PRIORS}let e = exp(a ^ 2 / 100); E({text})")
    assert found.value == pytest.approx(right, rel=1e-5)


@pytest.mark.parametrize("method", ["auto", "hmc"])
@pytest.mark.parametrize("prior", ["HalfCauchy(1)", "Exponential(1)", "HalfNormal(1.1)"])
def test_a_lognormal_has_no_finite_mean_under_a_wide_prior(prior, method):
    assert next_size(prior, method).value == np.inf


def test_a_lognormal_has_a_mean_under_a_bounded_prior():
    mu, s = np.meshgrid(np.linspace(-1, 3, 400), np.linspace(0.2, 2, 400))
    log = stats.norm.logpdf(np.log(SIZES)[:, None, None], mu, s).sum(0)
    right = np.average(np.exp(mu + s**2 / 2), weights=np.exp(log) * stats.norm.pdf(mu, 0, 10))
    assert next_size("Uniform(0, 5)").value == pytest.approx(right, rel=1e-5)


def test_an_expression_that_uses_each_step_twice():
    def grown(m):
        x = np.exp(m)
        for _ in range(40):
            x += x * np.exp(-x) / 10
        return x

    step = "fn f(x, n) = if n == 0 then x else f(x + x * exp(-x) / 10, n - 1)\n"
    found = answer(PRIORS + step + "E(f(exp(m), 40))")
    assert found.value == pytest.approx(stats.norm.expect(grown, lb=-12, ub=12), rel=1e-5)
