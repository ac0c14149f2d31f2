"""Effects that are not Normal, against integrals over a grid of their hyperparameters."""

import numpy as np
from scipy import special, stats

import bayeslang


def holds(script, truth, **data):
    found = bayeslang.run(script, data=data).answers[-1]
    return abs(found.value - truth) <= 3 * found.error + 1e-4 * abs(truth)


def test_beta_effects_that_hardly_differ():
    y, share = np.array([4, 5, 3, 4, 6, 4, 5, 4]), (np.arange(2000) + 0.5) / 2000
    k = stats.pareto.ppf(share, 0.8)[:, None]
    # Half of the rate is a Beta effect; on its quantiles, the integral over it is a mean.
    rate = stats.beta.ppf(share[5::10], 4 * k, k) / 2
    weights = stats.binom.pmf(y[:, None, None], 10, rate).mean(-1).prod(0)
    script = """param k ~ Pareto(0.8, 1); param rate[8] ~ Beta(4 * k, k)
    observe y ~ Binomial(10, rate / 2); E(1 / k)"""
    assert holds(script, np.average(1 / k[:, 0], weights=weights), y=y)


def test_truncated_effects_that_hardly_differ():
    y = np.array([1.1, 0.8, 1.3, 0.9, 1.0, 0.6])
    tau = stats.halfnorm.ppf((np.arange(4000) + 0.5) / 4000)[:, None]
    spread = np.hypot(tau, 0.5)
    kept = stats.norm.cdf((0.25 + tau**2 * y) / (0.5 * tau * spread)) / stats.norm.cdf(1 / tau)
    weights = (stats.norm.pdf(y, 1, spread) * kept).prod(1)
    script = """param tau ~ HalfNormal(1); param a[6] in (0, inf) ~ Normal(1, tau)
    observe y ~ Normal(a, 0.5); E(tau)"""
    assert holds(script, np.average(tau[:, 0], weights=weights), y=y)


def test_unknown_counts_without_an_upper_limit():
    y, rate, n = (
        np.array([[3, 5], [0, 1], [7, 6], [2, 2]]),
        np.arange(0.005, 40, 0.01),
        np.arange(90),
    )
    seen = stats.binom.pmf(y[..., None], n, 0.6).prod(1)
    logs = np.log(seen @ stats.poisson.pmf(n[:, None], rate)).sum(0) + stats.gamma.logpdf(rate, 2)
    script = """param rate ~ Gamma(2, 1); param n[4] ~ Poisson(rate)
    for j in 1..2 { observe y[:, j] ~ Binomial(n, 0.6) }
    E(rate)"""
    found = bayeslang.run(script, data={"y": y}).answers[-1]
    assert abs(found.value - special.softmax(logs) @ rate) < 1e-6
