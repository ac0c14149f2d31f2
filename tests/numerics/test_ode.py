"""The solver of differential equations, against SciPy and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.linalg import expm

from bayeslang import graph as g
from bayeslang.numerics.ode.solution import solutions_in, solved, solved_once
from bayeslang.numerics.ode.systems import STEPS, TOLERANCE, system_of

# Each is a slope of t, the states and a rate, for nodes and arrays alike; a start; and an end.
SYSTEMS = {
    "predators": (lambda t, x, y, k: [(k - 0.05 * y) * x, (0.03 * x - 1) * y], [30, 4], 20),
    "epidemic": (
        lambda t, s, e, i, k: [-k * s * i / 1e6, k * s * i / 1e6 - e / 4, e / 4 - i / 5],
        [1e6, 0, 10],
        150,
    ),
    "Robertson": (
        lambda t, a, b, c, k: [
            1e4 * b * c - 0.04 * k * a,
            0.04 * k * a - 1e4 * b * c - 3e7 * b**2,
            3e7 * b**2,
        ],
        [1, 0, 0],
        1e5,
    ),
    "van der Pol": (lambda t, x, v, k: [v, 200 * k * (1 - x**2) * v - x], [2, 0], 100),
    "forced": (lambda t, y, k: [-1e5 * k * (y - 1 / (1 + t))], [0], 10),
}
RATES = np.array([0.8, 1.3])


def solution(slope, start, times, *rates):
    t, y = g.Variable("t"), g.Variable("y", (len(start),))
    parts = slope(t, *[g.take(y, i) for i in range(len(start))], *rates)
    system, held = system_of(g.stack(parts), t, y, (0, max(times)), TOLERANCE, STEPS)
    return solved(system, g.constant(times), g.constant([0]), g.stack(start), *held)


def by_scipy(slope, start, times, k):
    def f(t, y):
        return slope(t, *y, k)

    return solve_ivp(f, (0, times[-1]), start, "LSODA", times, rtol=1e-12, atol=1e-17).y.T


@pytest.mark.parametrize("name", SYSTEMS)
@pytest.mark.parametrize("count", [4, 60])
def test_a_path_and_its_gradient(name, count):
    (slope, start, end), k = SYSTEMS[name], g.Variable("k")
    times = np.linspace(0, end, count + 1)[1:]
    path = solution(slope, start, times, k)
    size = g.total(g.log(g.absolute(path)))
    gradients = solved_once(g.gradient(size, [k]), size)
    assert len(solutions_in(gradients)) == 1
    found, slopes = g.evaluate([path, *gradients], {k: RATES})
    for i, rate in enumerate(RATES):
        assert_allclose(found[..., i], by_scipy(slope, start, times, rate), 1e-6)
        ends = [np.log(abs(by_scipy(slope, start, times, rate + h))).sum() for h in (1e-5, -1e-5)]
        assert slopes[i] == pytest.approx((ends[0] - ends[1]) / 2e-5, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_random_compartments_lie_within_their_reported_error(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(2, 10)
    flows = 10 ** rng.uniform(-2, rng.uniform(0, 4), (size, size))
    flows *= rng.random((size, size)) < 0.5
    rates = flows - np.diag(flows.sum(0) + 0.1)
    start, times = rng.random(size), rng.uniform(0, 10, rng.choice([3, 50]))
    path = solution(lambda t, *y: [g.dot(row, g.stack(y)) for row in rates], list(start), times)
    right = np.array([expm(rates * t) @ start for t in times])
    assert (np.abs(g.value_of(path) - right) <= 3 * g.error_of(path) + 1e-12).all()
    assert_allclose(g.value_of(path), right, 1e-7, 1e-12)


def test_a_failure_spoils_only_its_own_draw_and_later_times():
    k, times = g.Variable("k"), np.array([0.5, 2])
    path = solution(lambda t, y, k: [k * y**2], [1], times, k)
    rates = np.array([0.1, 1, np.nan, 1e300, -1e9])
    right = 1 / (1 - np.outer(times, rates))
    assert_allclose(
        g.evaluate([path], {k: rates})[0][:, 0], np.where(right > 0, right, np.nan), 1e-6
    )


def test_a_draw_does_not_depend_on_its_batch():
    (slope, start, end), k = SYSTEMS["predators"], g.Variable("k")
    path, rates = solution(slope, start, [end], k), np.geomspace(0.1, 4, 50)
    alone = [g.evaluate([path], {k: rates[[i]]})[0][..., 0] for i in (0, 25, 49)]
    assert_allclose(g.evaluate([path], {k: rates})[0][..., [0, 25, 49]], np.stack(alone, -1), 1e-9)
