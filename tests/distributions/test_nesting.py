"""Mixture, Truncated and Censored inside one another, against SciPy's families cut into pieces."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats as st

from bayeslang import graph as g
from bayeslang.distributions import FAMILIES, Noise
from bayeslang.distributions.composite import Mixture, Point
from bayeslang.distributions.limited import Censored, Truncated

COUNTS = np.arange(45.0)
NODES, WEIGHTS = np.polynomial.legendre.leggauss(200)
LEVELS = np.array([0.0213, 0.2371, 0.5117, 0.7919, 0.9871])
POINTS = np.arange(-2, 6, 0.25)


class Measure(NamedTuple):
    """Atoms (place, mass), and stretches of a density (weight, SciPy's law, low, high)."""

    atoms: list
    stretches: list

    def between(self, low, high):
        atoms = [(x, mass) for x, mass in self.atoms if low <= x <= high]
        cut = [(w, law, max(a, low), min(b, high)) for w, law, a, b in self.stretches]
        return Measure(atoms, [stretch for stretch in cut if stretch[2] < stretch[3]])

    def times(self, factor):
        atoms = [(x, factor * mass) for x, mass in self.atoms]
        return Measure(atoms, [(factor * w, *rest) for w, *rest in self.stretches])

    def plus(self, other):
        return Measure(self.atoms + other.atoms, self.stretches + other.stretches)

    def mass(self, low=-np.inf, high=np.inf):
        atoms, stretches = self.between(low, high)
        spread = sum(w * (law.cdf(b) - law.cdf(a)) for w, law, a, b in stretches)
        return spread + sum(mass for _, mass in atoms)

    def density(self, x):
        return sum(w * law.pdf(x) for w, law, a, b in self.stretches if a < x < b)

    def moment(self, power):
        total = sum(mass * x**power for x, mass in self.atoms)
        for w, law, a, b in self.stretches:
            x = a + (b - a) * (NODES + 1) / 2
            total += w * (b - a) / 2 * WEIGHTS @ (x**power * law.pdf(x))
        return total


def plain(rng, two):
    counts = Measure(list(zip(COUNTS, st.poisson.pmf(COUNTS, 2), strict=True)), [])
    place = rng.choice([0, 1.5, 2])
    return [
        (FAMILIES["Normal"](two, 1.5), Measure([], [(1, st.norm(2, 1.5), -13, 17)])),
        (FAMILIES["Gamma"](3, two), Measure([], [(1, st.gamma(3, 0, 0.5), 0, 25)])),
        (FAMILIES["Uniform"](-1, two), Measure([], [(1, st.uniform(-1, 3), -1, 2)])),
        (FAMILIES["Poisson"](two), counts),
        (FAMILIES["Binomial"](2, two / 4), Measure([(0, 0.25), (1, 0.5), (2, 0.25)], [])),
        (Point(g.constant(place)), Measure([(place, 1)], [])),
    ][rng.integers(6)]


def nested(rng, depth, two):
    if not depth:
        return plain(rng, two)
    inner, measure = nested(rng, depth - 1, two)
    low, high = np.sort(rng.choice([-np.inf, -0.5, 0, 1, 1.5, 2, 3.25, np.inf], 2, replace=False))
    kind, limits = rng.integers(3), (g.constant(low), g.constant(high))
    if kind == 0 and measure.mass(low, high) > 1e-3:
        return Truncated(inner, *limits), measure.between(low, high).times(
            1 / measure.mass(low, high)
        )
    if kind == 1:
        beyond = [(low, measure.mass(high=low - 1e-13)), (high, measure.mass(low=high + 1e-13))]
        piled = Measure([(x, mass) for x, mass in beyond if mass > 1e-11], [])
        return Censored(inner, *limits), measure.between(low, high).plus(piled)
    other, rest = nested(rng, rng.integers(depth), two)
    return Mixture(g.constant([0.3, 0.7]), [inner, other]), measure.times(0.3).plus(rest.times(0.7))


@pytest.mark.parametrize("seed", range(100))
def test_nested_forms(seed):
    """In every other case an argument is random, and has its value only when the answer is run."""
    two = g.Variable("two", bounds=(1, 3)) if seed % 2 else g.constant(2)
    given = dict.fromkeys(two.free, np.array([2.0]))
    dist, right = nested(np.random.default_rng(seed), 1 + seed % 3, two)

    def value(node):
        return g.evaluate([node], given)[0][..., 0]

    def check(node, expected):
        assert_allclose(value(node), expected, rtol=1e-6, atol=1e-8)

    x, between = g.constant(POINTS), POINTS + 0.1
    below = np.array([right.mass(high=at) for at in POINTS])
    check(dist.cdf(x), below)
    check(dist.sf(x), 1 - below)
    masses = np.array([right.mass(at, at) for at in POINTS])
    check(g.exp(dist.log_mass(x)), masses)
    check(g.exp(dist.log_density(g.constant(POINTS[masses > 0]))), masses[masses > 0])
    check(g.exp(dist.log_density(g.constant(between))), list(map(right.density, between)))
    check(dist.mean(), right.moment(1))
    check(dist.variance(), right.moment(2) - right.moment(1) ** 2)
    for level, at in zip(LEVELS, value(dist.quantile(g.constant(LEVELS))), strict=True):
        assert right.mass(high=at - 1e-9) - 1e-7 <= level <= right.mass(high=at) + 1e-7
    noise = Noise(np.random.default_rng(0))
    draws = noise.run(dist.draw(noise, ()), given, 1000)
    assert_allclose((draws <= POINTS[:, None]).mean(1), below, atol=0.06)
    assert dist.support.bounds[0] <= draws.min() and draws.max() <= dist.support.bounds[1]
