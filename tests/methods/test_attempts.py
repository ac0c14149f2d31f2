"""One budget for all routes, and a failed fit that can still be looked at."""

import re

import numpy as np
import pytest
from scipy import stats

import bayeslang
from bayeslang import graph as g
from bayeslang.display.progress import _doing
from bayeslang.distributions.support import REAL
from bayeslang.graph import Variable
from bayeslang.inference import budget
from bayeslang.inference.budget import Budget, Goal
from bayeslang.inference.fit import Handover
from bayeslang.inference.joint import Joint
from bayeslang.inference.methods import routes, running
from bayeslang.inference.methods.bridge import bridged
from bayeslang.inference.methods.hamiltonian import hmc
from bayeslang.inference.methods.importance import Importance
from bayeslang.inference.methods.proposals import Proposal, Skewed
from bayeslang.inference.target import Target
from bayeslang.numerics.optimise import Mode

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


def test_the_evidence_goes_on_to_another_route_and_not_to_longer_chains(monkeypatch):
    def no_overlap(*_):
        raise Handover("no proposal overlaps the draws")

    monkeypatch.setattr(running.Sampler, "evidence", no_overlap)
    monkeypatch.setattr(routes, "ROUTES", [routes._hmc_on_core, routes._quadrature])
    script = "param m ~ Cauchy(0, 1); observe 1 ~ Cauchy(m, 2); log_evidence()"
    assert bayeslang.run(script).answers[-1].value == pytest.approx(stats.cauchy.logpdf(1, 0, 3))
    monkeypatch.setattr(routes, "ROUTES", [routes._hmc_on_core])
    with pytest.raises(bayeslang.Problem, match="no proposal overlaps"):
        bayeslang.run(script)


def test_weights_remember_the_mass_that_an_earlier_proposal_met():
    """Half of the mass lies at 40, which only the first proposal reaches."""
    x = Variable("x")
    target = Target(Joint.of({x: REAL}, [g.log_add_exp(-(x**2) / 2, -((x - 40) ** 2) / 2)]))
    near = Mode(np.zeros(1), 0.0, np.eye(1), True)
    sampler = Importance.of(target, near, np.random.default_rng(0))
    sampler.batch(Skewed(Proposal.at([near._replace(factor=30 * np.eye(1))])), 500)
    points = sampler.fit(Skewed(Proposal.at([near])), Goal(Budget())).points
    mean = points.average(points.values[x])
    assert abs(mean.value - 20) < 3 * mean.error < 2
