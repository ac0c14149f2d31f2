"""Collapsed Gibbs on small crossed models, against dense algebra on a grid of their scales."""

import numpy as np
import pytest
from scipy import special, stats

import bayeslang
from bayeslang.inference.methods.crossed import structure
from bayeslang.numerics import sparse

LEVELS = 8
B = f"param b[{LEVELS}] ~ Normal(0, 0.8)"
FORMS = [  # of one model, with the deviation of the first level in each
    (f"param a[{LEVELS}] ~ Normal(0, s); {B}", "m + a[i] + b[j]", "a[1]"),
    (f"param a[{LEVELS}] ~ Normal(m, s); {B}", "a[i] + b[j]", "a[1] - m"),
    (f"param a[{LEVELS}] ~ Normal(0, 1); {B}", "m + s * a[i] + b[j]", "s * a[1]"),
    (
        f"param a[2 * {LEVELS}] ~ Normal(0, concat(rep(s, {LEVELS}), rep(0.8, {LEVELS})))",
        f"m + a[i] + a[{LEVELS} + j]",
        "a[1]",
    ),
]


@pytest.fixture(autouse=True)
def small_counts_as_large(monkeypatch):
    monkeypatch.setattr(structure, "LARGE", LEVELS)
    monkeypatch.setattr(structure, "_SMALL", 2)


def truth(i, j, y):
    """The means of s, e, m and the first deviation."""
    s, e = (x.ravel() for x in np.meshgrid(np.arange(0.04, 4.5, 0.08), np.arange(0.2, 2.2, 0.04)))
    design = np.c_[np.ones(len(y)), np.eye(LEVELS)[i], np.eye(LEVELS)[j]]
    sds = np.c_[2 + 0 * s, np.outer(s, np.ones(LEVELS)), np.full((len(s), LEVELS), 0.8)]
    precision = (
        design.T @ design / e[:, None, None] ** 2 + np.eye(len(design.T)) / sds[:, None] ** 2
    )
    pull = y @ design / e[:, None] ** 2
    means = np.linalg.solve(precision, pull[..., None])[..., 0]
    logs = ((pull * means).sum(1) - y @ y / e**2 - np.linalg.slogdet(precision)[1]) / 2
    logs += stats.halfnorm.logpdf(s) + stats.halfnorm.logpdf(e)
    weights = special.softmax(logs - LEVELS * np.log(s) - len(y) * np.log(e))
    return weights @ np.c_[s, e, means[:, :2]]


def errors_off(seed, offset=0.0, ess=600, method="gibbs"):
    rng, (effects, mean, first) = np.random.default_rng(seed), FORMS[seed % len(FORMS)]
    cells = rng.choice(LEVELS**2, rng.integers(44, 60), replace=False)
    (i, j), (a, b) = np.divmod(cells, LEVELS), rng.normal(size=(2, LEVELS))
    y = rng.normal(rng.normal(0, 2) + rng.uniform(0, 1.5) * a[i] + 0.8 * b[j], 0.8)
    script = f"""use auto(ess = {ess}); param s, e ~ HalfNormal(1); param m ~ Normal({offset}, 2)
    {effects}; observe y ~ Normal({mean}, e); E([s, e, m - {offset}, {first}])"""
    data = {"i": i + 1, "j": j + 1, "y": y + offset}
    (found,) = bayeslang.run(script, data=data, seed=seed).answers
    assert found.method == method
    return np.abs(found.value - truth(i, j, y)) / found.error


def test_the_truth_lies_within_three_errors():
    off = np.array([errors_off(seed) for seed in range(24)])
    assert (off > 3).sum() <= stats.binom.ppf(0.999, off.size, 0.01)
    assert 0.5 < np.sqrt(np.mean(off**2)) < 1.4


def test_data_far_from_zero_keep_their_digits():
    assert np.median(errors_off(0, offset=1e8)) < 3


def test_chains_hand_over_where_a_part_of_the_posterior_cannot_be_factorised(monkeypatch):
    monkeypatch.setattr(sparse, "_LEAST_PIVOT", 0.05)  # which fails for the larger values of s
    assert (errors_off(0, method="quadrature") < 3).all()
