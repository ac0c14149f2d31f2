import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import bayeslang
from bayeslang import Note, Problem, Session

COIN = "param p ~ Beta(2, 38)\nobserve faulty ~ Binomial(120, p)\n"
GROUPS = "param mu[d.town] ~ Normal(0, 1)\nobserve d.y ~ Normal(mu[d.town], 1)\n"
TOWNS = {"town": ["Zlín", "Brno", "Brno", "Zlín", "Brno"], "y": [1.0, 2.0, 3.0, 5.0, 7.0]}


def in_fresh_python(code):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=Path(__file__).parents[2]
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_script_gives_its_answers_and_takes_more_questions():
    fit = bayeslang.run(COIN + "E(p)\nposterior p", data={"faulty": 7})
    mean, law = fit.answers
    assert (mean.value, mean.method, mean.error) == (pytest.approx(9 / 160), "exact", 0)
    assert (type(mean.value), mean.line, mean.statement) == (float, 3, "E(p)")
    assert (law.value["family"], law.value["parameters"]) == ("Beta", {"a": 9, "b": 151})
    assert "Beta(a = 9, b = 151)" in str(law)
    assert fit["P(p > 0.1)"] == pytest.approx(stats.beta.sf(0.1, 9, 151))
    assert fit["test p <= 0.1"]["reject"] is False


def test_a_sampled_answer_carries_its_error_and_follows_the_seed():
    def mean(seed):
        return bayeslang.run(COIN + "use metropolis", {"faulty": 7}, seed=seed).ask("E(p)")

    first = mean(1)
    assert first.method.startswith("metropolis")
    assert 0 < abs(first.value - 9 / 160) < 3 * first.error
    assert mean(1).value == first.value != mean(2).value


def test_values_come_back_in_python_s_own_types():
    session = Session()
    assert session["2 > 1"] is True
    assert session["-inf"] == -math.inf
    assert math.isnan(session["missing"])
    assert session['["inf", "b"]'] == ["inf", "b"]
    assert session['{a: 1, b: "x", c: {d: inf}}'] == {"a": 1, "b": "x", "c": {"d": math.inf}}
    assert session["Pareto(1, 1)"]["mean"] == math.inf
    np.testing.assert_array_equal(session["[[1, missing], [inf, 4]]"], [[1, np.nan], [np.inf, 4]])


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pl.DataFrame])
def test_a_frame_is_a_table(table):
    means = bayeslang.run(GROUPS, {"d": table(TOWNS)}).ask("E(mu)")
    assert means.labels == (("Brno", "Zlín"),)
    np.testing.assert_allclose(means.value, [12 / 4, 6 / 3])
    assert means.error.shape == (2,)


@pytest.mark.parametrize(
    "y",
    [
        np.array([1, np.nan, 5]),
        [1, None, 5],
        pd.Series([1, None, 5], dtype="Int64"),
        pl.Series([1, None, 5]),
        np.ma.array([1, 100, 5], mask=[0, 1, 0]),
    ],
)
def test_missing_outcomes_are_left_out_with_a_warning(y):
    with pytest.warns(Note, match="1 missing outcome") as caught:
        fit = bayeslang.run("param m ~ Normal(0, 1)\nobserve y ~ Normal(m, 1)", {"y": y})
    assert caught[0].filename == __file__
    assert fit["E(m)"] == pytest.approx(6 / 3)


def test_changing_an_array_later_changes_no_answer():
    y, frame = np.ones(1000), pd.DataFrame({"y": np.ones(1000)})
    session = Session({"y": y, "d": frame, "view": y[:500]})
    y[:] = 0
    frame.loc[:, "y"] = 0.0
    session["y"][:] = 5
    assert session["sum(y) + sum(d.y) + sum(view)"] == 2500


def test_an_array_that_cannot_change_is_not_copied():
    frozen, series = np.ones(1000), pl.Series(np.arange(1000)).cast(pl.Float64)
    frozen.flags.writeable = False
    held = Session({"a": frozen, "b": series}).interpreter.names()
    assert np.shares_memory(held["a"].value, frozen)
    assert np.shares_memory(held["b"].value, series.to_numpy())


def test_a_session_learns_step_by_step():
    session, rng = Session(), np.random.default_rng(3)
    assert session.run("param rate ~ Gamma(2, 1)") == []
    seen = []
    for size in (1, 4, 9):
        session["batch"] = counts = rng.poisson(3, size)
        seen += list(counts)
        (mean,) = session.run("observe batch ~ Poisson(rate)\nE(rate)")
        assert mean.value == pytest.approx((2 + sum(seen)) / (1 + len(seen)))
    assert "rate" in session and "other" not in session
    with pytest.warns(Note, match="3 observations"):
        session.run("param rate ~ Gamma(2, 1)")
    assert session["E(rate)"] == 2


def test_data_take_the_place_of_the_script_s_own_value():
    fit = bayeslang.run("data n = 1\nlet twice = 2 * n", {"n": 5})
    assert fit["twice"] == 10
    fit["n"] = 6
    assert (fit["n"], fit["twice"]) == (6, 10)


def test_data_that_the_script_passes_over_are_not_dropped_in_silence():
    with pytest.raises(Problem, match="Did you mean faulty"):
        bayeslang.run("data faulty = 7\n" + COIN, {"fauly": 3})
    with pytest.warns(Note, match="did not use the value given for n"):
        bayeslang.run("if false { data n = 1 }", {"n": 5})
    with pytest.raises(Problem, match="n cannot be set"):
        bayeslang.run("model m { data n = 1 }", {"n": 5})


def test_a_problem_says_where_and_leaves_the_session_usable():
    session = Session({"faulty": 7})
    with pytest.raises(Problem) as caught:
        session.run(COIN + "E(p)\nobserve fualty ~ Binomial(9, p)")
    assert (caught.value.kind, caught.value.span.line) == ("name", 4)
    assert "4 | observe fualty" in str(caught.value)
    assert "Did you mean faulty?" in str(caught.value)
    assert not any(entry.path.parent.name == "runtime" for entry in caught.traceback)
    assert session.answers[0].value == session["E(p)"] == pytest.approx(9 / 160)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: bayeslang.run("let a = 1\nlet a = 2"), "declared twice"),
        (lambda: bayeslang.run("model.bayes"), "pathlib.Path"),
        (lambda: bayeslang.run(Path("no-such.bayes")), "cannot be read"),
        (lambda: bayeslang.run(b"1"), "type bytes"),
        (lambda: bayeslang.run("1", seed=-1), "whole number"),
        (lambda: bayeslang.run("1", pd.DataFrame(TOWNS)), "dict from names"),
        (lambda: Session({"my data": 1}), "as a name"),
        (lambda: Session({"test": 1}), "keyword"),
        (lambda: Session({"x": [[1, 2], [3]]}), "differ in length"),
        (lambda: Session({"x": object()}), "type object"),
        (lambda: Session()["let a = 1"], "one expression"),
        (lambda: Session()["1; 2"], "one expression"),
    ],
)
def test_a_wrong_call_is_a_problem(call, words):
    with pytest.raises(Problem, match=words):
        call()


def test_paths_start_at_the_script(tmp_path):
    (tmp_path / "y.csv").write_text("y\n1\n2\n")
    (tmp_path / "a.bayes").write_text('data d = read("y.csv")\nplot Normal(0, 1) to "n.svg"\n')
    fit = bayeslang.run(tmp_path / "a.bayes")
    assert (fit.answers, fit["sum(d.y)"]) == ([], 3)
    assert "<svg" in (tmp_path / "n.svg").read_text()
    with pytest.raises(Problem):
        fit.run('save(d, "y.csv")')
    assert (tmp_path / "y.csv").read_text() == "y\n1\n2\n"


def test_threads_keep_their_own_answers():
    limit = sys.getrecursionlimit()
    with ThreadPoolExecutor(4) as pool:
        means = list(pool.map(lambda k: bayeslang.run(COIN, {"faulty": k})["E(p)"], range(8)))
    assert means == pytest.approx([(2 + k) / 160 for k in range(8)])
    assert sys.getrecursionlimit() == limit


def test_importing_the_package_loads_no_library():
    loaded = in_fresh_python("import sys, bayeslang; print(*sys.modules)")
    assert {"numpy", "scipy", "lark", "bayeslang.api"}.isdisjoint(loaded)
    assert "run" in dir(bayeslang) and not hasattr(bayeslang, "walk")


def test_the_host_s_settings_stay_as_they_were():
    code = """
import gc, os, sys, warnings, numpy as np, scipy.special, scipy.linalg
np.seterr(all="raise")
warnings.simplefilter("error")
def settings():
    random = np.random.get_state()[1].tolist()
    return np.geterr(), dict(os.environ), sys.getrecursionlimit(), gc.get_threshold(), random
before = settings()
import bayeslang
fit = bayeslang.run('''
fn depth(n) = if n == 0 then 0 else 1 + depth(n - 1)
param s ~ HalfCauchy(1); observe [1, 2] ~ Normal(0, s); use hmc; posterior; log(0)''')
print(fit["depth(500)"], len(str(fit.answers[0])) > 0, settings() == before)
print(*{"pandas", "polars", "arviz", "IPython", "pygls", "matplotlib"} & sys.modules.keys())
"""
    assert in_fresh_python(code) == ["500.0", "True", "True"]
