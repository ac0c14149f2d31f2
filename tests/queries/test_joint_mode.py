"""The joint mode of many effects, with their scales integrated out."""

import numpy as np
import pytest
from scipy import optimize, special

import bayeslang
from bayeslang.errors import Problem

MODEL = """param tau, s ~ HalfNormal(2); param a[g] ~ Normal(0, tau)
observe y ~ Normal(a[g], {noise}); mode(posterior a)"""
SCALES = np.linspace(0.02, 8, 3000)


def scale_integrated(squares, count):
    """The log integral over a HalfNormal(2) scale, and its slope in the sum of squares."""
    logs = -count * np.log(SCALES) - squares / (2 * SCALES**2) - SCALES**2 / 8
    return special.logsumexp(logs), -special.softmax(logs) @ SCALES**-2 / 2


@pytest.mark.parametrize("noise", ["1", "s"])
def test_the_mode_of_many_effects(noise):
    rng, g = np.random.default_rng(0), np.repeat(np.arange(25), 5)
    y = rng.normal(0, 2, 25)[g] + rng.normal(size=125)

    def loss(a):
        misses = a[g] - y
        prior, pull = scale_integrated(a @ a, 25)
        fit, push = (
            scale_integrated(misses @ misses, 125) if noise == "s" else (-misses @ misses / 2, -0.5)
        )
        return -prior - fit, -2 * (pull * a + push * np.bincount(g, misses))

    truth = optimize.minimize(loss, np.bincount(g, y) / 5, jac=True, tol=1e-12).x
    found = bayeslang.run(MODEL.format(noise=noise), {"g": g, "y": y}).answers[-1]
    assert (np.abs(found.value - truth) < 3 * found.error + 1e-7).all()
    assert found.error.max() < 1e-3


def test_effects_that_the_data_do_not_part_have_no_mode():
    data = {"g": np.arange(20), "y": np.sin(np.arange(20)) / 2}
    with pytest.raises(Problem, match="no peak"):
        bayeslang.run(MODEL.format(noise="1"), data)
