"""Peaks that no start lies near, and regions that no draw meets."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import special, stats

import bayeslang
from bayeslang import graph as g
from bayeslang.distributions.support import between
from bayeslang.errors import Problem
from bayeslang.inference.budget import Budget
from bayeslang.inference.joint import Joint
from bayeslang.inference.mode_search.modes import find_modes
from bayeslang.inference.target import Target


def assert_close(script, right, **data):
    answer = bayeslang.run(script, data=data).answers[-1]
    assert abs(answer.value - right) < 3 * answer.error < 0.3 * abs(right)


@pytest.mark.parametrize("method", ["auto", "hmc"])
def test_chains_weigh_the_two_signs_of_a_square(method):
    y = np.random.default_rng(0).normal(4, 1.2, 90)
    script = f"""use {method}; param m ~ Normal(0.5, 1.5); param x[90] ~ Logistic(m ^ 2, 0.5)
    observe y ~ Logistic(x, 0.5); P(m > 0)"""
    m, x = np.linspace(-3, 3, 601), np.linspace(-8, 16, 481)
    each = stats.logistic.pdf(y[:, None], x, 0.5) @ stats.logistic.pdf(x[:, None], m**2, 0.5)
    weights = special.softmax(np.log(each).sum(0) + stats.norm.logpdf(m, 0.5, 1.5))
    assert_close(script, weights[m > 0].sum(), y=y)


@pytest.mark.parametrize("method", ["auto", "hmc"])
@pytest.mark.parametrize("groups", [40, 90])
def test_effects_far_from_a_tight_prior_for_their_mean(method, groups):
    rng = np.random.default_rng(groups)
    counts = np.round(np.exp(rng.normal(16, 0.3, groups)))  # so large that they pin each effect
    script = f"""use {method}; param m ~ Normal(0, 0.4); param s ~ HalfCauchy(1)
    param a[{groups}] ~ Normal(m, s); observe k ~ Poisson(log_rate = a); E(s)"""
    s, a = np.geomspace(0.1, 60, 2000), np.log(counts)
    logs = stats.norm.logpdf(a.mean(), 0, np.hypot(0.4, s / groups**0.5)) - np.log1p(s**2)
    logs += (2 - groups) * np.log(s) - groups * a.var() / (2 * s**2)
    assert_close(script, special.softmax(logs) @ s, k=counts)


@pytest.mark.parametrize(("period", "seed"), [(2.6, 5), (11.3, 1)])
def test_a_period_among_hundreds_of_peaks(period, seed):
    rng = np.random.default_rng(seed)
    t = rng.uniform(0, 700, 40)
    y = rng.normal(2 * np.sin(2 * np.pi * t / period + 2), 1)
    script = """param T ~ Uniform(2, 60); param A ~ Weibull(2, 2 * sqrt(2))
    param phase ~ Uniform(0, 2 * pi); observe y ~ Normal(A * sin(2 * pi * t / T + phase), 1)
    E(T)"""
    # Under these priors the weights of a sine and a cosine are independent and Normal(0, 2).
    periods = 1 / np.linspace(1 / 60, 1 / 2, 30_000)
    angles = 2 * np.pi * t / periods[:, None]
    design = np.stack([np.sin(angles), np.cos(angles)], 1)
    precision, pull = design @ design.swapaxes(1, 2) + np.eye(2) / 4, design @ y
    fit = (pull * np.linalg.solve(precision, pull[..., None])[..., 0]).sum(1)
    logs = (fit - np.linalg.slogdet(precision)[1]) / 2 + 2 * np.log(periods)
    assert_close(script, special.softmax(logs) @ periods, t=t, y=y)


@pytest.fixture(scope="module")
def logistic():
    """A script, and the marginal density of its b on a grid."""
    script = """param a, b, c ~ Normal(0, 1.5)
    observe [12, 30, 15, 28] ~ Binomial(40, logit = a + b * [0, 1, 0, 1] + c * [0, 0, 1, 1])\n"""
    grid, others = np.linspace(-1.995, 3.995, 600), np.linspace(-2.5, 2.5, 61)
    a, b, c = np.meshgrid(others, grid, others, sparse=True)
    logs = -(a**2 + b**2 + c**2) / 4.5
    for y, odds in zip([12, 30, 15, 28], [a, a + b, a + c, a + b + c], strict=True):
        logs = logs + y * odds - 40 * np.logaddexp(0, odds)
    return script, grid, special.softmax(logs).sum((1, 2))


def test_a_bayes_factor_for_a_hypothesis_that_no_draw_met(logistic):
    script, grid, masses = logistic
    before, after = stats.norm.cdf(-0.3, 0, 1.5), masses[grid < -0.3].sum()
    assert_close(script + "test(b > -0.3).bayes_factor", (1 / after - 1) / (1 / before - 1))


def test_a_density_beyond_the_draws(logistic):
    script, grid, masses = logistic
    assert_close(script + f"logpdf(posterior b, {grid[150]})", np.log(masses[150] / 0.01))


def test_every_combination_of_two_peaked_coordinates_is_found():
    y = np.array([3.0, 5, 2, 6, 4, 3.5])
    script = "param x[6] ~ Normal(2.4, 2); observe y ~ Normal((x - 2) ^ 2, 0.4); E(sum(x))"
    x = np.linspace(-3, 7, 2001)
    logs = stats.norm.logpdf(y[:, None], (x - 2) ** 2, 0.4) + stats.norm.logpdf(x, 2.4, 2)
    assert_close(script, (special.softmax(logs, 1) @ x).sum(), y=y)


def test_a_moving_average_has_a_second_peak_where_it_is_not_invertible():
    y = np.convolve(np.random.default_rng(13).normal(size=61), [1, 0.5], "valid")
    beside = np.eye(60, k=1) + np.eye(60, k=-1)
    script = """param t ~ Normal(0, 2); param s ~ Exponential(1)
    observe y ~ MvNormal(rep(0, 60), s ^ 2 * ((1 + t ^ 2) * eye(60) + t * B)); P(abs(t) < 1)"""
    roots, axes = np.linalg.eigh(beside)
    t, s = np.arange(-1.99, 9, 0.02)[:, None], np.geomspace(0.05, 2, 120)
    sds = s[:, None] * np.sqrt(1 + t**2 + t * roots)[:, None]
    logs = stats.norm.logpdf(y @ axes, 0, sds).sum(-1) - t**2 / 8 - s + np.log(s)
    assert_close(script, special.softmax(logs)[np.abs(t[:, 0]) < 1].sum(), y=y, B=beside)


def test_latent_values_with_two_peaks_are_not_taken_for_one_gaussian():
    script = """param m ~ Normal(2.6, 2); param s ~ HalfNormal(0.3); param u[12] ~ Normal(m, s)
    observe rep(4, 12) ~ Normal((u - 2) ^ 2, 1); P(m > 2)"""
    m, s = np.arange(-1.99, 6, 0.02)[:, None], np.arange(0.01, 1.2, 0.02)
    z, weights = special.roots_hermitenorm(40)
    each = stats.norm.pdf(4, (m[..., None] + s[:, None] * z - 2) ** 2) @ weights
    masses = special.softmax(12 * np.log(each) - (m - 2.6) ** 2 / 8 - s**2 / 0.18)
    assert_close(script, masses[m[:, 0] > 2].sum())


def test_the_wide_part_of_a_prior_counts_though_it_has_no_peak():
    script = """param m ~ Mixture([0.9, 0.1], [Normal(0, 0.05), Normal(0, 3)])
    param a, b ~ Normal(0, 1); observe [4, 5, 3] ~ Binomial(8, logit = [m + a, a, b])
    E(abs(m))"""
    m, a = np.linspace(-8, 8, 3201), np.linspace(-5, 5, 101)[:, None]
    rows = stats.binom.pmf(4, 8, special.expit(m + a)) * stats.binom.pmf(5, 8, special.expit(a))
    prior = 0.9 * stats.norm.pdf(m, 0, 0.05) + 0.1 * stats.norm.pdf(m, 0, 3)
    weights = (rows * stats.norm.pdf(a)).sum(0) * prior
    assert_close(script, np.average(np.abs(m), weights=weights))


def test_a_deep_pit_at_a_limit_is_not_taken_for_an_improper_ridge():
    y = np.random.default_rng(7).normal(size=50)
    script = """param p, t ~ Uniform(-1, 1); param s ~ Exponential(1)
    let e = scan(fn(last, i) = y[i] - p * y[i - 1] - t * last, 0, 2..50)
    factor logpdf(Normal(0, s), e[2..50]); E(s)"""
    p, t, s = np.meshgrid(*[np.arange(-0.99, 1, 0.02)] * 2, np.linspace(0.5, 1.6, 40), sparse=True)
    error = squares = 0
    for before, now in pairwise(y):
        error = now - p * before - t * error
        squares = squares + error**2
    weights = special.softmax(-squares / (2 * s**2) - 49 * np.log(s) - s)
    assert_close(script, (weights * s).sum(), y=y)


@pytest.mark.parametrize(
    "domain", ["m ~ Uniform(-1, 3); let k = m", "m[2] in ordered ~ Normal(1.9, 0.3); let k = m[1]"]
)
def test_a_change_of_sign_does_not_leave_the_support(domain):
    y = 4 + np.sin(np.arange(70))
    script = f"use hmc; param {domain}; param x[70] ~ Logistic(k ^ 2, 0.5)"
    m, x = np.linspace(1, 3, 401), np.linspace(-8, 16, 481)
    each = stats.logistic.pdf(y[:, None], x, 0.5) @ stats.logistic.pdf(x[:, None], m**2, 0.5)
    least = stats.norm.logpdf(m, 1.9, 0.3) + stats.norm.logsf(m, 1.9, 0.3)
    weights = special.softmax(np.log(each).sum(0) + least * ("ordered" in domain))
    assert_close(script + "; observe y ~ Logistic(x, 0.5); E(k)", weights @ m, y=y)


def test_a_search_that_is_too_dear_gives_way_unless_the_density_is_rugged():
    def target(of):
        x = g.Variable("x", (3,))
        terms = [-g.total(g.square(x)), -g.total(g.square(of(x) - 0.5))]
        return Target(Joint.of({x: between(-np.inf, np.inf)}, terms))

    poor, rich = Budget(1e-6), Budget()
    assert find_modes(target(g.exp), budget=poor) == [] and poor.spent == 0
    assert len(find_modes(target(g.exp), budget=rich)) == 1 and rich.spent > 0
    with pytest.raises(bayeslang.Problem, match="too many peaks"):
        find_modes(target(g.sin), budget=poor)


@pytest.mark.parametrize("scale", ["let s = 0.15", "param s ~ Uniform(0.149, 0.151)"])
def test_angles_seen_only_through_their_sines(scale):
    y, angle = np.array([0.5, -0.2, 0.1, 0.7, 0]), np.linspace(-12, 12, 4001)
    script = f"param a[5] ~ Normal(0, 2); {scale}; observe y ~ Normal(sin(a), s); E(sum(a ^ 2))"
    logs = stats.norm.logpdf(y[:, None], np.sin(angle), 0.15) + stats.norm.logpdf(angle, 0, 2)
    assert_close(script, (special.softmax(logs, 1) @ angle**2).sum(), y=y)


def test_the_evidence_of_angles_whose_peaks_no_proposal_covers():
    rng, x = np.random.default_rng(0), np.linspace(-14, 14, 2801)
    y = rng.normal(np.sin(rng.normal(0, 2, 16)), 0.2)
    each = stats.norm.pdf(y[:, None], np.sin(x), 0.2) @ stats.norm.pdf(x, 0, 2) * (x[1] - x[0])
    script = "param a[16] ~ Normal(0, 2); observe y ~ Normal(sin(a), 0.2); log_evidence()"
    assert_close(script, np.log(each).sum(), y=y)


def test_the_evidence_of_more_effects_than_the_draws_can_fit_a_proposal_to():
    z, s = np.linspace(-8, 8, 161), np.arange(0.005, 5, 0.01)
    counts, chances = [110, 90, 60, 40], special.expit(np.outer(s, z) - 0.5)
    each = stats.binom.pmf(np.arange(4)[:, None, None], 3, chances) @ stats.norm.pdf(z) * 0.1
    right = special.logsumexp(counts @ np.log(each) + stats.halfnorm.logpdf(s), b=0.01)
    script = """use hmc; param s ~ HalfNormal(1); param a[300] ~ Normal(-0.5, s)
    observe y ~ Binomial(3, logit = a); log_evidence()"""
    assert_close(script, right, y=np.repeat(np.arange(4), counts))


@pytest.mark.parametrize(
    "model",
    [
        "let m = regress(y ~ x, {x: 1..6, y: 32 + 1.8 * (1..6)})",
        "let m = regress(y ~ x, {x: 1..300, y: 1e7 * (1..300) / 7})",
        "let m = regress(y ~ x, {x: 1..6, y: 2 * (1..6)}, family = StudentT)",
        "let m = regress(y ~ x, {x: 1..3, y: 2 * (1..3)})",
        'let m = regress(y ~ x, {x: 1..30, y: exp((1..30) / 7)}, link = "log")',
        "let m = regress(y ~ (1 | g), {g: rep(1..5, 4), y: rep(sin(1..5), 4)})",
        """model m { param a ~ Normal(0, 10); param sigma ~ HalfNormal(1)
        observe [3, 3, 3] ~ Normal(a, sigma) }""",
    ],
)
def test_a_perfect_fit_is_improper(model):
    with pytest.raises(Problem, match="sigma is improper: the model fits the data exactly"):
        bayeslang.run(f"{model}; E(m.sigma)")


def test_a_fit_to_ten_digits_is_not_perfect():
    y = 3 + 1e-10 * np.array([1, -1, 0, 2, -2])
    script = """param a ~ Normal(0, 10); param s ~ HalfNormal(1)
    observe y ~ Normal(a, s); E(s)"""
    right = 1e-10 * np.sqrt(10 / 2) / special.gamma(1.5)  # s ^ 2 is InvGamma(3 / 2, 5e-20)
    assert bayeslang.run(script, data={"y": y}).answers[-1].value == pytest.approx(right, 1e-4)
