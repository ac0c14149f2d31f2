"""Simulation-based calibration of regress under its default priors (Talts et al. 2018).

Parameters are drawn from those priors, here written out in NumPy for an outcome of unit scale, and
data from the parameters. The posterior probability below each true value should then be uniform.

The defaults take their centre and scale from the outcome, so the strict check fits the statements
that regress writes for an outcome of unit scale. The check "as used" lets each simulated outcome
set its own; its prior is then not the one that was drawn from, and only coverage is expected.

    python tests/regression/calibration.py 500
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
from scipy import special, stats

from bayeslang.errors import Source
from bayeslang.runtime.interpreter import Interpreter
from bayeslang.runtime.plain import to_plain

ROWS, GROUPS = 120, 15
# The call, whether it has group effects, and the outcomes given the linear predictor and sigma.
MODELS = {
    "linear": ("y ~ x * g, d", False, lambda rng, eta, sigma: rng.normal(eta, sigma)),
    "logistic": (
        "y ~ x * g, d, family = Bernoulli",
        False,
        lambda rng, eta, _: rng.binomial(1, special.expit(eta)),
    ),
    "multilevel": ("y ~ x * g + (1 | k), d", True, lambda rng, eta, sigma: rng.normal(eta, sigma)),
    "multilevel binomial": (
        "y ~ x * g + (1 | k), d, family = Binomial, trials = n",
        True,
        lambda rng, eta, _: rng.binomial(10, special.expit(eta)),
    ),
}


def run(text, seed):
    return [to_plain(each.value) for each in Interpreter(seed).run(Source("", text), Path())]


def ranks(name, seed, as_used=False):
    """For one simulated data set, the posterior probability below each true value."""
    call, has_groups, outcomes = MODELS[name]
    rng = np.random.default_rng([seed, len(name)])
    x, g, k = rng.normal(2000, 10, ROWS), rng.random(ROWS) < 0.4, np.arange(ROWS) % GROUPS
    design = np.column_stack([np.ones(ROWS), x, g, x * g])
    coef = np.linalg.solve(np.linalg.qr(design / ROWS**0.5, "r"), rng.normal(0, 2.5, 4))
    sd, sigma = rng.exponential(size=2)
    y = outcomes(rng, design @ coef + has_groups * rng.normal(0, sd, GROUPS)[k], sigma)
    truths = {"coef[2]": coef[1], "coef[4]": coef[3]} | ({"sd_k": sd} if has_groups else {})
    truths |= {} if "family" in call else {"sigma": sigma}

    def table(y):
        columns = {"y": y, "x": x, "g": g * 1, "k": k, "n": np.full(ROWS, 10)}
        return "{" + ", ".join(f"{key}: {each.tolist()}" for key, each in columns.items()) + "}"

    scaled = y if as_used or "family" in call else stats.zscore(y)
    (model,) = run(f"data d = {table(scaled)}\nsource(regress({call}), rows = false)", seed)
    queries = "".join(f"P({quantity} < {float(truth)!r})\n" for quantity, truth in truths.items())
    script = f"data rows = {table(y)}\n" + model.removesuffix("posterior\n") + queries
    return dict(zip(truths, run(script, seed), strict=True))


if __name__ == "__main__":
    for name, as_used in [*product(MODELS, [False]), ("linear", True), ("multilevel", True)]:
        trials = [ranks(name, seed, as_used) for seed in range(int(sys.argv[1]))]
        for quantity in trials[0]:
            found = np.array([trial[quantity] for trial in trials])
            covered, p = np.mean(np.abs(found - 0.5) < 0.45), stats.kstest(found, "uniform").pvalue
            title = f"{name}{', as used' * as_used}: {quantity}"
            print(f"{title:32} 90% intervals cover {covered:.1%}; KS p = {p:.2f}", flush=True)
