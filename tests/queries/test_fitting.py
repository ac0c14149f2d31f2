import numpy as np
import pytest
from scipy import optimize, stats

from bayeslang import graph as g
from bayeslang.distributions import FAMILIES, Family
from bayeslang.distributions.definition import ANY
from bayeslang.distributions.support import POSITIVE, REAL
from bayeslang.errors import Problem
from bayeslang.queries.fitting import elicit, fit

MEMBERS = [
    ("Normal", 1e6, 0.01), ("Normal", 0, 1e-9), ("StudentT", 4, 10, 2), ("Cauchy", -3, 2),
    ("Laplace", 1, 2), ("Logistic", 100, 3), ("Gumbel", 5, 2), ("Uniform", -1, 4),
    ("Gamma", 0.4, 1e-4), ("Gamma", 300, 7), ("InvGamma", 3, 50), ("Exponential", 1e5),
    ("LogNormal", 8, 0.3), ("Weibull", 6, 3000), ("Pareto", 2, 7), ("Beta", 3, 400),
    ("Beta", 0.5, 0.7), ("Bernoulli", 0.2), ("Poisson", 700), ("Geometric", 0.1),
    ("NegBinomial", 3, 0.2), ("Binomial", 12, 0.7), ("BetaBinomial", 10, 2, 1),
    ("DiscreteUniform", 3, 9), ("Dirichlet", [2, 5, 1]), ("Multinomial", 9, [0.2, 0.8]),
    ("MvNormal", [1, 2], [[2, 1], [1, 3]]), ("MvStudentT", 4, [1, 2], [[2, 1], [1, 3]]),
]  # fmt: skip


def arguments(member):
    return [g.value_of(arg) for arg in member.args]


@pytest.mark.parametrize("row", MEMBERS, ids=str)
def test_a_fit_beats_the_truth_and_its_own_neighbours(row):
    family = FAMILIES[row[0]]
    truth = family(*row[1:])
    x = np.moveaxis(truth.sample(np.random.default_rng(1), 300), -1, 0)

    def score(member):
        return g.value_of(member.log_density(g.constant(x))).sum()

    found = fit(family, x)
    assert score(truth) - 1e-6 <= score(found) < score(truth) + 12
    last = arguments(found)[-1]
    if row[0] not in ("Multinomial", "DiscreteUniform"):
        for factor in (0.999, 1.001):
            assert score(family(*found.args[:-1], last * factor)) < score(found)


def test_fits_with_known_answers():
    x = np.array([0.7, 2.2, 1.4, 3.9, np.nan, 1.1])
    seen = x[~np.isnan(x)]
    assert arguments(fit(FAMILIES["Normal"], x)) == pytest.approx([seen.mean(), seen.std()])
    shape, _, scale = stats.gamma.fit(seen, floc=0)
    assert arguments(fit(FAMILIES["Gamma"], x)) == pytest.approx([shape, 1 / scale])
    assert arguments(fit(FAMILIES["Poisson"], [0, 0, 0])) == [0]
    assert arguments(fit(FAMILIES["Bernoulli"], [1, 1])) == [1]


def test_families_of_ones_own():
    x = np.array([1, 2, 2, 3.5])
    rayleigh = Family(
        "Rayleigh",
        "",
        {"s": ANY},
        POSITIVE,
        lambda x, s: g.log(x) - 2 * g.log(s) - x**2 / (2 * s**2),
    )
    assert arguments(fit(rayleigh, x)) == pytest.approx([np.sqrt((x**2).mean() / 2)])
    assert arguments(elicit(rayleigh, [3], [0.9])) == pytest.approx([3 / stats.rayleigh.ppf(0.9)])
    peaked = Family("Peaked", "", {"m": ANY}, REAL, lambda x, m: -g.absolute(x - m) - np.log(2))
    assert arguments(fit(peaked, [1, 2.5, 7])) == pytest.approx([2.5])


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("Normal", [2, 2, 2], "undefined"),
        ("Uniform", [2], "undefined"),
        ("NegBinomial", [3, 4, 3, 4], "undefined"),
        ("Gamma", [1, -2], "impossible"),
        ("Beta", [0, 0.2, 0.5], "undefined"),
        ("Poisson", [1, 2.5], "impossible"),
        ("Normal", [], "value"),
        ("MvNormal", [1, 2], "type"),
    ],
)
def test_values_that_cannot_be_fitted(name, values, kind):
    with pytest.raises(Problem) as caught:
        fit(FAMILIES[name], values)
    assert caught.value.kind == kind


@pytest.mark.parametrize("row", MEMBERS[:17], ids=str)
def test_quantiles_give_back_their_member(row):
    family, levels = FAMILIES[row[0]], np.array([0.1, 0.6, 0.95])[: len(row) - 1]
    values = g.value_of(family(*row[1:]).quantile(g.constant(levels)))
    assert arguments(elicit(family, values, levels)) == pytest.approx(row[1:], rel=1e-5)


def test_eliciting_a_gamma():
    shape = optimize.brentq(
        lambda a: stats.gamma.ppf(0.9, a) / stats.gamma.ppf(0.2, a) - 5, 0.1, 99
    )
    found = elicit(FAMILIES["Gamma"], [10, 2], [0.9, 0.2])
    assert arguments(found) == pytest.approx([shape, stats.gamma.ppf(0.2, shape) / 2])


@pytest.mark.parametrize(
    ("name", "values", "levels"),
    [
        ("Normal", [1], [0.5]),
        ("Normal", [2, 1], [0.1, 0.9]),
        ("Normal", [1, 2], [10, 90]),
        ("Beta", [0.5, 3], [0.1, 0.9]),
        ("Exponential", [10, 11], [0.1, 0.9]),
    ],
)
def test_quantiles_that_no_member_has(name, values, levels):
    with pytest.raises(Problem) as caught:
        elicit(FAMILIES[name], values, levels)
    assert caught.value.kind == "value"
