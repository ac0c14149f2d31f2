import numpy as np
import pytest
from queries.worlds import World, assert_close, dist
from scipy import stats

from bayeslang.errors import Problem
from bayeslang.queries import checking
from bayeslang.queries.comparison import bayes_factor, compare
from bayeslang.queries.ranking import compare_predictions
from bayeslang.queries.rows import Rows
from bayeslang.queries.sensitivity import sensitivity


def loo(posterior):
    return checking.loo(Rows(posterior))


def normal_mean(*batches, centre=0.0, spread=3.0):
    world = World()
    mu = world.param("mu", dist("Normal", centre, spread))
    for values in batches:
        world.observe(values, dist("Normal", mu, 1))
    return world.posterior


def evidence(y, spread):
    return stats.multivariate_normal(np.zeros(len(y)), np.eye(len(y)) + spread**2).pdf(y)


def left_out(y, spread=3.0):
    precision = len(y) - 1 + spread**-2
    return stats.norm.logpdf(y, (y.sum() - y) / precision, (1 + 1 / precision) ** 0.5)


Y = np.array([0.4, 1.9, 1.1, -0.3, 2.6])


def test_the_same_values_may_be_split_and_ordered_differently():
    models = [normal_mean(Y), normal_mean(Y[3:], Y[2::-1], spread=1)]
    assert_close(bayes_factor(*models), evidence(Y, 3) / evidence(Y, 1))
    shares = np.array([evidence(Y, 3), 4 * evidence(Y, 1)])
    assert_close(compare(models, [1, 4]), shares / shares.sum())
    ranking = compare_predictions(
        dict(zip(["wide", "narrow"], map(Rows, models), strict=True)), checking.loo
    )
    gaps = left_out(Y) - left_out(Y, 1)
    assert ranking.model == (["wide", "narrow"] if gaps.sum() > 0 else ["narrow", "wide"])
    assert_close(ranking.difference, [0, -abs(gaps.sum())])
    assert_close(ranking.difference_se, [0, gaps.std(ddof=1) * 5**0.5])


@pytest.mark.parametrize("other", [Y[1:], Y + 1e-6])
def test_different_values_are_refused(other):
    with pytest.raises(Problem, match="different values"):
        compare([normal_mean(Y), normal_mean(other)])


def test_a_model_that_rules_the_data_out_has_no_probability():
    world = World()
    world.observe(Y, dist("Uniform", -1, world.param("top", dist("Uniform", 0, 2))))
    assert_close(compare([world.posterior, normal_mean(Y)]), [0, 1])


@pytest.mark.parametrize(("count", "tolerance"), [(1, 1e-8), (12, 1e-8), (300, 0.1)])
def test_leaving_one_out(count, tolerance):
    y = np.random.default_rng(count).normal(1, 1, count)
    found = loo(normal_mean(y))
    assert_close(found.elpd, left_out(y).sum(), tolerance)
    assert found.pointwise.value == pytest.approx(left_out(y), abs=tolerance)
    assert (found.pareto_k is None) == (count < 300)
    assert not found.notes


def test_a_row_that_moves_the_posterior_far_is_refitted():
    y = np.append(np.random.default_rng(0).normal(0, 1, 60), 40)
    assert_close(loo(normal_mean(y)).elpd, left_out(y).sum(), 0.5)


def test_values_seen_through_a_prediction_are_rows_too():
    world = World()
    y = world.predict("y", dist("Normal", world.param("mu", dist("Normal", 0, 3)), 1), (6,))
    world.model = world.model.see(y, np.append(Y, np.nan))
    assert_close(loo(world.posterior).pointwise, left_out(Y))


def test_waic():
    precision = 5 + 1 / 9
    mean, var = Y.sum() / precision, 1 / precision
    penalty = (Y - mean) ** 2 * var + var**2 / 2
    rows = stats.norm.logpdf(Y, mean, (1 + var) ** 0.5) - penalty
    found = checking.waic(Rows(normal_mean(Y)))
    assert_close(found.pointwise, rows)
    assert_close(found.se, rows.std(ddof=1) * 5**0.5)
    assert_close(found.effective_parameters, penalty.sum())
    assert len(found.notes) == (penalty > 0.4).any()


def test_with_no_data_there_is_no_score():
    with pytest.raises(Problem, match="no values"):
        loo(normal_mean())


@pytest.mark.parametrize(
    ("centre", "spread", "count", "verdict"),
    [(0, 100, 20, "hardly matters"), (4, 0.3, 20, "pull apart"), (0, 0.02, 1, "prior decides")],
)
def test_sensitivity(centre, spread, count, verdict):
    posterior = normal_mean(np.zeros(count), centre=centre, spread=spread)
    found = sensitivity(posterior, posterior.model.unknowns[0])
    assert verdict in found.verdict
    precision = count + spread**-2
    slope = centre * count / spread**2 / precision**1.5
    assert_close(found.mean_shift, np.log(2) * slope, 0.06 * (1 + slope))


def test_a_discrete_likelihood():
    world, y = World(), np.array([0, 3, 1, 7])
    world.observe(y, dist("Poisson", world.param("rate", dist("Gamma", 2, 1))))
    rows = stats.nbinom.logpmf(y, 2 + y.sum() - y, 4 / 5)
    assert_close(loo(world.posterior).pointwise, rows)
