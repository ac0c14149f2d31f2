"""Each family and link against SciPy. Point priors fix every parameter, so that the evidence is
the likelihood, and `expected` the mean."""

import numpy as np
import pytest
from language.scripting import agrees, value
from scipy import special, stats

from bayeslang.runtime.regression.families import FAMILIES

X = np.array([-1.0, 0.5, 2.0, 1.0])
ETA = 0.2 + 0.4 * X
MEAN, SHARE, EXTRA = np.exp(ETA), special.expit(ETA), special.expit(-0.3 * X)
REAL, POSITIVE, COUNT, BINARY = [-1, 0.3, 2, 1], [0.5, 1, 4, 2], [0, 3, 1, 0], [0, 1, 1, 0]
SIGMA, SHAPE, CUTS = "sigma: Point(1.5)", "shape: Point(3)", "cuts: Point([-1, 1]), x: Point(0.4)"
LINE = "Intercept: Point(0.2), x: Point(0.4)"


class Table:
    """A law on 0, 1, … with a row of probabilities for each row of the data."""

    def __init__(self, shares):
        self.shares = shares

    def logpmf(self, y):
        return np.log(self.shares[np.arange(len(y)), y])

    def mean(self):
        return self.shares @ np.arange(self.shares.shape[1])


def graded(cdf):
    return Table(np.diff(cdf(np.array([-np.inf, -np.inf, -1, 1, np.inf]) - 0.4 * X[:, None])))


def with_zeros(law, is_hurdle):
    shares = law.pmf(np.arange(300)[:, None]).T
    shares[:, 0] *= not is_hurdle
    shares *= ((1 - EXTRA) / shares.sum(1))[:, None]
    shares[:, 0] += EXTRA
    return Table(shares)


NEGATIVE_BINOMIAL = stats.nbinom(3, 3 / (3 + MEAN))
ZERO = "{Intercept: Point(0), x: Point(-0.3)}"
# What follows the formula; the priors beside those of the line; the outcomes; their law.
ROWS = {
    "family = Normal": (SIGMA, REAL, stats.norm(ETA, 1.5)),
    "link = log": (SIGMA, REAL, stats.norm(MEAN, 1.5)),
    "sigma ~ x": (f"sigma: {ZERO}", REAL, stats.norm(ETA, np.exp(-0.3 * X))),
    "family = StudentT": (f"{SIGMA}, {SHAPE}", REAL, stats.t(3, ETA, 1.5)),
    "family = LogNormal": (SIGMA, POSITIVE, stats.lognorm(1.5, scale=MEAN)),
    "family = Gamma": (SHAPE, POSITIVE, stats.gamma(3, scale=MEAN / 3)),
    "family = Weibull": (SHAPE, POSITIVE, stats.weibull_min(3, scale=MEAN)),
    "family = Beta": (SHAPE, [0.1, 0.5, 0.9, 0.7], stats.beta(3 * SHARE, 3 - 3 * SHARE)),
    "family = Bernoulli": ("", BINARY, stats.bernoulli(SHARE)),
    'family = Bernoulli, link = "probit"': ("", BINARY, stats.bernoulli(special.ndtr(ETA))),
    "family = Bernoulli, link = cloglog": ("", BINARY, stats.bernoulli(-np.expm1(-MEAN))),
    "family = Binomial, trials = floor(x) + 4": ("", COUNT, stats.binom([3, 4, 6, 5], SHARE)),
    "family = Poisson": ("", COUNT, stats.poisson(MEAN)),
    "family = NegBinomial": (SHAPE, COUNT, NEGATIVE_BINOMIAL),
    "zero ~ x, family = Poisson": (f"zero: {ZERO}", COUNT, with_zeros(stats.poisson(MEAN), False)),
    "hurdle ~ x, family = NegBinomial": (
        f"{SHAPE}, hurdle: {ZERO}",
        COUNT,
        with_zeros(NEGATIVE_BINOMIAL, True),
    ),
    "family = OrderedLogistic": (CUTS, [1, 3, 2, 3], graded(special.expit)),
    "family = OrderedProbit": (CUTS, [1, 3, 2, 3], graded(special.ndtr)),
}


def fitted(options, priors, y, query):
    priors = priors if priors == CUTS else f"{LINE}, {priors}"
    script = f"data x = {X.tolist()}; data y = {y}\n"
    return value(f"{script}let m = regress(y ~ x, {options}, priors = {{{priors}}})\n{query}")


def test_every_family_has_a_row():
    assert {name for name in FAMILIES if f"= {name}" not in " ".join(ROWS)} == {"Categorical"}


@pytest.mark.parametrize("options", ROWS)
def test_likelihood_and_mean(options):
    priors, y, law = ROWS[options]
    logs = law.logpmf(y) if hasattr(law, "logpmf") else law.logpdf(y)
    found = fitted(options, priors, y, "concat(log_evidence(m), E(m.expected()), E(m.predict()))")
    assert agrees(found, np.hstack([logs.sum(), law.mean(), law.mean()]), 1e-6), found


@pytest.mark.parametrize("flags", ["[0, 1, -1, 0]", '["none", "right", "left", "none"]'])
def test_censoring_and_weights(flags):
    law, options = stats.norm(ETA, 1.5), f"censored = {flags}, weights = [2, 1, 0.5, 0]"
    logs = 2 * law.logpdf(REAL)[0] + law.logsf(REAL)[1] + 0.5 * law.logcdf(REAL)[2]
    assert agrees(fitted(options, SIGMA, REAL, "log_evidence(m)"), logs)


def test_categories_are_compared_with_the_first():
    shares = special.softmax(np.column_stack([0 * X, ETA, 0.2 - X]), axis=1)
    query = 'concat(log_evidence(m), E(m.expected()[:, "w"]), P(m.predict() == "v"))'
    found = fitted("family = Categorical", "w: {x: Point(-1)}", '["v", "u", "w", "v"]', query)
    assert agrees(found, np.hstack([Table(shares).logpmf([1, 0, 2, 1]).sum(), *shares.T[:0:-1]]))


def test_a_hurdle_lets_a_positive_outcome_be_zero():
    y, law = [0, 1, 4, 2], stats.gamma(3, scale=MEAN / 3)
    logs = np.log(EXTRA[0]) + (np.log1p(-EXTRA) + law.logpdf(y))[1:].sum()
    query = "concat(log_evidence(m), E(m.expected()))"
    found = fitted("hurdle ~ x, family = Gamma", f"{SHAPE}, hurdle: {ZERO}", y, query)
    assert agrees(found, np.hstack([logs, (1 - EXTRA) * MEAN]))
