"""Linear-Gaussian blocks of every shape, against dense linear algebra."""

import numpy as np
import pytest
from scipy import stats

import bayeslang
from bayeslang.numerics.sparse import Factorised, Pattern


def chain(rng, size):
    return np.arange(1, size), np.arange(size - 1)


def crossed(rng, size):
    return rng.integers(12, size, 8 * size), rng.integers(0, 12, 8 * size)


def tangled(rng, size):
    return rng.integers(0, size, (2, 2 * size))


@pytest.mark.parametrize("links", [chain, crossed, tangled])
def test_sparse_factorisation(links):
    rng, size = np.random.default_rng(0), 90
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
