"""Inequalities that become supports, against order statistics and rejection sampling."""

import numpy as np
import pytest
from scipy import stats

import bayeslang
from bayeslang import graph as g
from bayeslang.distributions.support import between
from bayeslang.inference.joint import Joint
from bayeslang.inference.rewrites.limits import with_limits
from bayeslang.inference.rewrites.plan import Plan
from bayeslang.inference.target import Target

BOX, DRAWS = between(-1, 2), 40_000


def volume(joint, rng):
    """By importance sampling in the coordinates; also the share of points beyond a wall."""
    target = Target(joint)
    points = 1.5 * rng.logistic(size=(target.size, DRAWS))
    proposal = (-np.logaddexp(0, points / 1.5) - np.logaddexp(0, -points / 1.5) - np.log(1.5)).sum(
        0
    )
    logs = target.log_density(points) + target.constant
    weights = np.exp(logs - proposal)
    return weights.mean(), weights.std() / np.sqrt(DRAWS), np.mean(logs == -np.inf)


def inequalities(seed):
    """A function of a vector and two numbers, for nodes or arrays alike."""
    rng = np.random.default_rng(seed)
    order, pairs = rng.permutation(4), np.sort([rng.permutation(4)[:2] for _ in range(4)])
    pairs = np.array([[0, 1], [1, 2], [2, 3]]) if seed % 3 == 0 else pairs
    (earlier, later), gap = order[pairs.T], 0.1 * (seed % 2)

    def events(take, x, a, b):
        found = [take(x, later) - take(x, earlier) >= gap, a < b, -2 * b + 0.5 < a]
        return found + [take(x, order[:1]) > -0.5, take(x, order[2:]) < 1.7] * (seed % 4 > 1)

    return events


@pytest.mark.parametrize("seed", range(12))
def test_the_region_keeps_its_volume_and_loses_its_walls(seed):
    rng, events = np.random.default_rng(seed), inequalities(seed)
    variables = [g.Variable("x", shape, BOX.bounds) for shape in ((4,), (), ())]
    guards = [g.guard(event, 0.0) for event in events(g.take, *variables)]
    plan = with_limits(Plan(Joint.of(dict.fromkeys(variables, BOX), guards)))
    found, error, walled = volume(plan.core, rng)
    box = rng.uniform(*BOX.bounds, (6, 10 * DRAWS))
    holds = np.vstack(events(lambda x, at: x[at], box[:4], *box[4:])).all(0)
    spread = np.hypot(error, 3**6 * holds.std() / np.sqrt(len(holds)))
    assert abs(found - 3**6 * holds.mean()) < 3 * spread and spread < 0.1 * found
    assert walled < 0.01


def agrees(script, expected, error=0.0):
    answer = bayeslang.run(script).answers[-1]
    return np.all(np.abs(answer.value - expected) <= 3 * np.hypot(answer.error, error))


@pytest.mark.parametrize(("sign", "ranks"), [(">", [1, 7]), ("<", [12, 6])])
def test_sorted_uniform_values(sign, ranks):
    script = f"param t[12] ~ Uniform(0, 1); observe all(diff(t) {sign} 0); E(t[[1, 7]])"
    assert agrees(script, np.array(ranks) / 13)


def test_one_value_above_many():
    script = "param t[30] ~ Uniform(0, 1); observe all(t[1..29] < t[30]); E(t[[1, 30]])"
    assert agrees(script, np.array([15, 30]) / 31)


def test_limits_on_some_elements():
    script = """param z[4] ~ Logistic(0, 1); observe z[1] > 0; observe z[2] < 0; observe z[4] > 0
    E(z)"""
    assert agrees(script, np.log(4) * np.array([1, -1, 0, 1]), 1e-9)


def test_an_unknown_truncation_point():
    y = np.array([2.3, 2.1, 3.4, 2.05, 2.8, 4.0])
    rng = np.random.default_rng(0)
    mu, s, edge = rng.normal([[3], [0], [1]], [[1], [0.3], [1]], (3, 400_000))
    law = stats.norm(mu, np.exp(s))
    weights = (edge < y.min()) * np.exp((law.logpdf(y[:, None]) - law.logsf(edge)).sum(0))
    mean = np.average(edge, weights=weights)
    error = np.linalg.norm(weights * (edge - mean)) / weights.sum()
    script = f"""param mu ~ Normal(3, 1); param s ~ LogNormal(0, 0.3); param edge ~ Normal(1, 1)
    observe {y.tolist()} ~ Truncated(Normal(mu, s), lo = edge); E(edge)"""
    assert agrees(script, mean, error)


def test_an_order_that_runs_in_a_circle_is_refused():
    script = "param t[3] ~ Uniform(0, 1); observe all(t < t[[2, 3, 1]]); E(t)"
    with pytest.raises(bayeslang.Problem, match="No values of t"):
        bayeslang.run(script)


WALLS = {
    "diff(diff(f)) > 0": lambda f: np.diff(f, 2) > 0,
    "all(diff(diff(f)) < 0) and all(diff(f) > 0)": lambda f: np.hstack(
        [np.diff(f, 2) < 0, np.diff(f) > 0]
    ),
    "abs(diff(f)) < 0.8": lambda f: abs(np.diff(f)) < 0.8,
    "[1, -2, 3, -1] * f > 0.2": lambda f: [1, -2, 3, -1] * f > 0.2,
    "all(f > -1) and sum(f) < 0": lambda f: np.column_stack([f > -1, f.sum(1) < 0]),
}


@pytest.mark.parametrize("event", WALLS)
def test_walls_that_mix_elements_or_signs(event):
    rng = np.random.default_rng(0)
    s = np.exp(0.3 * rng.normal(size=400_000))
    holds = WALLS[event](rng.normal([0, 0.5, 0, 0.2], s[:, None])).all(1)
    model = f"param s ~ LogNormal(0, 0.3); param f ~ Normal([0, 0.5, 0, 0.2], s); observe {event}\n"
    assert agrees(model + "E(s)", s[holds].mean(), stats.sem(s[holds]))
    assert agrees(model + "log_evidence()", np.log(holds.mean()), holds.sum() ** -0.5)


def test_a_long_convex_curve_is_found():
    """By symmetry, its ends are alike."""
    assert agrees("param f[14] ~ Normal(0, 1); observe diff(diff(f)) > 0; E(f[1] - f[14])", 0)


def test_a_multiplier_of_unknown_sign():
    script = "param a, b, c ~ Logistic(0, 1); observe a * b * c > 0; E(a * b * c)"
    assert agrees(script, np.log(4) ** 3)


def test_some_predictions_beyond_limits_are_integrated_exactly():
    script = """param rate ~ Gamma(2, 1); predict t[30] ~ Exponential(rate)
    observe t[1..4] == [1, 2, 3, 4]; observe t[5..20] > 0.5; E(rate)"""
    answer = bayeslang.run(script).answers[-1]
    assert answer.value == pytest.approx((2 + 4) / (1 + 10 + 8), rel=1e-6)


def test_limits_that_only_some_elements_have():
    lows, highs = "[0, -inf, -inf, -1]", "[inf, 0, inf, 1]"
    script = f"param s ~ LogNormal(0, 0.1); param z ~ Truncated(Logistic(0, s), {lows}, {highs})\n"
    expected = np.log(4) * np.exp(0.005) * np.array([1, -1, 0, 0])
    assert agrees(script + "E(z)", expected, 1e-6)
    assert agrees(script + "observe 1 ~ Bernoulli(0.5 + 0 * z[1]); use hmc; E(z)", expected)


def test_a_limit_on_one_share():
    """The first share is Beta(1, 2), whose density falls in a straight line."""
    assert agrees("param p ~ Dirichlet([1, 1, 1]); observe p[1] > 0.4; E(p[1])", 0.6, 1e-6)
    assert agrees("param p ~ Dirichlet([2, 1]); observe p > 0.25; E(p[1])", 13 / 24, 1e-6)


@pytest.mark.parametrize(
    ("prior", "law"), [("Uniform(0, 1)", stats.uniform()), ("Exponential(2)", stats.expon(0, 0.5))]
)
def test_more_faces_than_elements_keep_the_declared_limits(prior, law):
    caps = [0.5, 0.8, 1.5, 1.6]
    script = f"param x[4] ~ {prior}; observe cumsum(x) < {caps}; E(x)"
    found = bayeslang.run(script).answers[-1]
    x = law.rvs((400_000, 4), random_state=0)
    kept = x[(x.cumsum(1) < caps).all(1)]
    assert (abs(found.value - kept.mean(0)) < 3 * np.hypot(found.error, stats.sem(kept))).all()


def test_a_parameter_that_cancels_out_of_a_limit_is_left_alone():
    script = """param s ~ Normal(0, 3); param width ~ Exponential(0.5)
    param t[4] ~ Uniform(s, s + width); observe y ~ Normal(t, 0.7); E(width)"""
    y = np.array([0.1, 0.9, 1.7, 0.5])
    s, width = np.meshgrid(np.linspace(-12, 5, 681), np.arange(0.0125, 20, 0.025))
    ends = [stats.norm.cdf(end[..., None], y, 0.7) for end in (s, s + width)]
    density = (ends[1] - ends[0]).prod(-1) / width**4 * np.exp(-width / 2 - s**2 / 18)
    found = bayeslang.run(script, data={"y": y}).answers[-1]
    assert abs(found.value - (density * width).sum() / density.sum()) < 3 * found.error + 1e-3


def test_a_curved_wall_shortens_the_trajectories_and_not_the_steps():
    script = "param b[4] ~ Normal(0, 1); observe sum(b ^ 2) < 1; use hmc; E(sum(b ^ 2))"
    found = bayeslang.run(script).answers[-1]
    assert abs(found.value - 4 * stats.chi2.cdf(1, 6) / stats.chi2.cdf(1, 4)) < 3 * found.error
