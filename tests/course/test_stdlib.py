import re
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

from bayeslang.errors import Problem, Source
from bayeslang.resources import STDLIB
from bayeslang.runtime.interpreter import Interpreter
from bayeslang.runtime.plain import to_plain

MODULES = [file for file in sorted(STDLIB.glob("*.bayes")) if file.stem != "prelude"]
seeded = pytest.mark.parametrize("seed", range(3))


def answers(script, **known):
    lines = [f"import {file.stem}" for file in MODULES]
    lines += [f"data {name} = {np.asarray(value).tolist()}" for name, value in known.items()]
    outputs = Interpreter().run(Source("", "\n".join([*lines, script])), Path())
    return [np.array(to_plain(output.value)) for output in outputs]


def lagged(y, k):
    return np.array([y[t - k : t][::-1] for t in range(k, len(y))])


def test_every_definition_is_used_in_these_tests():
    text = "".join(file.read_text("utf-8") for file in MODULES)
    pictures = Path(__file__).parents[1] / "pictures" / "test_figures.py"
    tests = Path(__file__).read_text("utf-8") + pictures.read_text("utf-8")
    names = re.findall(r"^(?:fn|model) (\w+)", text, re.MULTILINE)
    assert names
    assert [name for name in names if f"{name}(" not in tests] == []


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("0, 0.000001", True),
        ("0, 0.0001", False),
        ("1000001, 1000000", True),
        ("[1, 2], [1, 2.1]", False),
        ("[1, 2], [1, 2.1], 0.05", True),
        ("inf, inf", True),
        ("1, inf", False),
    ],
)
def test_near(arguments, expected):
    assert answers(f"near({arguments})") == [expected]


def test_robbins():
    found = answers("[robbins(past, y) for y in 0..2]", past=[0, 0, 0, 1, 1, 2, 5])
    assert found[0] == pytest.approx([2 / 3, 1, 0])


def test_robbins_refuses_a_count_never_seen():
    with pytest.raises(Problem) as failure:
        answers("robbins([0, 1, 3], 2)")
    assert failure.value.kind == "value"


@pytest.mark.parametrize("order", [1, 2, 5])
def test_lags_and_the_information_matrix(order):
    y = np.random.default_rng(order).normal(size=12)
    script = "lags(y, k); information_matrix(y[k + 1..12], lags(y, k))"
    past, information = answers(script, y=y, k=order)
    psi = np.column_stack([y[order:], lagged(y, order)])
    assert past == pytest.approx(psi[:, 1:])
    assert information == pytest.approx(psi.T @ psi)


@pytest.mark.parametrize("order", [0, 4, 9])
def test_lags_refuses_an_order_that_leaves_no_matrix(order):
    with pytest.raises(Problem) as failure:
        answers(f"lags([1, 2, 3, 4], {order})")
    assert failure.value.kind == "value"


@pytest.mark.parametrize("order", [1, 3])
def test_autoregression_and_its_first_forecast(order):
    y = np.random.default_rng(order).normal(size=40).cumsum()
    past, latest, df = lagged(y, order), y[::-1][:order], 40 - 2 * order
    coef, (squares,), *_ = np.linalg.lstsq(past, y[order:])
    script = """
        let m = autoregression(y, k)
        predict shocks[3] ~ Normal(0, m.sigma)
        let next = carry_forward(y, m.coef, shocks)[1]
        E(m.coef); E(m.sigma ^ 2); [E(next), var(next)]
    """
    means, noise, moments = answers(script, y=y, k=order)
    variance = squares / (df - 2) * (1 + latest @ np.linalg.solve(past.T @ past, latest))
    assert means == pytest.approx(coef)
    assert noise == pytest.approx(squares / (df - 2))
    assert moments == pytest.approx([coef @ latest, variance], rel=0.05)


@pytest.mark.parametrize(("order", "steps"), [(1, 1), (1, 4), (2, 1), (4, 7)])
def test_forecast_follows_the_recurrence(order, steps):
    rng = np.random.default_rng(steps)
    y, coef, shocks = (rng.normal(size=size) for size in (6, order, steps))
    path = list(y)
    for shock in shocks:
        path.append(coef @ path[::-1][:order] + shock)
    (found,) = answers("carry_forward(y, coef, shocks)", y=y, coef=coef, shocks=shocks)
    assert found == pytest.approx(path[6:])


def test_the_spread_of_a_forecast_grows_as_algebra_says():
    script = "predict e[5] ~ Normal(0, 2); var(posterior carry_forward([3, 8], [0.5], e))"
    assert answers(script)[0] == pytest.approx(4 * np.cumsum(0.25 ** np.arange(5)), rel=0.05)


@seeded
def test_markov_chain(seed):
    states = np.random.default_rng(seed).integers(1, 4, 30)  # state 4 is never visited
    counts = np.zeros((4, 4))
    np.add.at(counts, (states[:-1] - 1, states[1:] - 1), 1)
    script = "transition_counts(s, 4); let m = markov_chain(s, 4); E(m.transition); log_evidence(m)"
    table, means, evidence = answers(script, s=states)
    rows = special.gammaln(counts + 1).sum(1) - special.gammaln(counts.sum(1) + 4) + np.log(6)
    assert table == pytest.approx(counts)
    assert means == pytest.approx((counts + 1) / (counts + 1).sum(1, keepdims=True))
    assert evidence == pytest.approx(rows.sum())


@pytest.mark.parametrize("call", ["transition_counts", "markov_chain"])
def test_a_state_out_of_range_is_refused(call):
    with pytest.raises(Problem):
        answers(f"let found = {call}([0, 1, 1, 0], 2)")


@seeded
def test_linear_regression(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(20, seed + 1)) * 100
    y = 5 + X.sum(1) + rng.normal(size=20)
    coef, (squares,), *_ = np.linalg.lstsq(np.column_stack([np.ones(20), X]), y)
    script = "let m = linear_regression(y, X); E(concat(m.intercept, m.coef)); E(m.sigma ^ 2)"
    means, noise = answers(script, y=y, X=X)
    assert means == pytest.approx(coef)
    assert noise == pytest.approx(squares / (20 - len(coef) - 2))


@pytest.mark.parametrize(
    ("call", "y", "log_likelihood"),
    [
        (
            "logistic_regression(y, x, scale = 2)",
            [0, 1, 0, 1, 1],
            lambda y, eta: stats.bernoulli.logpmf(y, special.expit(eta)),
        ),
        (
            "poisson_regression(y, columns(x), exposure = [1, 2, 1, 2, 3], scale = 2)",
            [0, 3, 1, 6, 14],
            lambda y, eta: stats.poisson.logpmf(y, np.exp(eta) * [1, 2, 1, 2, 3]),
        ),
    ],
)
def test_a_generalised_regression_matches_a_grid(call, y, log_likelihood):
    x = np.linspace(-1, 1, 5)
    a, b = np.meshgrid(*[np.linspace(-11, 11, 301)] * 2)
    logs = log_likelihood(y, a[..., None] + b[..., None] * x).sum(-1) - (a**2 + b**2) / 8
    weights = special.softmax(logs)
    (means,) = answers(f"let m = {call}; [E(m.intercept), E(m.coef[1])]", x=x, y=y)
    assert means == pytest.approx([(weights * a).sum(), (weights * b).sum()], abs=1e-4)


def test_diagnostic_test():
    script = "P(diagnostic_test(2%, 90%, 80%).sick); P(diagnostic_test(2%, 90%, 80%, [1, 0]).sick)"
    odds = np.array([0.9 / 0.2, 0.9 * 0.1 / (0.2 * 0.8)]) * 2 / 98
    assert answers(script) == pytest.approx(odds / (1 + odds))


def test_ab_test():
    script = """
        let m = ab_test(3, 20, 9, 25)
        [E(m.difference), E(m.lift), E(ab_test(3, 20, 9, 25, Beta(5, 15)).b)]
    """
    expected = [10 / 27 - 4 / 22, 10 / 27 * 21 / 3 - 1, 14 / 45]
    assert answers(script)[0] == pytest.approx(expected)


@pytest.mark.parametrize(("centre", "sd"), [(0, 1), (-3, 0.001), (1e4, 50), (0, 1000)])
def test_laplace_integral_is_exact_for_a_quadratic_under_a_normal_curve(centre, sd):
    script = "laplace_integral(fn(t) = t ^ 2, fn(t) = 7 + ((t - m) / s) ^ 2 / 2, m + s)"
    expected = np.exp(-7) * np.sqrt(2 * np.pi) * sd * (centre**2 + sd**2)
    assert answers(script, m=centre, s=sd)[0] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("n", [1, 6, 40])
def test_laplace_integral_gives_stirlings_formula(n):
    (found,) = answers("laplace_integral(fn(t) = 1, fn(t) = t - n * log(t), 2)", n=n)
    assert found == pytest.approx(np.sqrt(2 * np.pi * n) * (n / np.e) ** n, rel=1e-6)
