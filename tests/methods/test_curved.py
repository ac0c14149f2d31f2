"""Latent values behind a curve, and scales that can take over from each other, against grids."""

import numpy as np
import pytest
from scipy import special, stats

import bayeslang


def assert_close(answer, right):
    assert answer.error > 0 and abs(answer.value - right) < 3 * answer.error


def test_each_subject_has_a_level_and_a_rate_of_its_own():
    rng, t = np.random.default_rng(3), np.array([0.3, 1, 2, 4])
    levels, rates = np.exp(rng.normal([[1], [-0.5]], 0.3, (2, 8)))
    y = rng.normal(levels[:, None] * np.exp(-np.outer(rates, t)), 0.1)
    script = """param s ~ HalfNormal(0.5); param a[8] ~ Normal(1, s); param b[8] ~ Normal(-0.5, s)
    for i in 1..8 { observe y[i] ~ Normal(exp(a[i]) * exp(-exp(b[i]) * t), 0.1) }
    E(s); log_evidence(); explain"""
    a, b = np.mgrid[-0.5:2.5:301j, -2.5:1.5:301j].reshape(2, -1)
    curves = np.exp(a - np.outer(t, np.exp(b)))
    chances = np.exp(stats.norm.logpdf(y[..., None], curves, 0.1).sum(1))
    s = np.linspace(0.05, 1.2, 116)
    priors = stats.norm.pdf(a, 1, s[:, None]) * stats.norm.pdf(b, -0.5, s[:, None])
    logs = np.log(priors @ chances.T * 0.01 * 4 / 300).sum(1) + stats.halfnorm.logpdf(s, scale=0.5)
    mean, evidence, why = bayeslang.run(script, data={"y": y, "t": t}).answers
    assert "near a Gaussian" in str(why)
    assert_close(mean, special.softmax(logs) @ s)
    assert_close(evidence, special.logsumexp(logs) + np.log(0.01))


def test_states_that_grow_by_a_curve_are_filtered():
    rng, x = np.random.default_rng(1), [0.0]
    for _ in range(29):
        x.append(x[-1] + 0.6 * (1 - np.exp(x[-1])) + rng.normal(0, 0.2))
    y = rng.normal(x, 0.15)
    script = """param s ~ Uniform(0, 2); param x[30]; prior x[1] ~ Normal(0, 1)
    for t in 2..30 { prior x[t] ~ Normal(x[t - 1] + 0.6 * (1 - exp(x[t - 1])), s) }
    observe y ~ Normal(x, 0.15); E(s)"""
    levels, scales = np.linspace(-1.5, 1.5, 301), np.linspace(0.02, 0.6, 59)
    logs = np.zeros(len(scales))
    for i, s in enumerate(scales):
        belief = stats.norm.pdf(levels)
        moves = 0.01 * stats.norm.pdf(levels[:, None], levels + 0.6 * (1 - np.exp(levels)), s)
        for chance in stats.norm.pdf(y[:, None], levels, 0.15):
            logs[i] += np.log(total := belief @ chance)
            belief = moves @ (belief * chance) / total
    assert_close(bayeslang.run(script, data={"y": y}).answers[-1], special.softmax(logs) @ scales)


def test_the_place_of_a_bump_is_not_left_to_one_surrogate():
    rng, t = np.random.default_rng(0), np.linspace(0, 100, 40)
    script = """param c ~ Uniform(0, 100); param s ~ HalfNormal(1); param u[40] ~ Normal(0, s)
    observe y ~ Poisson(exp(2 + u + 2 * exp(-((t - c) / 3) ^ 2))); E(c); explain"""
    y = rng.poisson(np.exp(2 + rng.normal(0, 0.15, 40) + 2 * np.exp(-(((t - 83) / 3) ** 2))))
    c, s, z = np.linspace(80, 86, 61), np.linspace(0.005, 0.6, 40), np.linspace(-5, 5, 61)
    bumps = 2 + 2 * np.exp(-(((t - c[:, None]) / 3) ** 2))
    rates = np.exp(bumps[:, None, :, None] + np.outer(s, z)[:, None])
    logs = np.log(stats.poisson.pmf(y[:, None], rates) @ stats.norm.pdf(z)).sum(-1) - s**2 / 2
    mean, why = bayeslang.run(script, data={"y": y, "t": t}).answers
    assert "near a Gaussian" not in str(why)
    assert_close(mean, special.softmax(special.logsumexp(logs, 1)) @ c)


@pytest.mark.parametrize("seed", range(3))
def test_a_shelf_on_which_one_variance_takes_over_from_another(seed):
    """Each pair of values shares a part, whose precision may be as large as its prior allows."""
    rng = np.random.default_rng(4)
    y = rng.normal(0, 1.5, (7, 1)) + rng.normal(0, 0.6, (7, 2))
    script = """param a, b ~ Gamma(0.001, 0.001); param m ~ StudentT(5, 0, 10)
    let v = 1 / a * [[1, 1], [1, 1]] + eye(2) / b
    observe y ~ MvNormal([m, m], v); E(log(a)); P(a > 20)"""
    log_a, log_b, m = np.ix_(
        *[np.linspace(*x) for x in ((-6, 10, 161), (-5, 5, 101), (-6, 6, 121))]
    )
    a, b = np.exp(log_a), np.exp(log_b)
    logs = 0.001 * (log_a - a + log_b - b) + stats.t.logpdf(m, 5, 0, 10)
    for first, second in y:
        logs = logs + stats.norm.logpdf((first + second) / 2, m, np.sqrt(1 / a + 0.5 / b))
        logs = logs + stats.norm.logpdf(first - second, 0, np.sqrt(2 / b))
    weights = special.softmax(special.logsumexp(logs, (1, 2)))
    mean, chance = bayeslang.run(script, data={"y": y}, seed=seed).answers
    assert_close(mean, weights @ log_a.ravel())
    assert_close(chance, weights @ (a.ravel() > 20))


def test_a_product_of_effects_keeps_its_mirror_image():
    """Both signs are equally likely, so the mean is 0."""
    rng = np.random.default_rng(1)
    y = np.outer(rng.normal(2, 0.2, 4), rng.normal(1, 0.1, 5)) + rng.normal(0, 0.3, (4, 5))
    script = """param m ~ Normal(0, 2); param s ~ Gamma(20, 100); param t ~ Gamma(20, 20)
    param a[4] ~ Normal(m, s); param b[5] ~ Normal(0, t)
    observe y ~ Normal(outer(a, b), 0.3); E(b[1])"""
    assert_close(bayeslang.run(script, data={"y": y}).answers[-1], 0)
