"""Quantities whose values, poles or limits a rule's nodes could step over, or land on."""

import mpmath
import numpy as np
import pytest
from scipy import integrate, special, stats

import bayeslang

PLANE = "param x ~ Normal(1, 2); param y ~ Normal(-0.5, 2)\n"
HEIGHT = stats.norm(100, 30)


def answer(script):
    return bayeslang.run(script).answers[-1]


def assert_within_errors(script, right):
    found = answer(script)
    assert abs(found.value - right) <= 3 * found.error
    assert found.error < 0.03 * abs(right)


@pytest.mark.parametrize(
    ("query", "right"),
    [
        ("quantile(round(s), 0.8)", np.round(HEIGHT.ppf(0.8))),
        ("quantile(round(s, 1), 0.8)", np.round(HEIGHT.ppf(0.8), 1)),
        ("quantile(5 * ceil(s / 5), 0.1)", 5 * np.ceil(HEIGHT.ppf(0.1) / 5)),
        ("pdf(posterior round(s), 101)", HEIGHT.cdf(101.5) - HEIGHT.cdf(100.5)),
        ("pdf(posterior floor(s), 150)", HEIGHT.cdf(151) - HEIGHT.cdf(150)),
        ("pdf(posterior max(ceil(s), 90), 90)", HEIGHT.cdf(90)),
        ("mode(floor(s - 7.3))", 92),
    ],
)
def test_a_rounded_quantity_has_every_step(query, right):
    assert answer(f"param s ~ Normal(100, 30); {query}").value == pytest.approx(right, rel=1e-9)


def test_steps_that_cannot_be_listed_are_drawn():
    assert_within_errors(
        "param s ~ Normal(100, 30); quantile(round(1000 * s), 0.8)", 1000 * HEIGHT.ppf(0.8)
    )
    right = stats.norm.ppf(0.8, 500 - 1, 2000 * np.sqrt(2))
    assert_within_errors(PLANE + "quantile(floor(1000 * x) + floor(1000 * y), 0.8)", right)


@pytest.mark.parametrize(("centre", "radius"), [(0, 0.05), (3, 0.01)])
def test_a_small_disc_between_the_nodes_is_found(centre, radius):
    found = answer(PLANE + f"P((x - {centre}) ^ 2 + y ^ 2 < {radius} ^ 2)")
    right = stats.rice.cdf(radius, np.hypot(centre - 1, 0.5) / 2, scale=2)
    assert found.value == pytest.approx(right, rel=1e-6)


def test_a_ratio_that_tends_to_zero_over_zero():
    def annuity(r):
        return ((1 + r) ** -np.arange(1.0, 21)).sum()

    script = "param r ~ Normal(0.02, 0.015); let a = (1 - (1 + r) ^ -20) / r\n"
    mean = integrate.quad(lambda r: annuity(r) * stats.norm.pdf(r, 0.02, 0.015), -0.2, 0.2)[0]
    assert answer(script + "E(a)").value == pytest.approx(mean, rel=1e-6)
    assert_within_errors(script + "median(a)", annuity(0.02))


def test_a_finite_moment_near_the_limit_is_not_infinite():
    script = "param r ~ Gamma(6, 3.5); predict n ~ Poisson(r)\n"
    assert_within_errors(script + "E(30 ^ r)", (3.5 / (3.5 - np.log(30))) ** 6)
    assert answer(script + "E(4 ^ n)").value == pytest.approx(7**6)
    assert answer(script + "E(exp(3.5 * r))").value == np.inf
    assert answer(script + "E(4.5 ^ n)").value == np.inf


def test_a_tail_index_just_above_the_order_is_told_from_it():
    script = "param t ~ Gamma(0.001, 1); factor log(t) - log1p(t); E(1 / t)"
    right = special.hyperu(0.001, 0.001, 1) / special.hyperu(1.001, 1.001, 1) / 0.001
    assert answer(script).value == pytest.approx(right, rel=1e-6)


@pytest.mark.parametrize(("rate", "end"), [("s + 10", 0), ("210 - s", 200)])
def test_a_density_at_a_limit_far_from_the_mass(rate, end):
    script = f"param s ~ Uniform(0, 200); observe 62 ~ Poisson({rate})\n"
    right = 200 * stats.gamma.pdf(10, 63)
    found = answer(script + f"test(s == {end}).bayes_factor")
    assert found.value == pytest.approx(right, rel=1e-6, abs=0)


def test_an_ordered_maximum_where_the_elements_meet():
    script = "param p[2] in ordered ~ Beta(1, 1); observe [9, 3] ~ Binomial(20, p); mle(p)"
    assert answer(script).value == pytest.approx([0.3, 0.3])


@mpmath.workdps(50)
def test_divergences_keep_their_digits_at_vast_arguments():
    a, b, c, d = map(mpmath.mpf, (4e12, 2, 2.000001e12, 1))
    log, psi, lgamma = mpmath.log, mpmath.digamma, mpmath.loggamma
    gamma = (a - c) * psi(a) - lgamma(a) + lgamma(c) + c * log(b / d) + a * (d / b - 1)
    assert answer("kl(Gamma(4e12, 2), Gamma(2.000001e12, 1))").value == pytest.approx(float(gamma))
    a, b, c, d = map(mpmath.mpf, (2e10, 3e12, 2.00001e10, 3e12))
    beta = log(mpmath.beta(c, d) / mpmath.beta(a, b)) + (a - c) * (psi(a) - psi(a + b))
    assert answer("kl(Beta(2e10, 3e12), Beta(2.00001e10, 3e12))").value == pytest.approx(
        float(beta)
    )
    poisson = b * log(b / (b + 1e6)) + 1e6
    assert answer("kl(Poisson(3e12), Poisson(3e12 + 1e6))").value == pytest.approx(float(poisson))


def test_an_evidence_owns_up_to_the_rounding_of_a_vast_count():
    script = "param r ~ Exponential(1e-9); observe 4e12 ~ Poisson(r); log_evidence()"
    assert_within_errors(script, np.log(1e-9) - (4e12 + 1) * np.log1p(1e-9))


def test_a_half_as_written_rounds_away_from_zero():
    found = answer("round([1.005, -1.015, 0.285, 1.00499999999], 2)").value
    assert list(found) == [1.01, -1.02, 0.29, 1]


@pytest.mark.parametrize("seed", [1, 2])
def test_a_count_in_an_exponent_brings_its_own_spread(seed):
    """For p < 1 / 2 the mean of 2 ^ k is infinite, though the mean of k is small."""
    script = "param p ~ Beta(20, 10); predict k ~ Geometric(p); E(2 ^ k)"
    assert bayeslang.run(script, seed=seed).answers[-1].value == np.inf


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("power", [1, 2])
def test_a_small_diamond_or_ellipse_is_found(power, seed):
    rng = np.random.default_rng(seed)
    (u, v), (wide, tall) = rng.normal(0, 2, 2).round(3), rng.uniform(0.005, 0.05, 2).round(3)

    def strip(x):
        half = tall * (1 - abs((x - u) / wide) ** power) ** (1 / power)
        return stats.norm.pdf(x, 1, 2) * np.diff(stats.norm.cdf([v - half, v + half], -0.5, 2))[0]

    right = integrate.quad(strip, u - wide, u + wide, points=[u], epsabs=0)[0]
    size = f"abs((x - {u}) / {wide}) ^ {power} + abs((y - {v}) / {tall}) ^ {power}"
    assert answer(PLANE + f"P({size} < 1)").value == pytest.approx(right, rel=1e-6)
