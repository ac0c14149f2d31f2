"""Questions whose answer lies where the posterior has no draws."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import bayeslang


def answer(script, **data):
    return bayeslang.run(script, data=data).answers[-1]


def is_near(found, truth):
    return (np.abs(np.subtract(found.value, truth)) <= 4 * np.asarray(found.error) + 1e-7).all()


@pytest.mark.parametrize("seed", range(3))
def test_loo_leaves_out_the_only_sighting_at_a_site(seed):
    rng = np.random.default_rng(seed)
    y = rng.random((40, 3)) < 0.4 * (rng.random((40, 1)) < 0.6)
    script = """param psi ~ Beta(2, 2); param z[40] ~ Bernoulli(psi)
    observe y ~ Bernoulli(0.4 * z[site]); loo().elpd"""
    psi = (np.arange(2000) + 0.5) / 2000

    def log_evidence(kept):
        if_there = np.where(kept, np.where(y, 0.4, 0.6), 1).prod(1)[:, None]
        sites = psi * if_there + (1 - psi) * ~(y & kept).any(1)[:, None]
        return special.logsumexp(np.log(sites).sum(0) + stats.beta.logpdf(psi, 2, 2))

    without = [log_evidence(np.arange(120).reshape(40, 3) != row) for row in range(120)]
    truth = 120 * log_evidence(True) - sum(without)
    assert is_near(answer(script, y=1.0 * y.ravel(), site=np.repeat(np.arange(1, 41), 3)), truth)


def test_loo_leaves_out_the_value_that_sets_a_limit():
    script = "param t ~ Pareto(1, 1); observe y ~ Uniform(0, t); loo().pointwise[60]"
    found = answer(script, y=np.append(np.arange(1, 60) / 10, 6.3))
    assert is_near(found, np.log(60 / 61 * 5.9**60 / 6.3**61))


def test_a_bayes_factor_for_a_point_far_from_the_draws():
    y = 5 + np.sin(np.arange(12))

    def joint(b):
        return stats.logistic.pdf(y, b).prod() * stats.norm.pdf(b, 0, 3)

    truth = joint(0) / integrate.quad(joint, 0, 10, epsabs=0)[0] / stats.norm.pdf(0, 0, 3)
    script = """param b ~ Normal(0, 3); observe y ~ Logistic(b, 1)
    use hmc; log((test b == 0).bayes_factor)"""
    assert is_near(answer(script, y=y), np.log(truth))


def test_loo_integrates_out_an_effect_that_each_row_has_to_itself():
    rng = np.random.default_rng(1)
    y, k = rng.binomial(30, rng.beta(2, 5, 25)), (np.arange(4000) + 0.5) / 100
    logs = stats.betabinom.logpmf(y[:, None], 30, 2, k)
    weights = logs.sum(0) + stats.expon.logpdf(k, 0, 5)
    truth = (special.logsumexp(weights) - special.logsumexp(weights - logs, 1)).sum()
    script = """param k ~ Exponential(0.2); param rate[25] ~ Beta(2, k)
    observe y ~ Binomial(30, rate); loo().elpd"""
    found = answer(script, y=y)
    assert is_near(found, truth) and found.error < 0.1


def test_the_risk_at_a_state_of_zero_prior_density():
    script = """param p ~ Beta(2, 2); predict x ~ Binomial(16, p)
    (decide a in [0, 1] given x loss (a - p) ^ 2).risk(0)"""
    assert is_near(answer(script), (2 / 20) ** 2)


def test_an_interval_by_laplace_owns_up_to_its_error():
    script = "param t ~ Beta(1, 1); observe 9 ~ Binomial(10, t); use laplace; interval(t)"
    assert is_near(answer(script), stats.beta.interval(0.95, 10, 2))
