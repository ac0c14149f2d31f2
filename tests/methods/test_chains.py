"""Gibbs on discrete structure, HMC on hard shapes, and the diagnostics that judge them."""

import itertools

import numpy as np
import pytest
from methods import joints
from methods.joints import Bernoulli, Builder, Gamma, Normal, mean_in, run
from scipy import signal, special, stats

from bayeslang import graph as g
from bayeslang.distributions.support import between
from bayeslang.graph.replay import Replay
from bayeslang.inference.diagnostics import convergence, pareto_tail
from bayeslang.inference.fit import Handover
from bayeslang.inference.methods.sites import Sites
from bayeslang.inference.target import Target
from bayeslang.provenance import Accuracy

STICKY = np.array([[0.8, 0.15, 0.05], [0.1, 0.8, 0.1], [0.1, 0.2, 0.7]])
ONE_WAY = np.array([[0.7, 0.3, 0], [0.2, 0.5, 0.3], [0, 0.4, 0.6]])


def assert_close(estimate, truth):
    assert (np.abs(estimate.value - truth) <= 3 * estimate.error + 1e-9).all()
    assert np.max(estimate.error) < 0.05 * max(1, np.max(np.abs(truth)))


@pytest.mark.parametrize("moves", [STICKY, ONE_WAY])
def test_gibbs_finds_hidden_states(moves):
    joint, z, truth = joints.hidden_states(30, moves)
    assert_close(mean_in(run("gibbs", joint), g.equal(z, 1)), truth[:, 1])


def test_states_of_a_chain_move_in_two_colours():
    joint, z, _ = joints.hidden_states(30, STICKY)
    sites = Sites(joint, z, {z: np.zeros((30, 8))}, np.random.default_rng(0))
    assert [list(c.members) for c in sites.colours] == [[*range(0, 30, 2)], [*range(1, 30, 2)]]


def test_a_shared_term_that_the_trial_missed_is_caught():
    b = Builder()
    z, strength = b.flat("z", between(0, 1, True), (4,)), b.flat("strength")
    b.logs.append(strength * g.square(g.total(z) - 1))
    state = {z: np.zeros((4, 2000)), strength: np.zeros(2000)}
    sites = Sites(b.joint(), z, state, np.random.default_rng(0))
    state[strength] -= 2
    for _ in range(20):
        sites.update(state, False)
    mass = special.comb(4, range(5)) * np.exp(-2 * (np.arange(5) - 1) ** 2)
    assert (state[z].sum(0) == 1).mean() == pytest.approx(mass[1] / mass.sum(), abs=0.035)


def test_gibbs_selects_variables():
    rng, b = np.random.default_rng(3), Builder()
    x = rng.normal(size=(15, 4))
    y = x[:, 0] + 0.4 * x[:, 1] + rng.normal(size=15)
    used, slopes = b.param("used", Bernoulli(0.5), (4,)), b.param("slopes", Normal(0, 1), (4,))
    b.observe(y, Normal(g.matmul(x, used * slopes), 1))
    models = np.array([*itertools.product([0, 1], repeat=4)])
    mass = np.array(
        [stats.multivariate_normal(cov=x * m @ x.T + np.eye(15)).pdf(y) for m in models]
    )
    assert_close(mean_in(run("gibbs", b.joint()), used), mass @ models / mass.sum())


def test_gibbs_draws_auxiliary_variables_exactly():
    b = Builder()
    m, weight = b.param("m", Normal(0, 4)), b.param("weight", Gamma(1.5, 1.5), (4,))
    b.observe([0.4, 1.1, 0.7, 6.0], Normal(m, 0.6 / g.sqrt(weight)))
    fit = run("gibbs", b.joint())
    assert fit.diagnostics["exact_conditionals"] == 2
    assert_close(mean_in(fit, m), joints.outlier().mean)


def funnel(size):
    b = Builder()
    height = b.param("height", Normal(0, 3))
    b.param("x", Normal(0, g.exp(height / 2)), (size,))
    return b.joint(), height


def test_hmc_reaches_the_neck_of_a_funnel():
    joint, height = funnel(9)
    assert_close(mean_in(run("hmc", joint), height < -5), stats.norm.cdf(-5, 0, 3))


@pytest.mark.parametrize("seed", range(2))
def test_a_funnel_given_only_as_a_density_is_answered_rightly_or_not_at_all(seed):
    joint, height = funnel(7)
    try:
        fit = run("hmc", joint._replace(priors={}), seed, effort=0.1)
    except Handover as failure:
        assert failure.fit.method.accuracy == Accuracy.UNCHECKED
    else:
        assert_close(mean_in(fit, height < -5), stats.norm.cdf(-5, 0, 3))


@pytest.mark.parametrize("offset", [0, 1e7])
def test_hmc_on_a_wide_regression_at_any_offset(offset):
    rng, b = np.random.default_rng(0), Builder()
    x = rng.normal(size=(600, 70)) @ (np.eye(70) + 0.5) * np.exp(rng.normal(size=70))
    x[:, 0] = 1
    y = offset + rng.normal(size=600)
    slopes = b.flat("slopes", shape=(70,))
    b.observe(y, Normal(g.matmul(x, slopes), 1))
    found, sd = (
        run("hmc", b.joint()).points.values[slopes],
        np.sqrt(np.diag(np.linalg.inv(x.T @ x))),
    )
    assert np.abs((found.mean(1) - np.linalg.lstsq(x, y)[0]) / sd).max() < 0.15
    assert found.std(1) == pytest.approx(sd, rel=0.12)


@pytest.mark.parametrize("n", [30, 60])
def test_hmc_follows_a_random_walk_with_an_unknown_step(n):
    rng, b = np.random.default_rng(0), Builder()
    y = rng.normal(np.cumsum(rng.normal(0, 0.1, n)))
    step, level = b.param("step", Gamma(4, 30)), b.flat("level", shape=(n,))
    b.observe(g.matmul(np.eye(n) - np.eye(n, k=-1), level), Normal(0, step))
    b.observe(y, Normal(level, 1))
    growth, axes = np.linalg.eigh(np.minimum.outer(*[np.arange(1, n + 1)] * 2))

    def density(s):
        fit = stats.norm.logpdf(y @ axes, 0, np.sqrt(1 + s**2 * growth)).sum()
        return np.exp(fit + 1.4 * n) * stats.gamma.pdf(30 * s, 4)

    fit = run("hmc", b.joint())
    assert_close(mean_in(fit, step), joints.by_integration(density, 0, 1, [0.1])[0])


def test_hmc_recovers_the_prior_of_correlated_groups_without_data():
    b = Builder()
    spread = b.param("spread", joints.FAMILIES["Wishart"](4, np.eye(2)), (2, 2))
    b.param("b", joints.FAMILIES["MvNormal"](np.zeros(2), spread), (15, 2))
    assert_close(mean_in(run("hmc", b.joint()), spread), 4 * np.eye(2))


def correlated_groups():
    b, family = Builder(), joints.FAMILIES
    spread = b.param("spread", family["InvWishart"](6, np.eye(3)), (3, 3))
    centre = b.param("centre", Normal(0, 1), (3,))
    b.observe(np.eye(4, 3), Normal(b.param("b", family["MvNormal"](centre, spread), (4, 3)), 1))
    return b.joint()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("joint", [joints.hierarchy(1.2).joint, correlated_groups()])
def test_any_centring_is_a_change_of_variables(joint, seed):
    rng = np.random.default_rng(seed)
    declared, theta = Target(joint), list(joint.supports)[-1]
    precision, guess = rng.exponential(size=(2, *theta.shape))
    moved, n = Target(joint, {theta: precision}, guesses={theta: guess}), declared.size
    points = rng.normal(size=(n, 1)) + 1e-6 * np.eye(n, n + 1, 1)
    images = declared.points(moved.values(points))
    stretch = np.linalg.slogdet((images[:, 1:] - images[:, :1]) / 1e-6)[1]
    expected = declared.log_density(images)[0] + declared.constant + stretch
    assert moved.log_density(points)[0] + moved.constant == pytest.approx(expected, abs=1e-4)
    assert moved.points(moved.values(points)) == pytest.approx(points)


@pytest.mark.parametrize(("dtype", "tolerance"), [(float, 1e-12), (np.float32, 1e-4)])
def test_a_replay_computes_what_numpy_does(dtype, tolerance):
    rng, a, m = np.random.default_rng(0), g.Variable("a", (5,)), g.Variable("m", (5, 5))
    rows, design = rng.integers(0, 5, 400), rng.normal(size=(400, 5))
    scaled = g.exp(m) * a
    fitted = g.logistic(g.take(a, rows) + g.matmul(design, a))
    outputs = [g.transpose(scaled) + scaled, g.scatter(fitted, rows, 5), g.total(a > 0), scaled]
    replay = Replay([a, m], outputs, 3, dtype)
    for _ in range(2):
        x = rng.normal(size=(30, 3))
        big = np.exp(x[5:].reshape(5, 5, 3)) * x[:5]
        sums = np.eye(5)[rows].T @ special.expit(x[rows] + design @ x[:5])
        parts = [big + big.swapaxes(0, 1), sums, (x[:5] > 0).sum(0), big]
        expected = np.vstack([part.reshape(-1, 3) for part in parts])
        assert replay(x) == pytest.approx(expected, rel=tolerance, abs=tolerance)


@pytest.mark.parametrize("memory", [-0.3, 0, 0.5, 0.9])
def test_the_effective_size_of_an_autoregression(memory):
    noise = np.random.default_rng(0).normal(size=(1, 16, 4100))
    bulk, _, rhat = convergence(signal.lfilter([1], [1, -memory], noise)[..., 100:])
    assert bulk[0] == pytest.approx(64_000 * (1 - memory) / (1 + memory), rel=0.2)
    assert rhat[0] < 1.01


def test_a_state_that_never_changes_holds_nothing_up():
    bulk, tail, rhat = convergence(np.full((1, 32, 333), 2.0))
    assert min(bulk[0], tail[0]) > 10_000 and rhat[0] == 1


def test_chains_that_disagree_are_worth_little():
    chains = np.random.default_rng(0).normal(size=(1, 16, 200))
    chains[:, :4] += 3
    bulk, _, rhat = convergence(chains)
    assert bulk[0] < 60 and rhat[0] > 1.1


@pytest.mark.parametrize("shape", [0.2, 0.7])
def test_the_pareto_shape(shape):
    draws = stats.genpareto.rvs(shape, size=(20, 20_000), random_state=0)
    assert pareto_tail(draws)[0].mean() == pytest.approx(shape, abs=0.05)
