"""Models, and data simulated from them."""

from pathlib import Path

import numpy as np

LINEAR = """
param intercept ~ flat
param coef[len(X[1, :])] ~ flat
param sigma in (0, inf) ~ density(1 / sigma)
observe y ~ Normal(intercept + X @ coef, sigma)
"""
LOGISTIC = """
param intercept ~ Normal(0, 5)
param coef[len(X[1, :])] ~ Normal(0, 5)
observe y ~ Bernoulli(logit = intercept + X @ coef)
"""
_GROUP_EFFECTS = """
param mu, slope ~ Normal(0, 5)
param tau ~ HalfNormal(2)
param effect[group] ~ Normal(mu, tau)
"""
GROUPED = f"""{_GROUP_EFFECTS}param sigma ~ HalfNormal(2)
observe y ~ Normal(effect[group] + slope * x, sigma)
"""
GROUPED_LOGISTIC = f"{_GROUP_EFFECTS}observe y ~ Bernoulli(logit = effect[group] + slope * x)\n"
WALK = """
data n = len(y)
param step, noise ~ HalfNormal(2)
param level[n]
prior level[1] ~ Normal(0, 10)
prior level[2..n] ~ Normal(level[1..n - 1], step)
observe y ~ Normal(level, noise)
"""
COUNT_WALK = """
data n = len(y)
param step ~ HalfNormal(0.5)
param level[n]
prior level[1] ~ Normal(0, 3)
prior level[2..n] ~ Normal(level[1..n - 1], step)
observe y ~ Poisson(log_rate = level)
"""
CROSSED_LOGISTIC = f"""{_GROUP_EFFECTS}param spread ~ HalfNormal(2)
param ease[item] ~ Normal(0, spread)
observe y ~ Bernoulli(logit = effect[group] + ease[item] + slope * x)
"""
FROM_FILE = """
data d = read("rows.csv")
data y = d.y
data X = columns(d.a, d.b, d.c)
"""
_ROWS_PER_GROUP, _TRIALS_PER_GROUP, _ITEMS = 10, 50, 40


def linear(rows, seed=0, columns=10):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns))
    return {"X": X, "y": rng.normal(0.5 + X @ np.linspace(-1, 1, columns), 2)}


def logistic(rows, seed=0, columns=10):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns))
    return {"X": X, "y": _outcomes(0.5 + X @ np.linspace(-1, 1, columns), rng)}


def grouped(rows, seed=0):
    rng = np.random.default_rng(seed)
    predictors, mean = _groups(rows, rows // _ROWS_PER_GROUP, rng)
    return predictors | {"y": rng.normal(mean, 1)}


def grouped_logistic(rows, seed=0):
    rng = np.random.default_rng(seed)
    predictors, log_odds = _groups(rows, rows // _TRIALS_PER_GROUP, rng)
    return predictors | {"y": _outcomes(log_odds, rng)}


def walk(rows, seed=0):
    rng = np.random.default_rng(seed)
    return {"y": rng.normal(rng.normal(0, 0.3, rows).cumsum(), 1)}


def count_walk(rows, seed=0):
    rng = np.random.default_rng(seed)
    level = np.abs(rng.normal(0, 0.05, rows).cumsum() % 4 - 2)  # reflected, to keep counts small
    return {"y": rng.poisson(np.exp(1 + level))}


def crossed_logistic(rows, seed=0):
    rng = np.random.default_rng(seed)
    predictors, log_odds = _groups(rows, rows // _ROWS_PER_GROUP, rng)
    item = rng.integers(0, _ITEMS, rows)
    ease = rng.normal(0, 0.7, _ITEMS)[item]
    return predictors | {"item": 1.0 + item, "y": _outcomes(log_odds + ease, rng)}


def measurements(rows, seed=0):
    return {"y": np.random.default_rng(seed).normal(1, 2, rows)}


def counts(rows, seed=0):
    return {"y": np.random.default_rng(seed).poisson(3, rows).astype(float)}


def write_file(regression, rows, folder):
    """Writes what `FROM_FILE` reads, and returns the data."""
    data = regression(rows, columns=3)
    table = np.column_stack([data["y"], data["X"]])
    np.savetxt(Path(folder, "rows.csv"), table, "%.7g", ",", header="y,a,b,c", comments="")
    return data


def _groups(rows, count, rng):
    group, x = rng.permutation(rows) % count, rng.standard_normal(rows)
    return {"group": group + 1.0, "x": x}, rng.normal(0.3, 0.8, count)[group] + 0.5 * x


def _outcomes(log_odds, rng):
    return (rng.logistic(log_odds) > 0).astype(float)
