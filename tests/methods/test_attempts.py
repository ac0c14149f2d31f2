"""One budget for all routes, and a failed fit that can still be looked at."""

import re

import numpy as np
import pytest

import bayeslang
from bayeslang import graph as g
from bayeslang.display.progress import _doing
from bayeslang.distributions.support import REAL
from bayeslang.graph import Variable
from bayeslang.inference import budget
from bayeslang.inference.budget import Budget, Goal
from bayeslang.inference.fit import Handover
from bayeslang.inference.joint import Joint
from bayeslang.inference.methods import running
from bayeslang.inference.methods.bridge import bridged
from bayeslang.inference.methods.hamiltonian import hmc
from bayeslang.inference.target import Target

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


def interrupt_at(patch, calls):
    """As Ctrl-C does, at this draw of the chains."""
    advance, left = hmc._Run.advance, iter(range(calls, -1, -1))

    def interrupted(self):
        if not next(left):
            raise KeyboardInterrupt
        return advance(self)

    patch.setattr(hmc._Run, "advance", interrupted)


def chains_for_a_normal_at_ten():
    x = Variable("x", (3,))
    joint = Joint.of({x: REAL}, [g.total(-((x - 10) ** 2) / 2)])
    goal, rng = Goal(Budget()), np.random.default_rng(0)
    return x, hmc.hmc(Target(joint), [], rng, goal)


def test_an_interrupted_run_leaves_no_gap_in_its_draws(monkeypatch):
    x, fit = chains_for_a_normal_at_ten()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, 3)
        fit.longer()
    draws = fit.longer().points.values[x]
    assert np.abs(draws - 10).max() < 7


def test_an_interrupted_route_is_taken_again_on_its_whole_budget(monkeypatch):
    session, spent = bayeslang.Session(), []
    session.run(MODEL + "use hmc")
    opened = Budget.open
    monkeypatch.setattr(Budget, "open", lambda b, cost: (spent.append(b.spent), opened(b, cost))[1])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, 3)
        session.run("E(x[1])")
    session.run("E(x[1])")
    assert spent == [0, 0]


def test_a_bridge_with_no_overlap_is_refused():
    own = np.random.default_rng(0).normal(2000, 60, 1000)
    with pytest.raises(Handover, match="too little overlap"):
        bridged(own, -own, 0)
