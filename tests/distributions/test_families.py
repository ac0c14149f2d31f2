"""One table of families against SciPy; it checks the formulas and the numerical fallbacks."""

import numpy as np
import pytest
from distributions.bare import density_only
from numpy.testing import assert_allclose
from scipy import stats as st
from scipy.special import expit

from bayeslang import graph as g
from bayeslang.distributions import FAMILIES, Noise
from bayeslang.errors import Problem

CUTS, SHARES = np.array([-1, 0.5, 2]), np.array([0.2, 0.3, 0.5])
COV = np.array([[2, 0.5, 0.1], [0.5, 1, -0.3], [0.1, -0.3, 1.5]])


def grades(cdf):
    return st.rv_discrete(values=([1, 2, 3, 4], np.diff([0, *cdf(CUTS - 0.3), 1])))


SCALAR = [
    ("Normal", (1, 2), st.norm(1, 2)),
    ("Normal", (1e4, 1e-2), st.norm(1e4, 1e-2)),
    ("StudentT", (4.5, 1, 2), st.t(4.5, 1, 2)),
    ("FisherF", (5, 9), st.f(5, 9)),
    ("ScaledInvChiSquared", (7, 2), st.invgamma(3.5, scale=14)),
    ("Cauchy", (1, 2), st.cauchy(1, 2)),
    ("Laplace", (1, 2), st.laplace(1, 2)),
    ("Logistic", (1, 2), st.logistic(1, 2)),
    ("Gumbel", (1, 2), st.gumbel_r(1, 2)),
    ("SkewNormal", (1, 2, 4), st.skewnorm(4, 1, 2)),
    ("ExGaussian", (1, 2, 0.25), st.exponnorm(2, 1, 2)),
    ("GEV", (1, 2, 0.2), st.genextreme(-0.2, 1, 2)),
    ("GEV", (1, 2, -0.3), st.genextreme(0.3, 1, 2)),
    ("GEV", (1, 2, 0), st.gumbel_r(1, 2)),
    ("GenPareto", (1, 2, 0.2), st.genpareto(0.2, 1, 2)),
    ("GenPareto", (1, 2, -0.3), st.genpareto(-0.3, 1, 2)),
    ("VonMises", (0, 2.5), st.vonmises_line(2.5)),
    ("InvGaussian", (2, 5), st.invgauss(0.4, scale=5)),
    ("LogLogistic", (4.5, 2), st.fisk(4.5, scale=2)),
    ("Uniform", (-1, 3), st.uniform(-1, 4)),
    ("Gamma", (2.5, 2), st.gamma(2.5, scale=0.5)),
    ("Gamma", (0.4, 2), st.gamma(0.4, scale=0.5)),
    ("InvGamma", (4.5, 2), st.invgamma(4.5, scale=2)),
    ("InvGamma", (1.5, 2), st.invgamma(1.5, scale=2)),
    ("GenGamma", (3, 2, 1.5), st.gengamma(3, 1.5, scale=2)),
    ("GenGamma", (3, 2, -2), st.gengamma(3, -2, scale=2)),
    ("ChiSquared", (5,), st.chi2(5)),
    ("Exponential", (2,), st.expon(scale=0.5)),
    ("LogNormal", (1, 0.5), st.lognorm(0.5, scale=np.e)),
    ("Weibull", (1.5, 2), st.weibull_min(1.5, scale=2)),
    ("Pareto", (4.5, 2), st.pareto(4.5, scale=2)),
    ("HalfNormal", (2,), st.halfnorm(scale=2)),
    ("HalfCauchy", (2,), st.halfcauchy(scale=2)),
    ("Beta", (2, 3.5), st.beta(2, 3.5)),
    ("Beta", (1, 3), st.beta(1, 3)),
    ("Beta", (3, 0.7), st.beta(3, 0.7)),
    ("Bernoulli", (0.35,), st.bernoulli(0.35)),
    ("Binomial", (12, 0.35), st.binom(12, 0.35)),
    ("Poisson", (3.5,), st.poisson(3.5)),
    ("Poisson", (5000.5,), st.poisson(5000.5)),
    ("Geometric", (0.35,), st.geom(0.35, loc=-1)),
    ("NegBinomial", (3.5, 0.35), st.nbinom(3.5, 0.35)),
    ("BetaBinomial", (12, 2, 3.5), st.betabinom(12, 2, 3.5)),
    ("Hypergeometric", (20, 14, 9), st.hypergeom(20, 14, 9)),
    ("DiscreteUniform", (-2, 4), st.randint(-2, 5)),
    ("OrderedLogistic", (0.3, CUTS), grades(expit)),
    ("OrderedProbit", (0.3, CUTS), grades(st.norm.cdf)),
]


class TwoByTwoLKJ:
    """The one correlation is a stretched Beta(eta, eta)."""

    r = st.beta(2.5, 2.5, -1, 2)

    def logpdf(self, x):
        return self.r.logpdf(x[0, 1])


JOINT = [
    ("MvNormal", (CUTS, COV), st.multivariate_normal(CUTS, COV)),
    ("MvStudentT", (12, CUTS, COV), st.multivariate_t(CUTS, COV, 12)),
    ("Dirichlet", (CUTS + 3,), st.dirichlet(CUTS + 3)),
    ("Multinomial", (8, SHARES), st.multinomial(8, SHARES)),
    ("Wishart", (7, COV), st.wishart(7, COV)),
    ("InvWishart", (16, COV), st.invwishart(16, COV)),
    ("LKJ", (2, 2.5), TwoByTwoLKJ()),
]
LEVELS = np.array([1e-4, 0.03, 0.3, 0.6, 0.97, 1 - 1e-4])
scalar = pytest.mark.parametrize(("name", "args", "right"), SCALAR, ids=[r[0] for r in SCALAR])
joint = pytest.mark.parametrize(("name", "args", "right"), JOINT, ids=[r[0] for r in JOINT])
both_ways = pytest.mark.parametrize("bare", [False, True], ids=["formulas", "density"])


def family_of(name, bare):
    return density_only(name) if bare else FAMILIES[name]


def log_density(right, x):
    return right.logpmf(x) if hasattr(right, "logpmf") else right.logpdf(x)


def check(node, right, rtol=1e-6, atol=1e-9):
    assert_allclose(g.value_of(node), right, rtol=rtol, atol=atol)


def test_every_family_has_a_row():
    assert set(FAMILIES) == {row[0] for row in SCALAR + JOINT}


@scalar
def test_density_in_on_and_outside_the_support(name, args, right):
    low, high = right.support()
    x = np.array([*right.ppf(LEVELS), right.median() + 0.25, low, high, low - 1, high + 1])
    expected = np.where(np.isfinite(x), log_density(right, x), -np.inf)
    check(FAMILIES[name](*args).log_density(g.constant(x)), expected, 1e-9)


@scalar
@both_ways
def test_tails_and_quantiles(name, args, right, bare):
    dist, (low, high) = family_of(name, bare)(*args), right.support()
    x = np.array([*right.ppf(LEVELS), right.median() + 0.25, low, high, low - 1, high + 1])
    for at in (x, x[2], x[-1], x[-2]):
        node, at = g.constant(at), np.floor(at) if dist.support.discrete else at
        check(dist.cdf(node), right.cdf(at))
        check(dist.sf(node), right.sf(at))
        check(g.exp(dist.log_cdf(node)), right.cdf(at))
        check(g.exp(dist.log_sf(node)), right.sf(at))
    check(dist.quantile(g.constant(LEVELS)), right.ppf(LEVELS), 1e-5)
    check(dist.upper_quantile(g.constant(LEVELS)), right.isf(LEVELS), 1e-5)
    check(dist.quantile(g.constant([0, 1])), [low, high])


@scalar
@both_ways
def test_summaries(name, args, right, bare):
    dist = family_of(name, bare)(*args)
    check(dist.mean(), right.mean())
    check(dist.variance(), right.var())
    if dist.support.discrete:
        mass = right.pmf(np.arange(-10, 10_000))
        check(dist.entropy(), st.entropy(mass))
    else:
        check(dist.entropy(), right.entropy())
    if name != "Uniform":
        rivals = log_density(right, right.ppf(np.linspace(0.001, 0.999, 999)))
        assert log_density(right, g.value_of(dist.mode())) >= rivals.max() - 1e-9


@scalar
@both_ways
def test_draws(name, args, right, bare):
    draws = family_of(name, bare)(*args).sample(np.random.default_rng(0), 4000)
    x = right.ppf(np.linspace(0.02, 0.98, 25))
    assert_allclose((draws <= x[:, None]).mean(1), right.cdf(x), atol=0.03)


@scalar
@pytest.mark.parametrize("form", ["batched", "random", "random density"])
def test_batched_and_random_arguments(name, args, right, form):
    family, values = family_of(name, "density" in form), {}
    if form == "batched":
        dist = family(*[np.stack([arg, arg]) for arg in args])
    else:
        values = {g.Variable("a", np.shape(a)): np.stack([a, a], -1).astype(float) for a in args}
        dist = family(*values)
    x = right.ppf(0.3)
    at = g.constant(x)
    nodes = [dist.log_density(at), dist.cdf(at), dist.log_sf(at), dist.quantile(g.constant(0.3))]
    expected = [log_density(right, x), right.cdf(x), right.logsf(x), x, right.mean(), right.var()]
    found = g.evaluate([*nodes, dist.mean(), dist.variance()], values)
    assert_allclose(np.reshape(found, (6, 2)).T, [expected] * 2, rtol=1e-6, atol=1e-14)
    if "density" in form and dist.support.discrete:
        return  # each draw would be one more of the searches that the quantile has just checked
    noise = Noise(np.random.default_rng(0))
    draws = noise.run(dist.draw(noise, (400, *dist.shape)), values, 2)
    assert (draws <= x).mean() == pytest.approx(right.cdf(x), abs=0.06)


@pytest.mark.parametrize(("name", "args", "right"), SCALAR + JOINT)
def test_gradient_in_the_arguments(name, args, right):
    family = FAMILIES[name]
    x = g.constant(family(*args).sample(np.random.default_rng(0), 1)[..., 0])
    for i, allowed in enumerate(family.arguments.values()):
        if "whole" in allowed.words:
            continue
        moved = g.Variable("moved", np.shape(args[i]))
        node = family(*args[:i], moved, *args[i + 1 :]).log_density(x)
        arg = np.array(args[i], float)
        value, slope = g.evaluate(
            [node, g.total(g.gradient(node, [moved])[0] * arg)],
            {moved: arg[..., None] * [1, 1 + 1e-7, 1 - 1e-7]},
        )
        assert slope[0] == pytest.approx((value[1] - value[2]) / 2e-7, rel=1e-4, abs=1e-4)


@joint
def test_joint_families(name, args, right):
    family = FAMILIES[name]
    dist = family.bind([g.constant(arg) for arg in args], {})
    draws = np.moveaxis(dist.sample(np.random.default_rng(0), 20_000), -1, 0)
    expected = [log_density(right, x) for x in draws[:4]]
    check(dist.log_density(g.constant(draws[:4])), expected)
    pair = family(*args[:-1], np.stack([args[-1]] * 2))
    check(pair.log_density(g.constant(draws[:2])), expected[:2])
    for each, x in ((dist, draws), (pair, pair.sample(np.random.default_rng(0), 20_000)[1].T)):
        check(each.mean(), np.broadcast_to(x.mean(0), each.shape), 0.03, 0.06)
        check(each.variance(), np.broadcast_to(x.var(0), each.shape), 0.15)
    if draws.ndim == 2:
        check(dist.covariance(), np.cov(draws.T), 0.05, 0.04)
    if family.entropy:
        check(dist.entropy(), right.entropy())
    if family.mode:
        assert log_density(right, g.value_of(dist.mode())) > max(expected)


@pytest.mark.parametrize(
    ("name", "args", "words"),
    [
        ("Normal", (0, -1), "must be positive"),
        ("Normal", (0,), "needs its argument sd"),
        ("Normal", ([0, 1], [1, 2, 3]), "unequal sizes"),
        ("Normal", ([0, np.nan], 1), "missing at position 2"),
        ("Binomial", (2.5, 0.5), "whole number"),
        ("Binomial", (1e16, 0.5), "not exact"),
        ("Beta", (1e308, 2), "beyond 1e\\+150"),
        ("Uniform", (1, 1), "below hi"),
        ("MvNormal", ([0, 0], [[1, 2], [2, 1]]), "positive definite"),
        ("Multinomial", (3, [0.5, 0.6]), "add up to 1"),
    ],
)
def test_bad_arguments(name, args, words):
    with pytest.raises(Problem, match=words):
        FAMILIES[name].bind([g.constant(arg) for arg in args], {})


@pytest.mark.parametrize(
    "args", [("Wishart", 4, np.eye(2)), ("InvWishart", 4, np.eye(2)), ("LKJ", 2, 1)]
)
def test_an_indefinite_matrix_has_no_density(args):
    check(FAMILIES[args[0]](*args[1:]).log_density(g.constant([[1, 2], [2, 1]])), -np.inf)


@pytest.mark.parametrize("dist", [FAMILIES["Cauchy"](0, 1), FAMILIES["StudentT"](3, 0, 1)])
def test_heavy_tailed_quantiles_have_the_right_sign(dist):
    check(g.sign(dist.quantile(g.constant([1e-300, 0.5, 1 - 1e-16]))), [-1, 0, 1])
