"""Weights, groups, folds and stacking, against the algebra of Normal and Poisson models."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import bayeslang
from bayeslang.errors import Problem
from bayeslang.inference.engine import Engine

pytestmark = pytest.mark.filterwarnings("ignore::bayeslang.Note")


def answer(script, seed=0, **data):
    return bayeslang.run(script, data, seed=seed).answers[-1]


def assert_holds(found, truth, most=np.inf):
    """Within three errors, bar one element in thirty; and the errors are no more than `most`."""
    misses = np.abs(found.value - truth) > 3 * found.error + 1e-9 * np.abs(truth)
    assert np.sum(misses) <= np.size(truth) // 30, (found, truth)
    assert np.max(found.error) <= most


def log_normal(y, cov, kept):
    part = cov[np.ix_(kept, kept)]
    return -(y[kept] @ np.linalg.solve(part, y[kept]) + np.linalg.slogdet(2 * np.pi * part)[1]) / 2


def held_out(y, covariances, unit, gone):
    """The log density of a unit's rows given those not gone, for an equal mixture of Normals."""
    with_it, without = (
        [log_normal(y, c, kept) for c in covariances] for kept in (~gone | unit, ~gone)
    )
    return special.logsumexp(with_it) - special.logsumexp(without)


def poisson_scores(y, rest_sum, rest_count):
    return stats.nbinom.logpmf(y, 1 + rest_sum, (1 + rest_count) / (2 + rest_count))


@pytest.mark.parametrize("size", [5, 60])
def test_a_whole_weight_is_that_many_rows(size):
    rng = np.random.default_rng(size)
    y, w = rng.poisson(3, size), rng.integers(0, 9, size)
    rows = np.repeat(y, w)
    truth = poisson_scores(rows, rows.sum() - rows, len(rows) - 1)
    script = "param r ~ Gamma(1, 1)\nobserve y ~ Poisson(r) weights w\nlet s = loo()\n"
    session = bayeslang.run(script, {"y": y, "w": w})
    assert_holds(session.ask("s.elpd"), truth.sum(), 0.2)
    assert_holds(session.ask("s.se"), truth.std(ddof=1) * len(rows) ** 0.5, 0.2)
    np.testing.assert_allclose(session["s.pointwise"], truth, atol=0.01)
    assert abs(session["waic().elpd"] - truth.sum()) < 0.2


def test_any_other_weight_is_one_row_with_a_power():
    y, w = np.array([0.3, 1.2, -0.5, 2.0]), np.array([0.5, 2.5, 1.5, 0.2])
    cov, everyone = 4 + np.diag(1 / w), np.arange(4)
    constants = np.log(2 * np.pi / w) / 2 - w * np.log(2 * np.pi) / 2
    truth = [held_out(y, [cov], everyone == i, everyone == i) for i in everyone] + constants
    script = "param m ~ Normal(0, 2)\nobserve y ~ Normal(m, 1) weights w\nloo().pointwise"
    assert_holds(answer(script, y=y, w=w), truth, 1e-6)


def test_copies_of_a_row_share_its_effect():
    y, w = np.random.default_rng(1).normal(0, 2, 45), np.arange(45) % 3 + 1
    at = np.repeat(np.arange(45), w)
    cov, every = 1 + 4 * (at == at[:, None]) + 0.25 * np.eye(len(at)), np.arange(len(at))
    truth = sum(held_out(y[at], [cov], every == i, every == i) for i in every)
    script = """param m ~ Normal(0, 1); param a[45] ~ Normal(m, 2)
    observe y ~ Normal(a, 0.5) weights w; loo().elpd"""
    assert_holds(answer(script, y=y, w=w), truth, 0.5)


def grouped(groups, seed=0):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(groups), rng.integers(2, 9, groups))
    x, sub = rng.normal(size=len(g)), 2 * g + rng.integers(2, size=len(g))
    y = rng.normal(size=groups)[g] + x * rng.normal(size=groups)[g] + rng.normal(0, 0.5, len(g))
    return {"g": g, "x": x, "sub": sub, "y": y}


SCALES = [0.7, 1.0, 1.4]
COMMON = f"param m ~ Normal(0, 2); param s in set({SCALES}) ~ flat; let unused = [x, sub]\n"
# The effects, the rows' mean, and the covariance that the effects add.
SHAPES = {
    "intercepts": ("param a[g] ~ Normal(m, s)", "a[g]", lambda same, x, sub, s: s**2 * same),
    "slopes": (
        "param a[g], b[g] ~ Normal(0, 1)",
        "m + s * a[g] + b[g] * x",
        lambda same, x, sub, s: same * (s**2 + np.outer(x, x)),
    ),
    "correlated": (
        "param u[g, 2] ~ MvNormal([0, 0], [[1, 0.5], [0.5, 1]] * s ^ 2)",
        "m + u[g, 1] + u[g, 2] * x",
        lambda same, x, sub, s: same * s**2 * (1 + np.outer(x, x) + np.add.outer(x, x) / 2),
    ),
    "nested": (
        "param a[g] ~ Normal(m, s); param c[sub] ~ Normal(a[by(sub, g)], 1)",
        "c[sub]",
        lambda same, x, sub, s: s**2 * same + (sub == sub[:, None]),
    ),
}


def grouped_model(shape, data):
    effects, mean, added = SHAPES[shape]
    same = data["g"] == data["g"][:, None]
    noise = 4 + 0.25 * np.eye(len(same))
    covariances = [noise + added(same, data["x"], data["sub"], s) for s in SCALES]
    return f"{COMMON}{effects}\nobserve y ~ Normal({mean}, 0.5)\n", covariances


@pytest.mark.parametrize("shape", SHAPES)
def test_a_group_is_scored_jointly_without_its_effects(shape):
    data = grouped(42)
    script, covariances = grouped_model(shape, data)
    truth = [held_out(data["y"], covariances, data["g"] == j, data["g"] == j) for j in range(42)]
    session = bayeslang.run(script + "let score = loo(by = g)", data)
    assert_holds(session.ask("score.pointwise"), truth, 0.2)
    assert_holds(session.ask("score.elpd"), sum(truth), 0.6)
    assert not np.isnan(session["score.pareto_k"]).all()


@pytest.mark.parametrize(("shape", "by_group"), [("slopes", True), ("intercepts", False)])
def test_each_fold_is_scored_by_the_fit_without_it(shape, by_group):
    data = grouped(42 if by_group else 12, seed=1)
    script, covariances = grouped_model(shape, data)
    units = data["g"] if by_group else np.arange(len(data["g"]))
    fold = (Engine(0).rng("folds").permutation(units.max() + 1) % 3)[units]
    truth = [
        held_out(data["y"], covariances, units == j, fold == fold[units == j][0])
        for j in np.unique(units)
    ]
    session = bayeslang.run(script + f"let score = kfold(k = 3{', by = g' * by_group})", data)
    assert_holds(session.ask("score.pointwise"), truth, 0.3)
    assert_holds(session.ask("score.elpd"), sum(truth), 1)


def test_the_copies_of_a_row_are_dealt_to_the_folds():
    y, w = np.array([0, 1, 4]), np.array([7, 5, 3])
    rows, fold = np.repeat(y, w), Engine(0).rng("folds").permutation(15) % 4
    rest = fold != fold[:, None]
    script = "param r ~ Gamma(1, 1)\nobserve y ~ Poisson(r) weights w\nkfold(k = 4).pointwise"
    assert_holds(answer(script, y=y, w=w), poisson_scores(rows, rest @ rows, rest.sum(1)), 1e-6)


def test_groups_of_counts_under_a_gamma_prior():
    rng = np.random.default_rng(2)
    g = np.repeat(np.arange(45), 4)
    y, rates = rng.poisson(rng.gamma(3, 1, 45)[g]), np.linspace(0.01, 5, 4000)
    sums, constants = np.bincount(g, y)[:, None], np.bincount(g, special.gammaln(y + 1))[:, None]
    logs = special.gammaln(3 + sums) - np.log(2) + 3 * np.log(rates) - constants
    logs -= (3 + sums) * np.log(rates + 4)
    joint = logs.sum(0) - rates
    truth = special.logsumexp(joint) - special.logsumexp(joint - logs, axis=1)
    script = """param b ~ Exponential(1); param r[g] ~ Gamma(3, b)
    observe y ~ Poisson(r[g]); loo(by = g).elpd"""
    assert_holds(answer(script, g=g, y=y), truth.sum(), 0.3)


def test_labels_may_be_those_of_the_data_with_their_gaps():
    y = np.array([0.3, np.nan, 1.0, 2.0, np.nan, -1.0])
    script = "param m ~ Normal(0, 2)\nobserve y ~ Normal(m, 1)\nloo(by = g).pointwise"
    found = answer(script, y=y, g=list("bbbaca"))
    is_a = np.array([False, False, True, True])
    truth = [held_out(y[~np.isnan(y)], [4 + np.eye(4)], unit, unit) for unit in (is_a, ~is_a)]
    assert found.labels == (("a", "b"),)
    assert_holds(found, truth, 1e-6)


@pytest.mark.parametrize("size", [8, 50])
@pytest.mark.parametrize("is_predictor", [False, True])
def test_the_known_cells_of_an_imputed_column_are_rows(size, is_predictor):
    rng = np.random.default_rng(size)
    x, y = rng.normal(size=size), rng.normal(size=size)
    x[1] = np.nan
    # With a predictor, the outcome whose x is missing is one more noisy look at the mean.
    values = np.append(np.delete(x, 1), y[1:2] * is_predictor)[: size - 1 + is_predictor]
    cov, every = 4 + np.diag(1 + (np.arange(len(values)) == size - 1)), np.arange(len(values))
    truth = [held_out(values, [cov], every == i, every == i) for i in range(size - 1)]
    script = "param m ~ Normal(0, 2)\nparam z = impute(x) ~ Normal(m, 1)\nlet unused = y\n"
    script += "observe y ~ Normal(z, 1)\n" * is_predictor
    found = answer(script + f"loo().pointwise[{size * is_predictor} + (1..{size - 1})]", x=x, y=y)
    assert_holds(found, truth, 0.05)


def test_a_model_that_imputes_a_predictor_is_compared_on_the_shared_rows():
    script = """data x = [1, missing, 3]
    model a { param z = impute(x) ~ Normal(0, 1); observe y ~ Normal(z, 1) }
    model b { param m ~ Normal(0, 1); observe y ~ Normal(m, 1) }
    compare_loo([a, b]).elpd[1]"""
    truth = stats.norm.logpdf([1, 0.5, 3], [1, 0, 3], [1, 2**0.5, 1]).sum()
    assert_holds(answer(script, y=[1, 0.5, 3]), truth, 1e-6)


@pytest.mark.parametrize("size", [12, 80])
def test_stacking_maximises_the_score_of_the_mixture(size):
    y = np.random.default_rng(3).standard_t(2, size).clip(-6, 6)
    every = np.arange(size)
    chances = np.exp(
        [
            [held_out(y, [1 + s**2 * np.eye(size)], every == i, every == i) for i in every]
            for s in (1, 3)
        ]
    )
    best = optimize.brentq(
        lambda w: np.diff(chances, axis=0)[0] @ (1 / ([w, 1 - w] @ chances)), 0, 1
    )
    script = """model m(s) { param mu ~ Normal(0, 1); observe y ~ Normal(mu, s) }
    stacking([m(1), m(3), m(100)])"""
    assert_holds(answer(script, y=y), [best, 1 - best, 0], 0.01)


def test_weighted_and_repeated_rows_are_the_same_data():
    script = """model a { param r ~ Gamma(1, 1); observe [0, 2] ~ Poisson(r) weights [2, 3] }
    model b { param r ~ Gamma(1, 1); observe [2, 0, 2, 0, 2] ~ Poisson(r) }
    [compare_loo([a, b]).difference_se[2], log(bayes_factor(a, b))]"""
    np.testing.assert_allclose(answer(script).value, 0, atol=1e-9)


MEAN = "param m ~ Normal(0, 1)\nobserve [1, 2, 3] ~ Normal(m, 1)\n"
REFUSALS = {
    MEAN + "loo(by = [1, 2])": "2 labels, but the model has 3 rows",
    MEAN + "loo(by = [1, missing, 2])": "label of row 2 is missing",
    MEAN + 'loo(by = "g")': "a label for each row",
    MEAN + "kfold(1)": "but it is 1",
    MEAN + "kfold(k = 4)": "between 2 and that of the rows, 3",
    "param a[2] ~ flat\nobserve [1, 2] ~ Normal(a, 1)\nloo(by = [1, 2])": "improper",
    "param m ~ Normal(0, 1)\nparam s ~ HalfNormal(1)\npredict y[9] ~ Normal(m, s)\n"
    "observe mean(y) == 1\nobserve sd(y) == 2\nloo()": "Only statistics of y were observed",
}


@pytest.mark.parametrize("script", REFUSALS)
def test_refusal(script):
    with pytest.raises(Problem, match=REFUSALS[script]):
        answer(script)
