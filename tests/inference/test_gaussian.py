"""Linear-Gaussian blocks of every shape, against dense linear algebra."""

import numpy as np
import pytest
from scipy import stats

import bayeslang
from bayeslang.inference.rewrites.plan import eliminate
from bayeslang.inference.target import Target
from bayeslang.numerics.sparse import Factorised, Pattern


def chain(rng, size):
    return np.arange(1, size), np.arange(size - 1)


def crossed(rng, size):
    return rng.integers(12, size, 8 * size), rng.integers(0, 12, 8 * size)


def tangled(rng, size):
    return rng.integers(0, size, (2, 2 * size))


def seasonal(rng, size):
    """A band, and two unknowns that touch all others."""
    rows, columns = np.tril_indices(size, -1)
    kept = (rows - columns < 12) | (columns < 2)
    return rows[kept], columns[kept]


def lattice(rng, size):
    return np.r_[1:size, 17:size], np.r_[: size - 1, : size - 17]


@pytest.mark.parametrize("size", [20, 90, 400])
@pytest.mark.parametrize("links", [chain, crossed, tangled, seasonal, lattice])
def test_sparse_factorisation(links, size):
    rng = np.random.default_rng(0)
    rows, columns = links(rng, size)
    matrix = np.zeros((size, size))
    matrix[rows, columns] = rng.normal(size=len(rows))
    matrix += matrix.T
    matrix += np.diag(np.abs(matrix).sum(1) + 0.5)
    i, j = np.nonzero(np.tril(matrix))
    pattern = Pattern(size, i, j)
    entries = np.zeros((pattern.given, 2))
    entries[pattern.slot_of(i, j)] = matrix[i, j, None] * [1, 2]
    found, b = Factorised(pattern, entries), rng.normal(size=(size, 1))
    np.testing.assert_allclose(found.log_det[0], np.linalg.slogdet(matrix)[1])
    np.testing.assert_allclose(found.colour(found.whiten(b)), np.linalg.solve(matrix, b) / [1, 2])
    np.testing.assert_allclose(found.variances()[:, 0], np.diag(np.linalg.inv(matrix)))
    inverse = found.selected_inverse()[pattern.slot_of(i, j), 0]
    np.testing.assert_allclose(inverse, np.linalg.inv(matrix)[i, j], atol=1e-12)
    white = found.whiten(np.eye(size)[..., None])[..., 0]
    np.testing.assert_allclose(white.T @ white, np.linalg.inv(matrix), atol=1e-12)


@pytest.mark.parametrize("groups", [6, 70])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_groups_with_a_slope(groups, offset):
    rng = np.random.default_rng(groups)
    group, x = np.tile(np.arange(groups), 5), rng.normal(size=5 * groups)
    y = (offset + rng.normal(size=len(x)) + x) - offset
    design = np.column_stack([np.eye(groups)[group], x])
    prior = np.diag([0.25] * groups + [9.0])
    prior[:groups, :groups] += 4
    spread = design @ prior @ design.T + 0.49 * np.eye(len(y))
    gain = prior @ design.T @ np.linalg.inv(spread)
    covariance = prior - gain @ design @ prior
    session = bayeslang.run(
        """param m ~ Normal(offset, 2); param b ~ Normal(0, 3); param a[group] ~ Normal(m, 0.5)
        observe y ~ Normal(a[group] + b * x, 0.7)""",
        data={"offset": offset, "group": group, "x": x, "y": offset + y},
    )
    contrast = covariance[0, 0] + covariance[1, 1] - 2 * covariance[0, 1]
    found = [session[e] for e in ("E(b)", "var(b)", "var(a[0] - a[1])", "log_evidence()")]
    evidence = stats.multivariate_normal.logpdf(y, cov=spread)
    np.testing.assert_allclose(
        found, [(gain @ y)[-1], covariance[-1, -1], contrast, evidence], 2e-6
    )


def test_a_predictor_far_from_zero_keeps_its_slope():
    y = np.array([1.1, 1.9, 3.2, 3.9, 5.1, 6.2])
    line = stats.linregress(np.arange(6), y)
    session = bayeslang.run(
        """param a, b ~ flat; param s in (0, inf) ~ density(1 / s)
        observe y ~ Normal(a + b * (1e9 + (1..6)), s)""",
        data={"y": y},
    )
    np.testing.assert_allclose(
        session["parameters(posterior b)"], [4, line.slope, line.stderr], 1e-5
    )


@pytest.mark.parametrize("measured", ["f[1..18]", "A @ f"])
def test_a_latent_process_is_integrated_out_through_its_covariance(measured):
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, 5, 20), rng.normal(size=18)
    rows = rng.normal(size=(18, 20)) if "A" in measured else np.eye(18, 20)
    script = f"""param ell in {{0.5, 1, 2}} ~ flat
    let K = [[exp(-((a - b) / ell) ^ 2) for b in x] for a in x] + 1e-9 * eye(20)
    param f[20] ~ MvNormal(rep(0.3, 20), K)
    observe y ~ Normal({measured}, 0.7)
    log_evidence(); E(f[20]); var(f[20])"""
    data = {"x": x, "y": y} | ({"A": rows} if "A" in measured else {})
    found = bayeslang.run(script, data=data).answers
    chances, means, variances = [], [], []
    for ell in (0.5, 1, 2):
        prior = np.exp(-(((x[:, None] - x) / ell) ** 2)) + 1e-9 * np.eye(20)
        spread, gap = rows @ prior @ rows.T + 0.49 * np.eye(18), y - 0.3 * rows.sum(1)
        gain = np.linalg.solve(spread, rows @ prior[-1])
        chances.append(stats.multivariate_normal(cov=spread).pdf(gap) / 3)
        means.append(0.3 + gain @ gap)
        variances.append(prior[-1, -1] - gain @ rows @ prior[-1])
    mean = np.average(means, weights=chances)
    variance = np.average(variances + (means - mean) ** 2, weights=chances)
    assert [a.value for a in found] == pytest.approx([np.log(sum(chances)), mean, variance])


def core_of(script):
    posterior = bayeslang.run(script).interpreter.context.posterior()
    return eliminate(posterior.joint_behind(posterior.model.unknowns[0])[1])


@pytest.mark.parametrize("groups", [5, 50])
def test_the_gradient_of_an_eliminated_block(groups):
    plan = core_of(f"""param s, e ~ HalfNormal(1); param q ~ Cauchy(0, 1); param m ~ Normal(0, 2)
    param a[{groups}] ~ Normal(m, s); let t = 1..{3 * groups}; let i = rep(1..{groups}, 3)
    observe sin(t) ~ Normal(a[i] + q * cos(t), e * exp(q * sin(t ^ 2)))""")
    target, points = Target(plan.core), np.random.default_rng(0).normal(0, 0.5, (3, 4))
    assert target.is_opaque and target.has_gradient
    steps = 1e-5 * np.eye(3)[..., None]
    slopes = [
        (target.log_density(points + h) - target.log_density(points - h)) / 2e-5 for h in steps
    ]
    np.testing.assert_allclose(target.gradient(points), slopes, 1e-5)


NOISES = {"x + s": np.add, "s * x": np.multiply, "1 + s + 0 * x": lambda s, x: 1 + s + 0 * x}
STANDARD = "param z[80] ~ Normal(0, w); let b = 0.1 + s * z"


@pytest.mark.parametrize(
    ("model", "noise"),
    [
        ("param b[80] ~ Normal(0.1, s * w); observe y ~ Normal(X @ b, e)", "x + s"),
        (f"{STANDARD}; observe y ~ Normal(X @ b, e)", "s * x"),
        (f"{STANDARD}; observe y - X @ rep(0.1, 80) ~ Normal(s * (X @ z), e)", "1 + s + 0 * x"),
    ],
)
def test_more_columns_than_rows(model, noise):
    rng = np.random.default_rng(0)
    design, y, x, w = rng.normal(size=(30, 80)), *rng.uniform(1, 2, (2, 30)), rng.uniform(1, 2, 80)
    script = f"param s in {{0.1, 0.15}} ~ flat; let e = {noise}; {model}"
    session = bayeslang.run(script, data={"X": design, "y": y, "x": x, "w": w})
    chances, means, variances = [], [], []
    for s in (0.1, 0.15):
        prior, gap = (s * w) ** 2, y - 0.1 * design.sum(1)
        spread = design * prior @ design.T + np.diag(NOISES[noise](s, x) ** 2)
        gain = np.linalg.solve(spread, design[:, 0] * prior[0])
        chances.append(stats.multivariate_normal(cov=spread).pdf(gap) / 2)
        means.append(0.1 + gain @ gap)
        variances.append(prior[0] * (1 - gain @ design[:, 0]))
    mean = np.average(means, weights=chances)
    variance = np.average(variances + (means - mean) ** 2, weights=chances)
    found = [session[e] for e in ("log_evidence()", "E(b[1])", "var(b[1])")]
    assert found == pytest.approx([np.log(sum(chances)), mean, variance])
    assert "through its covariance" in str(session.run("explain")[0])


def test_impossible_draws_leave_no_blank_in_the_table():
    script = """param m ~ Normal(0, 1000); param t, u, e ~ Gamma(0.001, 0.001)
    param a[50] ~ Normal(m, precision = t); param b[50] ~ Normal(m, precision = u)
    let i = rep(1..50, 3)
    observe sin(i) + sin((1..150) ^ 2) ~ Normal(a[i] + b[i] * cos(1..150), precision = e)"""
    session = bayeslang.run(script + "; use importance(draws = 6000); posterior")
    row = session.answers[0].value["m"]
    assert row["hpd"][0] < row["mean"] < row["hpd"][1] and row["sd"] > 0
