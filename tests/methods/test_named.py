"""Every method that `use` can name, against answers known from elsewhere."""

import numpy as np
import pytest
from methods import joints
from methods.joints import Bernoulli, Beta, Builder, Gamma, Normal, Poisson, StudentT, mean_in, run
from scipy import special, stats

import bayeslang
from bayeslang import graph as g
from bayeslang.distributions import FAMILIES
from bayeslang.errors import Problem
from bayeslang.inference.fit import Handover

RULES = ["quadrature", "grid", "hermite"]
SAMPLERS = ["inverse", "rejection", "importance", "metropolis", "gibbs", "hmc", "nuts", "smc"]
SMALL = [joints.counts, joints.outlier, joints.line, joints.nested, joints.shares]


def assert_right(fit, case, largest_error):
    for found, truth in [
        (mean_in(fit, case.quantity), case.mean),
        (fit.log_evidence(), case.log_evidence),
    ]:
        assert abs(found.value - truth) <= 3 * found.error + 1e-7
        assert found.error < largest_error


@pytest.mark.parametrize("case", SMALL)
@pytest.mark.parametrize("method", RULES + SAMPLERS)
def test_the_mean_and_the_evidence(method, case):
    fit = run(method, case().joint)
    assert fit.method.name == method
    assert_right(fit, case(), 1e-3 if method in RULES else 0.1)


@pytest.mark.parametrize("method", ["grid", *SAMPLERS])
def test_two_peaks_keep_their_shares(method):
    assert_right(run(method, joints.two_peaks().joint), joints.two_peaks(), 0.1)


@pytest.mark.parametrize("method", ["hermite", "laplace"])
def test_a_method_for_one_peak_refuses_two(method):
    with pytest.raises(Handover, match="2 peaks"):
        run(method, joints.two_peaks().joint)


@pytest.mark.parametrize("method", [name for name in SAMPLERS if name != "nuts"])
def test_a_discrete_parameter_without_end(method):
    """With no gradient to turn them, the trajectories of nuts are too long for its budget."""
    assert_right(run(method, joints.trials().joint, seed=1), joints.trials(), 0.15)


@pytest.mark.parametrize("noise", [0.1, 1.2])
@pytest.mark.parametrize("method", ["metropolis", "hmc", "smc"])
def test_a_hierarchy_with_strong_or_weak_data(method, noise):
    case = joints.hierarchy(noise)
    assert_right(run(method, case.joint), case, 0.1)


@pytest.mark.parametrize("method", [*RULES, "laplace", *SAMPLERS])
def test_separated_data_under_a_flat_prior_are_improper(method):
    b = Builder()
    slope = b.flat("slope")
    b.observe([0, 0, 1, 1], Bernoulli(g.logistic(slope * np.array([-3.0, -1, 1, 2]))))
    with pytest.raises(Problem) as raised:
        run(method, b.joint())
    assert raised.value.kind == "improper"


@pytest.mark.parametrize("method", ["importance", "metropolis", "gibbs", "hmc", "smc"])
def test_a_scale_that_can_shrink_for_ever_is_improper(method):
    with pytest.raises(Problem, match="improper"):
        run(method, joints.hierarchy(1.2, proper=False).joint)


@pytest.mark.parametrize("method", SAMPLERS)
def test_errors_are_honest(method):
    case = joints.counts()
    found = [
        mean_in(run(method, case.joint, seed, draws=1600), case.quantity) for seed in range(20)
    ]
    scores = np.array([(value - case.mean) / error for value, error in found])
    assert 0.45 < np.sqrt(np.mean(scores**2)) < 1.5


@pytest.mark.parametrize("method", SAMPLERS)
def test_a_run_repeats_and_has_the_draws_asked_for(method):
    case = joints.outlier()
    first, second = (run(method, case.joint, draws=3200) for _ in range(2))
    assert first.points.count == 3200
    assert np.array_equal(first.points.values[case.quantity], second.points.values[case.quantity])


@pytest.mark.parametrize(
    ("method", "proposal"),
    [
        ("importance", Gamma(2, 0.8)),
        ("importance", StudentT(4, 2, 1.5)),
        ("rejection", Gamma(3, 1.5)),
        ("rejection", StudentT(4, 2, 1.5)),
        ("metropolis", lambda x: Normal(x, 1.5)),
        ("metropolis", lambda x: Gamma(4, 4 / x)),
        ("metropolis", lambda x: Normal(3, 2)),
    ],
)
def test_a_stated_proposal(method, proposal):
    assert_right(run(method, joints.counts().joint, proposal=proposal), joints.counts(), 0.05)


def test_a_stated_proposal_for_shares_and_for_counts():
    fit = run("metropolis", joints.shares().joint, proposal=lambda p: FAMILIES["Dirichlet"](20 * p))
    assert_right(fit, joints.shares(), 0.05)
    fit = run("metropolis", joints.trials().joint, proposal=lambda n: Poisson(n + 0.5))
    assert_right(fit, joints.trials(), 0.15)


def test_rejection_from_the_prior_accepts_the_evidence_over_the_highest_likelihood():
    case = joints.counts()
    fit = run("rejection", case.joint, proposal=Gamma(3, 1.5), draws=20_000)
    expected = np.exp(case.log_evidence) / stats.poisson.pmf([4, 1], 2.5).prod()
    assert fit.diagnostics["acceptance"] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("proposal", [Normal(2.3, 0.2), FAMILIES["Uniform"](0, 2.5)])
@pytest.mark.parametrize("method", ["importance", "rejection", "metropolis"])
def test_a_proposal_that_is_too_narrow_is_refused(method, proposal):
    with pytest.raises(Handover):
        run(method, joints.counts().joint, proposal=proposal, draws=4000)


def test_a_start_inside_a_narrow_proposal_does_not_hide_it():
    with pytest.raises(Handover, match="never reaches"):
        run("metropolis", joints.counts().joint, proposal=FAMILIES["Uniform"](0, 3), start=1)


@pytest.mark.parametrize("method", ["metropolis", "gibbs", "hmc"])
def test_chains_forget_their_start_and_cross_between_peaks(method):
    assert_right(run(method, joints.line().joint, start=[30, -20]), joints.line(), 0.1)
    assert_right(run(method, joints.two_peaks().joint, start=-2), joints.two_peaks(), 0.1)


@pytest.mark.parametrize(
    ("method", "options", "kind"),
    [
        ("hmc", {"draws": 0}, "value"),
        ("hmc", {"draws": 100.5}, "value"),
        ("hmc", {"draws": 1e12}, "limit"),
        ("hmc", {"start": -1}, "value"),
        ("hmc", {"start": [1, 2]}, "type"),
        ("grid", {"points": 1}, "value"),
        ("grid", {"points": 1e7}, "limit"),
        ("hermite", {"points": Normal(0, 1)}, "value"),
        ("importance", {"proposal": 3}, "type"),
        ("importance", {"proposal": Poisson(3)}, "type"),
        ("rejection", {"proposal": Normal(np.zeros(2), 1)}, "type"),
        ("metropolis", {"proposal": lambda x: x + 1}, "type"),
    ],
)
def test_bad_options(method, options, kind):
    with pytest.raises(Problem) as raised:
        run(method, joints.counts().joint, **options)
    assert raised.value.kind == kind


@pytest.mark.parametrize("points", [5, 9, 20, 60])
@pytest.mark.parametrize("method", ["grid", "hermite"])
def test_a_rule_with_few_points_knows_its_error(method, points):
    case, law = joints.counts(), stats.gamma(8, scale=1 / 3.5)
    fit, rate = run(method, case.joint, points=points), case.quantity
    for node, truth in [(rate, law.mean()), (rate**2, law.moment(2)), (rate > 2, law.sf(2))]:
        value, error = mean_in(fit, node)
        assert abs(value - truth) <= 3 * error + 1e-12


@pytest.mark.parametrize("method", ["grid", "hermite"])
def test_a_rule_gives_a_smooth_marginal(method):
    b = Builder()
    m = b.param("m", Normal(0, 1))
    rate = b.param("rate", Gamma(8, 3.5))
    b.observe(m, Normal(rate, 1e6))
    quantiles = run(method, b.joint(), points=40).density(rate).quantile(g.constant([0.1, 0.5]))
    assert g.value_of(quantiles) == pytest.approx(stats.gamma.ppf([0.1, 0.5], 8) / 3.5, abs=1e-3)


@pytest.mark.parametrize("method", ["grid", "hermite"])
def test_a_rule_gives_no_mean_of_a_cauchy(method):
    b = Builder()
    x = b.param("x", FAMILIES["Cauchy"](1, 2))
    assert np.isnan(mean_in(run(method, b.joint()), x).value)


def test_laplace_is_the_normal_at_the_declared_mode():
    case = joints.counts()
    fit = run("laplace", case.joint)
    mean, sd = fit.steps[0].conditional.args
    assert (mean.value, sd.value) == pytest.approx((2, np.sqrt(7) / 3.5), rel=1e-7)
    assert mean.error == pytest.approx(1 / 3.5, rel=0.01)
    stirling = 7 * np.log(7) - 7 + 0.5 * np.log(14 * np.pi) - special.gammaln(8)
    assert fit.log_evidence().value == pytest.approx(case.log_evidence + stirling, abs=1e-7)
    assert fit.log_evidence().error == pytest.approx(-stirling, rel=0.01)


def test_laplace_is_exact_for_a_normal_and_keeps_shares_whole():
    fit = run("laplace", joints.line().joint)
    assert fit.log_evidence().value == pytest.approx(joints.line().log_evidence, abs=1e-6)
    shares = "use laplace; param p[3] ~ Dirichlet([7, 3, 5]); E(p); draws(sum(p))"
    mean, totals = (answer.value for answer in bayeslang.run(shares).answers)
    assert mean == pytest.approx(np.array([6, 2, 4]) / 12)
    assert totals == pytest.approx(1)


def test_laplace_refuses_a_mode_on_the_edge():
    b = Builder()
    b.param("p", Beta(1, 6))
    with pytest.raises(Handover, match="edge"):
        run("laplace", b.joint())
