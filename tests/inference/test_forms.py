"""The rarer forms of a law, a prior and a maximum, each against algebra or SciPy."""

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

import bayeslang


def answer(script, **data):
    return bayeslang.run(script, data=data).answers[-1]


def area(f, low, high):
    return integrate.quad(f, low, high, epsabs=0, limit=200)[0]


def top(f, low, high):
    options = {"xatol": 1e-10}
    return optimize.minimize_scalar(lambda x: -f(x), bounds=(low, high), options=options).x


def robust(x):
    return stats.norm.pdf(x) * stats.cauchy.pdf(1, x)


def robust_mean(f, low=-12, high=12):
    return area(lambda x: f(x) * robust(x), low, high) / area(robust, -12, 12)


ROBUST = "param x ~ Normal(0, 1); observe 1 ~ Cauchy(x, 1)\n"
ABOVE = robust_mean(np.ones_like, low=1)
LABELLED = "param z ~ Bernoulli(0.5); param x ~ Normal(0, 1); observe 1 ~ Cauchy(x * z, 1)\n"
ON = 1 / (1 + stats.cauchy.pdf(1) / area(robust, -12, 12))
PAIR = "param x[3] ~ MvNormal([0, 1, 2], [[2, 1, 0], [1, 2, 1], [0, 1, 2]])\n"
SHARES = "param p[3] ~ Dirichlet([2, 3, 4])\n"

LAWS = {
    ROBUST + "E(min(5, if x > 1 then inf else x))": robust_mean(lambda x: x, high=1) + 5 * ABOVE,
    ROBUST + "E(exp(if x > 1 then -inf else x))": robust_mean(np.exp, high=1),
    ROBUST + "E(log(if x > 1 then 0 else 1))": -np.inf,
    ROBUST + "E(log(max(x, 0)))": -np.inf,
    ROBUST + "pdf(posterior x > 1, 1)": ABOVE,
    ROBUST + "pdf(posterior floor(x), 0)": robust_mean(np.ones_like, 0, 1),
    ROBUST + "predict y ~ Binomial(3, logistic(x)); pdf(posterior y, 3)": robust_mean(
        lambda x: special.expit(x) ** 3
    ),
    ROBUST + "predict y ~ Poisson(exp(x)); cdf(posterior y, 2)": robust_mean(
        lambda x: stats.poisson.cdf(2, np.exp(x))
    ),
    ROBUST + "predict y ~ Uniform(x, x + 1); pdf(posterior y, 1)": robust_mean(np.ones_like, 0, 1),
    ROBUST + "param z ~ Bernoulli(logistic(x)); pdf(posterior z + (x > 1), 2)": robust_mean(
        special.expit, low=1
    ),
    ROBUST + "predict y ~ Poisson(exp(x)); pdf(posterior y, 0)": robust_mean(
        lambda x: np.exp(-np.exp(x))
    ),
    "param p ~ Uniform(0, 1); predict y ~ Binomial(4, p); pdf(posterior y, 1)": 0.2,
    "param k[3] ~ Geometric(0.4); pdf(posterior sum(k), 2)": stats.nbinom.pmf(2, 3, 0.4),
    LABELLED + "pdf(posterior x + 2 * z, 1)": (1 - ON) * stats.norm.pdf(1)
    + ON * robust(-1) / area(robust, -12, 12),
    "param a, b ~ Gamma(3, 1); median(a / (a + 2 * b))": 1 / 3,
    PAIR + "E(x[1] ^ 2 * x[2] ^ 2)": 2 * 3 + 2,
    PAIR + "E(abs(x[1] + x[2] + x[3] - 3))": np.sqrt(10 * 2 / np.pi),
    PAIR + "E(sum(x) * (x[1] - x[3] + x[2]))": 3 * -1 + 4,
    PAIR + "E(sum(x) * abs(2 * sum(x) - 6))": 6 * np.sqrt(10 * 2 / np.pi),
    SHARES + "E(p[1] * p[3])": 2 * 4 / (9 * 10),
    SHARES + "median(p[1] / (p[1] + p[2]))": stats.beta.median(2, 3),
    SHARES + "E(log(p[2]))": special.digamma(3) - special.digamma(9),
    "param r[4] ~ Gamma(1..4, 2); E(r[2] / r[4])": 2 / 3,
}

PRIORS = {
    "param x in {1, 2, 6} ~ flat; E(x)": 3,
    "param k in {1, 2} ~ Poisson(3); E(k)": (3 + 2 * 4.5) / 7.5,
    "param r ~ Gamma(2, 1); param k in {0, 1} ~ Poisson(r); E(k)": area(
        lambda r: r / (1 + r) * stats.gamma.pdf(r, 2), 0, 60
    ),
    "param r ~ Gamma(3, 1); param x in (0, inf) ~ density(exp(-r * x)); observe x > 1; E(r)": 1.5,
    "param x ~ Censored(Normal(0, 1), 0, inf); [P(x == 0), E(x)]": [0.5, stats.norm.pdf(0)],
    "param x[2] in ordered ~ Normal(0, 1); observe x[1] > 0; log_evidence()": np.log(0.25),
    "param x[2] in (0, inf) ~ MvNormal([0, 0], eye(2)); observe x[1] > 1; log_evidence()": np.log(
        2 * stats.norm.sf(1)
    ),
    "model m { param p ~ Beta(2, 2) }; param q in (0.5, 1) ~ posterior(m.p); E(q)": 11 / 16,
    "param p in (0, 1) ~ jeffreys; observe 3 ~ Geometric(p); E(p)": 1 / 4.5,
    "param e ~ jeffreys; observe 3 ~ Binomial(10, logit = e); E(logistic(e))": 3.5 / 11,
    "param p in (0, 1) ~ jeffreys; predict y ~ Bernoulli(p); var(p)": 1 / 8,
    "param r in (0, inf) ~ jeffreys; param s in (0, inf) ~ Gamma(3, 1)\n"
    "observe 2 ~ Poisson(r * s); E(s)": 2.5,
    "param s in (0, inf) ~ jeffreys; observe [1, -2, 4] ~ Laplace(0, s); E(s)": 7 / 2,
    "param s in (0, inf) ~ jeffreys; observe [3, 4] ~ MvNormal([0, 0], s * eye(2)); E(1 / s)": 0.08,
    "param a in (0, inf) ~ jeffreys; observe [2, 4] ~ Pareto(a, 1); E(a)": 2 / np.log(8),
    "param a ~ Gamma(2, 1); predict y ~ Gamma(a, 1); fisher(y, [a], [3])": special.polygamma(1, 3),
    "param m ~ flat; predict y ~ StudentT(5, m, 2); fisher(y, [m], [0])": 6 / 8 / 4,
}

MAXIMA = {
    "param m ~ Normal(0, 1); predict y ~ Normal(m, 1); observe y > 5; observe 2 ~ Normal(m, 1)\n"
    "mle(m)": top(lambda m: stats.norm.logsf(5, m) + stats.norm.logpdf(2, m), 0, 9),
    "model u { param a ~ Normal(0, 1); observe 3 ~ Normal(a, 1) }\n"
    "model v { param a ~ Normal(0, 1); observe 5 ~ Normal(a, 1) }; mle(u.a - v.a)": -2,
    "param t ~ Gamma(2, 1); observe [1, 4] ~ Uniform(0, t); mle(t)": 4,
    "param p ~ Beta(2, 2); observe 0 ~ Binomial(5, p); mle(p)": 0,
    "param n in 1..20 ~ flat; param p ~ Beta(2, 2); observe [3, 4, 5] ~ Binomial(n, p)\n"
    "mle([n, p])": [5, 0.8],
    "param s ~ Gamma(2, 1); param a[2] ~ Normal(0, s); observe [3, -4] ~ Normal(a, 1); mle(s)": (
        np.sqrt(11.5)
    ),
    "param a, b ~ Normal(0, 1); param c ~ Logistic(a, 1); observe 2 ~ Normal(c, 1)\n"
    "mode(posterior [a, b])": [
        top(
            lambda a: (
                stats.norm.pdf(a)
                * area(lambda c: stats.logistic.pdf(c, a) * stats.norm.pdf(2, c), -9, 13)
            ),
            -3,
            3,
        ),
        0,
    ],
    "param a, b ~ Normal(0, 1); param c[2] ~ Logistic([a, b], 1); observe [2, 0] ~ Normal(c, 1)\n"
    "mode(posterior [a, b])[2]": 0,
    "param x[3] ~ Gamma(2..4, 1); observe 1 ~ Poisson(x[1]); mode(posterior x[1..2])": [1, 2],
    "param a ~ Gamma(3, 1); param b ~ Normal(a, 1); pdf(posterior [b, a], [1, 2])": (
        stats.gamma.pdf(2, 3) * stats.norm.pdf(1)
    ),
}
ANSWERS = LAWS | PRIORS | MAXIMA


@pytest.mark.parametrize("script", ANSWERS)
def test_an_answer(script):
    found = answer(script)
    error = 3 * np.max(found.error)
    np.testing.assert_allclose(found.value, ANSWERS[script], rtol=1e-6, atol=error + 1e-7)
    assert error < 0.05


@pytest.mark.parametrize(
    ("script", "kind"),
    [
        ("param x ~ Normal(1e17, 1); E(abs(x - 1e17))", "unreliable"),
        ("param x ~ Normal(0, 1); median(log(x))", "undefined"),
        ("param x ~ Normal(0, 1); mode(floor(log(x)))", "undefined"),
        ("param a, b ~ Normal(0, 1); observe 1 ~ Normal(a + b, 1); mle(a)", "undefined"),
        (
            "param a, b ~ Normal(0, 1); mode(posterior [a + b, a * b])",
            "type",
        ),
        ("param t in (0, inf) ~ jeffreys; observe 1 ~ Uniform(0, t); E(t)", "value"),
        ("param a, b; prior [a, b] ~ jeffreys; observe 1 ~ Normal(a + b, 1); E(a)", "value"),
        ("param a ~ jeffreys; E(a)", "value"),
        ("param k in 1..5 ~ jeffreys; observe 1 ~ Poisson(k); E(k)", "type"),
        ("param x in (1, 2) ~ Mixture([0.5, 0.5], [Point(0), Normal(0, 1)]); E(x)", "type"),
    ],
)
def test_a_question_without_an_answer(script, kind):
    with pytest.raises(bayeslang.Problem) as raised:
        answer(script)
    assert raised.value.kind == kind


TIMES = np.linspace(0, 3.8, 20)
KERNEL = np.exp(-np.abs(TIMES[:, None] - TIMES))


@pytest.mark.parametrize(
    ("size", "noise", "priors"), [(1, 1, 1), (1, 1, 2), (1e4, 1e-2, 1), (1e8, 1e-4, 1)]
)
def test_a_process_with_an_all_but_known_amplitude(size, noise, priors):
    again = "factor logpdf(MvNormal(0 * y, a * K), f)" if priors == 2 else ""
    found = answer(
        f"""param a ~ LogNormal(0, 1e-4); param f[20] ~ MvNormal(0 * y, a * K)
        {again}
        observe y ~ Normal(f, {noise}); [E(f[3]), sd(f[3])]""",
        y=np.cos(TIMES),
        K=size * KERNEL,
    )
    covariance = np.linalg.inv(priors * np.linalg.inv(size * KERNEL) + np.eye(20) / noise**2)
    mean = covariance @ np.cos(TIMES) / noise**2
    np.testing.assert_allclose(found.value, [mean[2], np.sqrt(covariance[2, 2])], rtol=1e-6)
