import itertools

import numpy as np
import pytest
from queries.worlds import World, assert_close, dist
from scipy import integrate, optimize, special, stats

from bayeslang import graph as g
from bayeslang.distributions.discrete import Categorical
from bayeslang.distributions.support import COUNTS, POSITIVE, REAL, UNIT, between
from bayeslang.errors import Problem
from bayeslang.queries import rules
from bayeslang.queries.decisions import choose_action, optimise_action

c = g.constant


def optimise(world, domain, loss, experiment=None, shape=(), is_utility=False):
    a = g.Variable("a", shape)
    return optimise_action(world.posterior, a, domain, loss(a), experiment, is_utility)


@pytest.mark.parametrize("seed", range(5))
def test_a_finite_problem_agrees_with_trying_every_rule(seed):
    rng = np.random.default_rng(seed)
    prior, chances = rng.dirichlet(np.ones(3)), rng.dirichlet(np.ones(4), 3)
    table = rng.normal(size=(3, 3))
    world = World()
    state = world.param("state", Categorical(c(prior), np.arange(3.0)))
    y = world.predict("y", Categorical(g.take(c(chances), state), np.arange(4.0)))
    losses = {name: g.take(c(row), state) for name, row in zip("abc", table, strict=True)}
    found = choose_action(world.posterior, losses, y)

    every = list(itertools.product(range(3), repeat=4))
    risks = np.array([(chances * table[list(rule)].T).sum(1) for rule in every])
    best = (risks @ prior).argmin()
    assert found.action == "abc"[(table @ prior).argmin()]
    assert found.minimax == "abc"[table.max(1).argmin()]
    assert found.admissible == [
        n for n, row in zip("abc", table, strict=True) if not (table < row).all(1).any()
    ]
    assert_close(found.evpi, (table @ prior).min() - table.min(0) @ prior)
    assert [found.rule(c(k)) for k in range(4)] == ["abc"[i] for i in every[best]]
    assert_close(found.bayes_risk, risks[best] @ prior)
    assert_close(found.evsi, (table @ prior).min() - risks[best] @ prior)
    for k in range(3):
        assert_close(found.risk(c(k)), risks[best, k])
    assert_close(found.minimax_risk, risks.max(1).min())
    chosen = tuple("abc".index(found.minimax_rule(c(k))) for k in range(4))
    assert risks[every.index(chosen)].max() == pytest.approx(risks.max(1).min())
    unbeaten = [
        rule for rule, risk in zip(every, risks, strict=True) if not (risks < risk).all(1).any()
    ]
    assert sorted(found.admissible_rules) == [["abc"[i] for i in rule] for rule in unbeaten]
    assert found.bayes_risk.method.is_exact


def test_minimax_among_too_many_rules_to_list():
    k = np.arange(15)
    chances = np.array([stats.binom.pmf(k, 14, p) for p in (0.3, 0.5, 0.7)]).T
    risks = chances[:, None, :] * np.array([[0, 1.3, 0], [1, 0, 0.8]])
    every = np.array(list(itertools.product(range(2), repeat=15)))
    worst = risks[k, rules._by_integer_programming(risks)].sum(0).max()
    assert worst == pytest.approx(risks[k, every].sum(1).max(1).min(), rel=1e-6)


def test_utility_is_maximised_and_keeps_its_sign():
    world = World()
    p = world.param("p", dist("Beta", 2, 3))
    found = choose_action(world.posterior, {"go": 10 * p, "stay": c(3)}, is_utility=True)
    assert found.action == "go"
    assert_close(found.expected["go"], 4)
    assert_close(found.evpi, stats.beta(2, 3).expect(lambda x: 3 - 10 * x, ub=0.3))
    assert "minimax" not in found.fields
    with pytest.raises(Problem, match="finitely many"):
        _ = found.minimax


def test_the_error_rates_of_a_two_point_test():
    world = World()
    other = world.param("other", dist("Bernoulli", 0.25))
    y = world.predict("y", dist("Normal", 1.5 * other, 1))
    found = choose_action(world.posterior, {"keep": other, "reject": 3 * (1 - other)}, y)
    cut = 0.75 + np.log(9) / 1.5
    assert [found.rule(c(cut + step)) for step in (-1e-6, 1e-6)] == ["keep", "reject"]
    assert_close(found.risk(c(0)), 3 * stats.norm.sf(cut))
    assert_close(found.bayes_risk, 2.25 * stats.norm.sf(cut) + 0.25 * stats.norm.cdf(cut - 1.5))


@pytest.mark.parametrize("size", [1, 25, 10_000])
def test_the_value_of_a_normal_sample(size):
    world = World()
    mu = world.param("mu", dist("Normal", 0.3, 1))
    y = world.predict("y", dist("Normal", mu, 2), (size,))
    found = choose_action(world.posterior, {"go": -mu, "stay": c(0)}, y)
    spread = (1 + 4 / size) ** -0.5
    z = 0.3 / spread
    assert_close(found.evsi, spread * (stats.norm.pdf(z) - z * stats.norm.sf(z)), 1e-6)


def test_counts_without_end_and_a_loss_that_jumps():
    world = World()
    rate = world.param("rate", dist("Gamma", 3, 1))
    y = world.predict("y", dist("Poisson", rate), (4,))
    found = choose_action(world.posterior, {"low": rate > 2.5, "high": 2 * (rate <= 2.5)}, y)
    k = np.arange(400)
    below = stats.gamma.cdf(2.5, 3 + k, scale=1 / 5)
    assert_close(found.bayes_risk, stats.nbinom.pmf(k, 3, 0.2) @ np.minimum(1 - below, 2 * below))
    assert_close(found.risk(c(2)), 2 * stats.poisson.pmf(k, 8) @ (2 * below < 1 - below))


def test_a_statistic_of_the_experiment():
    world = World()
    mu = world.param("mu", dist("Normal", 0, 1))
    y = world.predict("y", dist("Normal", mu, 1))
    found = choose_action(world.posterior, {"go": -mu, "stay": c(0)}, y > 1)
    assert_close(found.evsi, stats.norm.pdf(2**-0.5) / 2**0.5, 1e-6)
    assert_close(found.risk(c(2)), -2 * stats.norm.sf(-1), 1e-6)


def test_an_experiment_in_two_arms():
    world = World()
    a, b = (world.param(name, dist("Beta", 2, 2)) for name in "ab")
    arms = g.stack([world.predict("y", dist("Binomial", 6, p)) for p in (a, b)])
    found = choose_action(world.posterior, {"a": a, "b": b}, arms, is_utility=True)
    chances, means = stats.betabinom.pmf(np.arange(7), 6, 2, 2), (2 + np.arange(7)) / 10
    assert_close(found.bayes_risk, chances @ np.maximum.outer(means, means) @ chances, 2e-3)
    assert found.rule(c([1, 4])) == "b"


def test_a_vector_experiment_with_no_sufficient_sum_is_simulated():
    world = World()
    slope, x = world.param("slope", dist("Normal", 0, 1)), np.array([1, -2, 0.5])
    y = world.predict("y", dist("Normal", slope * x, 2))
    found = optimise(world, REAL, lambda a: (a - slope) ** 2, y)
    assert_close(found.bayes_risk, 1 / (1 + x @ x / 4), 1e-3)


def test_a_loss_that_depends_on_the_outcome_itself():
    world = World()
    y = world.predict("y", dist("Binomial", 4, world.param("p", dist("Beta", 1, 1))))
    found = choose_action(world.posterior, {"a": y, "b": c(1.5)}, y)
    assert_close(found.bayes_risk, (0 + 1 + 3 * 1.5) / 5)


GAMMA = stats.gamma(4, scale=1 / 3)


@pytest.mark.parametrize("unit", [1, 1e-6, 1e7])
@pytest.mark.parametrize(
    ("loss", "best"),
    [
        (lambda a, x: (a - x) ** 2, GAMMA.mean()),
        (lambda a, x: (a - x) ** 2 / x, 1),
        (lambda a, x: g.absolute(a - x), GAMMA.median()),
        (lambda a, x: g.where(a < x, 4 * (x - a), a - x), GAMMA.ppf(0.8)),
        (lambda a, x: g.exp(a - x) - (a - x), 4 * np.log(4 / 3)),
        (lambda a, x: g.log(a / x) ** 2, np.exp(special.digamma(4)) / 3),
        (lambda a, x: g.absolute(a - x) > 0.25, 0.25 / np.tanh(0.25)),
    ],
)
def test_estimates_are_decisions(loss, best, unit):
    world = World()
    x = world.param("x", dist("Gamma", 4, 3 / unit))
    found = optimise(world, POSITIVE, lambda a: loss(a / unit, x / unit))
    assert_close(found.action, best * unit, 1e-6 * unit)


def test_an_estimate_far_from_zero():
    world = World()
    x = world.param("x", dist("Normal", 1e6, 0.5))
    found = optimise(world, REAL, lambda a: g.maximum(a - x, 3 * (x - a)))
    assert_close(found.action, stats.norm.ppf(0.75, 1e6, 0.5), 1e-5)
    assert_close(found.evpi, 2 * stats.norm.pdf(stats.norm.ppf(0.75)), 1e-5)


@pytest.mark.parametrize("domain", [COUNTS, between(0, 100, True)])
def test_the_newsvendor_orders_a_quantile(domain):
    world = World()
    demand = world.predict("demand", dist("Poisson", world.param("rate", dist("Gamma", 20, 1))))
    found = optimise(world, domain, lambda a: 5 * g.minimum(a, demand) - 2 * a, is_utility=True)
    assert found.action.value == stats.nbinom.ppf(0.6, 20, 0.5)


def test_the_domain_binds():
    world = World()
    x = world.param("x", dist("Normal", 3, 1))
    assert_close(optimise(world, UNIT, lambda a: (a - x) ** 2).action, 1)
    assert_close(optimise(world, UNIT, lambda a: g.absolute(a - x)).action, 1)


def test_the_log_score_asks_for_the_truth():
    world = World()
    y = world.predict("y", dist("Bernoulli", world.param("p", dist("Beta", 2, 5))))
    found = optimise(world, UNIT, lambda a: -dist("Bernoulli", a).log_density(y))
    assert_close(found.action, 2 / 7, 1e-6)
    x = world.param("x", dist("Gamma", 4, 3))
    found = optimise(
        world,
        REAL,
        lambda a: -dist("Normal", g.take(a, 0), g.take(a, 1)).log_density(x),
        shape=(2,),
    )
    assert_close(found.action, [GAMMA.mean(), GAMMA.std()], 1e-5)


def test_vector_actions():
    world = World()
    x = world.param("x", dist("Gamma", c([2, 5]), 1))
    weights = c([[2, 1.5], [1.5, 2]])
    found = optimise(world, REAL, lambda a: g.dot(a - x, g.matmul(weights, a - x)), shape=(2,))
    assert_close(found.action, [2, 5])
    assert_close(found.expected, 14)
    found = optimise(world, POSITIVE, lambda a: g.total(g.absolute(a - x)), shape=(2,))
    assert_close(found.action, stats.gamma.median([2, 5]), 0.1)


@pytest.mark.parametrize("state", [0, 3, 60])
def test_the_risk_of_a_shrinkage_estimate(state):
    world = World()
    mu = world.param("mu", dist("Normal", 0, 3))
    y = world.predict("y", dist("Normal", mu, 1))
    found = optimise(world, REAL, lambda a: (a - mu) ** 2, y)
    assert_close(found.rule(c(5)), 4.5)
    assert_close(found.bayes_risk, 0.9)
    assert_close(found.risk(c(state)), 0.81 + 0.01 * state**2, 1e-6)


def test_the_risk_of_a_median():
    world = World()
    p = world.param("p", dist("Beta", 1, 1))
    y = world.predict("y", dist("Binomial", 5, p))
    found = optimise(world, UNIT, lambda a: g.absolute(a - p), y)
    laws = [stats.beta(1 + k, 6 - k) for k in range(6)]
    spreads = [
        2 * integrate.quad(lambda x, f=f: (x - f.mean()) * f.pdf(x), f.median(), 1)[0] for f in laws
    ]
    assert_close(found.bayes_risk, np.mean(spreads), 1e-4)
    medians = np.array([f.median() for f in laws])
    assert_close(found.risk(c(0.3)), stats.binom.pmf(range(6), 5, 0.3) @ abs(medians - 0.3), 3e-3)


def test_a_flat_prior_still_has_a_rule_and_a_risk_function():
    world = World()
    mu = world.flat("mu")
    y = world.predict("y", dist("Normal", mu, 2))
    assert_close(optimise(world, REAL, lambda a: (a - mu) ** 2, y).risk(c(7)), 4, 1e-6)
    found = choose_action(world.posterior, {"up": 3 * (mu < 0), "down": mu > 0}, y)
    cut = optimize.brentq(lambda t: stats.norm.cdf(t / 2) - 0.75, 0, 9)
    assert_close(found.risk(c(1)), stats.norm.cdf(cut, 1, 2), 1e-6)


@pytest.mark.parametrize(
    ("family", "loss", "kind"),
    [
        ("Cauchy", lambda a, x: (a - x) ** 2, "undefined"),
        ("Normal", lambda a, x: -((a - x) ** 2), "undefined"),
        ("Normal", lambda a, x: a + x, "undefined"),
    ],
)
def test_problems_with_no_best_action(family, loss, kind):
    world = World()
    x = world.param("x", dist(family, 0, 1))
    with pytest.raises(Problem) as caught:
        optimise(world, REAL, lambda a: loss(a, x))
    assert caught.value.kind == kind


def test_a_rare_change_of_mind_in_two_large_arms():
    world = World()
    a, b = world.param("a", dist("Beta", 40, 900)), world.param("b", dist("Beta", 55, 900))
    first, second = (world.predict("y", dist("Binomial", 300, p)) for p in (a, b))
    k = np.arange(301)
    gains = ((40 + k) / 1240)[:, None] - (55 + k) / 1255
    truth = (
        stats.betabinom.pmf(k, 300, 40, 900) @ gains.clip(0) @ stats.betabinom.pmf(k, 300, 55, 900)
    )
    found = choose_action(world.posterior, {"a": a, "b": b}, g.stack([first, second]), True)
    assert_close(found.evsi, truth, 0.01 * truth)


def test_a_change_of_mind_that_no_draw_showed_is_not_ruled_out():
    world = World()
    slope, x = world.param("slope", dist("Normal", 2, 1)), np.array([0.3, -0.4])
    y = world.predict("y", dist("Normal", slope * x, 1))
    spread = 0.2**0.5
    truth = spread * stats.norm.pdf(2 / spread) - 2 * stats.norm.sf(2 / spread)
    assert_close(choose_action(world.posterior, {"go": -slope, "stay": c(0)}, y).evsi, truth, 1e-3)


def test_an_experiment_far_sharper_than_the_prior():
    world = World()
    mu = world.param("mu", dist("Normal", 0, 1e4))
    found = optimise(
        world, REAL, lambda a: (a - mu) ** 2, world.predict("y", dist("Normal", mu, 1))
    )
    assert_close(found.bayes_risk, 1, 1e-6)
    assert_close(found.risk(c(5)), 1, 1e-6)


def test_knowing_the_state_removes_a_zero_one_loss():
    world = World()
    n = world.param("n", dist("Poisson", 40.5))
    found = optimise(world, COUNTS, lambda a: ~g.equal(a, n))
    assert found.action.value == 40
    assert_close(found.evpi, 1 - stats.poisson.pmf(40, 40.5))


@pytest.mark.parametrize("unit", [1e-18, 1e20])
def test_a_median_in_extreme_units(unit):
    world = World()
    x = world.param("x", dist("Gamma", 4, 3 / unit))
    found = optimise(world, POSITIVE, lambda a: g.absolute(a - x))
    assert found.action.value / unit == pytest.approx(GAMMA.median(), rel=1e-6)


def test_the_value_of_certainty_is_infinite_only_when_the_loss_has_no_bottom():
    world = World()
    x = world.param("x", dist("Normal", 0, 1e6))
    assert optimise(world, REAL, lambda a: a**2 - 2 * a * x).evpi.value == pytest.approx(1e12)
    assert optimise(world, REAL, lambda a: 1e5 * g.absolute(a) - a * x).evpi.value == np.inf


def test_a_loss_that_is_ruled_by_a_far_tail():
    world = World()
    x, heavy = world.param("x", dist("Normal", 0, 10)), world.param("h", dist("LogNormal", 0, 1))
    assert_close(optimise(world, REAL, lambda a: g.exp(x - a) - (x - a)).action, 50, 1e-5)
    with pytest.raises(Problem, match="finite"):
        optimise(world, REAL, lambda a: g.exp(heavy - a) - (heavy - a))


def test_a_sum_of_losses_is_decided_element_by_element():
    world, means = World(), np.arange(12.0)
    x = world.param("x", dist("Normal", c(means), 2))
    found = optimise(world, REAL, lambda a: g.total(g.absolute(a - x) * (1 + means)), shape=(12,))
    assert_close(found.action, means, 1e-5)
    assert_close(found.evpi, 78 * stats.halfnorm(scale=2).mean(), 1e-5)

    def mistakes(a):
        return g.total(g.where(a > 0, 3 * (x < 4), x >= 4))

    flags = optimise(world, between(0, 1, True), mistakes, shape=(12,))
    assert flags.action.value.tolist() == list(stats.norm.sf(4, means, 2) > 0.75)


@pytest.mark.parametrize("seed", range(5))
def test_a_quadratic_loss_between_limits(seed):
    rng, world = np.random.default_rng(seed), World()
    design, means = rng.normal(size=(5, 4)), rng.normal(0, 2, 5)
    x = world.param("x", dist("Normal", c(means), 1))
    found = optimise(world, UNIT, lambda a: g.total((g.matmul(design, a) - x) ** 2), shape=(4,))
    assert_close(found.action, optimize.lsq_linear(design, means, (0, 1), "bvls").x)


def test_a_median_after_a_weak_vector_experiment():
    world = World()
    slope, x = world.param("slope", dist("Normal", 0, 1)), np.array([1, 2, 0.5])
    y = world.predict("y", dist("Normal", slope * x, 3))
    found = optimise(world, REAL, lambda a: g.absolute(a - slope), y)
    assert_close(found.bayes_risk, stats.halfnorm(scale=(1 + x @ x / 9) ** -0.5).mean(), 1e-3)


def test_an_empty_domain_is_refused():
    world = World()
    x = world.param("x", dist("Normal", 0, 1))
    with pytest.raises(Problem, match="empty"):
        optimise(world, between(2, 1, True), lambda a: g.absolute(a - x))


def test_the_bayes_risk_of_a_loss_with_jumps():
    world = World()
    x = world.param("x", dist("Normal", 0, 1))
    y = world.predict("y", dist("Normal", x, 1))
    found = optimise(world, REAL, lambda a: g.absolute(a - x) > 0.5, y)
    assert_close(found.bayes_risk, 2 * stats.norm.sf(0.5, scale=0.5**0.5), 1e-6)


def test_the_best_action_rests_on_the_edge_of_the_posterior():
    world = World()
    t = world.param("t", dist("Pareto", 5, 7.3))
    window = optimise(world, REAL, lambda a: g.absolute(a - t) > 0.59)
    assert_close(window.action, 7.3 + 0.59)
    assert_close(window.expected, (7.3 / 8.48) ** 5)
    price = optimise(world, POSITIVE, lambda a: a * g.number(t > a), is_utility=True)
    assert_close(price.action, 7.3, 1e-6)


def test_whole_actions_on_a_long_tailed_prediction():
    world = World()
    z = world.predict("z", dist("Geometric", world.param("p", dist("Beta", 6, 1261))))
    assert optimise(world, COUNTS, lambda a: ~g.equal(a, z)).action.value == 0
    median = stats.betanbinom(1, 6, 1261).median()
    assert optimise(world, COUNTS, lambda a: g.absolute(a - z)).action.value == median


def test_the_likeliest_of_very_many_whole_values():
    world = World()
    z = world.predict("z", dist("Poisson", world.param("rate", dist("Gamma", 3, 1e-5))))
    truth, found = (
        stats.nbinom(3, 1e-5 / (1 + 1e-5)),
        optimise(world, COUNTS, lambda a: ~g.equal(a, z)),
    )
    assert truth.pmf(found.action.value) == pytest.approx(truth.pmf(200_000), rel=1e-8)
