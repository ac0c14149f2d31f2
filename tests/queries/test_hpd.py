import numpy as np
import pytest
from queries.worlds import dist
from scipy import stats

from bayeslang import graph as g
from bayeslang.distributions.composite import Mixture, Point
from bayeslang.distributions.results import Empirical, with_variants
from bayeslang.errors import Problem
from bayeslang.queries.hpd import hpd
from bayeslang.queries.sampled_hpd import densest_of_draws, in_order


def true_region(parts, level):
    """Of an equal mixture, from the mass in each cell of a fine grid."""
    x = np.unique([part.ppf(np.linspace(1e-7, 1 - 1e-7, 50_001)) for part in parts])
    mass = np.diff(np.mean([part.cdf(x) for part in parts], 0))
    density = mass / np.diff(x)
    order = np.argsort(-density)
    inside = density >= density[order[np.searchsorted(np.cumsum(mass[order]), level)]]
    return x[np.flatnonzero(np.diff(inside, prepend=False, append=False))].reshape(-1, 2)


def sampled(draws, bounds, rng):
    halves = [Empirical(draws, rng.permutation(len(draws)) % 2.0, bounds) for _ in range(16)]
    return with_variants(Empirical(draws, np.ones(len(draws)), bounds), lambda: halves)


def sampled_region(parts, level, seed, count=3200):
    rng = np.random.default_rng(seed)
    draws = np.choose(rng.integers(len(parts), size=count), [p.rvs(count, rng) for p in parts])
    return hpd(sampled(draws, parts[0].support(), rng), level).intervals


@pytest.mark.parametrize(
    ("parts", "level"),
    [
        ([stats.norm()], 0.9),
        ([stats.gamma(2)], 0.95),  # an end close to the limit, but not on it
        ([stats.lognorm(1)], 0.95),
        ([stats.beta(0.5, 0.6)], 0.8),
        ([stats.norm(-1.8), stats.norm(1.8)], 0.8),  # a shallow gap
        ([stats.norm(-9), stats.norm(9)], 0.95),
    ],
)
def test_ends_from_draws_lie_within_three_errors(parts, level):
    truth = true_region(parts, level)
    regions = [sampled_region(parts, level, seed) for seed in range(10)]
    assert all(region.shape == truth.shape for region in regions)
    errors = np.array([region.error for region in regions])
    gaps = np.abs([region.value - truth for region in regions])
    assert (gaps > 3 * errors + 1e-4).sum() <= 1
    assert np.median(errors) < 0.1 * np.diff(truth).sum()


def test_a_gap_too_shallow_to_see_widens_the_error_of_the_outer_ends():
    parts = [stats.norm(-1.5), stats.norm(1.5)]
    outer = true_region(parts, 0.8).ravel()[[0, -1]]
    for seed in range(10):
        region = sampled_region(parts, 0.8, seed)
        ends, errors = (x.ravel()[[0, -1]] for x in (region.value, region.error))
        assert (np.abs(ends - outer) < 3 * errors).all()


def test_an_atom_counts_towards_the_level():
    spike = Point(g.constant(5))
    found = hpd(Mixture(g.constant([0.5, 0.5]), [spike, dist("Normal", 0, 1)]), 0.9)
    reach = stats.norm.ppf(0.9)
    assert found.intervals.value == pytest.approx(np.array([[-reach, reach], [5, 5]]))
    flat = hpd(Mixture(g.constant([0.5, 0.5]), [spike, dist("Uniform", 0, 1)]), 0.9)
    assert flat.intervals.value == pytest.approx(np.array([[0.1, 0.9], [5, 5]]))
    draws = np.append(stats.norm.ppf((np.arange(4000) + 0.5) / 4000), np.full(4000, 5.0))
    drawn = hpd(sampled(draws, (-np.inf, np.inf), np.random.default_rng(0)), 0.9).intervals.value
    assert drawn == pytest.approx(np.array([[-reach, reach], [5, 5]]), abs=0.01)


def test_a_level_that_leaves_no_draw_outside_is_refused():
    draws = Empirical(stats.norm.rvs(size=500, random_state=0), np.ones(500), (-np.inf, np.inf))
    with pytest.raises(Problem, match="all 500 draws"):
        hpd(draws, 0.9999)


def test_an_end_near_zero_has_its_own_digits():
    """The ends of a log-Normal's region lie equally far from its mode, on the log scale."""
    ((low, high),) = hpd(dist("LogNormal", 0, 3), 0.9).intervals.value
    assert low * high == pytest.approx(np.exp(-18), rel=1e-5, abs=0)


def pieces_in(draws, weights):
    weights = weights / weights.sum()
    with np.errstate(all="ignore"):
        ordered = in_order(draws, weights)
        regions = densest_of_draws(ordered, 0.95, (-np.inf, np.inf), 1 / (weights @ weights))
    return regions, np.array([len(region) for region in regions])


def test_heavy_weights_add_no_slivers():
    rng = np.random.default_rng(0)
    counts = pieces_in(rng.normal(size=(500, 1400)), rng.lognormal(0, 1.1, 1400))[1]
    assert (counts > 1).sum() <= 2


def test_enough_draws_show_a_narrow_gap_and_a_light_piece():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, 10_000))
    regions, counts = pieces_in(x + 0.05 * np.sign(x), np.ones(10_000))
    assert (counts == 2).all()
    np.testing.assert_allclose(
        np.reshape(regions, (20, 4))[:, 1:3], [[-0.05, 0.05]] * 20, atol=0.01
    )
    regions, counts = pieces_in(
        np.where(rng.random(x.shape) < 0.007, 6 + x / 100, x), np.ones(10_000)
    )
    assert (counts == 2).all()
    np.testing.assert_allclose(np.array(regions)[:, 1], 6, atol=0.06)
