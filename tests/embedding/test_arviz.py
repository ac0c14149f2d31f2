import sys

import numpy as np
import pytest
from scipy import stats

import bayeslang
from bayeslang import Problem

pytestmark = pytest.mark.filterwarnings(r"ignore:\s*ArviZ is undergoing:FutureWarning")

TOWN = np.array(["Zlín", "Brno", "Brno", "Zlín", "Brno", "Zlín"])
Y = np.array([1.0, 2.0, 2.5, 0.5, 1.5, 0.0])
GROUPS = """
param mu[town] ~ Normal(0, 1)
observe y ~ Normal(mu[town], 1)
let gap = mu["Brno"] - mu["Zlín"]
predict next ~ Normal(mu["Brno"], 1)
"""


@pytest.fixture(scope="module")
def sampled():
    return bayeslang.run(GROUPS + "use hmc", {"town": TOWN, "y": Y})


def test_chains_and_labels_are_kept(sampled):
    import arviz

    exported = sampled.to_arviz()
    brno = exported.posterior["mu"].sel(mu_dim_0="Brno")
    assert brno.dims == ("chain", "draw") and brno.sizes["chain"] == 64
    np.testing.assert_array_equal(brno.values.ravel(), sampled['draws(mu["Brno"])'])
    assert exported.posterior.attrs["method"].startswith("hmc")
    table = arviz.summary(exported, round_to="none")
    np.testing.assert_allclose(table.loc[["mu[Brno]", "mu[Zlín]"], "mean"], [1.5, 0.375], atol=0.06)
    assert table["ess_bulk"].min() > 500
    assert exported.predictions["next"].values.std() == pytest.approx(1.25**0.5, rel=0.1)


def test_the_log_likelihood_belongs_to_the_same_draws(sampled):
    import arviz

    exported = sampled.to_arviz()
    means = exported.posterior["mu"].sel(mu_dim_0=TOWN).values
    np.testing.assert_allclose(exported.log_likelihood["observed"], stats.norm.logpdf(Y, means))
    np.testing.assert_array_equal(exported.observed_data["observed"], Y)
    others = np.array([Y[town == TOWN].sum() for town in TOWN]) - Y
    expected = stats.norm.logpdf(Y, others / 3, (1 + 1 / 3) ** 0.5).sum()
    score = arviz.loo(exported)
    elpd = score.elpd_loo if arviz.__version__.startswith("0.") else score.elpd
    assert elpd == pytest.approx(expected, abs=0.2)


def test_replicates_scatter_around_the_same_draws(sampled):
    exported = sampled.to_arviz(posterior_predictive=True)
    means = exported.posterior["mu"].sel(mu_dim_0=TOWN).values
    residuals = exported.posterior_predictive["observed"].values - means
    assert stats.kstest(residuals.ravel(), stats.norm.cdf).pvalue > 0.001


def test_replicates_follow_the_observed_rows():
    script = """
    param p ~ Beta(1, 1)
    observe [3, missing, 500] ~ Binomial([10, 50, 1000], p)
    observe 40 ~ Binomial(100, p)
    """
    with pytest.warns(bayeslang.Note, match="missing"):
        fit = bayeslang.run(script)
    replicates = fit.to_arviz(posterior_predictive=True).posterior_predictive["observed"]
    expected = np.array([10, 1000, 100]) * 544 / 1112
    np.testing.assert_allclose(replicates.mean(["chain", "draw"]), expected, rtol=0.03)


def test_named_quantities_share_their_draws(sampled):
    exported = sampled.to_arviz(["mu", "gap"], log_likelihood=False)
    mu = exported.posterior["mu"].values
    np.testing.assert_allclose(exported.posterior["gap"], mu[..., 0] - mu[..., 1])
    assert "log_likelihood" not in exported


def test_an_exact_posterior_is_one_chain_of_independent_draws():
    script = "model m { param p ~ Beta(1, 1); for k in [3, 5] { observe k ~ Binomial(10, p) } }"
    exported = bayeslang.run(script).to_arviz(model="m")
    (draws,) = exported.posterior["p"].values
    assert stats.kstest(draws, stats.beta(9, 13).cdf).pvalue > 0.001
    expected = stats.binom.logpmf([3, 5], 10, draws[:, None])
    np.testing.assert_allclose(exported.log_likelihood["observed"][0], expected)


def test_axes_words_and_awkward_names():
    exported = bayeslang.run("""
        param b[[2020, 2021], 3] ~ Normal(4, 0.01)
        param state ~ Categorical({bad: 0.2, good: 0.8})
        param draw ~ Beta(1, 1)
    """).to_arviz()
    b, state = exported.posterior["b"], exported.posterior["state"]
    assert b.sel(b_dim_0=2021, b_dim_1=1).values.mean() == pytest.approx(4, abs=0.01)
    words = np.array(state.attrs["levels"])[state.values.astype(int)]
    assert (words == "good").mean() == pytest.approx(0.8, abs=0.03)
    assert "draw_" in exported.posterior
    assert "log_likelihood" not in exported and "observed_data" not in exported


def test_a_multivariate_row_has_one_log_likelihood():
    y = np.array([[1.0, 2.0], [0.0, 1.0], [2.0, 2.0]])
    script = "param m[2] ~ Normal(0, 1)\nobserve y ~ MvNormal(m, eye(2))"
    exported = bayeslang.run(script, {"y": y}).to_arviz(posterior_predictive=True)
    expected = stats.norm.logpdf(y, exported.posterior["m"].values[:, :, None]).sum(-1)
    np.testing.assert_allclose(exported.log_likelihood["observed"], expected)
    np.testing.assert_array_equal(exported.observed_data["observed"], y.ravel())
    assert exported.posterior_predictive["observed"].dims == ("chain", "draw", "cell")


def test_a_huge_log_likelihood_is_refused():
    script = "param m ~ Normal(0, 1)\nobserve y ~ Normal(m, 1)"
    fit = bayeslang.run(script, {"y": np.ones(50_000)})
    with pytest.raises(Problem, match="log_likelihood=False"):
        fit.to_arviz()
    draws = fit.to_arviz(log_likelihood=False).posterior["m"].values
    assert draws.mean() == pytest.approx(1, abs=0.001)


@pytest.mark.parametrize(
    ("options", "words"),
    [({}, "no parameter"), ({"names": ["xx"]}, "Did you mean x"), ({"model": "x"}, "a model")],
)
def test_a_wrong_request_is_a_problem(options, words):
    with pytest.raises(Problem, match=words):
        bayeslang.run("let x = 1").to_arviz(**options)


def test_without_arviz_the_problem_names_the_extra(sampled, monkeypatch):
    monkeypatch.setitem(sys.modules, "arviz", None)
    with pytest.raises(Problem, match=r"bayeslang\[arviz\]"):
        sampled.to_arviz()


def test_a_regression_exports_what_its_summary_shows():
    x = np.arange(20.0)
    data = {"d": {"x": x, "y": 3 + 2 * x + np.sin(x**2) / 10}}
    exported = bayeslang.run("let m = regress(y ~ x, d)", data).to_arviz(model="m")
    assert list(exported.posterior.data_vars) == ["coef", "sigma"]
    slope = exported.posterior["coef"].sel(coef_dim_0="x").values
    assert abs(slope.mean() - np.polyfit(x, data["d"]["y"], 1)[0]) < slope.std()
