import numpy as np
import pytest
from queries.worlds import World, assert_close, dist
from scipy import stats

from bayeslang import graph as g
from bayeslang.distributions.composite import Mixture, Point
from bayeslang.distributions.discrete import Categorical
from bayeslang.errors import Problem
from bayeslang.queries import hypotheses
from bayeslang.queries.regions import hpd_region

c = g.constant
BEFORE, AFTER = stats.beta(3, 3), stats.beta(17, 9)


def coin(prior=None):
    world = World()
    p = world.param("p", prior or dist("Beta", 3, 3))
    world.observe(14, dist("Binomial", 20, p))
    return world.posterior, p


def test_composite_hypotheses():
    posterior, p = coin()
    found = hypotheses.test(posterior, p <= 0.4)
    assert_close(found.probability, AFTER.cdf(0.4))
    assert_close(found.prior_probability, BEFORE.cdf(0.4))
    gain = AFTER.cdf(0.4) / BEFORE.cdf(0.4)
    assert_close(found.bayes_factor, gain * BEFORE.sf(0.4) / AFTER.sf(0.4))
    assert (found.reject.value, found.accept.value, found.basis) == (True, False, "hpd")
    against = hypotheses.test(posterior, p <= 0.4, p > 0.8)
    assert_close(against.bayes_factor, gain * BEFORE.sf(0.8) / AFTER.sf(0.8))


@pytest.mark.parametrize(
    ("width", "centre", "reject", "accept"),
    [(0.001, 0.65, False, False), (0.3, 0.65, False, True), (0.05, 0.2, True, False)],
)
def test_a_region_of_practical_equivalence(width, centre, reject, accept):
    posterior, p = coin()
    found = hypotheses.test(posterior, g.absolute(p - centre) < width)
    assert (found.reject.value, found.accept.value) == (reject, accept)
    assert np.diff(AFTER.cdf(found.hpd.intervals.value[0])) == pytest.approx(0.95)


def test_a_point_on_either_side():
    posterior, p = coin()
    ratio = AFTER.pdf(0.45) / BEFORE.pdf(0.45)
    found = hypotheses.test(posterior, g.equal(p, 0.45))
    assert_close(found.bayes_factor, ratio)
    assert (found.probability.value, found.reject.value, found.is_point) == (0, True, True)
    assert not hypotheses.test(posterior, g.equal(p, 0.45), level=0.999).reject.value
    assert_close(hypotheses.test(posterior, ~g.equal(p, 0.45)).bayes_factor, 1 / ratio)
    two = hypotheses.test(posterior, g.equal(p, 0.45), g.equal(p, 0.7))
    assert_close(two.bayes_factor, stats.binom.pmf(14, 20, 0.45) / stats.binom.pmf(14, 20, 0.7))


def test_a_spike_makes_a_point_an_ordinary_hypothesis():
    posterior, p = coin(Mixture(c([0.3, 0.7]), [Point(c(0.5)), dist("Beta", 1, 1)]))
    found = hypotheses.test(posterior, g.equal(p, 0.5), losses=[1, 1])
    assert_close(found.bayes_factor, 21 * stats.binom.pmf(14, 20, 0.5))
    assert found.reject.value and not found.is_point


def test_a_joint_point():
    world = World()
    a, b = (world.param(name, dist("Normal", 0, 1)) for name in "ab")
    world.observe(1.0, dist("Normal", a + b, 1))
    found = hypotheses.test(world.posterior, g.equal(a, 0) & g.equal(b, 0))
    assert_close(found.bayes_factor, stats.norm.pdf(1) / stats.norm.pdf(1, 0, 3**0.5))
    every = ~(g.total(~g.equal(g.stack([a, b]), 0)) > 0)
    assert_close(hypotheses.test(world.posterior, every).bayes_factor, found.bayes_factor.value)
    assert not hypotheses.test(world.posterior, (a < 0) & (b > 0)).is_point


def test_losses():
    posterior, p = coin()
    odds = AFTER.sf(0.5) / AFTER.cdf(0.5)
    verdicts = [hypotheses.test(posterior, p < 0.5, losses=[odds * k, 1]) for k in (0.99, 1.01)]
    assert [found.reject.value for found in verdicts] == [True, False]
    for claim, losses in ((g.equal(p, 0.5), [1, 1]), (p > 2, [1, 1])):
        with pytest.raises(Problem):
            hypotheses.test(posterior, claim, losses=losses)


def test_words_are_tested_by_their_probability():
    world = World()
    kind = world.param("kind", Categorical(c([0.04, 0.03, 0.93]), levels=("a", "b", "c")))
    found = hypotheses.test(world.posterior, g.equal(kind, 0))
    assert (found.basis, found.reject.value) == ("probability", True)


def test_an_improper_prior_leaves_fields_missing():
    world = World()
    mu = world.flat("mu")
    world.observe(3.0, dist("Normal", mu, 1))
    found = hypotheses.test(world.posterior, mu < 0)
    assert_close(found.probability, stats.norm.cdf(-3))
    assert np.isnan([found.prior_probability.value, found.bayes_factor.value]).all()
    assert np.isnan(hypotheses.test(world.posterior, g.equal(mu, 0)).bayes_factor.value)


def test_ellipsoids():
    world, spread = World(), np.array([[2, 0.6], [0.6, 1]])
    for law, square in (
        (dist("MvNormal", [1, 2], spread), stats.chi2.ppf(0.8, 2)),
        (dist("MvStudentT", 5, [1, 2], spread), 2 * stats.f.ppf(0.8, 2, 5)),
    ):
        x = world.param("x", law)
        region = hpd_region(world.posterior, x, 0.8)
        assert_close(region.volume, np.pi * square * np.linalg.det(spread) ** 0.5)
        edge = np.linalg.cholesky(spread) @ [0.6, 0.8] * square**0.5
        inside = [region.contains(c([1, 2] + k * edge)).value for k in (0.999, 1.001)]
        assert inside == [True, False]


@pytest.mark.parametrize(("size", "tolerance"), [(2, 0.003), (3, 0.05), (6, 0.15)])
def test_a_region_with_corners(size, tolerance):
    world = World()
    x = world.param("x", dist("Exponential", 1), (size,))
    region, reach = hpd_region(world.posterior, x, 0.9), stats.gamma.ppf(0.9, size)
    volume = reach**size / np.prod(np.arange(1, size + 1))
    assert_close(region.volume, volume, tolerance * volume)
    assert_close(region.threshold, np.exp(-reach), 2 * tolerance * np.exp(-reach))


def test_two_hypotheses_that_are_both_far_in_a_tail():
    world = World()
    m = world.param("m", dist("Normal", 0, 1))
    world.observe(60.0, dist("Normal", m, 1))
    found = hypotheses.test(world.posterior, m < 0, (m > 0) & (m < 0.1), losses=[1, 1])
    after = 1 / np.expm1(np.diff(stats.norm.logcdf([0, 0.1], 30, 0.5**0.5))[0])
    before = 0.5 / (stats.norm.cdf(0.1) - 0.5)
    assert found.bayes_factor.value == pytest.approx(after / before, rel=1e-5)
    assert found.reject.value


def test_a_region_of_whole_numbers_counts_its_points():
    world = World()
    k = world.param("k", dist("Binomial", 3, 0.4), (2,))
    chances = stats.binom.pmf(range(4), 3, 0.4)
    masses = np.sort(np.outer(chances, chances).ravel())[::-1]
    least = masses[np.searchsorted(np.cumsum(masses), 0.9)]
    assert_close(hpd_region(world.posterior, k, 0.9).volume, (masses >= least - 1e-12).sum())


def test_a_region_needs_a_joint_density():
    world = World()
    a = world.param("a", dist("Normal", 0, 1))
    with pytest.raises(Problem, match="no joint density"):
        hpd_region(world.posterior, g.stack([a, 2 * a]))
