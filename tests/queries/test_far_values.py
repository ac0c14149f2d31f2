"""Densities, tails and divergences at values that a table or a sample leaves out."""

import numpy as np
import pytest
from scipy import integrate, stats

import bayeslang
from bayeslang.errors import Unreliable

CAUCHY_PAIR = """param a ~ Normal(0, 1); param b ~ Normal(0, 1)
observe [0.3, -0.2] ~ Cauchy([a + b, b], 1)
"""
TRIPLE = "param a[3] ~ Normal(0, 1); observe [0.3, 1, 2] ~ Cauchy(a + a[1] * a[2], 0.3)\n"
COUNT = """param k ~ Poisson(4); param a[3] ~ Normal(0, 1)
observe [0.3, 1, 2] ~ Normal(a * k + a[1] * a[2], 0.5)
"""


def answer(script):
    return bayeslang.run(script).answers[-1]


def test_a_density_keeps_its_digits_at_many_places_in_a_tail():
    def weight(a):
        def inner(b):
            return np.exp(-(b**2) / 2) / (1 + (a + b - 0.3) ** 2) / (1 + (b + 0.2) ** 2)

        return np.exp(-(a**2) / 2) * integrate.quad(inner, -14, 14, epsabs=0)[0]

    right = np.array([weight(a) for a in range(13)]) / integrate.quad(weight, -12, 12)[0]
    found = answer(CAUCHY_PAIR + "pdf(posterior a, 0..12)")
    assert found.value == pytest.approx(right, rel=1e-5, abs=0)


@pytest.mark.parametrize("function", ["pdf", "cdf", "logpdf", "logcdf"])
@pytest.mark.parametrize("places", ["-40", "[-40, -30]", "seq(-40, -30, 1)"])
def test_no_value_is_called_impossible_because_no_draw_met_it(function, places):
    found = answer(TRIPLE + f"{function}(posterior floor(a[1] * a[3]), {places})")
    assert np.all(found.error > 1e-5)


def test_a_smoothed_density_owns_up_to_its_empty_tail():
    assert np.all(answer(TRIPLE + "pdf(posterior a[1] * a[3], seq(-40, -30, 1))").error > 1e-5)


def test_a_count_beside_a_sampled_core_has_a_law():
    k, first, second = np.ix_(np.arange(30), *[np.linspace(-6, 6, 401)] * 2)
    shift, normal = first * second, stats.norm.pdf
    rows = normal(0.3, first * k + shift, 0.5) * normal(1, second * k + shift, 0.5)
    rows = rows * normal(2, shift, np.hypot(k, 0.5))
    prior = stats.poisson.pmf(k.ravel(), 4)
    right = prior * (rows * normal(first) * normal(second)).sum((1, 2))
    right /= right.sum()
    masses, gain = bayeslang.run(
        COUNT + "pdf(posterior k, 0..20); kl(posterior k, prior k)"
    ).answers
    assert np.all(abs(masses.value - right[:21]) <= 4 * masses.error)
    assert abs(gain.value - stats.entropy(right, prior)) <= 3 * gain.error


def rounded_kl(first, second):
    return answer(f"param a ~ {first}; param b ~ {second}; kl(prior round(a), prior round(b))")


def test_a_divergence_is_finite_though_a_table_ends():
    steps = np.arange(13) - 6
    p, q = (
        np.diff(stats.norm(*law).cdf(np.append(steps - 0.5, 6.5))) for law in [(0.05, 1.1), (0, 1)]
    )
    found = rounded_kl("Normal(0.05, 1.1)", "Normal(0, 1)")
    assert found.value == pytest.approx(stats.entropy(p, q), rel=1e-5)


def test_a_divergence_is_infinite_where_the_model_rules_a_value_out():
    assert rounded_kl("Normal(0, 1)", "Uniform(-2, 2)").value == np.inf
    die = "param d ~ DiscreteUniform(1, 6); observe d != 3; kl(prior d, posterior d)"
    assert answer(die).value == np.inf


def test_a_divergence_that_rests_on_unlisted_values_is_refused():
    with pytest.raises(Unreliable, match="misses part of the first"):
        rounded_kl("Normal(0, 3)", "Normal(0, 1)")
