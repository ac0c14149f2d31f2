"""Answers that turn on a far tail or on a tie, against algebra."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import bayeslang


def last(script, **options):
    return bayeslang.run(script, **options).answers[-1]


def test_a_threshold_beyond_all_likely_outcomes():
    script = """param t ~ Normal(0, 1); predict y ~ Normal(t, 1)
    let d = decide given y loss {keep: t > 5, alarm: t <= 5}
    P(d.rule(y) == "alarm" given t == 9)"""
    assert last(script).value == pytest.approx(stats.norm.sf(1), abs=1e-6)


def test_a_risk_is_not_called_quadrature_when_the_rule_was_sampled():
    script = """param t ~ flat; predict y ~ Normal(t, 1); use metropolis
    let d = decide a given y loss (a - t) ^ 2; d.risk(0.5)"""
    with pytest.raises(bayeslang.Problem, match="too rough"):
        last(script)


@pytest.mark.parametrize("start", [1e3, 1e9, 1e12])
def test_the_far_tail_of_a_power_law_of_ones_own(start):
    script = f"""logdensity Zipf(k in 1..inf | s) = -s * log(k) - log({special.zeta(1.5)})
    sf(Zipf(1.5), {start})"""
    right = special.zeta(1.5, start + 1) / special.zeta(1.5)
    assert last(script).value == pytest.approx(right, rel=1e-4)


@pytest.mark.parametrize(
    ("event", "counts"),
    [
        ("abs(k / 20 - 0.5) <= 0.15", range(7, 14)),
        ("abs(k / 20 - 0.5) < 0.15", range(8, 13)),
        ("0.15 <= k / 20 - 0.5", range(13, 21)),
        ("0.1 * k == 0.3", [3]),
        ("0.1 * k > 0.3", range(4, 21)),
    ],
)
def test_rounding_breaks_no_tie_of_a_discrete_quantity(event, counts):
    found = last(f"param k ~ Binomial(20, 0.5); P({event})")
    assert found.value == pytest.approx(stats.binom.pmf(counts, 20, 0.5).sum())


def test_nor_that_of_a_listed_decimal():
    found = last("param p in set(seq(0, 1, 0.1)) ~ flat; P(1 - p == 0.3)")
    assert found.value == pytest.approx(1 / 11)


@pytest.mark.parametrize("seed", range(4))
def test_a_separated_coefficient_keeps_the_tail_of_its_cauchy_prior(seed):
    x = np.random.default_rng(0).normal(size=20)
    script = """param a, b, c ~ Cauchy(0, 2.5)
    observe y ~ Bernoulli(logit = a + b * x + c * t); E(c)"""
    data = {"x": x, "t": np.arange(20) < 6, "y": (np.arange(20) < 6) | (np.arange(20) % 2 == 0)}
    assert last(script, data=data, seed=seed).value == np.inf


def test_rows_of_shares_with_an_unknown_concentration():
    counts = [[3, 1, 2], [1, 1, 4]]
    script = f"""param c ~ Uniform(0, 0.9); param r[2, 3] ~ Dirichlet(c * [1, 1, 1])
    observe {counts} ~ Multinomial(6, r); E(c)"""

    def moment(order):
        def weighted(c):
            return c**order * stats.dirichlet_multinomial.pmf(counts, [c] * 3, 6).prod()

        return integrate.quad(weighted, 0, 0.9)[0]

    assert last(script).value == pytest.approx(moment(1) / moment(0), rel=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_the_summary_says_how_well_it_knows_a_long_tailed_sd(seed):
    script = "param x ~ LogNormal(0, 1.2); use importance(draws = 2000); posterior"
    row = last(script, seed=seed).value["x"]
    assert abs(row["sd"] - stats.lognorm.std(1.2)) < 3 * row["sd_error"] < row["sd"]


def test_a_large_array_joins_only_as_many_cheap_draws_as_the_contract_needs():
    script = """param q[3] ~ Logistic(0, 1); observe 0 ~ Logistic(sum(q), 1)
    param z[2000] ~ Bernoulli(logit = q[1]); posterior"""
    rows = last(script).value
    assert 1000 < rows["z[1]"]["ess"] < rows["q[1]"]["ess"]
    assert abs(rows["z[1]"]["mean"] - 0.5) < 3 * rows["z[1]"]["error"]  # by symmetry
