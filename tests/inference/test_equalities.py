"""Events about expressions: equalities, rounded values, and limits on all elements."""

import numpy as np
import pytest
from scipy import integrate, stats

import bayeslang

NORMALS = "param a, b ~ Normal(0, 1)\n"
TRIALS = "param p ~ Beta(1, 1); predict y[30] ~ Bernoulli(p)\n"
COUNTS = "param r ~ Gamma(2, 1); predict y[5] ~ Poisson(r); observe sum(y) == 12\n"
ROUNDED = "param m ~ flat; predict w[3] ~ Normal(m, 0.2)\n"


def answer(script):
    return bayeslang.run(script).answers[-1]


def mean_between(lows, highs):
    def weight(m):
        return np.prod(stats.norm.cdf(highs, m, 0.2) - stats.norm.cdf(lows, m, 0.2))

    return integrate.quad(lambda m: m * weight(m), -3, 3)[0] / integrate.quad(weight, -3, 3)[0]


ANSWERS = {
    NORMALS + "E(a given a + 2 * b == 5)": 1,
    NORMALS + "var(posterior a given a - b == 0)": 0.5,
    NORMALS + "E(b ^ 2 given a / b == 2)": 0.4,  # the squared radius has mean 2 at every angle
    NORMALS + "E([a, b] given [a + b, a - b] == [1, 2])": [1.5, -0.5],
    NORMALS + "observe 3 * (a + b) == 1; log_evidence()": stats.norm.logpdf(1, 0, np.sqrt(18)),
    NORMALS + "observe a + b == 1; E(b)": 0.5,
    NORMALS + "observe a + b == 1; param c ~ posterior(b); var(c)": 0.5,
    "param a[4] ~ Normal(1..4, 1); observe mean(a) == 1; E(a)": [-0.5, 0.5, 1.5, 2.5],
    "param a[4] ~ Normal(0, 1); E(a given a[1] + a[2] == 3)": [1.5, 1.5, 0, 0],
    "param x, y ~ Uniform(0, 1); E(x given x + y == 1.5)": 0.75,
    "param x[3] ~ Gamma(1..3, 1); E(x given sum(x) == 12)": [2, 4, 6],
    "param x ~ Poisson(2); param y ~ Poisson(3); P(x == 1 given x + y == 6)": stats.binom.pmf(
        1, 6, 0.4
    ),
    NORMALS + "observe a + b == 1; P(a + b == 1)": 1,
    NORMALS + "observe a + b == 1; P(b + a > 2)": 0,
    NORMALS + "observe a + b == 1; observe [3, 1] ~ Normal([a, b], 1); mle(a)": 1.5,
    "param a ~ Normal(0, 1); param z ~ Bernoulli(0.5); E(z given a * (1 + z) == 0.5)": 1
    / (1 + stats.norm.pdf(0.5) / stats.norm.pdf(0.5, 0, 2)),
    TRIALS + "observe sum(y) == 6; mle(p)": 0.2,
    TRIALS + "observe sum(y) == 7; E(p)": 8 / 32,
    TRIALS + "observe mean(y) == 0.3; log_evidence()": -np.log(31),
    COUNTS + "E(r)": 14 / 6,
    COUNTS + "E(y[1])": 12 / 5,
    COUNTS + "observe y[2] == 4; E(y[1])": 2,
    "param r ~ Gamma(1, 1); predict y[10] ~ Exponential(r); E(r given mean(y) == 0.7)": 11 / 8,
    "param m ~ Normal(0, 1); predict y[10] ~ Normal(m, 2); E(m given mean(y) == 1)": 5 / 7,
    ROUNDED + "E(m given round(w) == [0, 0, -1])": mean_between(
        [-0.5, -0.5, -1.5], [0.5, 0.5, -0.5]
    ),
    ROUNDED + "E(m given round(w, 1) == [0.3, 0.3, -0.1])": mean_between(
        [0.25, 0.25, -0.15], [0.35, 0.35, -0.05]
    ),
    ROUNDED + "E(m given floor(w) == [0, 0, 1])": mean_between([0, 0, 1], [1, 1, 2]),
    ROUNDED + "E(m given ceil(w) == [0, 0, 1])": mean_between([-1, -1, 0], [0, 0, 1]),
    "param k in {-2.5, -1.5, 1.5} ~ flat; E(k given round(k) == -2)": -1.5,
    "param k in {-1.5, 1.5, 2.5} ~ flat; E(k given round(k) == 2)": 1.5,
    "param k in {-0.5, 0.2, 0.5} ~ flat; E(k given round(k) == 0)": 0.2,
    "param k[4] ~ Poisson(2); P(max(k) >= 3)": 1 - stats.poisson.cdf(2, 2) ** 4,
    "param k[4] ~ Poisson(2); P(min(k) >= 1)": stats.poisson.sf(0, 2) ** 4,
    "param y[9] ~ Normal(0, 1); P(any(y > 8))": 9 * stats.norm.sf(8),
    "param m ~ Normal(0, 1); predict y[9] ~ Normal(m, 1); P(all(y > 0))": 0.1,
    "param t ~ Uniform(1, 2); predict y[2] ~ Uniform(0, t); E(t given max(y) < 1)": 2 * np.log(2),
}


@pytest.mark.parametrize("script", ANSWERS)
def test_an_event_about_an_expression(script):
    found = answer(script)
    gap = np.abs(np.subtract(found.value, ANSWERS[script]))
    assert (gap <= 3 * np.asarray(found.error) + 1e-8 * np.abs(ANSWERS[script]) + 1e-20).all()


def test_a_sum_of_trials_keeps_its_conjugate_family():
    assert answer(TRIALS + "observe sum(y) == 7; family(posterior p)").value == "Beta"


@pytest.mark.parametrize(
    ("script", "kind"),
    [
        (NORMALS + "E(a given a == b)", "value"),  # a - b == 0 and a / b == 1 differ
        (NORMALS + "E(a given max(a, b) == 1)", "value"),
        (NORMALS + "E(a given a ^ 2 + b ^ 2 == 1)", "value"),
        ("param x, y ~ Poisson(1); E(x given x + y == 2.5)", "impossible"),
        ("param x, y ~ Uniform(0, 1); E(x given x + y == 2.5)", "impossible"),
        (TRIALS + "observe sum(y) == 31; E(p)", "impossible"),
        (NORMALS + "E(a given round(b) == 0.5)", "impossible"),
    ],
)
def test_an_equality_that_has_no_answer(script, kind):
    with pytest.raises(bayeslang.Problem) as raised:
        answer(script)
    assert raised.value.kind == kind
