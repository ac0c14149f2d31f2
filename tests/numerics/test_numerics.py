"""Roots, integrals, sums and maxima whose answers are known from algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special as sp

from bayeslang.numerics import rules
from bayeslang.numerics.cumulative import Cumulative
from bayeslang.numerics.optimise import newton
from bayeslang.numerics.quadrature import integrate
from bayeslang.numerics.rays import Axis, weighted
from bayeslang.numerics.roots import find_maxima, find_roots, first_whole
from bayeslang.numerics.series import add_up, series

ROOT_TAU = np.sqrt(2 * np.pi)


@pytest.mark.parametrize("f", [lambda x: x, lambda x: x**3, np.cbrt, np.sign, np.expm1])
def test_roots(f):
    roots = np.array([-700, 1e-9, 0.3, 512])
    assert_allclose(find_roots(lambda x: f(x - roots), np.full(4, -1e3), 1e3), roots, 1e-12)


def test_a_bracket_without_a_root_gives_its_better_end():
    assert find_roots(np.exp, [0], [1]) == 0


def test_maxima():
    peaks = np.array([0.3, 2])
    assert_allclose(find_maxima(lambda x: -abs(x - peaks), [0, 0], [1, 1]), [0.3, 1], 1e-7)


@pytest.mark.parametrize("low", [-np.inf, -50])
@pytest.mark.parametrize("high", [np.inf, 1e13])
def test_first_whole(low, high):
    firsts = np.array([-50, -1, 0, 7, 1e12 + 1])
    assert_array_equal(first_whole(lambda k: k >= firsts, np.full(5, low), high), firsts)


def integral(log, *functions, centres=(0.0,), **options):
    guesses = np.array(centres)[:, None]

    def integrand(u, _):
        return weighted(log(u), *[f(u) for f in functions])

    return integrate(integrand, guesses, np.ones(guesses.shape), Axis(), **options)


@pytest.mark.parametrize(
    ("log", "right"),
    [
        (lambda u: -(u**2) / 2, ROOT_TAU),
        (lambda u: -(((u - 1234) / 1e-4) ** 2) / 2, 1e-4 * ROOT_TAU),
        (lambda u: -((u / 1e9) ** 2) / 2, 1e9 * ROOT_TAU),
        (lambda u: -np.log1p(u**2), np.pi),
        (lambda u: -0.55 * np.log1p(u**2), sp.beta(0.5, 0.05)),
        (lambda u: -abs(u - 0.3), 2),
        (lambda u: np.where((u > 0.7) & (u < 3), 0, -np.inf), 2.3),
        (lambda u: np.logaddexp(-(u**2) / 2, -(((u - 6) / 0.2) ** 2) / 2), 1.2 * ROOT_TAU),
        (lambda u: np.full(u.shape, -np.inf), 0),
        (lambda u: 0 * u, np.inf),
        (lambda u: -np.log1p(abs(u)), np.inf),
        (lambda u: -np.logaddexp(0, u), np.inf),
    ],
)
def test_integrals(log, right):
    found = integral(log).integrals
    assert_allclose(np.exp(found.log) * found.value[0], right, 1e-7)


def test_distant_peaks_are_found_from_their_guesses():
    found = integral(lambda u: np.logaddexp(-(u**2), -((u - 1e4) ** 2)), abs, centres=(1.0, 9999.0))
    assert_allclose(found.integrals.value[1], (1e4 + np.pi**-0.5) / 2)


def test_a_mean_can_diverge():
    assert integral(lambda u: -np.log1p(u**2), abs).integrals.value[1] == np.inf


def test_switches_place_a_jump_exactly():
    found = integral(lambda u: -(u**2) / 2, lambda u: u > 1.1, switches=lambda u, _: u[None] - 1.1)
    assert_allclose(found.integrals.value[1], sp.ndtr(-1.1), 1e-10)


def test_integrals_nest():
    def inner(x, _):
        def joint(y, owner):
            return weighted(-(x[owner] ** 2) / 2 - (y - x[owner]) ** 2 / 8, y**2)

        return integrate(joint, x[None], np.ones((1, len(x))), Axis()).integrals

    found = integrate(inner, np.zeros((1, 1)), np.ones((1, 1)), Axis()).integrals
    assert_allclose([np.exp(found.log), found.value[1]], [[4 * np.pi], [5]])


def test_running_integral():
    table, u = Cumulative(integral(lambda u: -(u**2) / 2)), np.linspace(-4, 4, 12)
    assert_allclose(table.below(u), sp.ndtr(u), atol=1e-9)
    assert_allclose(table.height(u), np.exp(-(u**2) / 2) / ROOT_TAU, atol=1e-8)
    assert_allclose(table.inverse(sp.ndtr(u)), u, 1e-6)


def test_interpolation_is_exact_for_a_polynomial():
    at = np.array([0.2, 9.5, 18.9])
    assert_allclose(rules.interpolate(np.arange(20.0) ** 3, at), at**3)


@pytest.mark.parametrize(
    ("log", "low", "high", "right"),
    [
        (np.log, 1, 100, 5050),
        (np.log, 1, 1e7, 1e7 * (1e7 + 1) / 2),
        (lambda k: -k * np.log(2), 0, np.inf, 2),
        (lambda k: k * np.log(1e7) - 1e7 - sp.gammaln(k + 1), 0, np.inf, 1),
        (lambda k: -((k + 500) ** 2) / 200, -np.inf, np.inf, 10 * ROOT_TAU),
        (lambda k: -((k - 1e11) ** 2) / 200, 1e11 - 500, np.inf, 10 * ROOT_TAU),
        (lambda k: -2 * np.log(k), 1, np.inf, np.pi**2 / 6),
        (lambda k: -1.2 * np.log(k), 1, np.inf, sp.zeta(1.2)),
        (lambda k: -np.log(k), 1, np.inf, np.inf),
    ],
)
def test_series(log, low, high, right):
    terms = series(log, low, high)
    assert_allclose(add_up(terms, np.exp(terms.log))[0], right, 1e-6)


@pytest.mark.parametrize("with_slope", [False, True])
def test_climb_finds_the_peak_and_its_spread_at_any_scale(with_slope):
    centre, sd = np.array([[1e3], [-2e-4]]), np.array([50, 1e-5])
    cov = np.array([[1, 0.99], [0.99, 1]]) * np.outer(sd, sd)

    def slope(x):
        return -np.linalg.solve(cov, x - centre)

    def value(x):
        return ((x - centre) * slope(x)).sum(0) / 2

    (top,) = newton(value, np.array([[0.0, 5, -9], [0, 1, 2]]), slope if with_slope else None)
    assert top.is_regular
    assert_allclose(top.point, centre[:, 0], 1e-4)
    assert_allclose(top.factor @ top.factor.T, cov, 1e-3)


def test_climb_follows_a_curved_valley():
    (top,) = newton(
        lambda x: -100 * (x[1] - x[0] ** 2) ** 2 - (1 - x[0]) ** 2, np.array([[-1.2], [1]])
    )
    assert_allclose(top.point, [1, 1], 1e-3)


def test_climb_keeps_distinct_peaks_and_leaves_a_saddle():
    tops = newton(lambda x: -5 * (x[0] ** 2 - 1) ** 2, np.array([[-2, -0.5, 0, 0.5, 2]]))
    assert_allclose(sorted(top.point[0] for top in tops), [-1, 1], 1e-3)


@pytest.mark.parametrize("value", [lambda x: x[0], lambda x: -((x[0] - x[1]) ** 2)])
def test_a_slope_or_a_ridge_is_not_round(value):
    tops = newton(value, np.array([[0.0], [1]]))
    assert tops and not any(top.is_regular for top in tops)
