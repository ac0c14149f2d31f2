"""Questions whose answer lies where the posterior has no draws."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import bayeslang
from bayeslang.cli import main


def answer(script, **data):
    return bayeslang.run(script, data=data).answers[-1]


def is_near(found, truth):
    return (np.abs(np.subtract(found.value, truth)) <= 3 * np.asarray(found.error) + 1e-7).all()


@pytest.mark.parametrize("seed", range(3))
def test_loo_leaves_out_the_only_sighting_at_a_site(seed):
    rng = np.random.default_rng(seed)
    y = rng.random((40, 3)) < 0.4 * (rng.random((40, 1)) < 0.6)
    script = """param psi ~ Beta(2, 2); param z[40] ~ Bernoulli(psi)
    observe y ~ Bernoulli(0.4 * z[site]); loo().elpd"""
    psi = (np.arange(2000) + 0.5) / 2000

    def log_evidence(kept):
        if_there = np.where(kept, np.where(y, 0.4, 0.6), 1).prod(1)[:, None]
        sites = psi * if_there + (1 - psi) * ~(y & kept).any(1)[:, None]
        return special.logsumexp(np.log(sites).sum(0) + stats.beta.logpdf(psi, 2, 2))

    without = [log_evidence(np.arange(120).reshape(40, 3) != row) for row in range(120)]
    truth = 120 * log_evidence(True) - sum(without)
    assert is_near(answer(script, y=1.0 * y.ravel(), site=np.repeat(np.arange(1, 41), 3)), truth)


def test_loo_leaves_out_the_value_that_sets_a_limit():
    script = "param t ~ Pareto(1, 1); observe y ~ Uniform(0, t); loo().pointwise[60]"
    found = answer(script, y=np.append(np.arange(1, 60) / 10, 6.3))
    assert is_near(found, np.log(60 / 61 * 5.9**60 / 6.3**61))


def test_a_bayes_factor_for_a_point_far_from_the_draws():
    y = 5 + np.sin(np.arange(12))

    def joint(b):
        return stats.logistic.pdf(y, b).prod() * stats.norm.pdf(b, 0, 3)

    truth = joint(0) / integrate.quad(joint, 0, 10, epsabs=0)[0] / stats.norm.pdf(0, 0, 3)
    script = """param b ~ Normal(0, 3); observe y ~ Logistic(b, 1)
    use hmc; log((test b == 0).bayes_factor)"""
    assert is_near(answer(script, y=y), np.log(truth))


def test_loo_integrates_out_an_effect_that_each_row_has_to_itself():
    rng = np.random.default_rng(1)
    y, k = rng.binomial(30, rng.beta(2, 5, 25)), (np.arange(4000) + 0.5) / 100
    logs = stats.betabinom.logpmf(y[:, None], 30, 2, k)
    weights = logs.sum(0) + stats.expon.logpdf(k, 0, 5)
    truth = (special.logsumexp(weights) - special.logsumexp(weights - logs, 1)).sum()
    script = """param k ~ Exponential(0.2); param rate[25] ~ Beta(2, k)
    observe y ~ Binomial(30, rate); loo().elpd"""
    found = answer(script, y=y)
    assert is_near(found, truth) and found.error < 0.1


def test_the_risk_at_a_state_of_zero_prior_density():
    script = """param p ~ Beta(2, 2); predict x ~ Binomial(16, p)
    (decide a in [0, 1] given x loss (a - p) ^ 2).risk(0)"""
    assert is_near(answer(script), (2 / 20) ** 2)


def test_an_interval_by_laplace_owns_up_to_its_error():
    script = "param t ~ Beta(1, 1); observe 9 ~ Binomial(10, t); use laplace; interval(t)"
    assert is_near(answer(script), stats.beta.interval(0.95, 10, 2))


def by_grid(logs, log_prior):
    """Each row's score, from its log likelihood (a row) on a grid of the parameters."""
    whole = logs.sum(0) + log_prior
    return special.logsumexp(whole) - special.logsumexp(whole - logs, 1)


RATE = (np.arange(4000) + 0.5) / 200
RATE_PRIOR = stats.gamma.logpdf(RATE, 2, scale=1 / 4)


@pytest.mark.parametrize("count", [6, 60])
@pytest.mark.parametrize(
    "events",
    [
        "predict t[len(lo)] ~ Exponential(rate); observe lo < t <= hi",
        "predict t[len(lo) + 2] ~ Exponential(rate); observe lo < t[1..len(lo)] <= hi",
        "factor log(cdf(Exponential(rate), hi) - cdf(Exponential(rate), lo))",
    ],
)
def test_a_range_is_one_row(events, count):
    lo = np.floor(np.random.default_rng(count).exponential(2, count))
    logs = np.vstack([np.log(RATE) - RATE * 1.2, -RATE * lo[:, None] + np.log(-np.expm1(-RATE))])
    script = f"""param rate ~ Gamma(2, 4); observe 1.2 ~ Exponential(rate); {events}
    loo().pointwise"""
    found = answer(script, lo=lo, hi=lo + 1)
    assert is_near(found, by_grid(logs, RATE_PRIOR)) and found.error.max() < 0.1


def test_counts_known_only_to_pass_a_limit():
    cut = np.array([0, 2, 1, 4])
    logs = np.vstack([stats.poisson.logpmf(3, RATE), stats.poisson.logsf(cut[:, None], RATE)])
    script = """param rate ~ Gamma(2, 4); observe 3 ~ Poisson(rate)
    predict k[4] ~ Poisson(rate); observe k > cut; """
    assert is_near(answer(script + "loo().pointwise", cut=cut), by_grid(logs, RATE_PRIOR))
    weights = special.softmax(logs.sum(0) + RATE_PRIOR)
    truth = np.log(np.exp(logs) @ weights) - (logs**2 @ weights - (logs @ weights) ** 2)
    assert is_near(answer(script + "waic().pointwise", cut=cut), truth)


def test_an_event_that_is_no_range_is_a_row_too():
    m, cut = np.linspace(-6, 6, 2001), np.array([0.0, 1.0, -0.5])
    logs = stats.norm.logsf(cut[:, None], m, 2**0.5)
    script = """param m ~ Normal(0, 1); predict a[3] ~ Normal(m, 1); predict b[3] ~ Normal(0, 1)
    observe a > b + cut; loo().elpd"""
    assert is_near(answer(script, cut=cut), by_grid(logs, stats.norm.logpdf(m)).sum())


@pytest.mark.parametrize(
    ("factor", "rows"),
    [
        ("-sum(b ^ 2)", 0),
        ("-abs(b)", 0),
        ("logpdf(Normal(0, 2), b)", 0),
        ("-(b[2..3] - b[1..2]) ^ 2", 0),
        ("-(b[1] - [1, 2]) ^ 2", 2),
        ("log(logistic(b[[1, 2, 3, 1]] - b[[2, 3, 1, 3]]))", 4),
    ],
)
def test_only_a_vector_factor_of_data_has_rows(factor, rows):
    script = f"""param b[3] ~ Normal(0, 1); factor {factor}
    observe sin(1..45) ~ Normal(sum(b), 1); len(waic().pointwise)"""
    assert answer(script).value == 45 + rows


@pytest.mark.parametrize(
    ("effects", "size"),
    [
        ("param o[30] ~ Normal(0, s); let eta = 1 + o", 1),
        ("param o[30] ~ Normal(0, 1); let eta = 1 + s * o", 1),
        ("param o[15] ~ Normal(1, s); let eta = o[ceil((1..30) / 2)]", 2),
    ],
)
def test_loo_with_an_effect_for_each_row_or_pair(effects, size):
    rng = np.random.default_rng(size)
    y = rng.poisson(np.exp(1 + rng.normal(0, 1.2, (30 // size, 1))), (30 // size, size))
    s, z = (np.arange(150) + 0.5) / 40, np.linspace(-7, 7, 701)
    cells = stats.poisson.logpmf(y[..., None, None], np.exp(1 + s[:, None] * z))
    groups = cells.sum(1, keepdims=True) + stats.norm.logpdf(z, 0, 1) + np.log(z[1] - z[0])
    whole = special.logsumexp(groups, -1)
    rows = (whole - special.logsumexp(groups - cells, -1)).reshape(30, -1)
    truth = by_grid(rows, whole.sum((0, 1)) - rows.sum(0) - s**2 / 2).sum()
    script = f"""param s ~ HalfNormal(1); {effects}; observe y ~ Poisson(log_rate = eta)
    predict again ~ Poisson(log_rate = eta); loo().elpd"""
    found = answer(script, y=y.ravel())
    assert is_near(found, truth) and found.error < 0.7


@pytest.mark.parametrize(
    "prior",
    [
        "param x[60] ~ MvNormal(rep(0, 60), [[min(i, j) for j in 1..60] for i in 1..60])",
        "param x[60] ~ flat; factor -x[1] ^ 2 / 2; factor -(x[2..60] - x[1..59]) ^ 2 / 2",
    ],
)
def test_loo_of_a_walk_that_is_measured_closely(prior):
    y = np.random.default_rng(0).normal(0, 1, 60).cumsum()
    covariance = np.minimum.outer(np.arange(1.0, 61), np.arange(1.0, 61))
    precision = np.linalg.inv(covariance + 0.01 * np.eye(60))
    own = np.diag(precision)
    truth = stats.norm.logpdf(precision @ y / own, 0, own**-0.5).sum()
    found = answer(f"{prior}; observe y ~ Normal(x, 0.1); loo().elpd", y=y)
    assert is_near(found, truth) and found.error < 0.2


def test_an_outlier_is_refitted_under_a_sampler():
    y, m = np.append(np.sin(np.arange(12)), 25), np.linspace(-8, 12, 4001)
    truth = by_grid(stats.norm.logpdf(y[:, None], m), stats.t.logpdf(m, 4)).sum()
    script = "param m ~ StudentT(4, 0, 1); observe y ~ Normal(m, 1); use hmc; loo().elpd"
    found = answer(script, y=y)
    assert is_near(found, truth) and found.error < 1.5


@pytest.mark.parametrize(("centre", "verdict"), [(0.01, "No winner"), (3, "a predicts best.")])
def test_no_winner_is_named_within_a_standard_error(centre, verdict, tmp_path, capsys):
    (tmp_path / "two.bayes").write_text(f"""
        model a {{ observe sin(1..20) ~ Normal(0, 1) }}
        model b {{ observe sin(1..20) ~ Normal({centre}, 1) }}
        compare_loo([a, b])""")
    main(["run", str(tmp_path / "two.bayes")])
    assert verdict in capsys.readouterr().out


def test_loo_of_normal_rows_with_nearly_as_many_coefficients():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(50, 45)), rng.normal(0, 5, 50)
    precision = np.linalg.inv(x @ x.T + 0.09 * np.eye(50))
    own = np.diag(precision)
    script = "param b[45] ~ Normal(0, 1); observe y ~ Normal(X @ b, 0.3); loo().pointwise"
    truth = stats.norm.logpdf(precision @ y / own, 0, own**-0.5)
    assert is_near(answer(script, y=y, X=x), truth)


def test_loo_with_a_spike_and_slab_for_each_row():
    y, share = 4 * np.sin(np.arange(50)) ** 5, (np.arange(4000) + 0.5) / 4000
    cases = stats.norm.pdf(y[:, None, None], 0, [1, 10**0.5])
    logs = np.log((cases * np.column_stack([share, 1 - share])).sum(-1))
    script = """param w ~ Beta(1, 1); param o[50] ~ Mixture([w, 1 - w], [Point(0), Normal(0, 3)])
    observe y ~ Normal(o, 1); loo().elpd"""
    found = answer(script, y=y)
    assert is_near(found, by_grid(logs, 0).sum()) and found.error < 0.2
