"""Deterministic rules on densities with steps."""

import numpy as np
import pytest
from scipy import stats

import bayeslang


def holds(script, truth, most):
    found = bayeslang.run(script).answers[-1]
    error = np.asarray(found.error)
    return (np.abs(found.value - truth) <= 3 * error + 1e-7).all() and (error < most).all()


@pytest.mark.parametrize("low", [0, 0.25])
@pytest.mark.parametrize("other", ["", "param m ~ Normal(p, 1);"])
@pytest.mark.parametrize("at", [0.499, 0.501])
def test_a_grid_keeps_a_step(low, other, at):
    smooth = stats.beta(7, 4)
    truth = smooth.pdf(at) * (low if at < 0.5 else 1) / (low * smooth.cdf(0.5) + smooth.sf(0.5))
    script = f"""param p in (0, 1) ~ density(if p < 0.5 then {low} else 1); {other}
    observe 6 ~ Binomial(9, p); {other and "factor 0 * m + log(2 + tanh(m - p));"}
    use grid(points = 100); pdf(posterior p, {at})"""
    assert holds(script, truth, 0.05)


@pytest.mark.parametrize("seed", range(4))
def test_moments_over_a_square_with_a_hole(seed):
    (x, y), (w, h) = np.random.default_rng(seed).uniform([[-0.3], [0.1]], [[0.3], [0.6]], (2, 2))
    hole = 4 * w * h
    squares = [4 / 3 - hole * (c**2 + r**2 / 3) for c, r in ((x, w), (y, h))]
    truth = np.array([-hole * x, -hole * y, *squares, -hole * x * y]) / (4 - hole)
    script = f"""param x, y ~ Uniform(-1, 1)
    observe not (abs(x - {x}) <= {w} and abs(y - {y}) <= {h})
    [E(x), E(y), E(x ^ 2), E(y ^ 2), E(x * y)]"""
    assert holds(script, truth, 1e-6)
