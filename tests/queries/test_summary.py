"""What a summary shows, and the table that it stands for."""

import numpy as np
import pytest
from scipy import stats

import bayeslang
from bayeslang.display.summaries import summary_lines
from bayeslang.display.terminal import Terminal, width_of
from bayeslang.errors import Problem
from bayeslang.provenance import sampler
from bayeslang.queries.summary import Fold, Row, Summary

DATA = (
    "data g = rep(1..6, 2)\ndata y = [1, 2, 3, 4, 5, 6, 2, 3, 3, 4, 7, 5]\n"
    "data X = dummies(g, levels = 0..6)\n"
)
MEAN = "param mu ~ Normal(0, 5)\n"
SCALE = "param tau in set([1, 2]) ~ flat\n"
FOLDED = {
    "centred": MEAN + "param a[g] ~ Normal(mu, 1)\nobserve y ~ Normal(a[g], 1)",
    "non-centred": "param a[g] ~ Normal(0, 1)\n" + SCALE + "observe y ~ Normal(tau * a[g], 1)",
    "states": MEAN + "param a[12]\nprior a[1] ~ Normal(0, 1)\n"
    "prior a[2..12] ~ Normal(a[1..11], 1)\nobserve y ~ Normal(mu + a, 1)",
    "labels": "param a[6] ~ Bernoulli(0.5)\n" + MEAN,
    "words": "param a[6] ~ Categorical({u: 0.5, v: 0.5})\n" + MEAN,
    "imputed": MEAN + "param a = impute([1, 2, missing, 4, 5]) ~ Normal(mu, 1)",
}
LISTED = {
    "coefficients": MEAN + "param a[6] ~ Normal(mu, 1)\nobserve y ~ Normal(X @ a, 1)",
    "separate rates": MEAN + "param a[g] ~ Gamma(1, 1)\nobserve y ~ Poisson(a[g])",
    "nothing else": "param a[6] ~ Bernoulli(0.5)",
}


def shown(script, query="posterior"):
    answer = bayeslang.run(DATA + script).ask(query)
    return [line.split()[0] for line in str(answer).splitlines()[1:]], answer.value


@pytest.mark.parametrize("kind", FOLDED)
def test_effects_take_one_line_after_the_main_parameters(kind):
    names, rows = shown(FOLDED[kind])
    assert names[0] in ("mu", "tau") and names[1] == "a"
    assert not any(name.startswith("a[") for name in names)
    assert sum(name.startswith("a[") for name in rows) >= 5


@pytest.mark.parametrize("kind", LISTED)
def test_main_vectors_are_listed(kind):
    assert sum(name.startswith("a[") for name in shown(LISTED[kind])[0]) == 6


def test_a_correlation_is_shown_and_saved_once(tmp_path):
    session = bayeslang.Session(folder=tmp_path)
    answer = session.run('param R[3, 3] ~ LKJ(3, 2)\nsave(posterior(), "s.csv")\nposterior')[0]
    pairs = ["R[1, 2]", "R[1, 3]", "R[2, 3]"]
    assert [line[:7] for line in str(answer).splitlines() if line.startswith("R")] == pairs
    assert session['read("s.csv").name'] == pairs
    assert len(answer.value) == 9


@pytest.mark.parametrize("width", [20, 33, 50, 64, 80, 120])
def test_no_row_is_wrapped(width):
    row = Row(-12345.678, 3.21, -12345.6, (-12352, -12339), 1500, 1.001, 0.08, ((-12352, -12339),))
    names = ["z", "coefficient[FoodTreatment[Satiated]:SexParent[Male]]", "u[1]", "u[2]"]
    summary = Summary(dict.fromkeys(names, row), sampler("hmc"), [], (Fold("u", names[2:], 2),))
    lines = summary_lines(summary, Terminal(width))
    assert max(map(width_of, lines)) <= width
    assert [line[0] for line in lines[:4]] == [" ", "z", "c", "u"]
    assert sum(line.startswith("z") for line in lines) == 1


@pytest.fixture(scope="module")
def session():
    return bayeslang.run(
        "param a ~ Normal(1, 3)\nparam b[2] ~ Normal([0, 10], 4)\n"
        "let s = posterior {gap: b[2] - a, b: b, far: a > 4}"
    )


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ('s["gap"].sd', 5),
        ('s.mean["far"]', stats.norm.sf(1)),
        ('s["gap", "hpd_high"]', stats.norm(9, 5).ppf(0.975)),
        ('s["b"].median', [0, 10]),
        ('s[["far", "b[2]"]].mean', [stats.norm.sf(1), 10]),
        ("s[s.sd > 4.5].mean", [9]),
        ("s[2..3].mean", [0, 10]),
        ("len(s)", 4),
        ('(posterior {x: a} given a > 1).mean["x"]', stats.halfnorm(1, 3).mean()),
    ],
)
def test_a_summary_is_indexed_as_a_table(session, query, expected):
    np.testing.assert_allclose(session[query], expected, atol=1e-3)


@pytest.mark.parametrize("query", ['s["gaps"]', "s.gap", "s[5]", "s[s.sd > 9]", "s[1, 2, 3]"])
def test_what_a_summary_lacks_is_a_problem(session, query):
    with pytest.raises(Problem):
        session[query]


def test_sampled_columns_hold_three_errors():
    truth, misses = stats.gamma(2), 0
    expected = {"sd": truth.std(), "median": truth.median(), "hpd_high": 4.7652}
    for seed in range(4):
        script = "use metropolis\nparam x ~ Gamma(2, 1)\nlet s = posterior()"
        session = bayeslang.run(script, seed=seed)
        for column, number in expected.items():
            answer = session.ask(f's["x"].{column}')
            misses += not abs(answer.value - number) < 3 * answer.error
    assert not misses


def test_a_derived_correlation_is_shown_once():
    names = shown(
        "param r ~ Uniform(0, 1)", "posterior {R: [[1, r], [r, 1]], M: [[r, 0], [0, r]]}"
    )[0]
    assert [name[0] for name in names[:-1]] == ["R", "M", "M", "M", "M"]


def test_a_long_array_is_summarised_in_slices(monkeypatch):
    monkeypatch.setattr("bayeslang.queries.table._SLICE", 1)
    rows = shown("param a[6] ~ Normal(1..6, 1)", "posterior {b: abs(a)}")[1].values()
    for mean, row in enumerate(rows, 1):
        assert abs(row["mean"] - stats.foldnorm(mean).mean()) < 3 * row["error"] + 1e-9
