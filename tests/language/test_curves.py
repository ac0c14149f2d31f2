"""Splines, interpolation, covariance kernels and their matrix helpers, against SciPy."""

import numpy as np
import pytest
from language.scripting import outputs, value
from scipy import interpolate, special
from scipy.spatial.distance import cdist

from bayeslang.errors import Problem

X = np.array([0.3, 2.0, 1.1, 4.5, 3.2])
ROWS, OTHER = np.array([[0, 1], [2, 0.5], [1, 1]]), np.array([[0, 1], [3, 3.0]])
SETUP = f"let x = {X.tolist()}; let rows = {ROWS.tolist()}; let other = {OTHER.tolist()}\n"


def matern(r, nu):
    z = np.sqrt(2 * nu) * np.maximum(r, 1e-30)
    return 2 ** (1 - nu) / special.gamma(nu) * z**nu * special.kv(nu, z)


@pytest.mark.parametrize("k", [4, 5, 9])
def test_a_spline_basis_goes_on_in_straight_lines(k):
    knots = X.min() + np.ptp(X) / (k - 3) * np.arange(-3, k + 1)
    basis, at = interpolate.BSpline(knots, np.eye(k), 3), np.array([-1, 0.3, 2.7, 6])
    inside = at.clip(X.min(), X.max())
    assert np.allclose(value(f"{SETUP}spline(x, {k})"), basis(X))
    expected = basis(inside) + basis(inside, 1) * (at - inside)[:, None]
    assert np.allclose(value(f"{SETUP}spline(x, {k}, at = {at.tolist()})"), expected)


SCALED = cdist(ROWS / [2, 3], OTHER / [2, 3])
SINES = (np.sin(np.pi * (ROWS[:, None] - OTHER) / 5) ** 2).sum(-1)
VALUES = {
    "interpolate(x, x ^ 2, [0, 1.1, 2.5, 9])": np.interp(
        [0, 1.1, 2.5, 9], np.sort(X), np.sort(X) ** 2
    ),
    "param u ~ Uniform(0, 3); E(interpolate([0, 1, 3], [0, 10, 0], u))": 5,
    "param h[2] ~ Normal([1, 5], 1); var(interpolate([0, 4], h, 1))": 0.75**2 + 0.25**2,
    "squared_exponential(x, 2, 3)": 9 * np.exp(-(np.subtract.outer(X, X) ** 2) / 8),
    "squared_exponential(rows, [2, 3], 1, other)": np.exp(-(SCALED**2) / 2),
    "periodic(rows, 2, 3, 5, other)": 9 * np.exp(-SINES / 2),
    "kron(rows, other)": np.kron(ROWS, OTHER),
    "kron([1, 2], x)": np.kron([1, 2], X),
    "eigen([[2, 1], [1, 2]]).vectors": np.array([[1, 1], [1, -1]]) / np.sqrt(2),
    "eigen([[0.9, 0.1], [0.5, 0.5]]).values": [1, 0.4],
    "param r ~ Uniform(0, 1); E(eigen([[1, r], [r, 1]]).values)": [1.5, 0.5],
} | {f"matern(rows, [2, 3], 2, {n}, other)": 4 * matern(SCALED, n) for n in (0.5, 1, 1.5, 2.5, 3.7)}


@pytest.mark.parametrize("call", VALUES)
def test_value(call):
    assert np.allclose(value(SETUP + call), VALUES[call])


@pytest.mark.parametrize(
    "call",
    [
        "spline(x, 3)",
        "spline([2, 2], 5)",
        "interpolate([1, 1], [1, 2], 1)",
        "squared_exponential(x, 0, 1)",
        "matern(x, 1, 1, 100)",
        "matern(x, 1, 1, 1e-320)",
        "eigen([[0, 1], [-1, 0]])",
    ],
)
def test_refusal(call):
    with pytest.raises(Problem) as caught:
        outputs(SETUP + call)
    assert caught.value.kind == "value"
