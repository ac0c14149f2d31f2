"""Many latent values under a few hyperparameters, against sums over grids."""

import numpy as np
import pytest
from scipy import special, stats

import bayeslang
from bayeslang.inference.fit import Handover
from bayeslang.inference.methods import routes
from bayeslang.inference.methods.importance import WORST_SHAPE, weighted_sample
from bayeslang.inference.methods.latent import weights as by_weights
from bayeslang.inference.methods.proposals import Proposal, Skewed

RNG = np.random.default_rng(5)
COUNTS = RNG.poisson(np.exp(1 + np.cumsum(RNG.normal(0, 0.2, 80))))
WALK = """
param s ~ HalfNormal(0.5)
param level[80]
prior level[1] ~ Normal(0, 2)
prior level[2..80] ~ Normal(level[1..79], s)
observe y ~ Poisson(log_rate = level)
"""


def moments(grid, logs):
    """The mean, and the log of the integral."""
    return special.softmax(logs) @ grid, special.logsumexp(logs) + np.log(grid[1] - grid[0])


def assert_close(answer, right):
    assert answer.error > 0 and abs(answer.value - right) < 3 * answer.error


@pytest.fixture(scope="module")
def filtered():
    """The walk's level is filtered on a grid, for each scale."""
    levels, scales = np.linspace(-12, 6, 451), np.linspace(0.05, 1.05, 41)
    logs, step = stats.halfnorm.logpdf(scales, scale=0.5), levels[1] - levels[0]
    chances = stats.poisson.pmf(COUNTS[:, None], np.exp(levels))
    for i, s in enumerate(scales):
        belief = stats.norm.pdf(levels, 0, 2) * step
        moves = stats.norm.pdf(levels[:, None], levels, s) * step
        for chance in chances:
            logs[i] += np.log(total := belief @ chance)
            belief = moves @ (belief * chance) / total
    return moments(scales, logs)


@pytest.mark.parametrize(("roughest", "method"), [(np.inf, "importance"), (0, "hmc")])
def test_a_walk_behind_counts_by_weights_and_by_chains(filtered, monkeypatch, roughest, method):
    monkeypatch.setattr(by_weights, "_ROUGHEST", roughest)
    mean, evidence, why = bayeslang.run(
        WALK + "E(s); log_evidence(); explain", data={"y": COUNTS}
    ).answers
    assert mean.method == method and "near a Gaussian" in str(why)
    assert_close(mean, filtered[0])
    assert_close(evidence, filtered[1])


@pytest.mark.parametrize("prior", [stats.norm(), stats.t(4)], ids=["Normal(0", "StudentT(4, 0"])
def test_pairs_of_binary_outcomes_where_laplace_is_poor(prior, request):
    y = np.repeat([0, 1, 2], [21, 15, 24])
    script = f"""param s ~ HalfNormal(2); param a[60] ~ {request.node.callspec.id}, s)
    observe y ~ Binomial(2, logit = a); E(s)"""
    z, scales = np.linspace(-60, 60, 4001), np.linspace(0.01, 6, 200)
    chances = stats.binom.pmf(np.arange(3)[:, None, None], 2, special.expit(np.outer(scales, z)))
    logs = np.bincount(y) @ np.log(chances @ prior.pdf(z)) + stats.norm.logpdf(scales, 0, 2)
    assert_close(bayeslang.run(script, data={"y": y}).answers[-1], moments(scales, logs)[0])


def test_hundreds_of_tiny_groups_are_integrated_and_weighed():
    counts, z, scales = [310, 170, 320], np.linspace(-9, 9, 601), np.linspace(0.5, 5, 300)
    script = """param s ~ HalfNormal(2); param a[800] ~ Normal(0, s)
    observe y ~ Binomial(2, logit = a); E(s); log_evidence(); E(a[800] ^ 2)"""
    s, evidence, square = bayeslang.run(script, data={"y": np.repeat([0, 1, 2], counts)}).answers
    chances = stats.binom.pmf(np.arange(3)[:, None, None], 2, special.expit(np.outer(scales, z)))
    weights = special.softmax(-(z**2) / 2)
    logs = counts @ np.log(chances @ weights) + stats.halfnorm.logpdf(scales, scale=2)
    squares = scales**2 * (chances[2] @ (weights * z**2)) / (chances[2] @ weights)
    assert s.method == "importance"
    assert_close(s, moments(scales, logs)[0])
    assert_close(evidence, moments(scales, logs)[1])
    assert_close(square, special.softmax(logs) @ squares)


def test_correlated_pairs_of_effects_are_integrated_together():
    script = """param s ~ HalfNormal(2)
    param a[150, 2] ~ MvNormal([0, 0], s ^ 2 * [[1, 0.6], [0.6, 1]])
    observe y ~ Binomial(2, logit = a); E(s); log_evidence()"""
    lower, rng = np.linalg.cholesky([[1, 0.6], [0.6, 1]]), np.random.default_rng(2)
    y = rng.binomial(2, special.expit(2 * rng.normal(size=(150, 2)) @ lower.T))
    z, scales = np.mgrid[-6:6:81j, -6:6:81j].reshape(2, -1), np.linspace(0.5, 5, 80)
    p = special.expit(scales[:, None, None] * (lower @ z))
    first, second = (stats.binom.pmf(np.arange(3)[:, None, None], 2, p[:, k]) for k in (0, 1))
    table = np.einsum("isz,jsz,z->ijs", first, second, special.softmax(-(z**2).sum(0) / 2))
    logs = np.log(table[y[:, 0], y[:, 1]]).sum(0) + stats.halfnorm.logpdf(scales, scale=2)
    answers = bayeslang.run(script, data={"y": y}).answers
    assert answers[0].method == "importance"
    for answer, right in zip(answers, moments(scales, logs), strict=True):
        assert_close(answer, right)


def test_latent_values_with_no_hyperparameter():
    script = """param a[300] ~ Normal(0, 1); observe rep(3, 300) ~ Poisson(log_rate = a)
    param b ~ Normal(mean(a), 1); observe 0.5 ~ StudentT(4, b, 1000); E(mean(a))"""
    grid = np.linspace(-6, 4, 1001)
    right = moments(grid, stats.norm.logpdf(grid) + stats.poisson.logpmf(3, np.exp(grid)))[0]
    assert_close(bayeslang.run(script).answers[-1], right)


def test_a_skewed_proposal_draws_from_its_own_density():
    rng = np.random.default_rng(0)
    unit = Proposal(np.ones(1), np.zeros((1, 2)), np.eye(2)[None])
    logs = np.log(rng.gamma([[0.7], [3]], size=(2, 4000)))
    fitted = Skewed(unit).refit(logs, np.ones(4000))
    draws = fitted.draw(rng, 20_000)
    weights = np.exp(stats.loggamma.logpdf(draws, [[0.7], [3]]).sum(0) - fitted.log_density(draws))
    assert abs(weights.mean() - 1) < 3 * stats.sem(weights) < 0.02


def test_a_log_of_zero_that_has_no_weight_leaves_the_gradient_alone():
    script = """param p, q ~ Beta(2, 2); use hmc
    observe [1, 0, 1, 0] ~ Bernoulli(p ^ [0, 1, 1, 2] * q ^ [0, 0, 1, 1]); E(p)"""
    p, q = np.meshgrid(*[np.linspace(0, 1, 801)] * 2)
    density = p * (1 - p) * q * (1 - q) * (1 - p) * p * q * (1 - p**2 * q)
    assert_close(bayeslang.run(script).answers[-1], (density * p).sum() / density.sum())


@pytest.mark.parametrize(
    ("prior", "mean"),
    [
        ("Normal(0.3, 1.5)", "x ^ 2"),
        ("Mixture([0.7, 0.3], [Normal(3.7, 0.03), Normal(4.3, 0.03)])", "x"),
    ],
)
def test_one_gaussian_does_not_stand_for_values_with_two_peaks(prior, mean, monkeypatch):
    monkeypatch.setattr(routes, "ROUTES", [routes._latent_by_weights, routes._latent_by_chains])
    script = f"""param x[70] ~ {prior}; param s ~ Gamma(30, 100)
    observe rep(4, 70) ~ StudentT(30, {mean}, s); E(x[1])"""
    with pytest.raises(bayeslang.Problem, match="No reliable answer"):
        bayeslang.run(script)


@pytest.mark.parametrize("seed", range(3))
def test_the_shelf_that_a_vague_precision_leaves_is_not_missed(seed):
    y = np.repeat(np.arange(7), [9, 13, 13, 8, 6, 4, 3])
    script = """param tau ~ Gamma(0.001, 0.001); param a[56] ~ Normal(0.7, precision = tau)
    observe y ~ Poisson(log_rate = a); E(log(tau))"""
    z, log_tau = np.linspace(-8, 8, 321), np.linspace(-2, 10, 241)
    rates = np.exp(0.7 + np.outer(np.exp(-log_tau / 2), z))
    chances = stats.poisson.pmf(np.arange(7)[:, None, None], rates) @ stats.norm.pdf(z)
    logs = np.bincount(y) @ np.log(chances) + 0.001 * (log_tau - np.exp(log_tau))
    found = bayeslang.run(script, data={"y": y}, seed=seed).answers[-1]
    assert_close(found, moments(log_tau, logs)[0])


@pytest.mark.parametrize("roughest", [np.inf, 0], ids=["weights", "chains"])
def test_scales_too_small_to_factorise_keep_their_mass(monkeypatch, roughest):
    """A walk with steps below 1e-3 is level to these data, so the posterior is the prior."""
    monkeypatch.setattr(by_weights, "_ROUGHEST", roughest)
    script = WALK.replace("s ~ HalfNormal(0.5)", "t ~ Normal(-14, 1.5); let s = exp(t)") + "E(t)"
    assert_close(bayeslang.run(script, data={"y": np.full(80, 3)}).answers[-1], -14)


@pytest.mark.parametrize("roughest", [np.inf, 0], ids=["weights", "chains"])
def test_the_latent_routes_look_for_an_improper_posterior(monkeypatch, roughest):
    def refuse(*_):
        raise bayeslang.Problem("improper", "It was looked for.")

    monkeypatch.setattr(by_weights, "_ROUGHEST", roughest)
    monkeypatch.setattr(by_weights, "require_proper_at", refuse)
    with pytest.raises(bayeslang.Problem, match="looked for"):
        bayeslang.run(WALK.replace("Normal(0, 2)", "flat") + "E(s)", data={"y": COUNTS})


def test_tiny_scales_keep_their_mass_when_the_walk_is_integrated_out():
    script = WALK.replace("s ~ HalfNormal(0.5)", "t ~ Normal(-14, 1.5); let s = exp(t)")
    script = script.replace("Poisson(log_rate = level)", "Normal(level, 1)") + "E(t)"
    assert_close(bayeslang.run(script, data={"y": np.sin(np.arange(80))}).answers[-1], -14)


def test_a_very_heavy_tail_is_not_excused_by_moderate_weights():
    tail = stats.genpareto.ppf((np.arange(4000) + 0.5) / 4000, 0.8)
    with pytest.raises(Handover, match="too uneven"):
        weighted_sample(None, None, np.log1p(5 * tail / tail.max()), WORST_SHAPE, 1000)
