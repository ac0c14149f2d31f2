"""One budget for all routes, and a failed fit that can still be looked at."""

import re

import pytest

import bayeslang
from bayeslang.display.progress import _doing
from bayeslang.inference import budget
from bayeslang.inference.budget import Budget
from bayeslang.inference.methods import running

MODEL = "param x[3] ~ StudentT(5, 0, 1); observe 1 ~ Normal(sum(x), 0.3)\n"


def test_a_fit_that_ran_out_of_budget_stays_open_and_says_how_to_go_on(monkeypatch, tmp_path):
    monkeypatch.setattr(budget, "_LEAST_WORK", 3e7)
    monkeypatch.setattr(budget, "_WORK_A_ROW", 0)
    session = bayeslang.Session(folder=tmp_path)
    session.run(MODEL + "use metropolis")
    with pytest.raises(bayeslang.Problem, match="ran out of budget") as refusal:
        session.run("E(x[1])")
    with monkeypatch.context() as patch:
        patch.setattr(running._Record, "extend", lambda *_: pytest.fail("it sampled again"))
        assert "ran out of budget" in str(session.run("explain")[-1])
        session.run('plot trace(x[1]) to "trace.svg"')
        assert (tmp_path / "trace.svg").exists()
    line = re.search(r"use metropolis\(effort = \d+\)", refusal.value.hint)[0]
    mean = session.run(line + "; E(x[1] - x[2])")[-1]
    assert abs(mean.value) < 3 * mean.error


def test_long_work_says_what_it_is_doing(monkeypatch):
    shown, spend = set(), Budget.spend
    monkeypatch.setattr(Budget, "spend", lambda *args: (shown.add(_doing()), spend(*args)))
    bayeslang.run(MODEL + "use hmc; E(x)")
    assert {"hmc: warming up", "hmc: sampling"} <= shown and _doing() == "working"
