"""The structured priors, against dense algebra on the covariance that defines each."""

import numpy as np
import pytest
from language.scripting import outputs, value
from scipy import integrate, linalg, stats

from bayeslang.errors import Problem

N = 9
Y = np.array([2.0, 1, -1, 0, -3, 0.5, 1.5, -0.7, 0.2])
# Two parts, a border that is listed both ways, one of an area with itself, and islands 5 and 9.
FROM, TO = [1, 2, 3, 1, 2, 6, 7, 7], [2, 3, 4, 3, 1, 7, 8, 7]
SETUP = f"let y = {Y.tolist()}; let a = {FROM}; let b = {TO}\n"


def icar(a=FROM, b=TO, n=N):
    adjacent = np.zeros((n, n))
    adjacent[np.subtract(a, 1), np.subtract(b, 1)] = 1
    adjacent = np.maximum(adjacent, adjacent.T)
    return linalg.pinvh(np.diag(adjacent.sum(1)) - adjacent, 1e-9)


def bym2(share):
    smooth = np.eye(N)
    for part in ([0, 1, 2, 3], [5, 6, 7]):
        own = icar()[np.ix_(part, part)]
        smooth[np.ix_(part, part)] = own / stats.gmean(np.diag(own))
    return share * smooth + (1 - share) * np.eye(N)


def filtered(weights, start_sd, sd):
    """The covariance of a series whose first values are independent."""
    k = len(weights) - 1
    rows = linalg.toeplitz(np.pad(weights, (0, N - k - 1)), np.eye(N)[0]) / sd
    rows[:k] = np.eye(N)[:k] / start_sd
    return linalg.inv(rows.T @ rows)


def autoregression(coef):
    companion = linalg.companion([1, *np.negative(coef)])
    state = linalg.solve_discrete_lyapunov(companion, np.diag(np.eye(len(coef))[0]))
    return linalg.toeplitz([(np.linalg.matrix_power(companion, k) @ state)[0, 0] for k in range(N)])


COVARIANCES = {
    "ZeroSumNormal(s)": lambda s: s**2 * (np.eye(N) - 1 / N),
    "RandomWalk(s, start = Normal(0, 3))": lambda s: filtered([1, -1], 3, s),
    "RandomWalk(s, 3, Normal(0, 3))": lambda s: filtered([1, -3, 3, -1], 3, s),
    "Seasonal(4, s, Normal(0, 2))": lambda s: filtered([1, 1, 1, 1], 2, s),
    "AR(0.7, s)": lambda s: s**2 * autoregression([0.7]),
    "AR([0.5, -0.4, 0.3], s)": lambda s: s**2 * autoregression([0.5, -0.4, 0.3]),
    "ICAR(a, b, s)": lambda s: s**2 * icar(),
    "BYM2(a, b, s, 0.6)": lambda s: s**2 * bym2(0.6),
    "BYM2(a, b, s, 0)": lambda s: s**2 * bym2(0),
}
each_family = pytest.mark.parametrize("family", COVARIANCES)


def normal(covariance):
    return stats.multivariate_normal(np.zeros(len(covariance)), covariance, allow_singular=True)


@each_family
def test_the_prior_has_its_covariance(family):
    found = value(f"{SETUP}let s = 1.5; param x[{N}] ~ {family}; cov(posterior x)")
    assert np.allclose(found, COVARIANCES[family](1.5))


@each_family
def test_a_prediction_has_it_too(family):
    found = outputs(f"{SETUP}let s = 1.5; predict x[{N}] ~ {family}; var(x @ y)")[-1].value
    assert abs(found.value - Y @ COVARIANCES[family](1.5) @ Y) < 1e-7 + 3 * found.error


@each_family
def test_the_density(family):
    covariance = COVARIANCES[family](1.5)
    point = covariance @ Y
    found = value(f"{SETUP}let s = 1.5; logpdf({family}, {point.tolist()})")
    assert found == pytest.approx(normal(covariance).logpdf(point))


@each_family
def test_the_evidence_and_the_scale(family):
    def density(s):
        return stats.halfnorm(0, 2).pdf(s) * normal(COVARIANCES[family](s) + np.eye(N)).pdf(Y)

    mass, moment = (integrate.quad(lambda s, k=k: s**k * density(s), 0, 15)[0] for k in (0, 1))
    model = f"param s ~ HalfNormal(2); param x[{N}] ~ {family}; observe y ~ Normal(x, 1)"
    found = value(f"{SETUP}{model}; [log_evidence(), E(s)]")
    assert found == pytest.approx([np.log(mass), moment / mass], rel=1e-4)


@each_family
def test_an_element_that_was_seen(family):
    covariance = COVARIANCES[family](1.5)
    found = value(f"{SETUP}let s = 1.5; param x[{N}] ~ {family}; observe x[2] == 1; E(x)")
    assert found == pytest.approx(covariance[1] / covariance[1, 1], abs=1e-7)


@each_family
def test_rows_of_a_matrix_are_independent(family):
    model = f"param x[2, {N}]; for s in 1..2 {{ prior x[s, :] ~ {family} }}"
    found = value(f"{SETUP}{model}; observe y ~ Normal(x[1, :] + x[2, :], 1); E(x[2, :])")
    first, second = COVARIANCES[family](1), COVARIANCES[family](2)
    assert found == pytest.approx(second @ linalg.solve(first + second + np.eye(N), Y), abs=1e-7)


@pytest.mark.parametrize("family", [name for name in COVARIANCES if "(a, b" not in name])
def test_a_distribution_with_a_size_has_moments_and_draws(family):
    sized = f"{SETUP}let s = 1.5; let F = {family[:-1]}, size = {N})"
    covariance = COVARIANCES[family]
    assert np.allclose(value(f"{sized}; cov(F)"), covariance(1.5))
    sums = np.array(value(f"{sized}; sample(F, 2000)")) @ Y
    assert stats.kstest(sums / np.sqrt(Y @ covariance(1.5) @ Y), "norm").pvalue > 1e-4


def test_a_long_map_in_many_parts():
    rng, n = np.random.default_rng(0), 120
    a = rng.integers(1, n - 3, 130)
    b, y = a + rng.integers(1, 4, len(a)), rng.normal(size=n)
    prior, script = 4 * icar(a, b, n), f"param x[{n}] ~ ICAR({a.tolist()}, {b.tolist()}, 2)\n"
    script += f"observe {y.tolist()} ~ Normal(x, 1)\n"
    gain = prior @ linalg.inv(prior + np.eye(n))
    assert np.allclose(value(script + "E(x)"), gain @ y)
    assert np.allclose(value(script + "sd(posterior x)"), np.sqrt(np.diag(gain).clip(0)), atol=1e-6)
    assert value(script + "log_evidence()") == pytest.approx(normal(prior + np.eye(n)).logpdf(y))


def test_areas_go_by_their_labels():
    script = 'param x[["n", "e", "s"]] ~ ICAR(["n", "s"], ["s", "e"], 1); var(x["s"])'
    assert value(script) == pytest.approx(icar([1, 2], [2, 3], 3)[1, 1])


def test_a_forecast_goes_on_from_the_last_value():
    model = "param x[3] ~ RandomWalk(2, start = Point(5))\n"
    model += "predict next[4] ~ RandomWalk(2, start = Normal(x[3], 2))\n"
    assert value(model + "[E(next[4]), var(next[4])]") == pytest.approx([5, 6 * 4])


def test_an_unknown_coefficient():
    def density(rho):
        return normal(autoregression([rho])).pdf(Y - 1) / 2

    mass, moment = (integrate.quad(lambda r, k=k: r**k * density(r), -1, 1)[0] for k in (0, 1))
    found = value(f"{SETUP}param r ~ Uniform(-1, 1); observe y ~ AR(r, 1, mean = 1); E(r)")
    assert found == pytest.approx(moment / mass, rel=1e-4)


REFUSALS = {
    "param x ~ RandomWalk(1)": "type",
    "sample(ZeroSumNormal(1))": "type",
    "param x[2] ~ Seasonal(4, 1); E(x)": "value",
    "predict x[5] ~ RandomWalk(1)": "improper",
    "param x[9] ~ RandomWalk(1); observe y ~ Normal(x, 1); log_evidence()": "improper",
    "param c ~ flat; param x[9] ~ RandomWalk(1); observe y ~ Normal(c + x, 1); E(c)": "improper",
    "AR([0.6, 0.5], 1)": "value",
    "ZeroSumNormal(-1)": "value",
    "param x[4] ~ ICAR(a, b, 1)": "value",
    "param s ~ Normal(0, 1); param x[9] ~ ICAR(a, b, s); E(x)": "value",
    "param x[3] in (0, 1) ~ ZeroSumNormal(1); E(x)": "type",
    "observe [1, 2] ~ ZeroSumNormal(1)": "impossible",
    "RandomWalk(1, start = Poisson(2))": "type",
}


@pytest.mark.parametrize(("script", "kind"), REFUSALS.items())
def test_refusal(script, kind):
    assert pytest.raises(Problem, outputs, SETUP + script).value.kind == kind


LONG = 50
RING = np.roll(np.eye(LONG), 1, 1) + np.roll(np.eye(LONG), -1, 1)
WAVE = np.sin(np.arange(LONG))
SPARSE = f"let W = {RING.tolist()}; let y = {WAVE.tolist()}; let I = eye({LONG})\n"
PRECISIONS = {
    "r * (3 * I + W @ W - 2 * W)": lambda r: r * (3 * np.eye(LONG) + RING @ RING - 2 * RING),
    "2 * I + (1 - 2 * r) * W": lambda r: 2 * np.eye(LONG) + (1 - 2 * r) * RING,
}


@pytest.mark.parametrize("matrix", PRECISIONS)
def test_a_sparse_precision(matrix):
    def density(r):
        return normal(linalg.inv(PRECISIONS[matrix](r)) + np.eye(LONG)).pdf(WAVE) * 6 * r * (1 - r)

    mass, moment = (integrate.fixed_quad(np.vectorize(f), 0, 1, n=60)[0]
                    for f in (density, lambda r: r * density(r)))  # fmt: skip
    family = f"MvNormal(rep(1, {LONG}), precision = {matrix})"
    model = f"{SPARSE}param r ~ Beta(2, 2); param x ~ {family}; observe y + 1 ~ Normal(x, 1)\n"
    assert value(model + "[log_evidence(), E(r)]") == pytest.approx(
        [np.log(mass), moment / mass], rel=1e-4
    )
    covariance = linalg.inv(PRECISIONS[matrix](0.3))
    assert np.allclose(value(f"{SPARSE}let r = 0.3; cov({family})"), covariance)
    found = value(f"{SPARSE}let r = 0.3; logpdf({family}, y + 1)")
    assert found == pytest.approx(normal(covariance).logpdf(WAVE))


def test_a_wishart_precision_is_conjugate():
    rows = np.array([[1.0, 2], [0, -1], [3, 1]])
    model = (
        f"param P ~ Wishart(4, eye(2)); observe {rows.tolist()} ~ MvNormal([0, 0], precision = P)"
    )
    assert np.allclose(value(model + "; E(P)"), 7 * linalg.inv(np.eye(2) + rows.T @ rows))


LINE = list(range(1, 46))
LONG_COVARIANCES = {
    "ZeroSumNormal(2)": 4 * (np.eye(LONG) - 1 / LONG),
    f"ICAR({LINE[:-1]}, {LINE[1:]}, 2)": 4 * icar(LINE[:-1], LINE[1:], LONG),
}


@pytest.mark.parametrize("family", LONG_COVARIANCES, ids=["zero sum", "map with islands"])
def test_rows_are_left_out_under_a_sum_to_zero(family):
    y = 2 * WAVE + 0.3
    precision = linalg.inv(LONG_COVARIANCES[family] + 0.25 * np.eye(LONG))
    sds = np.diag(precision) ** -0.5
    script = f"param x[{LONG}] ~ {family}; observe {y.tolist()} ~ Normal(x, 0.5); loo().elpd"
    found = outputs(script)[-1].value
    expected = stats.norm.logpdf(precision @ y * sds**2, 0, sds).sum()
    assert abs(found.value - expected) < 3 * found.error < 3


def test_an_island_is_summarised_with_the_other_areas():
    script = f"{SETUP}param s ~ HalfNormal(1); param x[{N}] ~ ICAR(a, b, s)\n"
    table = value(script + "observe y ~ Normal(x, 1); posterior")
    assert (table["x[5]"]["mean"], table["x[5]"]["sd"]) == (0, 0)
    assert sum(table[f"x[{i}]"]["mean"] for i in (6, 7, 8)) == pytest.approx(0, abs=1e-6)
    assert table["x[1]"]["mean"] > 0 > table["x[3]"]["mean"]


def test_a_sampler_takes_a_map_in_whitened_coordinates():
    model = (
        f"{SETUP}param s ~ LogNormal(0, 0.3); param x[{N}] ~ ICAR(concat(a, 4), concat(b, 1), s)\n"
    )
    model += "observe y ~ Normal(x, 1)\n"
    for query in ("E(x[1] * s)", "log_evidence()"):
        found = outputs(f"{model}use hmc\n{query}")[-1].value
        assert abs(found.value - value(model + query)) < 3 * found.error
